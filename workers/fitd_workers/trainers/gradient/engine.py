"""What the loop asks of an engine."""

from collections.abc import Callable
from typing import Protocol

from fitd.columns import Array
from fitd_workers.trainers.gradient.state import State

Pulse = Callable[[], None]
"""An engine calls it within a step that outlasts a slice; it raises when the job must stop."""


class Engine(Protocol):
    """Holds the networks while they train. Arrays of parameters are float32 [members, size], as in `Problem`.

    No result depends on `threads`, nor on how the steps are cut into calls.
    """

    def restore(self, state: State) -> None:
        """Start from its parameters, moments, average and step. What it lacks starts at zero."""

    def reorder(self, order: Array) -> None:
        """Take the epoch's row order, int32 [members, rows]."""

    def run(self, step: int, rates: Array, losses: Array, threads: int) -> None:
        """Make one update for each float64 rate, all within one epoch, after `step` earlier ones.

        Adds the loss of each row to `losses`, float64 [members].
        """

    def average(self, keep: float) -> None:
        """Keep this share of the averaged parameters, and take the rest from the current ones."""

    def outputs(self, x: Array, threads: int, averaged: bool = False) -> Array:
        """The last layer's outputs without dropout, [members, rows, outputs]."""

    def parameters(self, averaged: bool = False) -> Array: ...

    def moments(self) -> list[Array]: ...

    def gradient(self) -> Array:
        """What the optimizer was given in the last step, if that was one of the first `trace_steps`."""

    def close(self) -> None:
        """End the engine's threads."""


class QueueingEngine(Engine, Protocol):
    """Its `run` returns while the device still works, and leaves `losses` as they are until `collect`."""

    slice_steps: int  # The host's clock does not tell how long a step takes.

    def collect(self, losses: Array) -> None:
        """Wait for the steps so far, and add their losses to the array that `run` was given."""

    def validation_outputs(self, block: slice, averaged: bool) -> Array:
        """As `outputs`, for validation rows that it already holds."""
