"""How far a job has come: the fits that are done, and the state of the one that is running."""

from collections.abc import Callable

import numpy as np
from pydantic import Field
from safetensors import numpy

from fitd.specs.base import Notice, Schema
from fitd.specs.history import Curves, Epoch, TraceStep
from fitd.specs.job import Engine, StoppedBy
from fitd.specs.metrics import Scores
from fitd_workers.training.monitor import Artifact, Monitor


class ScoredFit(Schema):
    """What is kept of the job's first fit, beside its model."""

    engine: Engine
    stopped_by: StoppedBy
    best_epoch: int | None = Field(alias="epochs")
    blend_shares: list[float] | None = Field(alias="blend")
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

    def __init__(self, monitor: Monitor, checkpoint: bytes | None) -> None:
        stored = {name: part.tobytes() for name, part in numpy.load(checkpoint).items()} if checkpoint else {}
        self._monitor, self._trainer_state = monitor, stored.get("descent", b"")
        self.done = FitsDone.model_validate_json(stored.get("record", b"{}"))
        self.scored_model = stored.get("model", b"")  # in a job that has more fits to do

    def take_trainer_state(self) -> bytes | None:
        """Only the first fit after a restart resumes."""
        state, self._trainer_state = self._trainer_state, b""
        return state or None

    def between_fits(self) -> None:
        self.poll(lambda: self._trainer_state)

    def epoch(self, point: Epoch) -> None:
        if self.done.scored is None:  # The epochs of folds and of a refit are no history.
            self._monitor.epoch(point)

    def artifact(self, kind: Artifact, content: bytes) -> None:
        self._monitor.artifact(kind, content)

    def poll(self, snapshot: Callable[[], bytes] | None = None) -> None:
        self._monitor.poll(None if snapshot is None else lambda: self._dump(snapshot()))

    def threads(self) -> int:
        return self._monitor.threads()

    def _dump(self, trainer_state: bytes) -> bytes:
        parts = {"record": self.done.model_dump_json().encode(), "model": self.scored_model, "descent": trainer_state}
        return numpy.save({name: np.frombuffer(content, np.uint8) for name, content in parts.items()})
