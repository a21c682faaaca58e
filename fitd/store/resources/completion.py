"""The one way in which a job ends, whoever ends it. A trial updates its sweep in the same transaction.

Locks are taken in one order: a sweep's lock on adding trials, then jobs' rows, then the sweep's row, then its alias.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any, Literal

from sqlalchemy import Connection, Row, bindparam, case, select, update

from fitd.specs.base import Notice
from fitd.specs.metrics import Metrics, shortfall
from fitd.store import blobs
from fitd.store.database import wakeups
from fitd.store.database.dialects import NOW
from fitd.store.resources import aliases
from fitd.store.tables import jobs, sweeps, trials

# A token whose job leaves its worker goes to the back of the line for as long as it had the worker, up to this long.
_LONGEST_SETBACK_SECONDS = 30.0
_HELD_SECONDS = NOW - jobs.c.next_turn_at  # While a job runs, that column holds the time of its claim.
NEXT_TURN_AT = case(
    (jobs.c.status != "running", jobs.c.next_turn_at),
    (_HELD_SECONDS < _LONGEST_SETBACK_SECONDS, NOW + _HELD_SECONDS),
    else_=NOW + _LONGEST_SETBACK_SECONDS,
)
_END = (
    update(jobs)
    .where(jobs.c.id == bindparam("job"))
    .values(finished_at=NOW, lease_until=None, next_turn_at=NEXT_TURN_AT)
    .returning(jobs.c.sweep)
)
SWEEP_STATE = [column for column in sweeps.c if column is not sweeps.c.plan]  # The plan can be large.
_BY_ID = sweeps.c.id == bindparam("sweep")
_COUNT_ENDED = update(sweeps).where(_BY_ID).values(ended=sweeps.c.ended + 1).returning(*SWEEP_STATE)
_CHANGE = update(sweeps).where(_BY_ID)
_RECORD = update(trials).where(trials.c.job == bindparam("ending")).returning(trials.c.number)
_WITH_JOBS = select(trials.c.number, trials.c.contest, jobs).join(jobs, jobs.c.id == trials.c.job)


def end_job(
    connection: Connection,
    job_id: str,
    status: Literal["succeeded", "failed", "cancelled"],
    fields: Mapping[str, object],
) -> None:
    """The caller holds the row's lock, and has seen that the job is unfinished."""
    eta = 0.0 if status == "succeeded" else None
    sweep = connection.scalar(_END, {"job": job_id, "status": status, "eta_seconds": eta, **fields})
    blobs.discard(connection, job_id, "checkpoint")
    if sweep is not None:
        _record_trial(connection, sweep, job_id, status, fields)
    wakeups.send(connection, "fitd_changed", job_id)


def _record_trial(connection: Connection, sweep_id: str, job_id: str, status: str, fields: Mapping[str, Any]) -> None:
    """`fields` are the job's changed columns. `result["trial"]` among them holds columns of the trial's own row."""
    sweep = connection.execute(_COUNT_ENDED, {"sweep": sweep_id}).one()
    result = fields.get("result", {})
    value = _value(result["metrics"], sweep.metric) if status == "succeeded" else None
    status = "pruned" if result.get("stopped_by") == "pruned" else status
    ending = {"ending": job_id, "status": status, "value": value, "model": fields.get("model")}
    number = connection.execute(_RECORD, {**ending, **result.get("trial", {})}).scalar_one()
    best, short = sweep.best, partial(shortfall, sweep.metric)
    if value is not None and (best is None or (short(value), number) < (short(sweep.best_value), best)):
        best = number
        connection.execute(_CHANGE, {"sweep": sweep_id, "best": best, "best_value": value})
    if sweep.status == "running" and sweep.ended == sweep.planned:
        conclude_sweep(connection, sweep, best)


def _value(metrics: Metrics, metric: str) -> float | None:
    if metrics.cross_validation:
        return metrics.cross_validation[metric].mean
    value: float | None = getattr(metrics.validation, metric, None)
    return value


def conclude_sweep(connection: Connection, sweep: Row[Any], best: int | None) -> None:
    """The caller holds the sweep's lock, and has seen that its last trial has ended."""
    first_trial = _WITH_JOBS.where(trials.c.sweep == sweep.id).order_by(trials.c.number).limit(1)
    if best is not None:
        outcome = _promote_best(connection, sweep, connection.execute(first_trial.where(trials.c.number == best)).one())
    elif connection.execute(first_trial.where(trials.c.status == "succeeded")).first():
        message = f"There is no best trial, as none has a {sweep.metric} on its validation rows; try another metric."
        outcome = {"warnings": [*sweep.warnings, Notice(code="no_best_trial", message=message)]}
    else:
        failed = connection.execute(first_trial.where(trials.c.status == "failed")).first()
        cause = f"; trial {failed.number} failed with: {failed.result['error']['message']}" if failed else "."
        outcome = {"status": "failed", "error": Notice(code="no_trial_succeeded", message=f"No trial succeeded{cause}")}
    end_sweep(connection, sweep.id, {"status": "succeeded", **outcome})


def _promote_best(connection: Connection, sweep: Row[Any], winner: Row[Any]) -> dict[str, object]:
    """Move the alias, if there is one. Under `promote_if` the best trial's worker has compared the two models."""
    contest, warnings = winner.contest, sweep.warnings
    moved = sweep.alias is not None and (contest is None or contest["won"])
    incumbent = contest and contest["incumbent"]
    if moved:
        fail_on = winner.spec.get("fail_on", ())
        moved, about_alias = aliases.promote(
            connection, sweep, "sweep", winner.model, bool(contest), incumbent, fail_on
        )
        warnings = [*warnings, *about_alias]
    if contest is None:
        return {"warnings": warnings}
    verdict = {**winner.result["promotion"], "moved": moved}
    connection.execute(update(jobs).where(jobs.c.id == winner.id), {"result": {**winner.result, "promotion": verdict}})
    return {"warnings": warnings, "promotion": verdict}


def end_sweep(connection: Connection, sweep_id: str, fields: Mapping[str, object]) -> None:
    connection.execute(_CHANGE.values(finished_at=NOW), {"sweep": sweep_id, **fields})
    wakeups.send(connection, "fitd_changed", sweep_id)
