"""Whether the parts of a model from outside agree with one another, as those of a trained one always do."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fitd.data.parsing.values import CODED_TYPES
from fitd.encoding.features import Category, Elements, Encoding, Number, width
from fitd.encoding.target import Amounts, Classes
from fitd.errors import FitdError
from fitd.model.description import Description
from fitd.model.trained import TrainedModel
from fitd.specs.dataset import ColumnSchema


def check(model: TrainedModel) -> None:
    """Raises ValueError, or whatever a part that is out of place causes."""
    # The weights come first: their size bounds the work of the other checks.
    if not (all(_weights(model)) and all(_features(model.description)) and all(_target(model))):
        raise ValueError("its parts disagree")
    if model.coefficients_json is not None:
        model.coefficients()
    try:
        model.predict_rows(model.summary().example["rows"])
    except (FitdError, AssertionError) as error:
        raise ValueError("it refuses its own example") from error


def _weights(model: TrainedModel) -> Iterator[bool]:
    description, first = model.description, model.networks[0]
    sizes = [sum(map(width, description.encodings)), *(len(layer.bias) for layer in first)]
    yield sizes[-1] == len(description.target.outputs()) and all(sizes[1:])
    yield model.dtype is np.float32 or description.activations == ["identity"]  # Only exact fits are float64.
    for network in model.networks:
        for layer, (inputs, outputs) in zip(network, pairwise(sizes), strict=True):
            yield (layer.weight.shape, layer.bias.shape) == ((outputs, inputs), (outputs,))
            yield all(array.dtype == model.dtype and np.isfinite(array).all() for array in (layer.weight, layer.bias))
    yield model.calibration.shape[1:] == (sizes[-1],)


def _features(description: Description) -> Iterator[bool]:
    schemas, uses = {one.name: one for one in description.features}, Counter(one.name for one in description.encodings)
    yield list(uses) == [one.name for one in description.features] and "" not in uses
    yield description.clip is None or _positive(description.clip)
    for encoding in description.encodings:
        schema = schemas[encoding.name]
        yield uses[schema.name] == 1 or schema.type == "datetime"
        yield _suits(encoding, schema)


def _suits(one: Encoding, schema: ColumnSchema) -> bool:
    if schema.shape != (one.shape if isinstance(one, Elements) else None):
        return False
    match one:
        case Number():
            typed = schema.type in (("datetime",) if one.part else ("number", "boolean"))
            rising = _positive(one.scale, *(high - low for low, high in pairwise(one.edges)))
            return typed and rising and _finite(one.fill, one.centre, one.low, one.high, *one.edges)
        case Category():
            is_text = schema.type in CODED_TYPES
            typed = is_text or schema.type in ("number", "boolean")
            levels = all(isinstance(level, str) if is_text else _finite(float(level)) for level in one.levels)
            counted = len(one.shares) == len(set(one.levels)) - one.reference + one.pooled + one.missing
            return typed and levels and counted and len(one.inputs()) == len(one.shares) and _finite(*one.shares)
        case Elements():
            sized = min(one.shape) > 0 and {len(one.fill), len(one.centre), len(one.scale)} <= {1, width(one)}
            figures = _positive(*one.scale) and _finite(*one.fill, *one.centre, one.low, one.high)
            return schema.type == "array" and sized and figures


def _target(model: TrainedModel) -> Iterator[bool]:
    target, names = model.description.target, model.spec.targets
    yield [one.name for one in model.target_schemas] == names
    match target:
        case Amounts():
            yield target.names == names and target.head == "values"
            yield _finite(*target.centre) and _positive(*target.scale)
        case Classes():
            count = len(target.labels)
            yield [target.name] == names and len(set(target.levels)) == len(target.levels) == count >= 2
            yield _finite(*(label for label in (*target.labels, *target.levels) if isinstance(label, float)))
            if target.positive is None or target.threshold is None:
                yield target.head == "softmax" and target.positive is None and target.threshold is None
            else:
                yield (
                    target.head != "values" and count == 2 and target.positive in (0, 1) and 0 <= target.threshold <= 1
                )


def _finite(*figures: float) -> bool:
    return all(map(math.isfinite, figures))


def _positive(*figures: float) -> bool:
    return all(0 < figure < math.inf for figure in figures)
