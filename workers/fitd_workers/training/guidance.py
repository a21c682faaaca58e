"""`preprocessing.guided`: bins and gates from what small trees find in a sample of the training rows."""

import numpy as np

from fitd.columns import Array, Coded, coded, numbers
from fitd.encoding.calendar import date_part
from fitd.encoding.encoder import Encoder
from fitd.encoding.features import Category, Encoding, Number
from fitd.encoding.statistics import bin_edges
from fitd.encoding.target import Amounts, Classes
from fitd.model.labelled import Labelled
from fitd.model.source import Source
from fitd.model.trained import chunk_rows
from fitd.specs.job import JobSpec
from fitd_workers.training.gates import Gates
from fitd_workers.training.relevance import Relevance, relevance

_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 20_000, 300, 400_000
_MOST_OUTPUTS = 30
_PRIOR_ROWS = 20  # A level's mean target is shrunk as if it had this many more rows, all average.


def guided(
    encoder: Encoder, target: Amounts | Classes, train: Labelled, source: Source, spec: JobSpec
) -> tuple[Encoder, Gates]:
    encodings = list(encoder.encodings)
    sample = train.sample(min(_MOST_ROWS, max(_LEAST_ROWS, _MOST_CELLS // len(encodings))), spec.seed)
    targets = _targets(target, sample)
    columns = {one.name: values[sample.positions] for one, values in source.features(arrays=False)}
    features: dict[int, Array] = {}
    for index, encoding in enumerate(encodings):
        if isinstance(encoding, Category):
            features[index] = _ordered(coded(columns[encoding.name]), targets[0])
        elif isinstance(encoding, Number):
            values = numbers(columns[encoding.name])
            features[index] = date_part(values, encoding.part) if encoding.part else values
    found = dict(
        zip(features, relevance(list(features.values()), targets, source.pulse) if features else [], strict=True)
    )
    for index, one in found.items():
        encodings[index] = _rebinned(encodings[index], features[index], one, spec.preprocessing.bins)

    encoder = Encoder(encodings, encoder.clip)
    means = np.zeros(encoder.width)
    if spec.model.bias:  # Without one, a shift could not be folded away.
        for chunk in source.chunks(sample.positions, chunk_rows(encoder.width)):
            means += encoder.encode(chunk, np.float64).sum(axis=0) / len(sample)
    return encoder, Gates.fit(encoder, {index: one.gain for index, one in found.items()}, means)


def _targets(target: Amounts | Classes, sample: Labelled) -> list[Array]:
    if isinstance(target, Amounts):
        values = target.encode(sample.actual, np.float64)
        return [column / (column.std() or 1) for column in values.T[:_MOST_OUTPUTS]]
    commonest = np.argsort(-np.bincount(sample.actual), kind="stable")
    told_apart = commonest[: _MOST_OUTPUTS if len(target.labels) > 2 else 1]
    return [(sample.actual == index).astype(np.float64) for index in told_apart]


def _ordered(column: Coded, target: Array) -> Array:
    """Each level as its mean target, so that one split can part the high levels from the low."""
    codes = column.codes + 1
    means: Array = (np.bincount(codes, target - target.mean()) / (np.bincount(codes) + _PRIOR_ROWS))[codes]
    return means


def _rebinned(encoding: Encoding, values: Array, found: Relevance, most: int) -> Encoding:
    if not isinstance(encoding, Number) or not encoding.bins:
        return encoding
    known = np.append(values[~np.isnan(values)], [encoding.low, encoding.high])
    edges = bin_edges(known, max(2, round(most * found.gain**0.25)), found.jumps)
    return encoding.model_copy(update={"edges": edges})
