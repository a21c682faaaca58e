"""What the loop asks of an engine.

The loop hands over steps in time slices of some tens of milliseconds, between which a job can be stopped or saved.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from fitd.columns import Array
from fitd.specs.job import Engine, JobSpec
from fitd_workers.trainers.gradient.state import State
from fitd_workers.training.monitor import Monitor

SLICE_SECONDS = 0.03
PROBE_SECONDS = 0.004  # a slice that tries the number of threads that was slower last time
MIN_PARALLEL_SECONDS = 0.0003  # waking a thread takes about a fifth of this
PROBE_SHARE = 0.02  # of the time may be lost to probes: the more one lost, the later the next
MAX_PROBE_GAP_SECONDS = 2.0

Poll = Callable[[], None]
"""An engine calls it within a step that outlasts a slice; it raises when the job must stop."""


class TrainingEngine(Protocol):
    """Holds the networks while they train. Arrays of parameters are float32 [members, size].

    No result depends on the number of threads, nor on how the steps are cut into slices.
    """

    asynchronous: bool  # whether `run` returns while a device still works, so that reading a result stalls it

    def restore(self, state: State) -> None:
        """Start from its parameters, losses, moments, average and step. What it lacks starts at zero."""

    def reorder(self, order: Array) -> None:
        """Take the epoch's row order, int32 [members, rows]."""

    def slice_steps(self, left: int) -> int:
        """How many of the epoch's remaining steps the next `run` should get."""

    def run(self, step: int, rates: Array) -> None:
        """Make one update for each float64 learning rate, all within one epoch, after `step` earlier ones."""

    def losses(self) -> Array:
        """The running sums, float64 [members], to which `run` adds each row's loss."""

    def set_losses(self, sums: Array) -> None: ...

    def average(self, keep: float) -> None:
        """Keep this share of the averaged parameters, and take the rest from the current ones."""

    def validation_outputs(self, block: slice, averaged: bool) -> Array:
        """As `outputs`, for some of the validation rows. With folds, a member need answer only for those of its own."""

    def outputs(self, x: Array, averaged: bool = False) -> Array:
        """The last layer's outputs without dropout, [members, rows, outputs]."""

    def parameters(self, averaged: bool = False) -> Array: ...

    def moments(self) -> list[Array]: ...

    def gradient(self) -> Array:
        """What the optimizer was given in the last step, if that was one of the first `trace_steps`."""

    def close(self) -> None:
        """End the engine's threads and free its memory."""


OpenEngine = Callable[[Any, Monitor], AbstractContextManager[TrainingEngine]]
"""Takes the workload of a spec that the engine supports."""


@dataclass(frozen=True)
class EngineFactory:
    """What an engine's package says of it before it is imported."""

    name: Engine
    supports: Callable[[JobSpec, str], bool]  # a resolved spec, on a device
    load: Callable[[JobSpec, str], OpenEngine]  # imports and compiles, which can take seconds that are not training


class SliceTuner:
    """Sizes a CPU engine's slices by the clock, and uses several threads only while that is faster than one."""

    def __init__(self, allowed_threads: Callable[[], int]) -> None:
        self._allowed_threads = allowed_threads
        self._cost = {False: 0.0, True: 0.0}  # seconds a step, by whether it is parallel; 0 until it is known
        self._parallel = False
        self._until_probe = 0.0

    def next(self, left: int) -> tuple[int, int]:
        """The steps and the threads of the next slice."""
        if not self._cost[False]:
            return 1, 1
        threads = self._allowed_threads() if self._cost[False] * left > MIN_PARALLEL_SECONDS else 1
        probe = threads > 1 and self._until_probe <= 0
        parallel = threads > 1 and self._parallel != probe
        steps = int((PROBE_SECONDS if probe else SLICE_SECONDS) / (self._cost[parallel] or self._cost[False]))
        # A short remainder joins this slice, as it would be too small to split between threads or to time.
        return left if left <= steps * 1.5 else max(steps, 1), threads if parallel else 1

    def threads(self) -> int:
        """For work that resembles the steps, such as validation."""
        return self._allowed_threads() if self._parallel else 1

    def record(self, steps: int, threads: int, seconds: float) -> None:
        parallel = threads > 1
        self._cost[parallel] = max(seconds, 1e-7) / steps
        self._until_probe -= seconds
        if not self._cost[True]:
            return
        self._parallel = self._cost[True] < self._cost[False]
        if parallel != self._parallel:
            lost = seconds - steps * self._cost[self._parallel]
            longest = max(MAX_PROBE_GAP_SECONDS, self._cost[parallel] / PROBE_SHARE)
            self._until_probe = min(lost / PROBE_SHARE + SLICE_SECONDS, longest)
