"""Trained models as users see them, and what is asked of them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from fitd.specs.base import MAX_COLUMNS, Label, Notice, Request, Schema
from fitd.specs.dataset import ColumnType
from fitd.specs.job import Task
from fitd.specs.metrics import Metrics, PartialSchema
from fitd.specs.network import Activation, Flip, ModelType


class Feature(Schema):
    name: str
    """The column's name."""
    type: ColumnType
    """How the model treats it."""
    shape: list[int] | None = None
    """The shape of one cell of an array column."""


class Augmentation(Schema):
    shift: int
    """The most pixels by which training moved a picture."""
    flip: Flip
    """How training mirrored pictures."""


class ModelInfo(Schema):
    type: ModelType
    """What kind of model it is."""
    task: Task
    """What it predicts."""
    target: str | list[str]
    """The column or columns that it predicts."""
    features: list[Feature]
    """The columns that a request must hold."""
    classes: list[Label] | None
    """Sorted by value; the order of `probabilities`."""
    positive_class: Label | None
    """With two classes: the one that `threshold` speaks of."""
    threshold: float | None
    """With two classes: the least probability that predicts the positive one."""
    augmentation: Augmentation | None = None
    """Of a `cnn`: as its spec gave it, or as its pilot run chose it."""
    summary: str | None = None
    """As its job's; null for a model from release 0.2.0 or earlier."""
    copied_from: str | None = None
    """The model that it is a copy of, with another threshold."""
    metrics: Metrics
    """How well it did in its job."""
    example: dict[str, Any]
    """A request that `/predict` accepts, made of typical values and no user's row."""


class TrainingData(Schema):
    id: str
    """The dataset's id."""
    name: str | None
    """Its name."""
    version: int
    """Its version under that name."""
    sha256: str | None
    """Of the bytes that were uploaded or appended to make it."""
    filename: str | None
    """The file that they came from."""
    rows: int
    """All its rows, the held-out ones too."""


class Model(ModelInfo):
    id: str
    """Starts with `m_`."""
    job: str | None
    """The job that made it, which may have been deleted since; null if imported or copied."""
    dataset: str | None
    """The dataset that it was trained on, which may have been deleted since; null if imported."""
    data: TrainingData | None = None
    """What that dataset was, even once it is deleted; null if imported."""
    spec: dict[str, Any] | None = None
    """Its job's resolved spec, even once that job is deleted."""
    tags: dict[str, str]
    """Your own labels, to filter lists by. They start as its job's."""
    note: str | None = None
    """Your own remarks."""
    created_at: datetime
    """When it was stored."""
    created_by: str | None = None
    """The name of the token that posted its job."""
    log_key: str | None = Field(default=None, exclude_if=lambda key: key is None)
    """If it was named by an alias that keeps a log: the column that requests should hold too, to be joined by."""


class Contribution(Schema):
    feature: str
    """The column."""
    value: Label | None
    """Its value in this row; null if it is missing, an array or a picture. A long text is cut."""
    contribution: float | None
    """Its Shapley value: how far it moves this row's prediction from `base`."""


class Explanation(Schema):
    class_: Label | None = Field(None, alias="class")
    """The class whose probability is explained: the positive one, or beyond two the predicted one."""
    target: str | None = None
    """With several targets: the one that is explained."""
    base: float | None
    """The mean prediction, or probability, for rows like those of training."""
    contributions: list[Contribution]
    """The largest first, whatever their sign."""
    rest: float | None
    """The sum of the other features'. With `base` and `contributions` it adds up to the prediction or probability."""


class Predictions(PartialSchema):
    model: str
    """The id of the model that answered."""
    predictions: list[Label | list[float | None] | None]
    """One for each row, in order: a label, a number, or a list with several targets."""
    classes: list[Label] | None = None
    """The order of `probabilities`."""
    probabilities: list[list[float | None]] | None = None
    """For each row, one for each class."""
    lower: list[float | list[float | None] | None] | None = None
    """With `interval`: its lower ends."""
    upper: list[float | list[float | None] | None] | None = None
    """With `interval`: its upper ends."""
    explanations: list[Explanation | list[Explanation]] | None = None
    """With `explain`: one for each row, or a list with several targets."""
    files: list[str] | None = None
    """For a zip of pictures: each row's path in it, in the zip's order."""
    warnings: list[Notice]
    """Input that is unlike the training rows: unseen categories, far numbers, new gaps and other units."""


class TrainedLayer(Schema):
    weight: list[list[float]]
    """Outputs × inputs."""
    bias: list[float]
    """One for each output."""
    activation: Activation
    """Applied to the outputs. A classifier's last layer gives logits."""


class TrainedConvolution(Schema):
    weight: list[list[list[list[float]]]]
    """Outputs × inputs × height × width, with the batch norm folded in. The last layer's covers its whole map."""
    bias: list[float]
    """One for each output."""
    activation: Activation
    """Applied to the outputs. A classifier's last layer gives logits."""
    padding: int
    """The zeros around its inputs, on each side."""
    pool: bool
    """Whether a 2×2 max pool follows. An odd side's last pixels are pooled by themselves."""


class TrainedNetwork(Schema):
    layers: list[TrainedLayer] | list[TrainedConvolution]
    """The output layer last."""


class TrainedTree(Schema):
    output: int
    """The output that it adds to."""
    inputs: list[int]
    """Each split's input, the root first."""
    thresholds: list[float]
    """A row goes left if that input is at most this."""
    children: list[tuple[int, int]]
    """Each split's left and right: another split, or the leaf `-1 - number` if the number is negative."""
    values: list[float]
    """What each leaf adds."""


class GeneratedInput(Schema):
    inputs: list[list[int]]
    """The terms of a numerator, and those of its divisor."""
    weights: list[list[float]]
    """What each term is multiplied by."""
    offsets: list[float]
    """What is added to the numerator, and to the divisor."""


class TrainedTrees(Schema):
    base: list[float]
    """Each output before any tree."""
    generated: list[GeneratedInput]
    """More inputs, numbered on from the model's own."""
    trees: list[TrainedTree]
    """Their leaves are added up."""


class Weights(Schema):
    inputs: list[str]
    """The inputs' names after encoding."""
    networks: list[TrainedNetwork]
    """Their predictions are averaged. Weights are in the scaled units that the networks saw."""
    trees: TrainedTrees | None = Field(None, exclude_if=lambda trees: trees is None)
    """If the model has any. Their outputs are added to each network's, before any softmax."""


class Coefficient(Schema):
    name: str
    """`intercept`, or the input's name."""
    feature: str | None = None
    """The column that it comes from."""
    level: Label | None = None
    """The category that it stands for."""
    class_: Label | None = Field(None, alias="class")
    """The class whose log odds it changes."""
    target: str | None = None
    """With several targets: the one that it belongs to."""
    estimate: float | None
    """In the data's own units."""
    std_error: float | None = None
    """Null unless the fit is exact and unpenalised and the estimate is identified, as are the four below."""
    statistic: float | None = None
    """t for least squares, else z."""
    p_value: float | None = None
    """Two-sided."""
    ci_low: float | None = None
    """The lower end of the 95% confidence interval."""
    ci_high: float | None = None
    """The upper end of the 95% confidence interval."""


class Coefficients(Schema):
    coefficients: list[Coefficient]
    """For each output: the intercept, then the inputs in order."""
    rows_used: int
    """The rows that were fitted."""
    rows_imputed: int
    """Those of them with a missing number filled in."""
    references: dict[str, Label | None]
    """For each category column, and for a target of classes, the level that the others are measured against."""


class KnownValues(Schema):
    name: str
    """The feature."""
    values: list[Label]
    """Up to 1,000 of those that the model learned, sorted."""
    complete: bool
    """The training rows held no other value."""


class Categories(Schema):
    features: list[KnownValues]
    """Those that the model treats as categories."""


class FeatureImportance(Schema):
    name: str
    """The column."""
    importance: float | None
    """How much worse `metric` gets when the column is shuffled."""
    std: float | None
    """Its standard deviation over the shuffles."""


class Importance(Schema):
    features: list[FeatureImportance]
    """The most important first."""
    metric: str
    """`rmse`, `log_loss`, or `pinball` for a quantile."""
    rows: int
    """How many rows were shuffled."""
    held_out: bool
    """False if the model was fitted on those rows, as after `refit`."""


class PredictionRequest(Request):
    rows: list[dict[str, Any] | list[Any]]
    """An object for each row, with a value for each of the model's features; null is a missing value.
    Where the model's one feature is an array, a row may be the bare array."""


class DecisionOptions(Schema):
    threshold: float | None = Field(None, ge=0, le=1)
    """With two classes: the least probability that predicts the positive one. Default: the model's own."""
    interval: float | None = Field(None, gt=0, lt=1)
    """Regression: adds `lower` and `upper`, between which this share of actual values is expected to fall."""


class PredictionOptions(DecisionOptions, Request):
    explain: int | None = Field(None, ge=1, le=MAX_COLUMNS)
    """Adds, for each row, this many of the features that moved its prediction most, and by how much."""
    keep: str | None = None
    """Input columns to copy into a table answer, as written: names between commas, or `*` for all."""
    format: Literal["json", "csv", "xlsx"] | None = None
    """`csv` or `xlsx` answers a table. Default: as the `Accept` header asks, else `json`."""
