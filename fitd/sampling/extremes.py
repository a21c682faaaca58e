"""Targets that lie so far from all others that they are probably typos, and would steer a fit by themselves.

A long tail also has far values, but it leads up to them in steps that are alike on a logarithmic scale. Its i-th
largest step, times i, is exponentially distributed (Rényi), so the steps below a gap say how large a gap to expect.
"""

from collections.abc import Iterable

import numpy as np

from fitd.columns import Array, Coded, Values, median

_LEAST_ROWS, _MOST_EXTREME, _MOST_SHARE = 12, 20, 0.02
_TAIL_ROWS = 30  # that show the usual step
_LEAST_RATIO = 4.0  # of the distances from the median, on the two sides of the gap
_LEAST_SURPRISE = 8.0  # the gap's step, in usual ones
_LEAST_PULL = 0.1  # their squared distances, as a share of all the others'


def extreme_rows(values: Array) -> Array:
    """The indexes of the few values that a gap parts from the rest."""
    rows, none = len(values), np.empty(0, np.intp)
    if rows < _LEAST_ROWS:
        return none
    most, tail = min(max(int(_MOST_SHARE * rows), 1), _MOST_EXTREME), min(rows // 4, _TAIL_ROWS)
    distances, looked_at = np.abs(values - median(values.copy())), most + tail + 1
    farthest = np.argpartition(distances, -looked_at)[-looked_at:]
    farthest = farthest[np.argsort(-distances[farthest], kind="stable")]
    far = distances[farthest]
    for count in (np.flatnonzero(far[:most] > _LEAST_RATIO * far[1 : most + 1])[::-1] + 1).tolist():
        below = far[count : count + tail + 1]
        if not below[-1]:  # Nearly all values are equal, as with rare claims, so nothing shows what is usual.
            continue
        usual_step = np.log(below[:-1] / below[-1]).mean()  # Hill's estimator
        pull = np.square(far[:count] / below[0]).sum()
        of_others = np.square(np.delete(distances, farthest[:count]) / below[0]).sum()
        if count * np.log(far[count - 1] / below[0]) > _LEAST_SURPRISE * usual_step and pull > _LEAST_PULL * of_others:
            return np.sort(farthest[:count])
    return none


def are_explained(rows: Array, features: Iterable[Values]) -> bool:
    """Whether a feature sets these rows apart too, as a palace's area or a rare kind of product does."""
    for feature in features:
        if isinstance(feature, Coded):
            values = feature.codes
        else:
            values = np.where(known := ~np.isnan(feature), feature, np.median(feature[known]) if known.any() else 0)
            if np.isin(rows, extreme_rows(values)).all():
                return True
        if len(rows) > 1 and np.ptp(values[rows]) == 0 and np.count_nonzero(values == values[rows[0]]) < 2 * len(rows):
            return True
    return False
