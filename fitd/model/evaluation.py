"""Score a model on labelled rows."""

from pathlib import Path

import numpy as np

from fitd.columns import Array
from fitd.data.parsing.values import as_label
from fitd.encoding.target import ClassTarget, Target
from fitd.metrics.loss import mean_loss
from fitd.metrics.scores import class_scores, regression_scores
from fitd.model.trained import TrainedModel
from fitd.sampling.rows import FeatureReader, Labelled, read_labelled
from fitd.specs.dataset import Profile
from fitd.specs.hyperparameters import Loss
from fitd.specs.metrics import Scores


@np.errstate(all="ignore")
def evaluate(model: TrainedModel, dataset: Profile, table: Path, positions: Array | None = None) -> Scores:
    """On the dataset's rows that have a target, or on those of them at `positions`."""
    reader, target = FeatureReader(table, dataset, model.schemas), model.description.target
    labelled = labelled_for(model, reader)
    if positions is not None:
        labelled = labelled[np.isin(labelled.positions, positions)]
    answers = np.concatenate([model.answer(one) for one in reader.chunks(labelled.positions, model.chunk_rows)])
    if isinstance(target, ClassTarget) and (unknown := labelled.levels[len(target.levels) :]):
        # A class that the model never met counts as predicted wrongly.
        labels = target.labels + [as_label(model.description.targets[0], level) for level in unknown]
        decoded = target.decode(answers)
        probabilities = np.pad(decoded, [(0, 0), (0, len(unknown))])
        return class_scores(labelled.actual, target.decide(decoded), probabilities, labels, None)
    return score(target, model.spec.hyperparameters.loss, answers, labelled)


def labelled_for(model: TrainedModel, reader: FeatureReader) -> Labelled:
    target = model.description.target
    known = target.levels if isinstance(target, ClassTarget) else ()
    return read_labelled(reader, model.description.targets, model.spec.task, known)


@np.errstate(all="ignore")
def score(target: Target, loss: Loss, answers: Array, labelled: Labelled) -> Scores:
    """Row weights enter `loss` alone."""
    actual, decoded = labelled.actual, target.decode(answers)
    if isinstance(target, ClassTarget):
        scores = class_scores(actual, target.decide(decoded), decoded, target.labels, target.positive)
    else:
        scores = regression_scores(actual, decoded, target.names)
    value = mean_loss(loss, target.head, answers, target.encode(actual, np.float64), labelled.weight)
    scores.loss = value if np.isfinite(value) else None
    return scores
