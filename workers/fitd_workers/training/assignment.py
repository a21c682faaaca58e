"""What a job's training is given, and what it gives back."""

from dataclasses import dataclass, field
from pathlib import Path

from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.job import Engine, JobSpec, Promotion, StoppedBy
from fitd.specs.metrics import Metrics
from fitd.specs.model import ModelSummary


@dataclass(frozen=True)
class Assignment:
    spec: JobSpec  # resolved
    dataset: Dataset
    table: Path  # the dataset's stored bytes
    device: str = "cpu"  # or "cuda:0"
    parent: bytes | None = None  # the model that `model.init` continues from
    incumbent: bytes | None = None  # with `promote_if`: the model that the alias points at
    checkpoint: bytes | None = None
    warnings: list[Notice] = field(default_factory=list)  # raised at submission; `fail_on` covers them too


@dataclass(frozen=True)
class Outcome:
    model: bytes
    summary: ModelSummary
    metrics: Metrics
    warnings: list[Notice]  # in addition to those raised at submission
    engine: Engine
    stopped_by: StoppedBy
    train_seconds: float
    promotion: Promotion | None = None
