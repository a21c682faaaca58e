"""How well a stored model does: its scores on a dataset, its features' importance, and its job's plots."""

from typing import Literal

from fitd.data.limits import EVALUATED_VALUES
from fitd.encoding.base import UnusualInputs
from fitd.errors import Conflict, InvalidInput, NotFound
from fitd.model import evaluation
from fitd.model import importance as permutation
from fitd.specs.history import Curves
from fitd.specs.metrics import Evaluated, Metrics, Scores
from fitd.specs.model import Importance
from fitd.store import cache
from fitd.store.blobs import metric_tables
from fitd.store.resources import datasets, history, jobs, models
from fitd_app.plots import charts
from fitd_app.tasks import TaskContext


def evaluate(context: TaskContext, model_ref: str, dataset_ref: str) -> bytes:
    with context.db.read() as connection:
        model_id, dataset = models.resolve(connection, model_ref), datasets.get(connection, dataset_ref)
    model, unusual = context.models.load(model_id).model, UnusualInputs()
    scores = evaluation.evaluate(
        model, dataset, cache.table(context.db, dataset.id), unusual=unusual, most_values=EVALUATED_VALUES
    )
    return Evaluated(**scores.model_dump(), warnings=model.warnings(unusual)).model_dump_json().encode()


def importance(context: TaskContext, model_id: str) -> Importance:
    """As stored with the model; the first call computes it."""
    with context.db.read() as connection:
        if stored := models.importance(connection, model_id):
            return Importance.model_validate(stored)
        dataset_id = models.get(connection, model_id).dataset
    try:
        with context.db.read() as connection:
            dataset = datasets.get(connection, dataset_id or "")
        table = cache.table(context.db, dataset.id)
    except NotFound:
        cause = f"its dataset {dataset_id} was deleted" if dataset_id else "it was imported without its dataset"
        raise Conflict(f"The importance of {model_id} cannot be computed: {cause}.", code="dataset_gone") from None
    computed = permutation.importance(context.models.load(model_id).model, dataset, table)
    with context.db.write() as connection:
        models.keep_importance(connection, model_id, computed)
    return computed


Plot = Literal["loss", "predicted_vs_actual", "confusion_matrix", "roc", "importance"]


def draw(context: TaskContext, job_id: str, plot: Plot) -> str:
    """Drawing holds the GIL for a tenth of a second, so it always runs in the pool."""
    with context.db.read() as connection:
        if plot == "loss":
            return charts.loss(history.read(connection, job_id))
        job, stored = jobs.get(connection, job_id), jobs.artifact(connection, job_id, "curves")
    if job.model is None or stored is None:
        raise Conflict(
            f"The job {job_id} is {job.status} and has no model, so its one plot is `loss`.", code="no_model"
        )
    if plot == "importance":
        features = importance(context, job.model).features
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
    with context.db.read() as connection:
        whole = metric_tables.whole_text(connection, job_id)
    scores: Scores = getattr(Metrics.model_validate_json(whole) if whole else job.metrics, curves.part)
    if scores.confusion_matrix is None:
        raise InvalidInput(f"{len(curves.classes):,} classes are too many for a confusion matrix.", loc=["plot"])
    return charts.confusion_matrix(scores.confusion_matrix, curves.classes)
