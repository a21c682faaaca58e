"""Sweeps as their users see them. The workers' side is in `fitd.store.queue.sweep_queue`."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row, bindparam, func, select

from fitd.errors import Conflict, InvalidInput, NotFound
from fitd.search.plan import Proposal, SweepPlan
from fitd.specs.base import Notice, Page
from fitd.specs.sweep import Sweep, SweepSummary
from fitd.store import refs, tables
from fitd.store.database.dialects import NOW, advisory_lock
from fitd.store.resources import completion, jobs, listing, models, workers
from fitd.store.resources.ownership import Caller, RowLookup
from fitd.store.tables import sweeps, trials

_SWEEP = RowLookup(sweeps, "sweep")
_TRIALS = (
    select(trials.c.number, trials.c.job, trials.c.params, trials.c.value, trials.c.model)
    .add_columns(func.coalesce(trials.c.status, tables.jobs.c.status).label("status"))
    .add_columns(tables.jobs.c.id.is_(None).label("job_deleted"))
    .add_columns((trials.c.model.is_not(None) & tables.models.c.id.is_(None)).label("model_deleted"))
    .outerjoin(tables.models, tables.models.c.id == trials.c.model)
    .outerjoin(tables.jobs, tables.jobs.c.id == trials.c.job)  # A finished sweep outlives its jobs.
    .where(trials.c.sweep == bindparam("sweep"))
    .order_by(trials.c.number)
)
# Matches only if the sweep is running and has made exactly `before` trials.
STILL_DUE = sa.update(sweeps).where(
    sweeps.c.id == bindparam("sweep"), sweeps.c.status == "running", sweeps.c.made == bindparam("before")
)
_TAKE_NUMBER = STILL_DUE.values(made=sweeps.c.made + 1).returning(sweeps.c.created_by, sweeps.c.by_admin)
_ADD = sa.insert(trials)
_JOBS = select(tables.jobs.c.id).where(tables.jobs.c.sweep == bindparam("sweep"))


def create(connection: Connection, plan: SweepPlan, first: Proposal, warnings: Sequence[Notice], caller: Caller) -> str:
    """Its id. The first trial takes the sweep's place in the queue."""
    sweep_id, shared = refs.new_id("sw"), jobs.accept(connection, first.trial.spec, caller)
    new = {"metric": plan.metric, "prunes": plan.prune, "planned": plan.planned, "warnings": warnings, "plan": plan}
    insert = sa.insert(sweeps).values(id=sweep_id, created_at=NOW, status="running", made=0, ended=0)
    connection.execute(insert, shared | new)
    add_trial(connection, sweep_id, first)
    return sweep_id


def _lock_trials(connection: Connection, sweep_id: str) -> None:
    """Nobody else adds a trial until this transaction ends."""
    advisory_lock(connection, f"sweep {sweep_id}")


def add_trial(
    connection: Connection, sweep_id: str, proposal: Proposal, refusal: InvalidInput | None = None
) -> str | None:
    """Its job; None if the sweep has ended, or another worker has made this number. A `refusal` fails the trial."""
    _lock_trials(connection, sweep_id)
    owner = connection.execute(_TAKE_NUMBER, {"sweep": sweep_id, "before": proposal.number - 1}).first()
    if owner is None:
        return None
    spec, warnings, params = proposal.trial.spec, proposal.trial.warnings, proposal.trial.params
    job = jobs.create(connection, spec, warnings, Caller(*owner), sweep_id, proposal.gpu_saving).id
    trial = {"sweep": sweep_id, "number": proposal.number, "job": job, "point": proposal.point}
    connection.execute(_ADD, {**trial, "params": params})
    if refusal is not None:
        error = Notice(code=refusal.code, message=refusal.detail)
        completion.end_job(connection, job, "failed", {"result": {"error": error}})
    return job


def get(connection: Connection, sweep_id: str) -> Sweep:
    # The sweep is read first, so one that shows as ended has no trial that shows as running.
    summary = _from_row(connection, _SWEEP.get(connection, sweep_id))
    made = [row._asdict() for row in connection.execute(_TRIALS, {"sweep": sweep_id})]
    return Sweep.model_validate({**dict(summary), "trials": made})


def page(connection: Connection, *, limit: int, cursor: str | None = None) -> Page[SweepSummary]:
    return listing.page(connection, sweeps, partial(_from_row, connection), limit, cursor)


def cancel(connection: Connection, sweep_id: str, caller: Caller) -> Sweep:
    _lock_trials(connection, sweep_id)
    unfinished = _JOBS.where(tables.jobs.c.status.in_(jobs.UNFINISHED)).with_for_update()
    stopping = connection.scalars(unfinished, {"sweep": sweep_id}).all()
    row = _SWEEP.get_owned(connection, sweep_id, caller, lock=True)
    if row.status == "running":
        completion.end_sweep(connection, sweep_id, {"status": "cancelled"})
        for job_id in stopping:
            completion.end_job(connection, job_id, "cancelled", {})
    elif row.status != "cancelled":
        raise Conflict(f"The sweep {sweep_id} has already {row.status}.", code="sweep_ended")
    return get(connection, sweep_id)


def delete(connection: Connection, sweep_id: str, caller: Caller, *, with_models: bool = False) -> None:
    """Its jobs go with it. The best model always stays, as does any that something else needs."""
    row = _SWEEP.get_owned(connection, sweep_id, caller, lock=False)
    if row.status == "running":
        raise Conflict(f"The sweep {sweep_id} has not ended; cancel it first.", code="sweep_unfinished")
    connection.execute(sa.delete(sweeps).where(sweeps.c.id == sweep_id))
    for trial in connection.execute(sa.delete(trials).where(trials.c.sweep == sweep_id).returning(trials)).all():
        with suppress(NotFound):
            jobs.delete(connection, trial.job, caller)
        if with_models and trial.model and trial.number != row.best:
            with suppress(NotFound, Conflict):
                models.delete(connection, trial.model, caller)


def _from_row(connection: Connection, row: Row[Any]) -> SweepSummary:
    fields, this = row._asdict(), {"sweep": row.id}
    none_ended = row.status == "running" and not row.ended
    if none_ended and not connection.scalar(_JOBS.where(tables.jobs.c.attempt > 0).limit(1), this):
        fields["status"] = "queued"
    else:
        fields["warnings"] = [one for one in row.warnings if one["code"] != workers.NO_GPU_WORKER.code]
    best = row.best and connection.execute(_TRIALS.where(trials.c.number == row.best), this).first()
    counts = {"trials_planned": row.planned, "trials_ended": row.ended}
    spec = SweepPlan.model_validate(row.plan).spec()
    return SweepSummary.model_validate({**fields, **counts, "spec": spec, "best": best and best._asdict()})
