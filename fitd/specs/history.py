"""What a job records as it trains."""

from fitd.specs.base import Label, Schema

MAX_TRACE_NUMBERS = 2_000_000


class Epoch(Schema):
    epoch: int
    """Counted from 1."""
    train_loss: float | None
    """The row-weighted mean of the epoch's batch losses, each taken before its update, without penalties."""
    validation_loss: float | None
    """After the epoch; null without validation rows."""
    learning_rate: float | None
    """The rate of the epoch's first step; null for an exact fit."""
    seconds: float
    """How long this epoch took."""


class History(Schema):
    epochs: list[Epoch]
    """In order."""


class LayerValues(Schema):
    weight: list[list[float | None]]
    """Outputs × inputs."""
    bias: list[float | None]
    """One for each output."""


class TraceStep(Schema):
    step: int
    """Counted from 1."""
    rows: list[int]
    """The batch's rows, as positions in the dataset from 0."""
    outputs: list[list[float | None]]
    """The network's outputs for them: probabilities, or scaled predictions."""
    loss: float | None
    """Before the update, without penalties."""
    gradients: list[LayerValues]
    """What the optimizer was given, `l1`, `l2` and clipping included."""
    parameters: list[LayerValues]
    """After the update."""


class Trace(Schema):
    inputs: list[str] | None = None
    """The names of the first layer's inputs; null in a trace from release 0.2.0 or earlier."""
    steps: list[TraceStep]
    """The first `trace_steps` updates."""


class Pairs(Schema):
    name: Label
    """The target or class that the points belong to."""
    x: list[float]
    """Actual values, or false positive rates."""
    y: list[float]
    """Predicted values, or true positive rates."""


class Curves(Schema):
    """The points behind a job's plots, kept so that they outlive the dataset."""

    part: str
    """The rows that they come from: `test`, else `validation`, else `train`."""
    classes: list[Label] | None = None
    """The order of the confusion matrix."""
    predicted_vs_actual: list[Pairs] | None = None
    """A sample of rows, for each target."""
    roc: list[Pairs] | None = None
    """For the positive class, or for each of more than two."""
