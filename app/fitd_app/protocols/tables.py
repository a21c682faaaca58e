"""A prediction as the columns of a table."""

from collections.abc import Sequence

from fitd.data.output.writers import OutputBatch
from fitd.data.parsing.names import unique_names
from fitd.data.parsing.values import as_text, as_written
from fitd.encoding.target import Classes
from fitd.model.prediction import Prediction
from fitd.model.trained import TrainedModel
from fitd.specs.base import Label
from fitd.specs.dataset import ColumnSchema, DecimalMark


def answer_header(model: TrainedModel, kept: Sequence[str], *, with_interval: bool) -> list[str]:
    """A kept column gives way if it has the name of an answer's."""
    target = model.description.target
    if isinstance(target, Classes):
        names = ["prediction", *(f"probability_{as_written(model.target_schemas[0], one)}" for one in target.labels)]
    else:
        endings = [""] if isinstance(model.spec.target, str) else [f"_{name}" for name in target.names]
        stems = ("prediction", "lower", "upper") if with_interval else ("prediction",)
        names = [stem + ending for stem in stems for ending in endings]
    unique, _ = unique_names([*names, *kept])
    return unique[len(names) :] + unique[: len(names)]


def answer_columns(model: TrainedModel, prediction: Prediction, decimal: DecimalMark | None) -> OutputBatch:
    """Given the `decimal` mark of a text file, labels are spelled as the training file spelled them."""
    numbers = [prediction.probabilities, prediction.lower, prediction.upper]
    labels: list[Sequence[Label | None]] = []
    if not isinstance(prediction.predictions, list):
        numbers.insert(0, prediction.predictions)
    elif decimal:
        spelled = {one: _spelled(model.target_schemas[0], one, decimal) for one in prediction.classes or ()}
        labels = [[None if label is None else spelled[label] for label in prediction.predictions]]
    else:
        labels = [prediction.predictions]
    matrices = [one if one.ndim == 2 else one[:, None] for one in numbers if one is not None]
    return [*labels, *(column for matrix in matrices for column in matrix.T)]


def _spelled(schema: ColumnSchema, label: Label, decimal: DecimalMark) -> Label:
    text = as_written(schema, label)
    has_other_mark = ("." if decimal == "," else ",") in text and not isinstance(label, str)
    return label if has_other_mark or text == as_text(label) else text
