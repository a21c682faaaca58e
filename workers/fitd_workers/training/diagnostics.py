"""What a user should know before trusting a job's figures."""

from collections.abc import Iterator

import numpy as np

from fitd.columns import Array, Coded, Values
from fitd.encoding.encoder import Encoder
from fitd.encoding.target import ClassTarget, Target
from fitd.errors import listed, quoted
from fitd.metrics.scores import best_f1_threshold
from fitd.sampling.rows import FeatureReader, Labelled
from fitd.specs.base import Notice
from fitd.specs.job import JobSpec
from fitd.specs.metrics import Metrics
from fitd.specs.split import Part
from fitd.specs.warnings import warning

_FEW_ROWS = 5
# The search for features that give the target away.
_SAMPLE_ROWS = 2_000
_MOST_SUMMED_COLUMNS = 200
_LEAST_PAIRS = 30
_UNEXPLAINED = 0.004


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
    reported = metrics.train.model_fields_set
    metric = next(name for name in ("log_loss", "deviance", "pinball", "rmse") if name in reported)
    mine, constant = getattr(scores, metric, None), getattr(baseline, metric, None)
    if mine is not None and constant and mine >= constant:
        message = f"On held-out rows the model's {metric} is {mine:.4g}, and a constant guess scores {constant:.4g}."
        yield warning("no_better_than_baseline", message)


def about_unpredicted_classes(
    target: ClassTarget, answers: dict[Part, Array], parts: dict[Part, Labelled]
) -> Iterator[Notice]:
    """Those that no held-out row is given. A class with few held-out rows counts only if no training row is either."""
    present, given = np.zeros((2, 2, len(target.labels)), np.int64)  # by class: training rows, then held-out ones
    for name, rows in parts.items():
        predicted = target.decide(target.decode(answers[name]))
        present[int(name != "train")] += np.bincount(rows.actual, minlength=len(target.labels))
        given[int(name != "train")] += np.bincount(predicted, minlength=len(target.labels))
    is_missed = (given[1] == 0) & ((present[1] >= _FEW_ROWS) | (given[0] == 0))
    if not (missed := np.flatnonzero(is_missed & (present[0] > 0)).tolist()):
        return
    message = f"The model never predicts {listed(target.labels[index] for index in missed)}; "
    if target.positive is None:
        message += 'go by the probabilities, or set hyperparameters.class_weight to "balanced".'
    else:
        (index, *_), has_rows = missed, "validation" in parts and (parts["validation"].actual == missed[0]).any()
        part: Part = "validation" if has_rows else "train"
        probability, is_member = target.decode(answers[part])[:, index], parts[part].actual == index
        least = best_f1_threshold(is_member, probability, parts[part].sample_weight)
        message += (
            f"a threshold of {least if index == target.positive else 1 - least:.4g} would find "
            f"{np.mean(probability[is_member] >= least):.0%} of its {part} rows, with the best F1."
        )
    yield warning("class_never_predicted", message, target.name)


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
    sample = train[np.random.default_rng(0).choice(len(train), min(len(train), _SAMPLE_ROWS), replace=False)]
    amounts = [] if sample.levels else list(sample.actual.T)
    actuals = [np.searchsorted(np.sort(one), one).astype(float) for one in amounts] or [sample.actual]
    leaking: dict[str, bool] = {}  # whether it could be a key, such as a patient's id
    addends: dict[str, Array] = {}
    for schema, column in reader.features(arrays=False):
        encoding = encoder.features[schema.name]
        if (values := encoding.scalars(column[sample.positions])) is None:
            continue
        if any(_tells_target(values, actual) for actual in actuals):
            leaking[schema.name] = isinstance(values, Coded) and len(np.unique(values.codes)) > max(
                20, len(sample.levels)
            )
        elif isinstance(values, np.ndarray) and encoding.is_quantity(schema) and len(addends) < _MOST_SUMMED_COLUMNS:
            addends[schema.name] = values
    # Excluding a key, or one part of a sum, would silence the warning and leave the leak.
    for name, could_be_key in list(leaking.items())[:20]:
        advice = "if it is not known at the time of prediction, exclude it and all that is derived from it"
        if could_be_key and name != spec.split.key:
            advice = f"if it tells whom a row is about, make it split.key; else, {advice}"
        yield warning("target_leak", f"{quoted(name)} alone gives away {listed(spec.targets)}; {advice}.", name)
    for target, actual in zip(spec.targets, amounts, strict=False):
        if names := _summands(addends, actual):
            message = (
                f"{quoted(target)} is a weighted sum of {listed(names, 20)}; exclude every one of them that is not "
                "known at the time of prediction, as any that stays still leaks, and this warning would not say so."
            )
            yield warning("target_leak", message, names[0])


def _tells_target(feature: Values, actual: Array) -> bool:
    """Whether neighbours in the feature's order nearly always share their target.

    Both come in random order. `actual` holds class indexes, or the ranks of a regression's target as floats.
    """
    keys = feature.codes if isinstance(feature, Coded) else feature
    order = np.argsort(keys, kind="stable")  # NaN goes last, so a telling gap is found too.
    sorted_actual = actual[order]
    steps = sorted_actual[1:] - sorted_actual[:-1]
    if isinstance(feature, Coded):
        steps = steps[keys[order[1:]] == keys[order[:-1]]]
    if len(steps) < max(_LEAST_PAIRS, len(actual) // 2):
        return False
    if actual.dtype.kind == "f":
        return bool(np.mean(steps**2) < _UNEXPLAINED * 2 * actual.var())
    counts = np.bincount(actual)
    by_chance = len(steps) * (1 - np.sum((counts / len(actual)) ** 2))
    unavoidable = 0 if isinstance(feature, Coded) else np.count_nonzero(counts) - 1
    return bool(by_chance >= _LEAST_PAIRS / 2 and np.count_nonzero(steps) - unavoidable < _UNEXPLAINED * by_chance)


def _summands(features: dict[str, Array], target: Array) -> list[str]:
    """The number columns of which the target is an exact weighted sum, as a total is of its parts."""
    names = [name for name, values in features.items() if values.min() < values.max()]  # False with gaps
    if not names or len(target) < 3 * len(names) + _LEAST_PAIRS or target.min() == target.max():
        return []
    table = np.column_stack([*(features[name] for name in names), target])
    table -= table.mean(axis=0)
    table /= np.abs(table).max(axis=0)  # first, as the square of 1e-200 is no float
    table /= table.std(axis=0)
    x, y = table[:, :-1], table[:, -1]
    weights = np.linalg.lstsq(x.T @ x, x.T @ y)[0]
    if np.mean((x @ weights - y) ** 2) > 1e-7:
        return []
    return [name for name, weight in zip(names, weights, strict=True) if abs(weight) > 1e-3]
