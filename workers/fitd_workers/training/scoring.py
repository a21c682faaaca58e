"""What a job reports of its model: metrics, the points for plots, and the errors behind intervals."""

from dataclasses import dataclass

import numpy as np

from fitd.columns import Array
from fitd.encoding.target import Amounts, Classes
from fitd.metrics.curves import predicted_vs_actual, roc
from fitd.metrics.intervals import calibrate
from fitd.model.evaluation import score
from fitd.model.labelled import Labelled
from fitd.model.trained import TrainedModel
from fitd.specs.history import Curves
from fitd.specs.metrics import METRIC_NAMES, FoldScores, Metrics, Scores
from fitd.specs.split import Part
from fitd_workers.training.monitor import Monitor
from fitd_workers.training.problem import Encoded

_ENOUGH_TEST_ROWS = 200  # With fewer, validation rows help to size intervals, though they may have guided training.


@dataclass(frozen=True)
class Report:
    metrics: Metrics
    curves: Curves
    calibration: Array


@np.errstate(all="ignore")
def report(model: TrainedModel, encoded: Encoded, monitor: Monitor, device: str) -> Report:
    target = model.description.target
    labelled = {name: examples.labelled for name, examples in encoded.parts.items()}
    answers = {name: examples.answers(model, monitor, device) for name, examples in encoded.parts.items()}
    scores: dict[str, Scores] = {name: score(model, answers[name], labelled[name]) for name in answers}
    *_, shown = answers
    guesses = np.broadcast_to(_constant_guess(target, labelled["train"]), answers[shown].shape)
    metrics = Metrics.model_validate({**scores, "baseline": score(model, guesses, labelled[shown])})

    actual, decoded = labelled[shown].actual, target.decode(answers[shown])
    if isinstance(target, Classes):
        curves = Curves(part=shown, classes=target.labels, roc=roc(actual, decoded, target.labels, target.positive))
        return Report(metrics, curves, model.calibration)
    held_out: list[Part] = [shown] if len(actual) >= _ENOUGH_TEST_ROWS else list(answers)
    errors = [answers[name] - target.encode(labelled[name].actual, np.float64) for name in held_out if name != "train"]
    curves = Curves(part=shown, predicted_vs_actual=predicted_vs_actual(actual, decoded, target.names))
    return Report(metrics, curves, calibrate(np.concatenate(errors)) if errors else model.calibration)


def _constant_guess(target: Amounts | Classes, train: Labelled) -> Array:
    """The training rows' mean or class shares, in the networks' units."""
    if isinstance(target, Amounts):
        return target.encode(train.actual.mean(axis=0, keepdims=True), np.float64)
    shares: Array = np.bincount(train.actual, minlength=len(target.labels)) / len(train)
    return shares[[1 - target.reference]] if target.head == "sigmoid" else shares


def over_folds(folds: list[Scores], task: str) -> dict[str, FoldScores]:
    summary = {}
    for metric in METRIC_NAMES[task]:
        figures = [getattr(fold, metric) for fold in folds]
        known = [figure for figure in figures if figure is not None]
        summary[metric] = FoldScores(
            mean=float(np.mean(known)) if known else None,
            std=float(np.std(known, ddof=1)) if len(known) > 1 else None,
            folds=figures,
        )
    return summary
