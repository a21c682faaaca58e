"""What a user should know before trusting a job's figures."""

from collections.abc import Iterator

import numpy as np

from fitd.columns import Array, Coded
from fitd.encoding.encoder import Encoder
from fitd.encoding.target import ClassTarget, Target
from fitd.errors import JobFailure, listed, quoted
from fitd.sampling.features import FeatureReader
from fitd.sampling.labelled import Labelled
from fitd.specs.base import Notice
from fitd.specs.job import JobSpec
from fitd.specs.metrics import Metrics
from fitd.specs.split import Part
from fitd.specs.warnings import warning
from fitd_workers.training import leaks

_FEW_ROWS = 5


def fail_on(spec: JobSpec, warnings: list[Notice]) -> None:
    for notice in warnings:
        if notice.code in (spec.fail_on or ()):
            raise JobFailure(f"fail_on names this warning: {notice.message}", code=notice.code)


def about_data(
    spec: JobSpec, reader: FeatureReader, encoder: Encoder, target: Target, parts: dict[Part, Labelled]
) -> Iterator[Notice]:
    for one in encoder.encodings:
        yield from one.warnings()
    if spec.split.test and "test" not in parts:
        message = "No row fell into the test part, as there are too few rows, keys or moments; try split.folds."
        yield warning("few_held_out_rows", message)
    if isinstance(target, ClassTarget):
        yield from _about_classes(parts, target)
    yield from _about_leaks(spec, reader, encoder, parts["train"])


def about_result(metrics: Metrics) -> Iterator[Notice]:
    scores, baseline = metrics.test or metrics.validation, metrics.baseline
    metric = "log_loss" if metrics.train.log_loss is not None else "rmse"
    mine, constant = getattr(scores, metric, None), getattr(baseline, metric, None)
    if mine is not None and constant and mine >= constant:
        message = f"On held-out rows the model's {metric} is {mine:.4g}, and a constant guess scores {constant:.4g}."
        yield warning("no_better_than_baseline", message)


def _about_classes(parts: dict[Part, Labelled], target: ClassTarget) -> Iterator[Notice]:
    counts = {name: np.bincount(rows.actual, minlength=len(target.labels)) for name, rows in parts.items()}
    if absent := [target.labels[index] for index in np.flatnonzero(counts["train"] == 0)]:
        message = f"The split leaves no training row of class {listed(absent)}, so the model cannot learn it."
        yield warning("class_not_in_training", message, target.name)
    *_, shown = counts
    if shown != "train" and (few := [target.labels[index] for index in np.flatnonzero(counts[shown] < _FEW_ROWS)]):
        message = (
            f"Fewer than {_FEW_ROWS} {shown} rows are of class {listed(few)}, so its figures are mostly chance; "
            "split.folds gives steadier ones."
        )
        yield warning("few_held_out_rows", message, target.name)


def _about_leaks(spec: JobSpec, reader: FeatureReader, encoder: Encoder, train: Labelled) -> Iterator[Notice]:
    sample = train[np.random.default_rng(0).choice(len(train), min(len(train), leaks.SAMPLE_ROWS), replace=False)]
    amounts = [] if sample.levels else list(sample.actual.T)
    actuals = [np.searchsorted(np.sort(one), one).astype(float) for one in amounts] or [sample.actual]
    leaking: list[str] = []
    addends: dict[str, Array] = {}
    for schema, column in reader.features(arrays=False):
        if (values := encoder.features[schema.name].scalars(column[sample.positions])) is None:
            continue
        if any(leaks.tells_target(values, actual) for actual in actuals):
            leaking.append(schema.name)
        elif not isinstance(values, Coded) and schema.type == "number" and len(addends) < leaks.MOST_SUMMED_COLUMNS:
            addends[schema.name] = values
    advice = "if that is not known at the time of prediction, exclude it."
    for name in leaking[:20]:
        yield warning("target_leak", f"{quoted(name)} alone gives away {listed(spec.targets)}; {advice}", name)
    for target, actual in zip(spec.targets, amounts, strict=False):
        if names := leaks.summands(addends, actual):
            yield warning("target_leak", f"{quoted(target)} is a weighted sum of {listed(names)}; {advice}", names[0])
