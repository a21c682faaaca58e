"""Which features matter, and where the target jumps along them, as a few small boosted trees see it.

Networks are slow to ignore useless columns and to learn a sharp threshold; trees find both at once. The trees only
guide the encoder and are thrown away. No library that fitd has gives a histogram booster's splits.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fitd.columns import Array

_TREES, _LEAST_TREES_EACH = 60, 4
_DEPTH, _RATE, _LEAST_LEAF = 3, 0.2, 10
_MOST_SLOTS = 255  # of a histogram; missing values get one more, the last
_MOST_JUMPS = 16  # for each feature
_SIGNIFICANT_GAIN = 40  # times the unexplained variance: about the most that a split of noise gains in all


@dataclass
class Relevance:
    gain: float = 0.0  # the squared error that the feature's splits remove, as a share of the best feature's
    jumps: list[float] = field(default_factory=list)  # the values on both sides of its sharpest splits


def relevance(features: list[Array], targets: list[Array], poll: Callable[[], None] = lambda: None) -> list[Relevance]:
    """Features are float [rows] with NaN for missing; targets are [rows], standardised or 0/1."""
    tops = [_slot_tops(values) for values in features]
    missing = max(map(len, tops))
    slots = np.array(
        [np.where(np.isnan(one), missing, top.searchsorted(one)) for one, top in zip(features, tops, strict=True)]
    )
    gains: defaultdict[tuple[int, int], float] = defaultdict(float)
    cells, noise = slots + (missing + 1) * np.arange(len(slots))[:, None], 0.0
    for target in targets:
        residual = target - target.mean()
        for _ in range(max(_LEAST_TREES_EACH, _TREES // len(targets))):
            poll()
            prediction, splits = _tree(slots, cells, missing + 1, residual)
            residual -= _RATE * prediction
            for split, gain in splits:
                gains[split] += gain
        noise = max(noise, residual.var())

    found = [Relevance() for _ in features]
    for (feature, slot), gain in sorted(gains.items(), key=lambda item: -item[1]):
        found[feature].gain += gain
        if gain > _SIGNIFICANT_GAIN * noise and len(found[feature].jumps) < 2 * _MOST_JUMPS:
            below, values = tops[feature][slot], features[feature]
            found[feature].jumps += [float(below), float(values[values > below].min(initial=tops[feature][-1]))]
    best = max(one.gain for one in found)
    return [Relevance(one.gain / best if best else 1.0, one.jumps) for one in found]


def _slot_tops(values: Array) -> Array:
    """The greatest value in each slot."""
    known = values[~np.isnan(values)]
    distinct = np.unique(known)
    if len(distinct) <= _MOST_SLOTS:
        return distinct
    return np.unique(np.quantile(known, np.linspace(0, 1, _MOST_SLOTS + 1)[1:], method="higher"))


def _tree(slots: Array, cells: Array, width: int, residual: Array) -> tuple[Array, list[tuple[tuple[int, int], float]]]:
    """Its prediction for each row, and each split's (feature, slot) and gain. `cells` numbers all features' slots."""
    features, rows = slots.shape
    node, weights, splits = np.zeros(rows, np.intp), np.tile(residual, features), []
    for depth in range(_DEPTH):
        at_node, size = (cells + node * features * width).ravel(), 2**depth * features * width
        sums, counts = (
            np.bincount(at_node, values, size).reshape(2**depth, features, width).cumsum(axis=2)
            for values in (weights, None)
        )
        rest = counts[..., -1:] - counts
        gain = (sums - counts * sums[..., -1:] / np.maximum(counts[..., -1:], 1)) ** 2 * counts[..., -1:]
        gain = np.where(np.minimum(counts, rest) >= _LEAST_LEAF, gain / np.maximum(counts * rest, 1), 0)
        best = gain.reshape(2**depth, -1).argmax(axis=1)
        feature, slot = np.divmod(best, width)
        for at, split in enumerate(zip(feature.tolist(), slot.tolist(), strict=True)):
            if gain[at][split] > 0:
                splits.append((split, gain[at][split].item()))
            else:
                slot[at] = width
        node = 2 * node + (slots[feature[node], np.arange(rows)] > slot[node])
    means = np.bincount(node, residual) / np.maximum(np.bincount(node), 1)
    return means[node], splits
