"""What a job reports of its model: metrics, the points for plots, and the errors behind intervals."""

from dataclasses import dataclass

import numpy as np

from fitd.columns import Array
from fitd.encoding.target import ClassTarget, RegressionTarget, Target
from fitd.metrics.curves import predicted_vs_actual, roc
from fitd.metrics.intervals import Spread, calibrate
from fitd.metrics.scores import best_f1_threshold
from fitd.model.distribution import Distribution, RowChoice, of_answers
from fitd.model.evaluation import Answered, confidence_intervals, decode, score
from fitd.sampling.rows import Labelled
from fitd.sampling.splits import Holdout
from fitd.specs.base import Notice
from fitd.specs.history import Curves
from fitd.specs.hyperparameters import Hyperparameters
from fitd.specs.job import JobSpec
from fitd.specs.metrics import FoldScores, Metrics, Scores
from fitd.specs.split import Part
from fitd_workers.trainers.base import Fit
from fitd_workers.training import diagnostics
from fitd_workers.training.data import EncodedData
from fitd_workers.training.examples import Examples
from fitd_workers.training.monitor import Monitor
from fitd_workers.training.threads import self_contained

_ENOUGH_TEST_ROWS = 2_000  # With fewer, validation rows help to size intervals, though they may have guided training.
_ENOUGH_LATEST_ROWS = 20  # for a 95% interval. Errors on random earlier rows are too small to stand for later ones.


@dataclass(frozen=True)
class Report:
    target: Target  # with its final threshold
    metrics: Metrics
    answered: dict[str, Distribution]
    curves: Curves
    spreads: list[Spread] | None
    calibration: Array
    warnings: list[Notice]
    parts: dict[Part, Answered]  # what the held-out metrics were computed from


def answers(fit: Fit, examples: Examples, monitor: Monitor) -> Array:
    if fit.answer_on_device is None:
        return examples.answers(fit.predictor, monitor)
    return fit.answer_on_device(examples.inputs(monitor))


def _rows_in_folds(data: EncodedData) -> Labelled:
    return data.bag.examples.labelled[data.bag.fold >= 0]


def _answers_of_part(name: Part, fit: Fit, data: EncodedData, monitor: Monitor) -> Array:
    if name == "validation" and fit.out_of_fold is not None and data.bag.teaches.all():
        return fit.out_of_fold[_rows_in_folds(data).positions.searchsorted(data.parts[name].labelled.positions)]
    return answers(fit, data.parts[name], monitor)


def with_best_threshold(spec: JobSpec, fit: Fit, data: EncodedData, monitor: Monitor) -> Target:
    target = data.target
    if spec.threshold != "best_f1" or not isinstance(target, ClassTarget):
        return target
    if fit.out_of_fold is None:
        rows, answered = data.parts["validation"].labelled, answers(fit, data.parts["validation"], monitor)
    else:
        rows, answered = _rows_in_folds(data), fit.out_of_fold
    probability = target.decode(answered)[:, target.positive]
    best = best_f1_threshold(rows.actual == target.positive, probability, rows.sample_weight)
    return target.model_copy(update={"threshold": best})


@np.errstate(all="ignore")
def report(spec: JobSpec, fit: Fit, data: EncodedData, holdout: Holdout, monitor: Monitor) -> Report:
    target, settings = with_best_threshold(spec, fit, data, monitor), spec.hyperparameters
    answered = {name: _answers_of_part(name, fit, data, monitor) for name in data.parts}
    with self_contained():
        return _report(target, settings, answered, fit, data, holdout)


def _report(
    target: Target,
    settings: Hyperparameters,
    answered: dict[Part, Array],
    fit: Fit,
    data: EncodedData,
    holdout: Holdout,
) -> Report:
    labelled = {name: examples.labelled for name, examples in data.parts.items()}
    scores: dict[str, Scores] = {name: score(target, settings, answered[name], labelled[name]) for name in answered}
    for name, rows in holdout.parts.filled().items():
        if name != "train" and (
            found := confidence_intervals(target, answered[name], labelled[name], holdout.groups(rows))
        ):
            scores[name].ci = found
    *_, shown = answered
    guesses = np.broadcast_to(_constant_guess(target, settings, labelled["train"]), answered[shown].shape)
    metrics = Metrics.model_validate({**scores, "baseline": score(target, settings, guesses, labelled[shown])})
    if fit.members:
        metrics.members = fit.members

    warnings = list(diagnostics.about_result(metrics))
    actual, decoded = labelled[shown].actual, decode(target, answered[shown], labelled[shown])
    spreads, calibration = None, answered[shown][:0]
    if isinstance(target, ClassTarget):
        points = roc(actual, decoded, target.labels, target.positive, labelled[shown].sample_weight)
        curves = Curves(part=shown, classes=target.labels, roc=points)
        warnings += diagnostics.about_unpredicted_classes(target, answered, labelled)
    else:
        curves = Curves(part=shown, predicted_vs_actual=predicted_vs_actual(actual, decoded, target.names))
        pairs = {name: (decode(target, answered[name], labelled[name]), labelled[name].actual) for name in answered}
        if fit.out_of_fold is not None and (shown != "validation" or holdout.times is None):
            in_folds = _rows_in_folds(data)
            pairs["validation"] = decode(target, fit.out_of_fold, in_folds), in_folds.actual
        if names := [name for name in pairs if name != "train"]:
            enough = _ENOUGH_LATEST_ROWS if holdout.spec.split.validation_rows == "random" else _ENOUGH_TEST_ROWS
            is_seen = fit.out_of_fold is not None and holdout.spec.parent  # A continued blend may know these rows.
            names = ["test"] if shown == "test" and (len(actual) >= enough or is_seen) else names
            held_out = np.concatenate([pairs[name] for name in names], axis=1)
            spreads, calibration = calibrate((held_out[0], held_out[1]), pairs["train"])
    parts: dict[Part, Answered] = {
        name: Answered(target, labelled[name], answered[name], holdout.groups(rows))
        for name, rows in holdout.parts.filled().items()
        if name != "train"
    }
    distributions = _distributions(target, answered, labelled, holdout)
    return Report(target, metrics, distributions, curves, spreads, calibration, warnings, parts)


def _distributions(
    target: Target, answered: dict[Part, Array], labelled: dict[Part, Labelled], holdout: Holdout
) -> dict[str, Distribution]:
    """Of the answers for held-out rows. The latest rows may be one season, so rows in time order all count."""
    parts = holdout.parts.filled()
    names = [*parts][-1:] if holdout.times is None else [*parts]
    rows = np.concatenate([parts[name] for name in names])
    decoded = np.concatenate([decode(target, answered[name], labelled[name]) for name in names])
    times, groups = (None if one is None else one[rows] for one in (holdout.times, holdout.hashes))
    return of_answers(target, decoded, RowChoice(len(rows), times, groups))


def _constant_guess(target: Target, settings: Hyperparameters, train: Labelled) -> Array:
    """The training rows' mean, quantile, rate or class shares, in the predictor's units."""
    if isinstance(target, RegressionTarget):
        if settings.loss == "quantile":
            guess = np.quantile(train.actual, settings.quantile, 0, method="inverted_cdf", weights=train.sample_weight)
        else:
            guess = np.average(train.actual, 0, train.sample_weight)
        if train.exposure is not None:
            guess = guess / np.average(train.exposure, 0, train.sample_weight)
        return target.encode(guess[None], np.float64)
    totals = np.bincount(train.actual, train.sample_weight, len(target.labels))
    shares: Array = totals / totals.sum()
    return shares[[1 - target.reference]] if target.head == "sigmoid" else shares


def over_folds(folds: list[Scores], names: list[str]) -> dict[str, FoldScores]:
    by_metric = {}
    for metric in names:
        figures = [getattr(fold, metric) for fold in folds]
        known = [figure for figure in figures if figure is not None]
        by_metric[metric] = FoldScores(
            mean=float(np.mean(known)) if known else None,
            std=float(np.std(known, ddof=1)) if len(known) > 1 else None,
            folds=figures,
        )
    return by_metric
