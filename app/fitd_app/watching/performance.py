"""The scores of a log's joined rows: in all, by period and by model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC

import numpy as np

from fitd.columns import Array
from fitd.data.parsing.values import as_text
from fitd.encoding.target import ClassTarget
from fitd.metrics import confidence
from fitd.metrics.scores import class_scores, regression_scores
from fitd.model.trained import TrainedModel
from fitd.specs.base import Label
from fitd.specs.metrics import Metrics, Scores
from fitd.specs.watching import ModelPerformance, Performance, Period, PeriodLength
from fitd_app.watching.joining import Part

_MOST_PERIODS = 400
_MOST_NEW_CLASSES = 20  # that no model knows; the rest count as one
_TABLES = {"per_class", "confusion_matrix", "confusion_cells", "targets"}
_MONDAY = np.timedelta64(4, "D")  # NumPy's weeks begin on Thursday.


@dataclass(frozen=True)
class _Rows:
    model: TrainedModel
    actual: Array
    values: Array
    predicted: Array | None = None  # As `actual` then does, it indexes `classes`.
    classes: list[Label] | None = None

    @np.errstate(all="ignore")
    def scores(self, rows: Array | slice) -> Scores:
        actual, values = self.actual[rows], self.values[rows]
        spec, target = self.model.spec, self.model.description.target
        if isinstance(target, ClassTarget) and self.predicted is not None and self.classes is not None:
            predicted, positive = self.predicted[rows], target.positive if len(self.classes) == 2 else None
            scores = class_scores(actual, predicted, values, self.classes, positive)
            intervals = confidence.for_classes(actual, predicted, values, positive, None, None)
        else:
            scores = regression_scores(actual, values, spec.targets, None, spec.hyperparameters)
            intervals = confidence.for_regression(actual, values, None, None)
        if intervals:
            scores.ci = intervals
        return scores


def performance(
    model_id: str,
    model: TrainedModel,
    parts: Sequence[Part],
    unmatched: int,
    metrics: Mapping[str, Metrics],
    period: PeriodLength,
) -> Performance:
    """`model` is the one that the alias points at, and `metrics` are those of the models that still exist."""
    promised = {name: _brief(held) for name, one in metrics.items() if (held := one.test or one.validation)}
    shared = {"unmatched_outcomes": unmatched, "promised": promised.get(model_id)}
    if not parts:
        return Performance(rows=0, metrics=None, periods=[], models=[], **shared)
    rows, times = _gathered(model, parts), np.concatenate([one.times for one in parts])
    starts = _period_starts(times, period)
    periods = [
        Period(start=start.item().replace(tzinfo=UTC), rows=len(own), metrics=_brief(rows.scores(own)))
        for start in np.unique(starts)[-_MOST_PERIODS:]
        for own in [np.flatnonzero(starts == start)]
    ]
    names = list(dict.fromkeys(one.model for one in reversed(parts)))[::-1]
    by_model = np.repeat([names.index(one.model) for one in parts], [len(one.times) for one in parts])
    models = [
        ModelPerformance(model=name, rows=len(own), metrics=_brief(rows.scores(own)), promised=promised.get(name))
        for at, name in enumerate(names)
        for own in [np.flatnonzero(by_model == at)]
    ]
    return Performance(rows=len(times), metrics=rows.scores(slice(None)), periods=periods, models=models, **shared)


def _gathered(model: TrainedModel, parts: Sequence[Part]) -> _Rows:
    """The models may know different classes. A class that one does not know has the probability 0 there."""
    actual, target = np.concatenate([one.actual for one in parts]), model.description.target
    if not isinstance(target, ClassTarget):
        return _Rows(model, actual.astype(float), np.concatenate([one.values for one in parts]))
    known: dict[str, Label] = {}
    for label in [*target.labels, *(label for one in parts for label in one.classes or ())]:
        known.setdefault(as_text(label), label)
    new = {as_text(label): label for label in dict.fromkeys(actual[:, 0].tolist()) if as_text(label) not in known}
    classes = [*known.values(), *list(new.values())[:_MOST_NEW_CLASSES], *["(other)"] * (len(new) > _MOST_NEW_CLASSES)]
    positions = {as_text(label): at for at, label in enumerate(classes)}

    def located(labels: Sequence[Label] | Array) -> Array:
        return np.array([positions.get(as_text(label), len(classes) - 1) for label in labels], np.int32)

    values, start = np.zeros((len(actual), len(classes))), 0
    for one in parts:
        values[start : (start := start + len(one.values)), located(one.classes or [])] = one.values
    predicted = located(np.concatenate([one.labels for one in parts]))
    return _Rows(model, located(actual[:, 0]), values, predicted, classes)


def _period_starts(times: Array, period: PeriodLength) -> Array:
    offset = _MONDAY * (period == "week")
    unit = {"hour": "h", "day": "D", "week": "W", "month": "M"}[period]
    moments = times.astype(np.int64).astype("datetime64[s]")
    starts: Array = (moments - offset).astype(f"datetime64[{unit}]").astype("datetime64[s]") + offset
    return starts


def _brief(scores: Scores) -> Scores:
    return Scores(**{name: getattr(scores, name) for name in scores.model_fields_set - _TABLES})
