"""What a user should know before trusting a job's figures."""

from collections.abc import Iterator

import numpy as np

from fitd.columns import Array, coded, numbers
from fitd.encoding.target import Classes
from fitd.errors import listed, quoted
from fitd.families.sizes import is_categorical
from fitd.specs.base import Notice
from fitd.specs.metrics import Metrics
from fitd.specs.warnings import warning
from fitd_workers.training import leaks
from fitd_workers.training.problem import Encoded, Problem

_FEW_ROWS = 5


def about_data(problem: Problem, encoded: Encoded) -> Iterator[Notice]:
    for one in encoded.encoder.encodings:
        if one.kind == "category" and one.pooled:
            message = (
                f"{quoted(one.name)} has over {len(one.levels):,} categories, so the rarer ones share one input; "
                "preprocessing.max_categories raises the limit."
            )
            yield warning("categories_pooled", message, one.name)
    if problem.spec.split.test and "test" not in encoded.parts:
        message = "No row fell into the test part, as there are too few rows, keys or moments; try split.folds."
        yield warning("few_held_out_rows", message)
    if isinstance(encoded.target, Classes):
        yield from _about_classes(encoded, encoded.target)
    yield from _about_leaks(problem, encoded)


def about_result(metrics: Metrics) -> Iterator[Notice]:
    scores, baseline = metrics.test or metrics.validation, metrics.baseline
    metric = "log_loss" if metrics.train.log_loss is not None else "rmse"
    mine, constant = getattr(scores, metric, None), getattr(baseline, metric, None)
    if mine is not None and constant and mine >= constant:
        message = f"On held-out rows the model's {metric} is {mine:.4g}, and a constant guess scores {constant:.4g}."
        yield warning("no_better_than_baseline", message)


def _about_classes(encoded: Encoded, target: Classes) -> Iterator[Notice]:
    counts = {
        name: np.bincount(examples.labelled.actual, minlength=len(target.labels))
        for name, examples in encoded.parts.items()
    }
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


def _about_leaks(problem: Problem, encoded: Encoded) -> Iterator[Notice]:
    train, spec = encoded.parts["train"].labelled, problem.spec
    sample = train[np.random.default_rng(0).choice(len(train), min(len(train), leaks.SAMPLE_ROWS), replace=False)]
    amounts = [] if sample.levels else list(sample.actual.T)
    actuals = [np.searchsorted(np.sort(one), one).astype(float) for one in amounts] or [sample.actual]
    telling: list[str] = []
    addends: dict[str, Array] = {}
    for schema, column in problem.source.features(arrays=False):
        values = column[sample.positions]
        values = coded(values) if is_categorical(schema, spec) else values
        if any(leaks.tells_target(values, actual) for actual in actuals):
            telling.append(schema.name)
        elif schema.type == "number" and not is_categorical(schema, spec) and len(addends) < leaks.MOST_SUMMED_COLUMNS:
            addends[schema.name] = numbers(values)
    advice = "if that is not known at the time of prediction, exclude it."
    for name in telling[:20]:
        yield warning("target_leak", f"{quoted(name)} alone gives away {listed(spec.targets)}; {advice}", name)
    for target, actual in zip(spec.targets, amounts, strict=False):
        if names := leaks.summands(addends, actual):
            yield warning("target_leak", f"{quoted(target)} is a weighted sum of {listed(names)}; {advice}", names[0])
