"""The points behind a job's plots, thinned so that their number does not grow with the data."""

import numpy as np

from fitd.columns import Array
from fitd.metrics.scores import ranked_classes
from fitd.specs.base import Label
from fitd.specs.history import Pairs

MOST_POINTS = 1_000  # in one series
POINTS_IN_ALL = 10_000  # over all series, unless that leaves one with fewer than _FEWEST_POINTS
_FEWEST_POINTS = 20


def predicted_vs_actual(actual: Array, predicted: Array, names: list[str]) -> list[Pairs]:
    """For each target, a fixed sample of rows that always holds the worst prediction."""
    sample = np.arange(len(actual))
    if len(sample) > (most := _points_each(len(names))):
        sample = np.random.default_rng(0).choice(len(actual), most - 1, replace=False)
    series = []
    for at, name in enumerate(names):
        x, y = actual[:, at], predicted[:, at]
        rows = sample if len(sample) == len(x) else np.union1d(sample, np.abs(y - x).argmax())
        rows = rows[np.isfinite(x[rows]) & np.isfinite(y[rows])]
        series.append(Pairs(name=name, x=x[rows].tolist(), y=y[rows].tolist()))
    return series


def roc(
    actual: Array, probabilities: Array, classes: list[Label], positive: int | None, weight: Array | None = None
) -> list[Pairs]:
    """The curve of the positive class, or else of each class against the rest, from (0, 0) to (1, 1)."""
    most = _points_each(1 if positive is not None else len(classes))
    series = []
    for at, members, others in ranked_classes(actual, probabilities, positive, weight):
        # The curve turns only at its own rows' scores. Each gives two corners: just above it, and at it.
        sampled = members.scores[:: -(-len(members.scores) // (most // 2 - 2))]
        turns = np.unique(np.append(sampled, members.scores[-1]))[::-1]
        thresholds = np.column_stack([np.nextafter(turns, np.inf), turns]).ravel()
        false_rate, true_rate = (rows.at_or_above(thresholds) / rows.total for rows in (others, members))
        series.append(Pairs(name=classes[at], x=[0, *false_rate.tolist(), 1], y=[0, *true_rate.tolist(), 1]))
    return series


def _points_each(series: int) -> int:
    return max(_FEWEST_POINTS, min(MOST_POINTS, POINTS_IN_ALL // series))
