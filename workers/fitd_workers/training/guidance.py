"""`preprocessing.guided`: bins and input scales from what small boosted trees find in a sample of the training rows.

Networks are slow to ignore useless columns and to learn a sharp threshold; trees find both at once. The trees only
guide the encoder and are thrown away.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fitd.columns import Array, Coded
from fitd.encoding.encoder import Encoder, chunk_rows
from fitd.encoding.target import Target
from fitd.families.dense.network import Layer, Network
from fitd.sampling.rows import FeatureReader, Labelled
from fitd.specs.job import JobSpec
from fitd_workers.training.small_trees import mean_targets, plain_targets, small_trees

_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 20_000, 300, 400_000
_MOST_OUTPUTS = 30
_POWER, _FLOOR = 0.3, 1e-4  # A useless feature keeps 6% of the most important one's size.
_BIN_SIZE = 0.3  # Smaller than the number itself, so that a smooth curve is learned before a jagged one.
_TREES, _LEAST_TREES_EACH = 60, 4
_MOST_JUMPS = 16  # for each feature
_SIGNIFICANT_GAIN = 60  # times the unexplained variance: about the most that a split of noise gains in all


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
    targets = plain_targets(target, sample, spec.hyperparameters.variance_power, _MOST_OUTPUTS)
    columns = {one.name: values[sample.positions] for one, values in reader.features(arrays=False)}
    features: dict[int, Array] = {}  # by position among the encodings
    for index, one in enumerate(encodings):
        if one.name in columns and (values := one.scalars(columns[one.name])) is not None:
            features[index] = mean_targets(values, targets[0]) if isinstance(values, Coded) else values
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


@dataclass
class Relevance:
    gain: float = 0.0  # the squared error that the feature's splits remove, as a share of the best feature's
    jumps: list[float] = field(default_factory=list)  # the values on both sides of its sharpest splits


def relevance(features: list[Array], targets: list[Array], poll: Callable[[], None] = lambda: None) -> list[Relevance]:
    """Features are float [rows] with NaN for missing; targets are [rows], standardised."""
    x, noise = np.column_stack(features), 0.0
    gains: defaultdict[tuple[int, float], float] = defaultdict(float)
    for target in targets:
        poll()
        trees = small_trees(x, target, max(_LEAST_TREES_EACH, _TREES // len(targets)))
        for feature, threshold, gain in zip(
            trees.inputs.tolist(), trees.thresholds.tolist(), trees.gains.tolist(), strict=True
        ):
            gains[feature, threshold] += gain
        noise = max(noise, (target - trees.fitted).var())

    found = [Relevance() for _ in features]
    for (feature, threshold), gain in sorted(gains.items(), key=lambda item: -item[1]):
        found[feature].gain += gain
        if gain > _SIGNIFICANT_GAIN * noise and len(found[feature].jumps) < 2 * _MOST_JUMPS:
            below, above = (values := features[feature])[values <= threshold], values[values > threshold]
            if len(below) and len(above):  # Else it only sets the missing values apart.
                found[feature].jumps += [float(below.max()), float(above.min())]
    best = max(one.gain for one in found)
    return [Relevance(one.gain / best if best else 1.0, one.jumps) for one in found]
