"""`preprocessing.guided`: bins and input scales from what small boosted trees find in a sample of the training rows.

Networks are slow to ignore useless columns and to learn a sharp threshold; trees find both at once. The trees only
guide the encoder and are thrown away. No library that fitd has gives a histogram booster's splits.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fitd.columns import Array, Coded
from fitd.encoding.encoder import Encoder, chunk_rows
from fitd.encoding.target import RegressionTarget, Target
from fitd.families.dense.network import Layer, Network
from fitd.sampling.rows import FeatureReader, Labelled
from fitd.specs.job import JobSpec

_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 20_000, 300, 400_000
_MOST_OUTPUTS = 30
_PRIOR_ROWS = 20  # A level's mean target is shrunk as if it had this many more rows, all average.
_POWER, _FLOOR = 0.3, 1e-4  # A useless feature keeps 6% of the most important one's size.
_BIN_SIZE = 0.3  # Smaller than the number itself, so that a smooth curve is learned before a jagged one.


_TREES, _LEAST_TREES_EACH = 60, 4
_DEPTH, _RATE, _LEAST_LEAF = 3, 0.2, 10
_MOST_SLOTS = 255  # of a histogram; missing values get one more, the last
_MOST_JUMPS = 16  # for each feature
_SIGNIFICANT_GAIN = 40  # times the unexplained variance: about the most that a split of noise gains in all


@dataclass(frozen=True)
class InputScaling:
    """Scales each input by its feature's importance. It is folded into a network's first layer after training."""

    shift: Array  # float32 [inputs]
    gain: Array

    def apply(self, x: Array) -> Array:
        """In place."""
        x -= self.shift
        x *= self.gain
        return x

    def folded_into(self, network: Network) -> Network:
        """The network that gives, for plain inputs, what this one gives for scaled ones."""
        first, *rest = network
        weight = first.weight * self.gain
        return [Layer(weight, first.bias - (weight * self.shift).sum(axis=1), first.activation), *rest]


def guided(
    encoder: Encoder, target: Target, train: Labelled, reader: FeatureReader, spec: JobSpec
) -> tuple[Encoder, InputScaling]:
    encodings = list(encoder.encodings)
    sample = train.sample(min(_MOST_ROWS, max(_LEAST_ROWS, _MOST_CELLS // len(encodings))), spec.seed)
    targets = _targets(target, sample, spec.hyperparameters.variance_power)
    columns = {one.name: values[sample.positions] for one, values in reader.features(arrays=False)}
    features: dict[int, Array] = {}  # by position among the encodings
    for index, one in enumerate(encodings):
        if one.name in columns and (values := one.scalars(columns[one.name])) is not None:
            features[index] = _mean_targets(values, targets[0]) if isinstance(values, Coded) else values
    found = relevance(list(features.values()), targets, reader.poll) if features else []
    sizes = {}
    for (index, values), feature in zip(features.items(), found, strict=True):
        bins = max(2, round(spec.preprocessing.bins * feature.gain**0.25))
        encodings[index] = encodings[index].rebinned(values, bins, feature.jumps)
        sizes[index] = (feature.gain + _FLOOR) ** _POWER

    encoder = Encoder(encodings, encoder.clip)
    means = np.zeros(encoder.width)
    if spec.model.bias:  # Without one, a shift could not be folded away.
        for chunk in reader.chunks(sample.positions, chunk_rows(encoder.width)):
            means += encoder.encode(chunk, np.float64).sum(axis=0) / len(sample)
    # The features that matter come out near 1, whether they are few or many.
    typical = np.sqrt(sum(size**4 for size in sizes.values()) / (sum(size**2 for size in sizes.values()) or 1))
    gains = [sizes[index] / typical if index in sizes else 1.0 for index in range(len(encodings))]
    gain, is_bin = np.repeat(gains, [one.width for one in encodings]), [one.is_bin for one in encoder.inputs()]
    shift, gain = np.where(is_bin, means, 0), np.where(is_bin, gain * _BIN_SIZE, gain)
    return encoder, InputScaling(shift.astype(np.float32), gain.astype(np.float32))


def _targets(target: Target, sample: Labelled, power: float | None) -> list[Array]:
    if isinstance(target, RegressionTarget):
        values = target.encode(sample.per_exposure, np.float64)
        if power is not None:  # This evens out the variance, or the trees would see only the largest values.
            values = np.log(values) if power == 2 else values ** (1 - power / 2)
        return [column / (column.std() or 1) for column in values.T[:_MOST_OUTPUTS]]
    commonest = np.argsort(-np.bincount(sample.actual), kind="stable")
    told_apart = commonest[: _MOST_OUTPUTS if len(target.labels) > 2 else 1]
    return [(sample.actual == index).astype(np.float64) for index in told_apart]


def _mean_targets(column: Coded, target: Array) -> Array:
    """Each level as its mean target, so that one split can separate the high levels from the low."""
    codes = column.codes + 1
    means: Array = (np.bincount(codes, target - target.mean()) / (np.bincount(codes) + _PRIOR_ROWS))[codes]
    return means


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
