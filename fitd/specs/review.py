"""Reviewing a model: what an evaluation takes and gives, a copy with another threshold, and the held-out rows."""

from typing import Literal

from pydantic import Field

from fitd.specs.base import Items, Label, Name, Notice, Request, Schema
from fitd.specs.metrics import PartialSchema, Scores

HeldOutPart = Literal["validation", "test"]
Plot = Literal[
    "loss",
    "importance",
    "predicted_vs_actual",
    "residuals",
    "confusion_matrix",
    "roc",
    "calibration",
    "effects",
    "fitted_line",
    "decision_boundary",
    "weights",
]


class Costs(Request):
    false_negative: float = Field(1, gt=0, le=1e15)
    """What it costs to miss a row of the positive class."""
    false_positive: float = Field(1, gt=0, le=1e15)
    """What it costs to take another row for one, in the same unit."""


class Evaluation(Request):
    dataset: Name | None = None
    """The id or name of a dataset with the model's features and target. Default: the rows that its job held out."""
    part: HeldOutPart | None = None
    """Without `dataset`: which held-out rows. Default: `test`, else `validation`."""
    by: Items[str] = Field(default_factory=list, max_length=10)
    """Columns, features or not, for each of whose values or ranges the rows are also scored by themselves."""
    threshold: float | None = Field(None, ge=0, le=1)
    """With two classes: score at this threshold. Default: the model's own."""
    costs: Costs | None = None
    """With two classes: adds `cost`, `best_threshold` and `best_cost`."""


class CalibrationBin(Schema):
    predicted: float | None
    """The mean prediction, or probability of the positive class. Beyond two classes, that of the predicted one."""
    observed: float | None
    """The mean actual value, or the share of the rows that are of that class."""
    rows: int
    """How many rows it holds."""


class Segment(Schema):
    column: str
    """One of `by`."""
    value: Label | None
    """Its value, or a range as text; null for the rows that lack one."""
    metrics: Scores
    """On those rows. Beyond 20 classes, without `per_class` and `confusion_matrix`."""


class Evaluated(Scores):
    warnings: list[Notice]
    """What predicting a dataset's rows would warn of."""
    part: HeldOutPart | None = None
    """Without `dataset`: the held-out rows that were scored."""
    calibration: list[CalibrationBin] | None = None
    """Up to ten equally large groups of rows, by rising prediction. Absent for a quantile or several targets."""
    segments: list[Segment] | None = None
    """With `by`: column after column."""
    threshold: float | None = None
    """With two classes: the one that these figures are for."""
    cost: float | None = None
    """With `costs`: the mean cost of a row at `threshold`."""
    best_threshold: float | None = None
    """With `costs`: the threshold at which these rows cost least."""
    best_cost: float | None = None
    """With `costs`: the mean cost of a row at `best_threshold`."""


class ModelCopy(Request):
    threshold: float = Field(ge=0, le=1)
    """The least probability that predicts the positive class."""


class HeldOutRow(PartialSchema):
    row: int
    """Its position in the dataset, from 0."""
    actual: Label | list[float]
    """Its target."""
    prediction: Label | list[float | None] | None
    """What the job's metrics were computed from."""
    probabilities: list[float | None] | None = None
    """One for each class."""
    kept: dict[str, Label | None] | None = None
    """With `keep`: those columns of the dataset."""


class HeldOutRows(PartialSchema):
    part: HeldOutPart
    """Which rows these are."""
    total: int
    """How many rows the part has. Of a very large one, a random sample is kept."""
    classes: list[Label] | None = None
    """The order of `probabilities`."""
    rows: list[HeldOutRow]
    """In the order that `sort` asks for."""
