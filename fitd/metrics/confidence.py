"""95% confidence intervals of the headline metrics.

Each metric is, to first order, a weighted mean of one term for each row. Its variance is that of the terms' sums over
independent groups of rows, so a patient's twenty visits do not count as twenty patients.
"""

import math

import numpy as np
from scipy.special import stdtrit

from fitd.columns import Array
from fitd.metrics.loss import negative_log
from fitd.metrics.scores import Ranking

Bounds = tuple[float, float]

_FEWEST = 2.5  # independent rows; fewer say nothing of their own spread


class _Sample:
    def __init__(self, rows: int, weight: Array | None, groups: Array | None) -> None:
        self.shares = np.full(rows, 1 / rows) if weight is None else weight / weight.sum()
        self.groups = None if groups is None else np.unique(groups, return_inverse=True)[1]
        self.size = 1 / np.square(self._by_group(self.shares)).sum()  # Kish's effective number of groups
        self.t = float(stdtrit(max(self.size - 1, 1), 0.975))

    def _by_group(self, terms: Array) -> Array:
        return terms if self.groups is None else np.bincount(self.groups, terms)

    def variance(self, deviations: Array) -> float:
        """Of a weighted mean, from each row's deviation from it."""
        return float(np.square(self._by_group(self.shares * deviations)).sum() * self.size / (self.size - 1))

    def of_share(self, share: float, variance: float, size: float) -> Bounds:
        """Wilson's interval, on as many trials as would give this variance, or on `size` if all rows agree."""
        trials = share * (1 - share) / variance if variance > 1e-20 else size
        pull = self.t**2 / trials
        reach = math.sqrt(max(0.0, pull * share * (1 - share)) + pull**2 / 4)
        return max(0.0, (share + pull / 2 - reach) / (1 + pull)), min(1.0, (share + pull / 2 + reach) / (1 + pull))

    def of_ratio(self, terms: Array, divisors: Array | None = None) -> Bounds:
        """For the mean of terms from 0 up, or its ratio to that of the divisors. Such means are skewed, and their
        logarithms much less so."""
        ratio = float(self.shares @ terms)
        if not ratio:
            return 0.0, 0.0
        deviations = terms / ratio - 1
        if divisors is not None:
            divisor = self.shares @ divisors
            ratio, deviations = float(ratio / divisor), deviations - (divisors / divisor - 1)
        factor = float(np.exp(self.t * np.sqrt(self.variance(deviations))))
        return ratio / factor, ratio * factor


def for_regression(actual: Array, predicted: Array, weight: Array | None, groups: Array | None) -> dict[str, Bounds]:
    """Both arrays are [rows, targets]. Several targets get none, as the mean of their figures has no common unit."""
    sample = _Sample(len(actual), weight, groups)
    if sample.size < _FEWEST or actual.shape[1] > 1:
        return {}
    values, error = actual[:, 0], np.abs(predicted - actual)[:, 0]
    low, high = sample.of_ratio(error**2)
    found = {"rmse": (math.sqrt(low), math.sqrt(high)), "mae": sample.of_ratio(error)}
    if values.min() < values.max():
        low, high = sample.of_ratio(error**2, np.square(values - sample.shares @ values))
        found["r2"] = 1 - high, 1 - low
    return _finite(found)


def for_classes(
    actual: Array,
    predicted: Array,
    probabilities: Array,
    positive: int | None,
    weight: Array | None,
    groups: Array | None,
) -> dict[str, Bounds]:
    sample = _Sample(len(actual), weight, groups)
    if sample.size < _FEWEST:
        return {}
    is_right = actual == predicted
    accuracy = float(sample.shares @ is_right)
    found = {
        "accuracy": sample.of_share(accuracy, sample.variance(is_right - accuracy), sample.size),
        "log_loss": sample.of_ratio(negative_log(probabilities[np.arange(len(actual)), actual])),
    }
    if positive is not None and (is_positive := actual == positive).any() and not is_positive.all():
        # DeLong's terms: for each row, the share of the other class that it is ranked rightly against.
        scores, shares = probabilities[:, positive], sample.shares
        ones, others = (Ranking(scores[rows], shares[rows]) for rows in (is_positive, ~is_positive))
        ranked_rightly = np.where(is_positive, others.share_below(scores), 1 - ones.share_below(scores))
        area = float(np.average(ranked_rightly[is_positive], weights=shares[is_positive]))
        variance = sample.variance((ranked_rightly - area) / np.where(is_positive, ones.total, others.total))
        found["roc_auc"] = sample.of_share(area, variance, sample.size * min(ones.total, others.total))
    return _finite(found)


def _finite(found: dict[str, Bounds]) -> dict[str, Bounds]:
    return {name: bounds for name, bounds in found.items() if np.isfinite(bounds).all()}
