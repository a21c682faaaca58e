"""Score a model on labelled rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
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
from fitd.specs.base import Label
from fitd.specs.dataset import Profile
from fitd.specs.hyperparameters import Hyperparameters
from fitd.specs.metrics import Scores

_MAX_CLASSES = 4_000


@dataclass(frozen=True)
class Answered:
    """Labelled rows with a predictor's answers for them."""

    target: Target
    labelled: Labelled
    answers: Array
    groups: Array | None = None  # Rows with one value here are not independent.
    unknown: Sequence[Label] = ()  # classes that the model never met, which count as predicted wrongly

    def __len__(self) -> int:
        return len(self.labelled)

    def __getitem__(self, rows: Array) -> "Answered":
        labelled, groups = self.labelled[rows], None if self.groups is None else self.groups[rows]
        if labelled.weight is not None:
            labelled = replace(labelled, weight=labelled.weight / labelled.weight.mean())
        return replace(self, labelled=labelled, answers=self.answers[rows], groups=groups)

    @property
    def labels(self) -> list[Label]:
        """Empty for a regression."""
        return [*self.target.labels, *self.unknown] if isinstance(self.target, ClassTarget) else []

    @cached_property
    def decoded(self) -> Array:
        """A probability for each of `labels`, or the predictions."""
        with np.errstate(all="ignore"):
            decoded = decode(self.target, self.answers, self.labelled)
        return np.pad(decoded, [(0, 0), (0, len(self.unknown))]) if self.unknown else decoded

    @np.errstate(all="ignore")
    def scores(self, settings: Hyperparameters) -> Scores:
        target, labelled = self.target, self.labelled
        if not (isinstance(target, ClassTarget) and self.unknown):
            return score(target, settings, self.answers, labelled)
        predicted = target.decide(self.decoded)
        return class_scores(labelled.actual, predicted, self.decoded, self.labels, None, labelled.sample_weight)

    @np.errstate(all="ignore")
    def intervals(self) -> dict[str, Bounds]:
        target, labelled = self.target, self.labelled
        if not (isinstance(target, ClassTarget) and self.unknown):
            return confidence_intervals(target, self.answers, labelled, self.groups)
        predicted = target.decide(self.decoded)
        return confidence.for_classes(
            labelled.actual, predicted, self.decoded, None, labelled.sample_weight, self.groups
        )


def evaluate(
    model: TrainedModel,
    dataset: Profile,
    table: Path,
    positions: Array | None = None,
    settings: Hyperparameters | None = None,
    unusual: UnusualInputs | None = None,
) -> Scores:
    settings = settings or model.spec.hyperparameters
    return answer_rows(model, dataset, table, positions, settings, unusual).scores(settings)


@np.errstate(all="ignore")
def answer_rows(
    model: TrainedModel,
    dataset: Profile,
    table: Path,
    positions: Array | None = None,
    settings: Hyperparameters | None = None,
    unusual: UnusualInputs | None = None,
    most_values: float = math.inf,
) -> Answered:
    """The dataset's rows that have a target, or those of them at `positions`.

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
    strangers = labelled.levels[len(target.levels) :] if isinstance(target, ClassTarget) else []
    unknown = [as_label(model.description.targets[0], level) for level in strangers]
    return Answered(target, labelled, np.concatenate(parts), unknown=unknown)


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
