"""All that an evaluation reports: scores with their intervals, calibration, segments, and a threshold by cost."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np

from fitd.columns import Array, Coded, Values, coded
from fitd.data.parsing.names import match_names
from fitd.data.parsing.values import as_label, as_text, as_value
from fitd.encoding.target import ClassTarget
from fitd.errors import InvalidInput, TooLarge, quoted, suggestion
from fitd.metrics.calibration import CostCurve, calibration
from fitd.model.evaluation import Answered
from fitd.sampling.rows import FeatureReader
from fitd.sampling.splits import Holdout
from fitd.specs.base import Label
from fitd.specs.dataset import Column, Profile
from fitd.specs.hyperparameters import Hyperparameters
from fitd.specs.job import JobSpec
from fitd.specs.metrics import Scores
from fitd.specs.review import CalibrationBin, Evaluated, Evaluation, Segment

_MOST_SEGMENTS = 100  # of one column; its rarer values share one more
_MOST_NUMBERS, _RANGES = 20, 5  # A column with more distinct numbers is cut into ranges.
_MOST_CLASSES_LISTED = 20
_MOST_SCORED_CLASSES = 200_000  # segments × classes

Segmented = list[tuple[str, Label | None, Array]]  # a column, one of its values, and the rows that have it


def check_applies(asked: Evaluation, has_two_classes: bool) -> None:
    for option in ("threshold", "costs"):
        if getattr(asked, option) is not None and not has_two_classes:
            raise InvalidInput(f"`{option}` applies to a model of two classes, which this is not.", loc=[option])


@np.errstate(all="ignore")
def review(rows: Answered, settings: Hyperparameters, asked: Evaluation, segments: Segmented) -> Evaluated:
    target = rows.target
    if asked.threshold is not None:
        rows = replace(rows, target=(target := target.model_copy(update={"threshold": asked.threshold})))
    found = Evaluated(**_scores(rows, settings).model_dump(), warnings=[])
    if (bins := calibration_of(rows, settings)) is not None:
        found.calibration = bins
    if asked.by:
        if len(segments) * (classes := len(rows.labelled.levels)) > _MOST_SCORED_CLASSES:
            raise TooLarge(f"With {classes:,} classes, `by` can give {_MOST_SCORED_CLASSES // classes:,} segments.")
        found.segments = [
            Segment(column=column, value=value, metrics=_without_long_tables(_scores(rows[own], settings)))
            for column, value, own in segments
        ]
    if isinstance(target, ClassTarget) and target.positive is not None:
        found.threshold = target.threshold
        if asked.costs is not None:
            is_positive, probability = rows.labelled.actual == target.positive, rows.decoded[:, target.positive]
            curve = CostCurve(is_positive, probability, rows.labelled.sample_weight, asked.costs)
            found.best_threshold = curve.best_threshold()
            found.cost, found.best_cost = curve.at(np.array([target.threshold, found.best_threshold])).tolist()
    return found


def _scores(rows: Answered, settings: Hyperparameters) -> Scores:
    scores = rows.scores(settings)
    if intervals := rows.intervals():
        scores.ci = intervals
    return scores


def _without_long_tables(scores: Scores) -> Scores:
    if len(scores.per_class or ()) <= _MOST_CLASSES_LISTED:
        return scores
    kept = scores.model_fields_set - {"per_class", "confusion_matrix", "confusion_cells"}
    return Scores(**{name: getattr(scores, name) for name in kept})


def calibration_of(rows: Answered, settings: Hyperparameters) -> list[CalibrationBin] | None:
    """None where the prediction is no single mean or probability."""
    target, actual, weight = rows.target, rows.labelled.actual, rows.labelled.sample_weight
    if isinstance(target, ClassTarget):
        if target.positive is not None:
            return calibration(rows.decoded[:, target.positive], actual == target.positive, weight)
        return calibration(rows.decoded.max(axis=1), actual == rows.decoded.argmax(axis=1), weight)
    if len(target.names) > 1 or settings.loss == "quantile":
        return None
    return calibration(rows.decoded[:, 0], actual[:, 0], weight)


def with_groups(rows: Answered, spec: JobSpec, reader: FeatureReader) -> Answered:
    """Rows that the job's split would keep together are not independent in another dataset either."""
    split, columns = spec.split, {one.name: one for one in reader.profile.columns}
    if (name := split.key or split.order_by) is not None:
        kinds = ("number", "datetime", "boolean", *(("category", "text") if split.key else ()))
        if name not in columns or columns[name].type not in kinds:
            return rows
    elif not split.group_copies:
        return rows
    holdout = Holdout(spec.changed(split=split.changed(column=None)), reader, rows.labelled)
    return replace(rows, groups=holdout.groups(np.arange(len(rows))))


def columns_named(dataset: Profile, names: list[str], option: str) -> list[Column]:
    """Of single values, each once."""
    columns = {one.name: one for one in dataset.columns}
    matched = match_names(names, columns)
    for name in names:
        if name not in matched:
            message = f"`{option}` names the unknown column {quoted(name)}; {suggestion(name, columns)}"
            raise InvalidInput(message, loc=[option])
        if columns[matched[name]].shape:
            raise InvalidInput(f"`{option}` takes single values, and {quoted(name)} holds arrays.", loc=[option])
    return [columns[name] for name in dict.fromkeys(matched[name] for name in names)]


def segmented(columns: list[Column], read: Callable[[Column], Values], categories: Collection[str]) -> Segmented:
    """`categories` name the columns whose numbers are codes."""
    return [
        (column.name, value, rows)
        for column in columns
        for value, rows in _segments(column, read(column), column.name in categories)
    ]


def _segments(column: Column, values: Values, is_category: bool) -> Iterator[tuple[Label | None, Array]]:
    if isinstance(values, Coded) or is_category or len(np.unique(values[~np.isnan(values)])) <= _MOST_NUMBERS:
        found = coded(values)
        codes, counts = found.codes, np.bincount(found.codes + 1)[1:]
        ranked = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        label = as_label if isinstance(values, Coded) else as_value
        for code in sorted(ranked[:_MOST_SEGMENTS].tolist(), key=found.levels.__getitem__):
            yield label(column, found.levels[code]), np.flatnonzero(codes == code)
        if len(rare := ranked[_MOST_SEGMENTS:]):
            yield f"({len(rare):,} more)", np.flatnonzero(np.isin(codes, rare))
    else:
        edges = np.nanquantile(values, np.arange(1, _RANGES) / _RANGES, method="inverted_cdf")
        codes = np.where(np.isnan(values), -1, edges.searchsorted(values))
        for code in np.unique(codes[codes >= 0]):
            rows = np.flatnonzero(codes == code)
            low, high = (as_value(column, float(end)) for end in (values[rows].min(), values[rows].max()))
            yield low if low == high else f"{as_text(low)} to {as_text(high)}", rows
    if len(missing := np.flatnonzero(codes < 0)):
        yield None, missing
