"""Everything that a run needs in order to resume, and its form in a checkpoint. Field names are stored."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel

from fitd.columns import Array
from fitd.errors import JobFailure
from fitd.specs.history import Trace, TraceStep
from fitd.specs.network import Flip

FORMAT = 1


@dataclass(slots=True)
class Counters:
    step: int = 0  # updates made
    epoch: int = 0  # epochs reported
    seconds: float = 0.0  # spent in training, over all attempts
    epoch_began: float = 0.0  # the value of `seconds` when this epoch began
    first_loss: float = 0.0  # of the first batch
    last_loss: float | None = None  # the last epoch's training loss

    # Early stopping.
    best_epoch: int = 0
    best_loss: float | None = None
    best_train_loss: float = 0.0
    loss_to_beat: float | None = None  # the last validation loss that counted as an improvement
    stale_epochs: int = 0

    # The plateau schedule.
    plateau_rate: float | None = None
    plateau_best: float | None = None
    plateau_epochs: int = 0
    cooldown: int = 0

    # What a convolutional network's pilot run chose.
    shift: int = 0
    flip: Flip = "none"


class _Header(BaseModel):
    format: int
    counters: Counters
    trace: Trace


@dataclass
class State:
    """Row order and dropout are absent: they follow from the seed and the counters."""

    parameters: Array  # [members, size]
    losses: Array  # float64 [members]: the sum over this epoch's rows so far
    moments: list[Array] = field(default_factory=list)
    average: Array | None = None  # with `hyperparameters.average`, which `best` is then taken from
    best: Array | None = None  # the parameters after `best_epoch`
    counters: Counters = field(default_factory=Counters)
    trace: list[TraceStep] = field(default_factory=list)

    def dump(self) -> bytes:
        header = _Header(format=FORMAT, counters=self.counters, trace=Trace(steps=self.trace))
        tensors = {
            "header": np.frombuffer(header.model_dump_json().encode(), np.uint8),
            "parameters": self.parameters,
            "losses": self.losses,
            "average": self.average,
            "best": self.best,
            **{f"moment.{index}": moment for index, moment in enumerate(self.moments)},
        }
        return safetensors.numpy.save({name: values for name, values in tensors.items() if values is not None})

    @classmethod
    def load(cls, stored: bytes) -> Self:
        tensors = safetensors.numpy.load(stored)
        header = _Header.model_validate_json(tensors["header"].tobytes())
        if header.format > FORMAT:
            raise JobFailure("A later release of fitd wrote this job's checkpoint; upgrade the worker.")
        moments = [tensors[name] for name in sorted(tensors) if name.startswith("moment.")]
        losses, average, best = tensors["losses"].copy(), tensors.get("average"), tensors.get("best")
        return cls(tensors["parameters"], losses, moments, average, best, header.counters, header.trace.steps)
