"""Score a model on labelled rows."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from fitd.columns import Array, Coded, numbers
from fitd.data.parsing.values import as_label
from fitd.encoding.base import UnusualInputs
from fitd.encoding.target import ClassTarget, Target
from fitd.errors import InvalidInput, TooLarge, quoted
from fitd.metrics import confidence
from fitd.metrics.confidence import Bounds
from fitd.metrics.loss import mean_loss
from fitd.metrics.scores import class_scores, regression_scores
from fitd.model.trained import TrainedModel
from fitd.sampling.rows import FeatureReader, Labelled, read_labelled
from fitd.specs.dataset import Profile
from fitd.specs.hyperparameters import Hyperparameters
from fitd.specs.metrics import Scores

_MAX_CLASSES = 4_000


@np.errstate(all="ignore")
def evaluate(
    model: TrainedModel,
    dataset: Profile,
    table: Path,
    positions: Array | None = None,
    settings: Hyperparameters | None = None,
    unusual: UnusualInputs | None = None,
    most_values: float = math.inf,
) -> Scores:
    """On the dataset's rows that have a target, or on those of them at `positions`.

    `settings` name another loss, and `unusual` gathers what the rows would be warned of.
    """
    reader, target = FeatureReader(table, dataset, model.description.features), model.description.target
    labelled = labelled_for(model, reader)
    if positions is not None:
        labelled = labelled[np.isin(labelled.positions, positions)]
    if any(column.name == model.spec.sample_weight for column in dataset.columns):
        labelled = _weighted(labelled, reader, model.spec.sample_weight or "")
    settings = settings or model.spec.hyperparameters
    if (exposure := model.description.exposure) is not None:
        column = numbers(reader.table.read([exposure])[exposure.name])
        if not len(labelled := labelled.with_exposure(column, settings.variance_power or 2)):
            raise InvalidInput(f"No row has a {quoted(exposure.name)} above 0.", code="no_rows")
    if labelled.weight is not None:
        labelled = replace(labelled, weight=labelled.weight / labelled.weight.mean())
    _check_size(labelled, len(model.description.targets), most_values)
    parts = []
    for columns in reader.chunks(labelled.positions, model.chunk_rows):
        parts.append(model.answer(columns, unusual))
        if unusual is not None:
            model.shift_check.in_batch(columns, unusual)
    answers = np.concatenate(parts)
    if isinstance(target, ClassTarget) and (unknown := labelled.levels[len(target.levels) :]):
        # A class that the model never met counts as predicted wrongly.
        labels = target.labels + [as_label(model.description.targets[0], level) for level in unknown]
        decoded = target.decode(answers)
        probabilities = np.pad(decoded, [(0, 0), (0, len(unknown))])
        return class_scores(
            labelled.actual, target.decide(decoded), probabilities, labels, None, labelled.sample_weight
        )
    return score(target, settings, answers, labelled)


def _check_size(labelled: Labelled, targets: int, most_values: float) -> None:
    """The answers are held in memory, and so is a confusion matrix that includes the classes the model never met."""
    if (classes := len(labelled.levels)) > _MAX_CLASSES:
        raise TooLarge(f"The model and the dataset have {classes:,} classes in all; the limit is {_MAX_CLASSES:,}.")
    if len(labelled) * (width := classes or targets) > most_values:
        raise TooLarge(f"An evaluation of this model takes at most {int(most_values // width):,} rows; use a sample.")


def _weighted(labelled: Labelled, reader: FeatureReader, name: str) -> Labelled:
    column = reader.column(name)
    weight = np.full(len(labelled), np.nan) if isinstance(column, Coded) else column[labelled.positions]
    if weight.ndim > 1 or not (weight.min() >= 0 and weight.max() > 0):
        raise InvalidInput(f"{quoted(name)} weighs the rows, so it must hold a number from 0 up in each, not all 0.")
    return labelled.with_weights(numbers(column))[weight > 0]


def labelled_for(model: TrainedModel, reader: FeatureReader) -> Labelled:
    target = model.description.target
    known = target.levels if isinstance(target, ClassTarget) else ()
    return read_labelled(reader, model.description.targets, model.spec.task, known)


def decode(target: Target, answers: Array, labelled: Labelled) -> Array:
    """For these rows: each class's probability, or the predictions."""
    return target.decode(answers) if isinstance(target, ClassTarget) else target.decode(answers, labelled.exposure)


@np.errstate(all="ignore")
def score(target: Target, settings: Hyperparameters, answers: Array, labelled: Labelled) -> Scores:
    actual, decoded, weight = labelled.actual, decode(target, answers, labelled), labelled.sample_weight
    if isinstance(target, ClassTarget):
        scores = class_scores(actual, target.decide(decoded), decoded, target.labels, target.positive, weight)
    else:
        scores = regression_scores(actual, decoded, target.names, weight, settings)
    value = mean_loss(settings, target.head, answers, target.encode(labelled.per_exposure, np.float64), labelled.weight)
    scores.loss = value if np.isfinite(value) else None
    return scores


@np.errstate(all="ignore")
def confidence_intervals(target: Target, answers: Array, labelled: Labelled, groups: Array | None) -> dict[str, Bounds]:
    """Rows with one value in `groups` are not independent."""
    actual, decoded, weight = labelled.actual, decode(target, answers, labelled), labelled.sample_weight
    if isinstance(target, ClassTarget):
        return confidence.for_classes(actual, target.decide(decoded), decoded, target.positive, weight, groups)
    return confidence.for_regression(actual, decoded, weight, groups)
