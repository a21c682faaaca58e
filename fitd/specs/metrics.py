"""How well a model does. A figure that is undefined is null; one that does not apply is absent."""

from typing import Any

from pydantic import SerializerFunctionWrapHandler, model_serializer

from fitd.specs.base import Label, Schema

_LOWER_IS_BETTER = frozenset({"loss", "rmse", "mae", "log_loss", "deviance", "pinball"})
METRIC_NAMES = {
    "regression": ("loss", "rmse", "mae", "r2", "total_ratio", "deviance", "pinball"),
    "classification": (
        *("loss", "accuracy", "balanced_accuracy", "precision", "recall", "f1"),
        *("roc_auc", "average_precision", "log_loss"),
    ),
}
# The loss is in each job's own scaled units.
COMPARABLE_METRICS = tuple(name for names in METRIC_NAMES.values() for name in names if name != "loss")


def shortfall(metric: str, value: float) -> float:
    """The value on a scale where lower is better."""
    return abs(value - 1) if metric == "total_ratio" else value if metric in _LOWER_IS_BETTER else -value


class PartialSchema(Schema):
    """A reply that holds only the fields that were set."""

    @model_serializer(mode="wrap")
    def _set_fields_only(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # A return annotation would replace the fields in the OpenAPI schema.
        fields: dict[str, Any] = serialize(self)
        return {name: value for name, value in fields.items() if name in self.model_fields_set}


class ClassScores(Schema):
    label: Label
    """The class."""
    rows: int
    """Rows that belong to it."""
    precision: float | None
    """Of the rows predicted as this class, the share that are."""
    recall: float | None
    """Of the rows of this class, the share predicted as it."""
    f1: float | None
    """The harmonic mean of precision and recall."""


class ConfusionCells(Schema):
    actual: list[int]
    """Each cell's row in the confusion matrix."""
    predicted: list[int]
    """Its column."""
    rows: list[int]
    """Its count."""


class Scores(PartialSchema):
    rows: int
    """How many rows were scored."""
    loss: float | None = None
    """The training loss, in the scaled units that the network saw."""
    rmse: float | None = None
    """Root mean squared error, in the target's units."""
    mae: float | None = None
    """Mean absolute error, in the target's units."""
    r2: float | None = None
    """The share of the variance that is explained."""
    total_ratio: float | None = None
    """The predictions' total over the actual total; nearer to 1 is better. Null if the target has values below 0."""
    deviance: float | None = None
    """With a `poisson`, `gamma` or `tweedie` loss: its mean, for the target in its own units."""
    pinball: float | None = None
    """With the `quantile` loss: its mean, in the target's units."""
    targets: dict[str, "Scores"] | None = None
    """With several targets: each one's figures. The figures beside this are their means."""
    accuracy: float | None = None
    """The share of rows predicted rightly."""
    balanced_accuracy: float | None = None
    """The mean of the classes' recalls."""
    positive_class: Label | None = None
    """With two classes: the one that precision, recall and f1 speak of."""
    precision: float | None = None
    """Of the positive class, or the mean over more than two."""
    recall: float | None = None
    """Of the positive class, or the mean over more than two."""
    f1: float | None = None
    """Of the positive class, or the mean over more than two."""
    roc_auc: float | None = None
    """The area under the ROC curve; beyond two classes, the mean of each against the rest."""
    average_precision: float | None = None
    """The area under the precision-recall curve, averaged in the same way."""
    log_loss: float | None = None
    """The mean negative log of the probability given to the true class."""
    ci: dict[str, tuple[float, float]] | None = None
    """On held-out rows: 95% intervals of `rmse`, `mae` and `r2`, or of `accuracy`, `log_loss` and, for two classes,
    `roc_auc`."""
    per_class: list[ClassScores] | None = None
    """In the order of `classes`."""
    confusion_matrix: list[list[int]] | None = None
    """Counts of rows, whatever their weights, `[actual][predicted]`."""
    confusion_cells: ConfusionCells | None = None
    """Beyond 100 classes: the cells of that matrix that are not 0."""


class FoldScores(Schema):
    mean: float | None
    """Over the folds."""
    std: float | None
    """The folds' sample standard deviation."""
    folds: list[float | None]
    """Each fold's figure."""


class Member(Schema):
    name: str
    """`networks`, `linear`, or a kind of trees."""
    loss: float | None
    """Its own training loss on out-of-fold rows."""
    share: float
    """Its part in the blend. The shares add up to 1, and a member with none is left out of the model."""


class Metrics(PartialSchema):
    train: Scores
    """On the training rows."""
    validation: Scores | None = None
    """On the validation rows. A `blend` also trains on them, and is scored by the members that left them out."""
    test: Scores | None = None
    """On the test rows."""
    baseline: Scores | None = None
    """A constant guess, on the test rows, else the validation rows, else the training rows."""
    cross_validation: dict[str, FoldScores] | None = None
    """With `split.folds`: each metric over the folds."""
    members: list[Member] | None = None
    """Of a `blend`."""
