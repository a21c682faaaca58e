"""Measuring a stored model on a dataset."""

from fitd.errors import Conflict, NotFound
from fitd.model import evaluation
from fitd.model import importance as permutation
from fitd.specs.metrics import Scores
from fitd.specs.model import Importance
from fitd.store import cache
from fitd.store.resources import datasets, models
from fitd_app.tasks import TaskContext


def evaluate(context: TaskContext, model_ref: str, dataset_ref: str) -> Scores:
    with context.db.read() as connection:
        model_id, dataset = models.resolve(connection, model_ref), datasets.get(connection, dataset_ref)
    return evaluation.evaluate(context.models.load(model_id).model, dataset, cache.table(context.db, dataset.id))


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
