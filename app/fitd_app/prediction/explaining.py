"""`?explain=N`: how much of it one request may ask for, and its columns in a table."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from fitd.columns import row_count
from fitd.data import limits
from fitd.data.output import OutputBatch
from fitd.model.explanation import Explained
from fitd.model.trained import Prediction, TrainedModel
from fitd.specs.model import DecisionOptions, PredictionOptions
from fitd_app.prediction.cache import LoadedModel

Batch = TypeVar("Batch", bound=tuple[Any, ...])  # the features, the kept cells, and whatever follows them

_CELLS_READ_AHEAD = 20_000_000
_EVALUATIONS_AT_ONCE = 100_000  # about a second, after which a client that has left is noticed
_REASON_WORK = 10  # writing one reason, in rows of a plain prediction


def reasons_asked(options: DecisionOptions) -> int:
    """Only fitd's own protocol has a place for them."""
    return options.explain or 0 if isinstance(options, PredictionOptions) else 0


def reasons_per_row(model: TrainedModel, most: int) -> int:
    return min(most, len(model.explainer.schemas)) * len(model.description.targets)


def work_per_row(model: TrainedModel, most: int) -> int:
    """In rows of a plain prediction."""
    return 1 + model.explainer.evaluations + _REASON_WORK * reasons_per_row(model, most)


def rows_at_once(model: TrainedModel, most: int) -> int:
    return max(1, _EVALUATIONS_AT_ONCE // work_per_row(model, most))


def within_limit(loaded: LoadedModel, batches: Iterable[Batch]) -> Iterator[Batch]:
    """Reading takes far less time than explaining, so it runs ahead, and too long a file is refused before the work."""

    def counted() -> Iterator[Batch]:
        rows = 0
        for batch in batches:
            limits.check_explained_rows(rows := rows + row_count(batch[0]))
            yield batch

    rest, ahead, cells = counted(), [], 0
    for batch in rest:
        ahead.append(batch)
        if (cells := cells + row_count(batch[0]) * (loaded.cells_per_row + len(batch[1]))) > _CELLS_READ_AHEAD:
            break
    return chain(ahead, rest)


def table_header(model: TrainedModel, most: int) -> list[str]:
    ranks = range(1, min(most, len(model.explainer.schemas)) + 1)
    names = [*(f"{stem}_{rank}" for rank in ranks for stem in ("reason", "value", "contribution")), "base", "rest"]
    endings = [""] if isinstance(model.spec.target, str) else [f"_{name}" for name in model.spec.target]
    return [name + ending for ending in endings for name in names]


def table_columns(prediction: Prediction) -> OutputBatch:
    by_row: list[list[Explained]] = [one if isinstance(one, list) else [one] for one in prediction.explanations or ()]
    columns: list[list[str] | np.ndarray] = []
    for explained in zip(*by_row, strict=True):
        for reasons in zip(*(one["contributions"] for one in explained), strict=True):
            columns += ([one["feature"] for one in reasons], [one["value"] for one in reasons])
            columns.append(np.array([one["contribution"] for one in reasons]))
        columns += (np.array([one[name] for one in explained]) for name in ("base", "rest"))
    return columns
