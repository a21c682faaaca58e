"""Measures of how a table's rows hang together: along a date, or in groups."""

import math

import numpy as np

from fitd.columns import Array, Coded, Values

_FORWARD_STEPS = 0.85  # so runs of seven dates or more, as in a table that goes shop by shop
_CORRELATION = 0.9
_EVEN_GAPS, _GAP_TOLERANCE = 0.75, 0.15  # Working days have four even gaps in five, and months differ by a tenth.
_EVEN_COUNTS = 0.1  # their variance over their mean, which is 1 where dates fall at random
_PERIODS, _DRIFT_DEVIATIONS = 10, 5


def ranks(values: Array) -> Array:
    """Equal values share their middle rank."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    middles: Array = (np.cumsum(counts) - counts / 2)[index]
    return middles


def runs_along(times: Array) -> bool:
    """Whether rows in this order are a record through time. `times` has no gaps, and several different values."""
    steps = np.diff(times)
    rising, falling = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if max(rising, falling) >= _FORWARD_STEPS * (rising + falling):
        return True
    if abs(np.corrcoef(ranks(times), np.arange(len(times)))[0, 1]) >= _CORRELATION:  # in order, give or take some days
        return True
    # In any order: a calendar, with as many rows for one day as for the next.
    moments, counts = np.unique(times, return_counts=True)
    gaps = np.diff(moments)
    is_even = np.mean(np.abs(gaps / np.median(gaps) - 1) <= _GAP_TOLERANCE) >= _EVEN_GAPS
    return bool(is_even and counts.var() <= _EVEN_COUNTS * counts.mean())


def drifts_along(times: Array, target: Values) -> bool:
    """Whether the target differs between early and late rows by more than chance."""
    periods = (ranks(times) * _PERIODS // len(times)).astype(np.intp)
    # By chance, the share that periods explain has about this standard deviation.
    return 1 - spread_within(periods, target) > _DRIFT_DEVIATIONS * math.sqrt(2 * _PERIODS) / len(times)


def spread_within(groups: Array, values: Values) -> float:
    """How much rows of one group differ, beside any two rows: 0 if not at all, and about 1 if as much.

    `groups` are numbered from 0. Numbers are compared by rank, so that no outlier decides.
    """
    if isinstance(values, Coded):
        return disagreement_within(groups, values.codes)
    ranked, sizes = ranks(values), np.bincount(groups)
    free = len(groups) - np.count_nonzero(sizes)
    if not free or not ranked.var():
        return 1.0
    means = np.bincount(groups, ranked) / np.maximum(sizes, 1)
    return float(np.square(ranked - means[groups]).sum() / free / ranked.var(ddof=1))


def disagreement_within(groups: Array, labels: Array) -> float:
    """The same for values that are either equal or not."""
    _, index, counts = np.unique(labels, return_inverse=True, return_counts=True)
    sizes = np.bincount(groups)
    free = len(groups) - np.count_nonzero(sizes)
    if not free or len(counts) < 2:
        return 1.0
    cells, together = np.unique(groups.astype(np.int64) * len(counts) + index, return_counts=True)
    # The variance of one-hot labels, within the groups and over all.
    within = len(groups) - np.sum(together**2 / sizes[cells // len(counts)])
    overall = len(groups) - np.sum(counts**2) / len(groups)
    return float(within / free / (overall / (len(groups) - 1)))
