"""`preprocessing.guided`: bins and input scales from what small trees find in a sample of the training rows."""

from dataclasses import dataclass

import numpy as np

from fitd.columns import Array, Coded
from fitd.encoding.encoder import Encoder, chunk_rows
from fitd.encoding.target import RegressionTarget, Target
from fitd.families.dense.network import Layer, Network
from fitd.sampling.features import FeatureReader
from fitd.sampling.labelled import Labelled
from fitd.specs.job import JobSpec
from fitd_workers.training.relevance import relevance

_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 20_000, 300, 400_000
_MOST_OUTPUTS = 30
_PRIOR_ROWS = 20  # A level's mean target is shrunk as if it had this many more rows, all average.
_POWER, _FLOOR = 0.3, 1e-4  # A useless feature keeps 6% of the most important one's size.
_BIN_SIZE = 0.3  # Smaller than the number itself, so that a smooth curve is learned before a jagged one.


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
    targets = _targets(target, sample)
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


def _targets(target: Target, sample: Labelled) -> list[Array]:
    if isinstance(target, RegressionTarget):
        values = target.encode(sample.actual, np.float64)
        return [column / (column.std() or 1) for column in values.T[:_MOST_OUTPUTS]]
    commonest = np.argsort(-np.bincount(sample.actual), kind="stable")
    told_apart = commonest[: _MOST_OUTPUTS if len(target.labels) > 2 else 1]
    return [(sample.actual == index).astype(np.float64) for index in told_apart]


def _mean_targets(column: Coded, target: Array) -> Array:
    """Each level as its mean target, so that one split can separate the high levels from the low."""
    codes = column.codes + 1
    means: Array = (np.bincount(codes, target - target.mean()) / (np.bincount(codes) + _PRIOR_ROWS))[codes]
    return means
