"""A job's plots. Drawing holds the GIL for a tenth of a second, so these always run in the pool."""

from typing import Literal

from fitd.errors import Conflict, InvalidInput
from fitd.specs.history import Curves
from fitd.specs.metrics import Scores
from fitd.store.resources import history, jobs
from fitd_app.plots import charts
from fitd_app.tasks import TaskContext, evaluation

Plot = Literal["loss", "predicted_vs_actual", "confusion_matrix", "roc", "importance"]


def draw(context: TaskContext, job_id: str, plot: Plot) -> str:
    with context.db.read() as connection:
        if plot == "loss":
            return charts.loss(history.read(connection, job_id))
        job, stored = jobs.get(connection, job_id), jobs.artifact(connection, job_id, "curves")
    if job.model is None or stored is None:
        raise Conflict(
            f"The job {job_id} is {job.status} and has no model, so its one plot is `loss`.", code="no_model"
        )
    if plot == "importance":
        features = evaluation.importance(context, job.model).features
        values, deviations = [one.importance or 0 for one in features], [one.std or 0 for one in features]
        return charts.importance([one.name for one in features], values, deviations)
    curves = Curves.model_validate_json(stored)
    if curves.classes is None:
        if plot != "predicted_vs_actual":
            raise InvalidInput(f"`{plot}` is for classifiers; a regression has `predicted_vs_actual`.", loc=["plot"])
        return charts.predicted_vs_actual(curves)
    if plot == "predicted_vs_actual":
        raise InvalidInput(f"`{plot}` is for regression; a classifier has `confusion_matrix` and `roc`.", loc=["plot"])
    if plot == "roc":
        return charts.roc(curves)
    scores: Scores = getattr(job.metrics, curves.part)
    if scores.confusion_matrix is None:
        raise InvalidInput(f"{len(curves.classes):,} classes are too many for a confusion matrix.", loc=["plot"])
    return charts.confusion_matrix(scores.confusion_matrix, curves.classes)
