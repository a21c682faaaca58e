"""How far a job has come. A job is a row of fits: the scored one, then any folds, then any refit."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field
from safetensors import numpy

from fitd.families.blend import Blend
from fitd.specs.base import Notice, Shape
from fitd.specs.history import Curves, Epoch, TraceStep
from fitd.specs.job import Engine, StoppedBy
from fitd.specs.metrics import Scores
from fitd_workers.training.monitor import Monitor


class Scored(Shape):
    """What is left of the first fit, beside its model."""

    engine: Engine
    stopped_by: StoppedBy
    epochs: int
    blend: Blend | None
    curves: Curves
    warnings: list[Notice]
    fit_warnings: list[Notice]  # a refit replaces these with its own


class Record(Shape):
    scored: Scored | None = None
    folds: list[Scores] = Field(default_factory=list)
    seconds: float = 0.0
    trace: list[TraceStep] = Field(default_factory=list)


@dataclass
class Standing:
    record: Record = field(default_factory=Record)
    model: bytes = b""  # the scored model, in a job that has more fits to do
    descent: bytes = b""  # the epoch loop's state in the current fit

    def dump(self, descent: bytes) -> bytes:
        parts = {"record": self.record.model_dump_json().encode(), "model": self.model, "descent": descent}
        return numpy.save({name: np.frombuffer(content, np.uint8) for name, content in parts.items()})

    @classmethod
    def load(cls, checkpoint: bytes) -> "Standing":
        parts = {name: content.tobytes() for name, content in numpy.load(checkpoint).items()}
        return cls(Record.model_validate_json(parts["record"]), parts["model"], parts["descent"])

    def take_descent(self) -> bytes | None:
        """The state to resume from, which only the first fit after a restart gets."""
        descent, self.descent = self.descent, b""
        return descent or None


@dataclass(frozen=True)
class Checkpointing:
    """Puts the job's standing into a fit's checkpoints. Only the scored fit's epochs are history."""

    monitor: Monitor
    standing: Standing

    def epoch(self, point: Epoch) -> None:
        if self.standing.record.scored is None:
            self.monitor.epoch(point)

    def pulse(self, snapshot: Callable[[], bytes] | None = None) -> None:
        self.monitor.pulse(None if snapshot is None else lambda: self.standing.dump(snapshot()))

    def threads(self) -> int:
        return self.monitor.threads()

    def between_fits(self) -> None:
        self.pulse(lambda: self.standing.descent)
