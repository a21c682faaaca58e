"""What a family's trainer is given, and what it gives back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from fitd.columns import Array
from fitd.families.base import Predictor
from fitd.specs.base import Notice
from fitd.specs.history import TraceStep
from fitd.specs.job import Engine, JobSpec, StoppedBy
from fitd.specs.metrics import Member
from fitd.specs.model import Coefficients
from fitd.specs.network import ModelSpec
from fitd_workers.training.data import EncodedData
from fitd_workers.training.monitor import Monitor


@dataclass(frozen=True)
class Tuned:
    """What a fit chose on its validation rows. A refit has none, and is told."""

    best_epoch: int | None = None  # None if the fit has no epochs
    blend_shares: list[float] | None = None
    rounds: list[int] | None = None  # of a blend's kinds of trees


@dataclass(frozen=True)
class FitTask:
    """A job is a series of these: the scored fit, then any folds, then any refit."""

    spec: JobSpec
    data: EncodedData
    device: str
    parent: Predictor | None  # to continue from
    resume: bytes | None  # the trainer's last snapshot
    tuned: Tuned | None  # in a refit
    is_served: bool  # Its model is the job's result, so it is worth describing in full.


@dataclass(frozen=True)
class Fit:
    predictor: Predictor
    model: ModelSpec  # the predictor's structure, as a job that continues it must find it
    engine: Engine
    stopped_by: StoppedBy
    seconds: float
    tuned: Tuned = field(default_factory=Tuned)
    warnings: list[Notice] = field(default_factory=list)
    trace: list[TraceStep] = field(default_factory=list)
    coefficients: Coefficients | None = None
    answer_on_device: Callable[[Iterable[Array]], Array] | None = None  # for blocks of rows, if a GPU trained it
    members: list[Member] | None = None
    out_of_fold: Array | None = None  # answers for the rows of the `Bag` that are in a fold


Trainer = Callable[[FitTask, Monitor], Fit]
