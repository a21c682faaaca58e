"""Models. A ref is the id or an alias."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row, bindparam, func, select

from fitd.errors import Conflict, NotFound, quoted
from fitd.specs.base import Page, Schema
from fitd.specs.housekeeping import Changes
from fitd.specs.model import Model, ModelInfo, TrainingData
from fitd.store import blobs, refs
from fitd.store.blobs import archives, given_weights, metric_tables
from fitd.store.database.dialects import NOW
from fitd.store.resources import datasets, listing
from fitd.store.resources.ownership import Caller, refuse_if_a_job_needs, refuse_if_a_sweep_needs
from fitd.store.tables import aliases, jobs, models, moves, sweeps, traffic

_ALIASED = select(aliases.c.model).where(aliases.c.name == bindparam("ref")).scalar_subquery()
_MATCHES_REF = models.c.id == func.coalesce(_ALIASED, bindparam("ref", type_=models.c.id.type))
_GET = select(*(column for column in models.c if column is not models.c.importance)).where(_MATCHES_REF)
_RESOLVE = select(models.c.id).where(_MATCHES_REF)
_IMPORTANCE = select(models.c.importance).where(_MATCHES_REF)
_ADD = sa.insert(models).values(created_at=NOW).returning(models.c.seq)
_last = moves.alias()
_BACK_TO = select(_last.c.back_to).where(_last.c.alias == aliases.c.name).order_by(_last.c.seq.desc()).limit(1)
_PREVIOUS = select(moves.c.model).where(moves.c.seq == _BACK_TO.correlate(aliases).scalar_subquery())
_ROLLS_BACK_TO = select(aliases.c.name).where(_PREVIOUS.scalar_subquery() == bindparam("model")).limit(1)


def create(
    connection: Connection,
    blob: blobs.Staged,
    info: ModelInfo,
    *,
    created_by: str | None,
    job: str | None = None,
    dataset: str | None = None,
    data: TrainingData | None = None,
    spec: dict[str, Any] | None = None,
    tags: Mapping[str, str] | None = None,
) -> str:
    model_id = refs.new_id("m")
    origin: dict[str, object] = {"job": job, "dataset": dataset, "tags": tags or {}, "created_by": created_by}
    origin |= {"data": data, "dataset_name": data and data.name}
    origin["spec"] = spec and given_weights.set_apart(connection, model_id, spec)
    info = info.model_copy(update={"metrics": metric_tables.set_apart(connection, model_id, info.metrics)})
    seq = connection.execute(_ADD, {"id": model_id, "summary": info, **origin}).scalar_one()
    listing.add_tags(connection, models, seq, tags)
    listing.add_targets(connection, models, seq, info.target)
    archives.publish(connection, blob, model_id, "model")
    return model_id


def resolve(connection: Connection, ref: str) -> str:
    return str(_one(connection, _RESOLVE, ref).id)


def hold(connection: Connection, ref: str) -> str:
    """Its id; it cannot be deleted until this transaction ends."""
    return str(_one(connection, _RESOLVE.with_for_update(read=True, key_share=True), ref).id)


def get(connection: Connection, ref: str) -> Model:
    return _from_row(_one(connection, _GET, ref))


def archive(connection: Connection, model_id: str) -> bytes:
    data = archives.read(connection, model_id, "model")
    if data is None:
        raise _not_found(model_id)
    return data


def page(
    connection: Connection,
    *,
    limit: int,
    cursor: str | None = None,
    dataset: str | None = None,
    tags: Sequence[str] = (),
    target: str | None = None,
    since: datetime | None = None,
    before: datetime | None = None,
    sort: str | None = None,
) -> Page[Model]:
    filters = listing.filters_for(models, tags, target, **datasets.filter_columns(connection, dataset))
    where, order = listing.made_between(models, since, before), listing.best_first(connection, models.c.summary, sort)
    return listing.page(connection, models, _from_row, limit, cursor, filters, where, order)


def update(connection: Connection, ref: str, changes: Changes, caller: Caller) -> Model:
    row = _one(connection, _GET.with_for_update(key_share=True), ref)
    caller.must_own(row.created_by, "model", ref)
    tags, note = listing.apply_changes(connection, models, row, row.tags, changes)
    connection.execute(sa.update(models).where(models.c.id == row.id).values(tags=tags, note=note))
    return get(connection, row.id)


def importance(connection: Connection, model_id: str) -> dict[str, Any] | None:
    stored: dict[str, Any] | None = _one(connection, _IMPORTANCE, model_id).importance
    return stored


def keep_importance(connection: Connection, model_id: str, computed: Schema) -> None:
    connection.execute(sa.update(models).where(models.c.id == model_id).values(importance=computed))


def delete(connection: Connection, ref: str, caller: Caller, *, force: bool = False) -> str:
    """It takes `force` to delete the model that an alias's next rollback returns to."""
    row = _one(connection, _GET.with_for_update(), ref)
    caller.must_own(row.created_by, "model", ref)
    if alias := connection.scalar(select(aliases.c.name).where(aliases.c.model == row.id).limit(1)):
        raise Conflict(f"The alias {quoted(alias)} points at {row.id}; move or delete the alias first.", code="in_use")
    made_by = select(jobs.c.sweep).where(jobs.c.id == row.job).scalar_subquery()  # It may yet be the winner.
    refuse_if_a_sweep_needs(connection, (sweeps.c.parent == row.id) | (sweeps.c.id == made_by), "model", ref)
    refuse_if_a_job_needs(connection, jobs.c.parent == row.id, "model", ref)
    if not force and (alias := connection.scalar(_ROLLS_BACK_TO, {"model": row.id})):
        raise Conflict(
            f"A rollback of the alias {quoted(alias)} returns to {row.id}; use `force` to delete it all the same.",
            code="needed_for_rollback",
        )
    connection.execute(sa.delete(models).where(models.c.id == row.id))
    listing.remove_targets(connection, models, row.seq, row.summary["target"])
    listing.remove_tags(connection, models, row.seq, row.tags)
    archives.discard(connection, row.id)
    connection.execute(sa.delete(traffic).where(traffic.c.model == row.id))
    return str(row.id)


def _one(connection: Connection, query: sa.Executable, ref: str) -> Row[Any]:
    row = connection.execute(query, {"ref": ref}).first()
    if row is None:
        raise _not_found(ref)
    return row


def _not_found(ref: str) -> NotFound:
    return NotFound(f"There is no model or alias {quoted(ref)}.")


def _from_row(row: Row[Any]) -> Model:
    fields = row._asdict()
    info = fields.pop("summary")  # The column holds a ModelInfo, of which the summary is one field.
    return Model.model_validate(fields | info)
