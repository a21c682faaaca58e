"""How training talks to whatever runs it, and the checkpoints that say how far a job has come."""

from collections.abc import Callable
from typing import Literal, Protocol

import numpy as np
from pydantic import Field
from safetensors import numpy

from fitd.errors import JobFailure
from fitd.specs.base import Notice, Schema
from fitd.specs.history import Curves, Epoch, TraceStep
from fitd.specs.job import Engine, StoppedBy
from fitd.specs.metrics import Scores

Artifact = Literal["trace", "curves", "held_out"]


class Diverged(JobFailure):
    """Training blew up. It carries the traced steps, which show how that began."""

    code = "diverged"

    def __init__(self, detail: str, trace: list[TraceStep]) -> None:
        super().__init__(detail)
        self.trace = trace


class Monitor(Protocol):
    def epoch(self, point: Epoch) -> None:
        """Take a finished epoch's history point. It is cheap: points are stored in batches."""

    def artifact(self, kind: Artifact, content: bytes) -> None:
        """Take what is stored with the job however it ends, so that a diverged one still leaves its trace."""

    def poll(self, snapshot: Callable[[], bytes] | None = None) -> None:
        """Called every few tens of milliseconds; raises when the job must stop.

        It calls `snapshot` when a checkpoint is due. A run resumed from those bytes reports exactly the epochs that
        were not yet reported when they were taken.
        """

    def stage(self, doing: str | None) -> None:
        """Show what the job is doing other than training, until this is called with None."""

    def threads(self) -> int:
        """How many cores this job may use right now."""


class JobMonitor(Monitor, Protocol):
    """It follows a whole job, which may have folds and a refit after its first fit."""

    def begin_fit(self, number: int, count: int, epochs: int | None) -> None:
        """`number` counts from 1, and `epochs` is the most that this fit runs."""

    def later_epoch(self, point: Epoch) -> None:
        """Take an epoch of a fold or of a refit, which is progress but no history."""


class ScoredFit(Schema):
    """What is kept of the job's first fit, beside its model."""

    engine: Engine
    stopped_by: StoppedBy
    best_epoch: int | None = Field(alias="epochs")
    blend_shares: list[float] | None = Field(alias="blend")
    rounds: list[int] | None = None
    curves: Curves
    warnings: list[Notice]
    fit_warnings: list[Notice]  # A refit replaces these with its own.


class FitsDone(Schema):
    scored: ScoredFit | None = None
    folds: list[Scores] = Field(default_factory=list)
    seconds: float = 0.0
    trace: list[TraceStep] = Field(default_factory=list)


class Checkpointer:
    """The monitor that a trainer gets. It wraps the trainer's snapshots into checkpoints of the whole job."""

    def __init__(self, monitor: JobMonitor, checkpoint: bytes | None) -> None:
        stored = {name: part.tobytes() for name, part in numpy.load(checkpoint).items()} if checkpoint else {}
        self._monitor, self._trainer_state = monitor, stored.get("descent", b"")
        self.done = FitsDone.model_validate_json(stored.get("record", b"{}"))
        self._has_fitted = False
        self.scored_model = stored.get("model", b"")  # in a job that has more fits to do
        self.held_out = stored.get("held_out", b"")  # that model's predictions

    def take_trainer_state(self) -> bytes | None:
        """Only the first fit after a restart resumes."""
        state, self._trainer_state = self._trainer_state, b""
        self._has_fitted = True
        return state or None

    def begin_fit(self, count: int, epochs: int | None) -> None:
        self._monitor.begin_fit(1 + (self.done.scored is not None) + len(self.done.folds), count, epochs)

    def between_fits(self) -> None:
        """Before an attempt's first fit there is nothing new to store, so the job cannot give way there."""
        self.poll((lambda: b"") if self._has_fitted else None)

    def epoch(self, point: Epoch) -> None:
        (self._monitor.epoch if self.done.scored is None else self._monitor.later_epoch)(point)

    def artifact(self, kind: Artifact, content: bytes) -> None:
        self._monitor.artifact(kind, content)

    def poll(self, snapshot: Callable[[], bytes] | None = None) -> None:
        self._monitor.poll(None if snapshot is None else lambda: self._dump(snapshot()))

    def stage(self, doing: str | None) -> None:
        self._monitor.stage(doing)

    def threads(self) -> int:
        return self._monitor.threads()

    def _dump(self, trainer_state: bytes) -> bytes:
        parts = {"record": self.done.model_dump_json().encode(), "model": self.scored_model, "descent": trainer_state}
        parts["held_out"] = self.held_out
        return numpy.save({name: np.frombuffer(content, np.uint8) for name, content in parts.items()})
