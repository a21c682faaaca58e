"""Whether predictions can be taken at their word, and the threshold at which a classifier's mistakes cost least."""

import numpy as np

from fitd.columns import Array
from fitd.metrics.scores import Ranking
from fitd.specs.review import CalibrationBin, Costs

_BINS = 10


def calibration(predicted: Array, observed: Array, weight: Array | None) -> list[CalibrationBin]:
    """The means of both in up to ten equally large groups of rising predictions. Equal predictions stay together."""
    if not (known := np.isfinite(predicted)).any():
        return []
    predicted, observed = predicted[known], observed[known]
    weight = np.ones(len(predicted)) if weight is None else weight[known]
    bins = np.quantile(predicted, np.arange(1, _BINS) / _BINS).searchsorted(predicted)
    rows, shares = np.bincount(bins), weight / np.bincount(bins, weight)[bins]
    means = zip(np.bincount(bins, shares * predicted), np.bincount(bins, shares * observed), rows, strict=True)
    return [CalibrationBin(predicted=said, observed=seen, rows=count) for said, seen, count in means if count]


class CostCurve:
    """The mean cost of a row's mistake, by threshold."""

    def __init__(self, is_positive: Array, probability: Array, weight: Array | None, costs: Costs) -> None:
        self._probability, self._costs = np.nan_to_num(probability), costs  # No threshold above 0 takes a NaN.
        self._positives, self._negatives = (
            Ranking(self._probability[rows], None if weight is None else weight[rows])
            for rows in (is_positive, ~is_positive)
        )

    def at(self, thresholds: Array) -> Array:
        positives, negatives, costs = self._positives, self._negatives, self._costs
        missed, false_alarms = positives.total - positives.at_or_above(thresholds), negatives.at_or_above(thresholds)
        total: Array = costs.false_negative * missed + costs.false_positive * false_alarms
        return total / (positives.total + negatives.total)

    def best_threshold(self) -> float:
        """Of all that cost least, the nearest to the one that is best for true probabilities.

        The others on offer lie halfway between two rows, where no rounding moves a row across.
        """
        ideal = self._costs.false_positive / (self._costs.false_positive + self._costs.false_negative)
        edges = np.unique(np.append(self._probability, [0, 1]))
        halfway = (edges[:-1] + edges[1:]) / 2
        thresholds = np.concatenate([[ideal, 0], np.where(halfway > edges[:-1], halfway, edges[1:])])
        costs = self.at(thresholds)
        cheapest = thresholds[costs <= costs.min() * (1 + 1e-12)]
        return float(cheapest[np.abs(cheapest - ideal).argmin()])
