"""Gathers what one of a job's plots shows. Drawing holds the GIL for a tenth of a second, so it runs in the pool."""

import math
from collections.abc import Collection

import numpy as np

from fitd.columns import Array
from fitd.data.parsing.names import match_names
from fitd.encoding.target import ClassTarget
from fitd.errors import Conflict, InvalidInput, listed, quoted, suggestion
from fitd.metrics.confusion import matrix_of
from fitd.model.effects import Effects
from fitd.model.review import calibration_of
from fitd.model.trained import TrainedModel
from fitd.specs.base import Label
from fitd.specs.history import Curves
from fitd.specs.job import Job, JobSpec
from fitd.specs.metrics import Metrics, Scores
from fitd.specs.review import Plot
from fitd.store.blobs import metric_tables
from fitd.store.resources import history, jobs, models
from fitd_app.plots import behaviour, charts, review
from fitd_app.plots.canvas import COLOURS, short_label
from fitd_app.tasks import TaskContext
from fitd_app.tasks.evaluation import held_out_of_job, importance, training_table

_FEATURES = {"effects": 9, "fitted_line": 1, "decision_boundary": 2}  # how many each shows
_FOR_REGRESSION, _FOR_CLASSIFIERS = (
    ("predicted_vs_actual", "residuals"),
    ("confusion_matrix", "roc", "decision_boundary"),
)
_FEWEST_PIXEL_COLUMNS = 64


def draw(context: TaskContext, job_id: str, plot: Plot, features: list[str]) -> str:
    if len(features) > (most := _FEATURES.get(plot, 0)):
        raise InvalidInput(f"`{plot}` takes {f'at most {most}' if most else 'no'} `feature`.", loc=["feature"])
    with context.db.read() as connection:
        if plot == "loss":
            return charts.loss(history.read(connection, job_id))
        job, stored = jobs.get(connection, job_id), jobs.artifact(connection, job_id, "curves")
    if job.model is None or stored is None:
        raise Conflict(
            f"The job {job_id} is {job.status} and has no model, so its one plot is `loss`.", code="no_model"
        )
    curves = Curves.model_validate_json(stored)
    if curves.classes is None and plot in _FOR_CLASSIFIERS:
        message = f"`{plot}` is for classifiers; a regression has `predicted_vs_actual`, `residuals` and `fitted_line`."
        raise InvalidInput(message, loc=["plot"])
    if curves.classes is not None and plot in _FOR_REGRESSION:
        raise InvalidInput(f"`{plot}` is for regression; a classifier has `confusion_matrix` and `roc`.", loc=["plot"])
    match plot:
        case "importance":
            ranked = importance(context, job.model).features
            values, deviations = [one.importance or 0 for one in ranked], [one.std or 0 for one in ranked]
            return charts.importance([one.name for one in ranked], values, deviations)
        case "predicted_vs_actual":
            return charts.predicted_vs_actual(curves)
        case "residuals":
            return review.residuals(curves)
        case "roc":
            return charts.roc(curves)
        case "confusion_matrix":
            return _confusion_matrix(context, job, curves)
        case "calibration":
            return _calibration(context, job)
    with context.db.read() as connection:
        models.resolve(connection, job.model)  # The cache may outlast it.
    model = context.models.load(job.model).model
    return _weights(model) if plot == "weights" else _behaviour(context, job.model, model, plot, features)


def _confusion_matrix(context: TaskContext, job: Job, curves: Curves) -> str:
    with context.db.read() as connection:
        whole = metric_tables.whole_text(connection, job.id)
    scores: Scores = getattr(Metrics.model_validate_json(whole) if whole else job.metrics, curves.part)
    return charts.confusion_matrix(matrix_of(scores), curves.classes or [])


def _calibration(context: TaskContext, job: Job) -> str:
    part, rows = held_out_of_job(context, job.id).part(None)
    target = rows.target
    if (bins := calibration_of(rows, JobSpec.model_validate(job.spec).hyperparameters)) is None:
        raise InvalidInput(
            "`calibration` is for classes, or for the mean of one target; try `residuals`.", loc=["plot"]
        )
    if not isinstance(target, ClassTarget):
        name = short_label(target.names[0])
        return review.calibration(bins, part, f"mean predicted {name}", f"mean actual {name}")
    if target.positive is None:
        return review.calibration(bins, part, "probability of the predicted class", "share predicted rightly")
    name = short_label(target.labels[target.positive])
    return review.calibration(bins, part, f"predicted probability of {name}", f"share that is {name}")


def _behaviour(context: TaskContext, model_id: str, model: TrainedModel, plot: Plot, asked: list[str]) -> str:
    effects = Effects(model, *training_table(context, model_id, f"`{plot}` cannot be drawn"))
    kinds = ("number", "datetime", *(("category", "boolean") if plot == "effects" else ()))
    usable = [name for name, kind in effects.kinds.items() if kind in kinds]
    names, wanted = _named(model, asked, usable, plot), _FEATURES[plot]
    if len(names) < wanted and not (names and plot == "effects"):
        others = [name for name in usable if name not in names]
        if len(others) > wanted - len(names):
            others = [one.name for one in importance(context, model_id).features if one.name in others]
        names += others[: wanted - len(names)]
    if len(names) < (2 if plot == "decision_boundary" else 1):
        needed = {"effects": "a number, date or category", "fitted_line": "a number or date"}
        message = f"`{plot}` needs {needed.get(plot, 'two numbers or dates')} among the model's features."
        raise InvalidInput(message, loc=["plot"])

    target, sample, is_averaged = model.description.target, effects.sample, len(model.encoder.spans) > len(names)
    if plot == "decision_boundary" and isinstance(target, ClassTarget):
        across, up = (effects.axis(name, 48) for name in names)
        leads = _leads(target, effects.over(across, up))
        return behaviour.decision_boundary(across, up, leads, sample.actual, target.labels, is_averaged)
    if not isinstance(target, ClassTarget):
        outputs, series, actual = [0], list[Label](), sample.per_exposure[:, 0]
        unit = short_label(target.names[0]) + (
            f" per {short_label(exposure)}" if (exposure := model.spec.exposure) else ""
        )
    elif target.positive is not None:
        outputs, series, actual = [target.positive], [], (sample.actual == target.positive).astype(float)
        unit = f"probability of {short_label(target.labels[target.positive])}"
    elif plot == "fitted_line":
        raise InvalidInput("`fitted_line` is for a regression or two classes; try `decision_boundary`.", loc=["plot"])
    else:
        outputs = sorted(np.argsort(-np.bincount(sample.actual), kind="stable")[: len(COLOURS)].tolist())
        series, unit = [target.labels[at] for at in outputs], "probability"
    axes = [effects.axis(name, 200) if plot == "fitted_line" else effects.axis(name, 30, 0.01) for name in names]
    found = [behaviour.Effect(axis, effects.over(axis)[:, outputs]) for axis in axes]
    if plot == "fitted_line":
        return behaviour.fitted_line(found[0], actual, unit, is_averaged)
    return behaviour.effects(found, series, unit, len(usable))


def _named(model: TrainedModel, asked: list[str], usable: Collection[str], plot: Plot) -> list[str]:
    matched = match_names(asked, model.encoder.spans)
    for name in asked:
        if name not in matched:
            message = f"The model has no feature {quoted(name)}; {suggestion(name, model.encoder.spans)}"
            raise InvalidInput(message, loc=["feature"])
        if matched[name] not in usable:
            choices = f"; it can show {listed(usable)}" * bool(usable)
            raise InvalidInput(f"`{plot}` has no axis for {quoted(name)}{choices}.", loc=["feature"])
    return list(dict.fromkeys(matched[name] for name in asked))


def _leads(target: ClassTarget, probabilities: Array) -> Array:
    """By how much each class wins or loses, which is 0 on the boundary."""
    if target.positive is not None and target.threshold is not None:
        lead: Array = probabilities[..., [target.positive]] - target.threshold
        return lead * np.where(np.arange(2) == target.positive, 1, -1)
    ranked = np.sort(probabilities)
    best, second = ranked[..., -1:], ranked[..., -2:-1]
    return np.asarray(probabilities - np.where(probabilities == best, second, best))


def _weights(model: TrainedModel) -> str:
    if not (listing := model.weights()).networks:
        raise InvalidInput("This model is made of trees and has no first layer; try `effects`.", loc=["plot"])
    layers = listing.networks[0].layers
    weight = np.array(layers[0].weight)
    names: list[Label] = [f"unit {at + 1}" for at in range(len(weight))]
    if len(layers) == 1:
        names = [one.name for one in model.description.target.outputs()]
    if weight.ndim == 4:  # a convolution's filters, with their channels second
        return behaviour.weight_pictures(_grey_or_colour(weight.transpose(0, 2, 3, 1)), names)
    if (pixels := _pixels(model, weight)) is not None:
        return behaviour.weight_pictures(_grey_or_colour(pixels), names)
    return behaviour.weight_table(weight, listing.inputs, names)


def _pixels(model: TrainedModel, weight: Array) -> Array | None:
    """[units, height, width, channels], if the inputs are a picture's, or numbered columns that fill a square."""
    features, spans = model.description.features, model.encoder.spans
    for schema in features:
        own, shape = weight[:, spans[schema.name]], schema.shape or []
        if len(shape) in (2, 3) and own.shape[1] == math.prod(shape):
            if len(shape) == 3 and shape[0] < shape[2] and shape[0] <= 4:  # The channels come first.
                return own.reshape(-1, *shape).transpose(0, 2, 3, 1)
            return own.reshape(len(own), *shape[:2], -1)
    side, count = math.isqrt(weight.shape[1]), sum(math.prod(one.shape or ()) for one in features)
    are_numbers = all(one.shape or (one.type == "number" and one.name[-1].isdigit()) for one in features)
    is_square = are_numbers and side**2 == weight.shape[1] == count >= _FEWEST_PIXEL_COLUMNS
    return weight.reshape(-1, side, side, 1) if is_square else None


def _grey_or_colour(pictures: Array) -> Array:
    return pictures if pictures.shape[-1] == 3 else np.asarray(pictures.mean(axis=-1))
