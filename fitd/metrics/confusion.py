"""Confusion matrices. One of many classes is nearly all zeros, so only a reply holds it whole."""

from typing import Any

import numpy as np
import orjson

from fitd.columns import Array
from fitd.specs.metrics import ConfusionCells, Scores

MOST_WHOLE_CLASSES = 100


def confusion(actual: Array, predicted: Array, classes: int) -> dict[str, Any]:
    """As the fields of `Scores` that hold it."""
    places = actual.astype(np.int64) * classes + predicted
    if classes <= MOST_WHOLE_CLASSES:
        return {"confusion_matrix": np.bincount(places, minlength=classes**2).reshape(classes, classes).tolist()}
    found, rows = np.unique(places, return_counts=True)
    cells = ConfusionCells(actual=(found // classes).tolist(), predicted=(found % classes).tolist(), rows=rows.tolist())
    return {"confusion_matrix": None, "confusion_cells": cells}


def matrix_of(scores: Scores) -> Array:
    """[actual, predicted], of scores that have their tables."""
    if (cells := scores.confusion_cells) is None:
        return np.array(scores.confusion_matrix)
    return _whole(dict(cells), len(scores.per_class or ()))


def cells_fit(scores: Scores, most_classes: int) -> bool:
    """Whether scores from an uploaded model can be made whole."""
    if (cells := scores.confusion_cells) is None:
        return True
    classes = len(scores.per_class or ())
    return (
        0 < classes <= most_classes
        and len(cells.actual) == len(cells.predicted) == len(cells.rows)
        and all(0 <= at < classes for at in (*cells.actual, *cells.predicted))
        and all(0 < rows < 2**31 for rows in cells.rows)
    )


def with_matrix(scores: dict[str, Any]) -> dict[str, Any]:
    """Dumped `Scores` with their `confusion_matrix` filled in, for orjson."""
    if not (cells := scores.get("confusion_cells")):
        return scores
    # A row at a time, so that other threads are not held up.
    rows = (orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY) for row in _whole(cells, len(scores["per_class"])))
    return scores | {"confusion_matrix": orjson.Fragment(b"[%b]" % b",".join(rows))}


def _whole(cells: dict[str, list[int]], classes: int) -> Array:
    matrix = np.zeros((classes, classes), np.int32)
    matrix[cells["actual"], cells["predicted"]] = cells["rows"]
    return matrix
