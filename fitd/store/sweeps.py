"""Sweeps as their users see them. The workers' side is in `sweep_queue` and `trials`."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row, bindparam, func, select

from fitd.errors import Conflict, NotFound
from fitd.search.plan import Plan, Proposal
from fitd.specs.base import Notice, Page
from fitd.specs.network import ContinuedInit
from fitd.specs.sweep import Sweep, SweepSummary
from fitd.store import aliases, datasets, endings, jobs, models, paging, refs, sweep_queue, tables, workers
from fitd.store.by_id import ById
from fitd.store.dialects import NOW
from fitd.store.ownership import Caller
from fitd.store.tables import sweeps, trials
from fitd.store.trials import finish

_SWEEP = ById(sweeps, "sweep")
_TRIALS = (
    select(trials.c.number, trials.c.job, trials.c.params, trials.c.value, trials.c.model)
    .add_columns(func.coalesce(trials.c.status, tables.jobs.c.status).label("status"))
    .outerjoin(tables.jobs, tables.jobs.c.id == trials.c.job)  # A finished sweep outlives its jobs.
    .where(trials.c.sweep == bindparam("sweep"))
    .order_by(trials.c.number)
)
_JOBS = select(tables.jobs.c.id).where(tables.jobs.c.sweep == bindparam("sweep"))


def create(connection: Connection, plan: Plan, first: Proposal, warnings: Sequence[Notice], caller: Caller) -> str:
    """Its id. The first trial takes the sweep's place in the queue."""
    spec = first.variant.spec
    datasets.hold(connection, spec.dataset)
    if spec.alias is not None:
        aliases.check_movable(connection, spec.alias, caller)
    sweep_id, init = refs.new_id("sw"), spec.model.init
    new = {
        "id": sweep_id,
        "dataset": spec.dataset,
        "parent": models.hold(connection, init.model) if isinstance(init, ContinuedInit) else None,
        "alias": spec.alias,
        "created_by": caller.name,
        "by_admin": caller.admin,
        "metric": plan.metric,
        "prunes": plan.prune,
        "planned": plan.planned,
        "warnings": warnings,
        "plan": plan,
    }
    connection.execute(sa.insert(sweeps).values(created_at=NOW, status="running", made=0, ended=0), new)
    sweep_queue.add(connection, sweep_id, first)
    return sweep_id


def get(connection: Connection, sweep_id: str) -> Sweep:
    # The sweep is read first, so one that shows as ended has no trial that shows as running.
    summary = _shown(connection, _SWEEP.get(connection, sweep_id))
    made = [row._asdict() for row in connection.execute(_TRIALS, {"sweep": sweep_id})]
    return Sweep.model_validate({**dict(summary), "trials": made})


def page(connection: Connection, *, limit: int, cursor: str | None = None) -> Page[SweepSummary]:
    return paging.page(connection, sweeps, partial(_shown, connection), limit, cursor)


def cancel(connection: Connection, sweep_id: str, caller: Caller) -> Sweep:
    sweep_queue.take_turn(connection, sweep_id)
    unfinished = _JOBS.where(tables.jobs.c.status.in_(jobs.UNFINISHED)).with_for_update()
    stopping = connection.scalars(unfinished, {"sweep": sweep_id}).all()
    row = _SWEEP.own(connection, sweep_id, caller, lock=True)
    if row.status == "running":
        finish(connection, sweep_id, {"status": "cancelled"})
        for job_id in stopping:
            endings.end(connection, job_id, "cancelled", {})
    elif row.status != "cancelled":
        raise Conflict(f"The sweep {sweep_id} has already {row.status}.", code="sweep_ended")
    return get(connection, sweep_id)


def delete(connection: Connection, sweep_id: str, caller: Caller, *, with_models: bool = False) -> None:
    """Its jobs go with it. The best model always stays, as does any that something else needs."""
    row = _SWEEP.own(connection, sweep_id, caller, lock=False)
    if row.status == "running":
        raise Conflict(f"The sweep {sweep_id} has not ended; cancel it first.", code="sweep_unfinished")
    connection.execute(sa.delete(sweeps).where(sweeps.c.id == sweep_id))
    for trial in connection.execute(sa.delete(trials).where(trials.c.sweep == sweep_id).returning(trials)).all():
        with suppress(NotFound):
            jobs.delete(connection, trial.job, caller)
        if with_models and trial.model and trial.number != row.best:
            with suppress(NotFound, Conflict):
                models.delete(connection, trial.model, caller)


def _shown(connection: Connection, row: Row[Any]) -> SweepSummary:
    fields, this = row._asdict(), {"sweep": row.id}
    untouched = row.status == "running" and not row.ended
    if untouched and not connection.scalar(_JOBS.where(tables.jobs.c.attempt > 0).limit(1), this):
        fields["status"] = "queued"
    else:
        fields["warnings"] = [one for one in row.warnings if one["code"] != workers.NO_GPU_WORKER.code]
    best = row.best and connection.execute(_TRIALS.where(trials.c.number == row.best), this).first()
    counts = {"trials_planned": row.planned, "trials_ended": row.ended}
    spec = Plan.model_validate(row.plan).spec()
    return SweepSummary.model_validate({**fields, **counts, "spec": spec, "best": best and best._asdict()})
