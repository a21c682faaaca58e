"""How well a stored model does, on a dataset or on its job's held-out rows, and a copy with another threshold."""

import dataclasses
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import orjson

from fitd.data.limits import EVALUATED_VALUES
from fitd.data.table import Table
from fitd.encoding.base import UnusualInputs
from fitd.errors import Conflict, InvalidInput, NotFound
from fitd.metrics.confusion import with_matrix
from fitd.model import archive, held_out, review
from fitd.model import importance as permutation
from fitd.model.evaluation import Answered, answer_rows
from fitd.model.held_out import HeldOut
from fitd.model.threshold import with_threshold
from fitd.sampling.rows import FeatureReader
from fitd.specs.dataset import Dataset
from fitd.specs.model import Importance, Model
from fitd.specs.review import Evaluation
from fitd.store import blobs, cache
from fitd.store.blobs import archives, given_weights
from fitd.store.resources import datasets, idempotency, jobs, models
from fitd.store.resources.idempotency import Key
from fitd.store.resources.ownership import Caller
from fitd_app.tasks import TaskContext


def evaluate(context: TaskContext, model_ref: str, asked: Evaluation) -> bytes:
    if asked.dataset is not None and asked.part is not None:
        raise InvalidInput("`part` names rows that the job held out, so it cannot go with `dataset`.", loc=["part"])
    with context.db.read() as connection:
        shown = models.get(connection, model_ref)
        dataset = None if asked.dataset is None else datasets.get(connection, asked.dataset)
    review.check_applies(asked, shown.threshold is not None)
    model, unusual, part = context.models.load(shown.id).model, UnusualInputs(), None
    rows: Answered
    if dataset is not None:
        table, columns = cache.table(context.db, dataset.id), review.columns_named(dataset, asked.by, "by")
        rows = answer_rows(model, dataset, table, unusual=unusual, most_values=EVALUATED_VALUES)
        if model.spec.split.method in ("key", "order_by", "group_copies"):
            rows = review.with_groups(rows, model.spec, FeatureReader(table, dataset, model.description.features))
    else:
        part, rows = _held_out_of_model(context, shown).part(asked.part)
        if shown.threshold is not None:  # A copy has its own.
            rows = dataclasses.replace(rows, target=model.description.target)
        if asked.by:
            dataset, table = training_table(context, shown.id, "`by` cannot be read for the held-out rows")
            columns = review.columns_named(dataset, asked.by, "by")
    segments: review.Segmented = []
    if asked.by and dataset is not None:
        stored, codes = Table(table, dataset), {one.name for one in shown.features if one.type == "category"}
        segments = review.segmented(columns, lambda one: stored.read([one])[one.name][rows.labelled.positions], codes)
    found = review.review(rows, model.spec.hyperparameters, asked, segments)
    found.warnings = model.warnings(unusual)
    if part is not None:
        found.part = part
    return orjson.dumps(with_matrix(found.model_dump(mode="json")))


def importance(context: TaskContext, model_id: str) -> Importance:
    """As stored with the model; the first call computes it."""
    with context.db.read() as connection:
        if stored := models.importance(connection, model_id):
            return Importance.model_validate(stored)
    dataset, table = training_table(context, model_id, f"The importance of {model_id} cannot be computed")
    computed = permutation.importance(context.models.load(model_id).model, dataset, table)
    with context.db.write() as connection:
        models.keep_importance(connection, model_id, computed)
    return computed


def training_table(context: TaskContext, model_id: str, refusal: str) -> tuple[Dataset, Path]:
    """The dataset that a model was trained on. `refusal` begins the sentence that says that it is gone."""
    with context.db.read() as connection:
        dataset_id = models.get(connection, model_id).dataset
    return stored_table(context, dataset_id, refusal)


def stored_table(context: TaskContext, dataset_id: str | None, refusal: str) -> tuple[Dataset, Path]:
    try:
        with context.db.read() as connection:
            dataset = datasets.get(connection, dataset_id or "")
        return dataset, cache.table(context.db, dataset.id)
    except NotFound:
        cause = f"the dataset {dataset_id} was deleted" if dataset_id else "the model was imported without its dataset"
        raise Conflict(f"{refusal}: {cause}.", code="dataset_gone") from None


def held_out_of_job(context: TaskContext, job_id: str) -> HeldOut:
    with context.db.read() as connection:
        job, stored = jobs.get(connection, job_id), jobs.artifact(connection, job_id, "held_out")
    if job.model is None or job.metrics is None:
        raise Conflict(f"The job {job_id} is {job.status} and has no model, so no predictions.", code="no_model")
    if stored:
        return HeldOut.load(stored)
    if not (job.metrics.test or job.metrics.validation):
        raise Conflict(f"The job {job_id} held out no rows; evaluate its model on a dataset.", code="no_held_out_rows")
    refusal, found = f"The job {job_id} is from a release that kept no held-out predictions", None
    with suppress(NotFound):
        with context.db.read() as connection:
            scored = archives.read(connection, job.model, "scored_model") or models.archive(connection, job.model)
        found = held_out.recomputed(archive.load(scored), *training_table(context, job.model, refusal))
    if found is None:
        message = f"{refusal}, and the model that made them was refitted or deleted; run its spec again."
        raise Conflict(message, code="no_held_out_rows")
    return found


def _held_out_of_model(context: TaskContext, model: Model) -> HeldOut:
    """A copy has no job, and keeps the rows itself."""
    with context.db.read() as connection:
        if stored := blobs.read(connection, model.id, "held_out"):
            return HeldOut.load(stored)
    with suppress(NotFound):
        return held_out_of_job(context, model.job or "")
    message = f"The job of {model.id} is not here, nor are its held-out rows; give a `dataset`."
    raise Conflict(message, code="no_held_out_rows")


def copy_model(context: TaskContext, ref: str, threshold: float, caller: Caller, key: Key | None) -> str:
    """The new model's id."""
    with context.db.read() as connection:
        original = models.get(connection, ref)
        scored = archives.read(connection, original.id, "scored_model")
        spec = original.spec and given_weights.whole_spec(connection, original.id, original.spec)
    origin: dict[str, Any] = {"dataset": original.dataset, "data": original.data, "tags": original.tags}
    origin["spec"] = spec and {**spec, "threshold": threshold}
    review.check_applies(Evaluation(threshold=threshold), original.threshold is not None)
    rows = None
    with suppress(Conflict):
        rows = _held_out_of_model(context, original)
    copy = with_threshold(context.models.load(original.id).model, threshold, rows)
    info = copy.info().model_copy(update={"copied_from": original.id})
    with ExitStack() as stack:
        blob = stack.enter_context(archives.staged(context.db, archive.dump(copy)))
        others: dict[blobs.Kind, blobs.Staged] = {}
        if scored:  # A later `promote_if` compares with this one.
            again = archive.dump(with_threshold(archive.load(scored), threshold, rows))
            others["scored_model"] = stack.enter_context(archives.staged(context.db, again))
        if rows:
            others["held_out"] = stack.enter_context(blobs.staged(context.db, rows.dump()))
        connection = stack.enter_context(context.db.write())

        def create() -> str:
            model_id = models.create(connection, blob, info, created_by=caller.name, **origin)
            for kind, one in others.items():
                archives.publish(connection, one, model_id, kind)
            return model_id

        return idempotency.once(connection, key and dataclasses.replace(key, fingerprint=repr(threshold)), create)
