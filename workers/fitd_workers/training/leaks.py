"""Find features that give the target away, on a sample of the training rows."""

import numpy as np

from fitd.columns import Array, Coded, Values

SAMPLE_ROWS = 2_000
MOST_SUMMED_COLUMNS = 200
_LEAST_PAIRS = 30
_UNEXPLAINED = 0.004


def tells_target(feature: Values, actual: Array) -> bool:
    """Whether neighbours in the feature's order nearly always share their target.

    Both come in random order. `actual` holds class indexes, or the ranks of a regression's target as floats.
    """
    keys = feature.codes if isinstance(feature, Coded) else feature
    order = np.argsort(keys, kind="stable")  # NaN goes last, so a telling gap is found too.
    sorted_actual = actual[order]
    steps = sorted_actual[1:] - sorted_actual[:-1]
    if isinstance(feature, Coded):
        steps = steps[keys[order[1:]] == keys[order[:-1]]]
    if len(steps) < max(_LEAST_PAIRS, len(actual) // 2):
        return False
    if actual.dtype.kind == "f":
        return bool(np.mean(steps**2) < _UNEXPLAINED * 2 * actual.var())
    counts = np.bincount(actual)
    by_chance = len(steps) * (1 - np.sum((counts / len(actual)) ** 2))
    unavoidable = 0 if isinstance(feature, Coded) else np.count_nonzero(counts) - 1
    return bool(by_chance >= _LEAST_PAIRS / 2 and np.count_nonzero(steps) - unavoidable < _UNEXPLAINED * by_chance)


def summands(features: dict[str, Array], target: Array) -> list[str]:
    """The number columns of which the target is an exact weighted sum, as a total is of its parts."""
    names = [name for name, values in features.items() if values.min() < values.max()]  # False with gaps
    if not names or len(target) < 3 * len(names) + _LEAST_PAIRS or target.min() == target.max():
        return []
    table = np.column_stack([*(features[name] for name in names), target])
    table -= table.mean(axis=0)
    table /= np.abs(table).max(axis=0)  # first, as the square of 1e-200 is no float
    table /= table.std(axis=0)
    x, y = table[:, :-1], table[:, -1]
    weights = np.linalg.lstsq(x.T @ x, x.T @ y)[0]
    if np.mean((x @ weights - y) ** 2) > 1e-7:
        return []
    return [name for name, weight in zip(names, weights, strict=True) if abs(weight) > 1e-3]
