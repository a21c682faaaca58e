"""Jobs as their users see them. The workers' side is in `fitd.store.queue`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, get_args

import sqlalchemy as sa
from sqlalchemy import Connection, Row, bindparam, func, select

from fitd.errors import Conflict
from fitd.specs.base import Notice, Page
from fitd.specs.housekeeping import Changes
from fitd.specs.job import Job, JobSpec, Status
from fitd.store import blobs, refs, tables
from fitd.store.blobs import given_weights
from fitd.store.database import wakeups
from fitd.store.database.dialects import NOW
from fitd.store.resources import aliases, completion, datasets, history, listing, models, workers
from fitd.store.resources.ownership import UNFINISHED as UNFINISHED
from fitd.store.resources.ownership import Caller, RowLookup, refuse_if_a_sweep_needs
from fitd.store.tables import jobs, sweeps

_NAME = select(tables.datasets.c.name).where(tables.datasets.c.id == bindparam("trains_on")).scalar_subquery()
_ADD = sa.insert(jobs).values(created_at=NOW, status="queued", dataset_name=_NAME).returning(jobs)
_JOB = RowLookup(jobs, "job")


def create(
    connection: Connection,
    spec: JobSpec,
    warnings: Sequence[Notice],
    caller: Caller,
    sweep: str | None = None,
    gpu_saving: float = 0.0,
) -> Job:
    """Queue a resolved spec."""
    shared = accept(connection, spec, caller, moves_alias=sweep is None)  # A trial moves no alias; its sweep does.
    job_id, document = refs.new_id("job"), {name: value for name, value in spec.document().items() if name != "alias"}
    new = {
        "id": job_id,
        "trains_on": spec.dataset,
        "owner": caller.name or "",
        "rank": -spec.priority,
        "needs_gpu": spec.device == "cuda",
        "gpu_saving": gpu_saving,
        "sweep": sweep,
        "warnings": warnings,
        "spec": given_weights.set_apart(connection, job_id, document),
    }
    row = connection.execute(_ADD, shared | new).one()
    listing.add_tags(connection, jobs, row.seq, spec.tags)
    listing.add_targets(connection, jobs, row.seq, spec.target)
    wakeups.send(connection, "fitd_queued", row.id)
    return _from_row(row)


def accept(connection: Connection, spec: JobSpec, caller: Caller, *, moves_alias: bool = True) -> dict[str, object]:
    """Keep the spec's dataset and parent model from being deleted. Returns the columns that jobs and sweeps share."""
    datasets.hold(connection, spec.dataset)
    if spec.alias is not None and moves_alias:
        aliases.check_movable(connection, spec.alias, caller)
    parent = None if spec.parent is None else models.hold(connection, spec.parent)
    owner = {"created_by": caller.name, "by_admin": caller.admin}
    return {"dataset": spec.dataset, "parent": parent, "alias": spec.alias, **owner}


def get(connection: Connection, job_id: str) -> Job:
    return _from_row(_JOB.get(connection, job_id))


def page(
    connection: Connection,
    *,
    limit: int,
    cursor: str | None = None,
    status: Status | None = None,
    dataset: str | None = None,
    tags: Sequence[str] = (),
    target: str | None = None,
    since: datetime | None = None,
    before: datetime | None = None,
    sort: str | None = None,
) -> Page[Job]:
    filters = listing.filters_for(jobs, tags, target, status=status, **datasets.filter_columns(connection, dataset))
    where, order = listing.made_between(jobs, since, before), listing.best_first(connection, jobs.c.result, sort)
    return listing.page(connection, jobs, _from_row, limit, cursor, filters, where, order)


def update(connection: Connection, job_id: str, changes: Changes, caller: Caller) -> Job:
    row = _JOB.get_owned(connection, job_id, caller, lock=True)
    spec = dict(row.spec)
    tags, note = listing.apply_changes(connection, jobs, row, spec.pop("tags", {}), changes)
    changed = {"spec": {**spec, "tags": tags} if tags else spec, "note": note}
    connection.execute(sa.update(jobs).where(jobs.c.id == job_id).values(changed))
    return get(connection, job_id)


def counts(connection: Connection) -> dict[Status, int]:
    found = connection.execute(select(jobs.c.status, func.count()).group_by(jobs.c.status))
    return dict.fromkeys(get_args(Status), 0) | {row[0]: row[1] for row in found}


def with_alias(connection: Connection, job_id: str) -> tuple[Job, str | None]:
    """The job, and the alias that its success moves."""
    row = _JOB.get(connection, job_id)
    return _from_row(row), row.alias


def artifact(connection: Connection, job_id: str, kind: Literal["trace", "curves", "held_out"]) -> bytes | None:
    _JOB.get(connection, job_id)
    return blobs.read(connection, job_id, kind)


def cancel(connection: Connection, job_id: str, caller: Caller) -> Job:
    row = _JOB.get_owned(connection, job_id, caller, lock=True)  # Locked, so a job that ends now keeps its result.
    if row.status in UNFINISHED:
        completion.end_job(connection, job_id, "cancelled", {})
    elif row.status != "cancelled":
        raise Conflict(f"The job {job_id} has already {row.status}.", code="job_ended")
    return get(connection, job_id)


def delete(connection: Connection, job_id: str, caller: Caller) -> None:
    row = _JOB.get_owned(connection, job_id, caller, lock=True)
    if row.status in UNFINISHED:
        raise Conflict(f"The job {job_id} is still {row.status}; cancel it first.", code="job_unfinished")
    if row.sweep:
        refuse_if_a_sweep_needs(connection, sweeps.c.id == row.sweep, "job", job_id)
    connection.execute(sa.delete(jobs).where(jobs.c.id == job_id))
    history.cut(connection, job_id, after=-1)
    listing.remove_tags(connection, jobs, row.seq, row.spec.get("tags"))
    listing.remove_targets(connection, jobs, row.seq, row.spec["target"])
    blobs.discard(connection, job_id)


def _from_row(row: Row[Any]) -> Job:
    fields = row._asdict() | {"tags": row.spec.get("tags", {})}
    model = row.spec.get("model", {})
    epochs = row.spec.get("hyperparameters", {}).get("epochs") or model.get("trees", {}).get("rounds")
    progress = {"epoch": fields["epoch"], "epochs": epochs, "eta_seconds": fields["eta_seconds"]}
    if row.status == "running":
        progress |= {"stage": row.stage, **(row.pace or {})}
    if row.sweep:  # A trial moves no alias; its sweep does.
        fields["alias"] = None
    if row.status != "queued":
        fields["warnings"] = [one for one in fields["warnings"] if one["code"] != workers.NO_GPU_WORKER.code]
    fields["warnings"] = sorted(fields["warnings"], key=lambda one: one.get("routine", False))
    return Job.model_validate({**fields, **(fields["result"] or {}), "progress": progress})
