"""Score a model on labelled rows."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from fitd.columns import Array
from fitd.data.parsing.values import as_label
from fitd.encoding.target import Amounts, Classes
from fitd.metrics.scores import class_scores, mean_loss, regression_scores
from fitd.model.labelled import Labelled, read_labelled
from fitd.model.source import Source
from fitd.model.trained import TrainedModel
from fitd.specs.dataset import Profile
from fitd.specs.metrics import Scores


def evaluate(model: TrainedModel, dataset: Profile, table: Path, positions: Array | None = None) -> Scores:
    """On the dataset's rows that have a target, or on those of them at `positions`."""
    source = Source(table, dataset, model.schemas)
    labelled = labelled_for(model, source)
    if positions is not None:
        labelled = labelled[np.isin(labelled.positions, positions)]
    return score(model, answers_for(model, encoded_for(model, source, labelled)), labelled)


def labelled_for(model: TrainedModel, source: Source) -> Labelled:
    target = model.description.target
    known = target.levels if isinstance(target, Classes) else ()
    return read_labelled(source, model.target_schemas, model.spec.task, known)


def encoded_for(model: TrainedModel, source: Source, labelled: Labelled) -> Iterator[Array]:
    return (model.encoder.encode(one, model.dtype) for one in source.chunks(labelled.positions, model.chunk_rows))


@np.errstate(all="ignore")
def answers_for(model: TrainedModel, blocks: Iterable[Array]) -> Array:
    step = model.chunk_rows
    return np.concatenate([model.answer(x[at : at + step]) for x in blocks for at in range(0, len(x), step)])


@np.errstate(all="ignore")
def score(model: TrainedModel, answers: Array, labelled: Labelled) -> Scores:
    """Row weights enter `loss` alone. A class that the model never met counts as predicted wrongly."""
    target, actual = model.description.target, labelled.actual
    decoded = target.decode(answers)
    if isinstance(target, Amounts):
        scores = regression_scores(actual, decoded, target.names)
    else:
        strangers = [as_label(model.target_schemas[0], level) for level in labelled.levels[len(target.levels) :]]
        predicted = target.decide(decoded)
        if strangers:
            probabilities = np.pad(decoded, [(0, 0), (0, len(strangers))])
            return class_scores(actual, predicted, probabilities, target.labels + strangers, None)
        scores = class_scores(actual, predicted, decoded, target.labels, target.positive)
    y = target.encode(actual, np.float64)
    loss = mean_loss(model.spec.hyperparameters.loss, target.head, answers, y, labelled.weight)
    scores.loss = loss if loss is not None and np.isfinite(loss) else None
    return scores
