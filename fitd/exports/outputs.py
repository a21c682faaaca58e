"""What a model gives, for the formats and protocols that speak in tensors."""

from typing import Any

import numpy as np

from fitd.columns import Array
from fitd.data.parsing.numbers import EXACT_INTEGERS
from fitd.data.parsing.values import as_text
from fitd.encoding.target import ClassTarget
from fitd.model.trained import TrainedModel
from fitd.specs.base import Label


def label_array(labels: list[Label]) -> Array:
    """As bool, int64 or float64 where one of those holds them all exactly; else as text, in an object array."""
    types = set(map(type, labels))
    if types == {bool}:
        return np.array(labels, np.bool_)
    if types == {int} and all(-(2**63) <= int(label) < 2**63 for label in labels):
        return np.array(labels, np.int64)
    if types <= {int, float} and all(isinstance(one, float) or abs(int(one)) <= EXACT_INTEGERS for one in labels):
        return np.array(labels, np.float64)
    return np.array([as_text(label) for label in labels], object)


def output_tensors(model: TrainedModel) -> dict[str, tuple[np.dtype[Any], list[int]]]:
    """Each output's type, and the shape of one row of it."""
    target, numbers = model.description.target, np.dtype(np.float64)
    if isinstance(target, ClassTarget):
        return {"predictions": (label_array(target.labels).dtype, []), "probabilities": (numbers, [len(target.labels)])}
    return {"predictions": (numbers, [] if isinstance(model.spec.target, str) else [len(target.names)])}


def about_outputs(model: TrainedModel) -> dict[str, Any]:
    """What it takes to read the outputs. Every export carries it."""
    target, about = model.description.target, {"target": model.spec.target}
    if not isinstance(target, ClassTarget):
        return about
    if target.positive is None:
        return {**about, "classes": target.labels}
    positive = target.labels[target.positive]
    return {**about, "classes": target.labels, "positive_class": positive, "threshold": target.threshold}
