"""What the end of a trial's job does to its sweep, in the same transaction: so no crash leaves a sweep behind.

Locks are taken in one order: a sweep's turn to add trials, then jobs' rows, then the sweep's row, then its alias.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select, update

from fitd.specs.base import Notice
from fitd.specs.metrics import LOWER_IS_BETTER, Metrics
from fitd.store import promotion, wakeups
from fitd.store.dialects import NOW
from fitd.store.tables import jobs, sweeps, trials

STANDING = [column for column in sweeps.c if column is not sweeps.c.plan]
_THIS = sweeps.c.id == bindparam("sweep")
_COUNT = update(sweeps).where(_THIS).values(ended=sweeps.c.ended + 1).returning(*STANDING)
_CHANGE = update(sweeps).where(_THIS)
_RECORD = update(trials).where(trials.c.job == bindparam("ending")).returning(trials.c.number)
_WITH_JOBS = select(trials.c.number, trials.c.contest, jobs).join(jobs, jobs.c.id == trials.c.job)


def record(connection: Connection, sweep_id: str, job_id: str, status: str, fields: Mapping[str, Any]) -> None:
    """`fields` are the job's new ones. Its result's "trial" holds more columns of the trial."""
    sweep = connection.execute(_COUNT, {"sweep": sweep_id}).one()
    result = fields.get("result", {})
    value = _value(result["metrics"], sweep.metric) if status == "succeeded" else None
    status = "pruned" if result.get("stopped_by") == "pruned" else status
    ending = {"ending": job_id, "status": status, "value": value, "model": fields.get("model")}
    number = connection.execute(_RECORD, {**ending, **result.get("trial", {})}).scalar_one()
    best, sign = sweep.best, 1 if sweep.metric in LOWER_IS_BETTER else -1
    if value is not None and (best is None or (sign * value, number) < (sign * sweep.best_value, best)):
        best = number
        connection.execute(_CHANGE, {"sweep": sweep_id, "best": best, "best_value": value})
    if sweep.status == "running" and sweep.ended == sweep.planned:
        conclude(connection, sweep, best)


def _value(metrics: Metrics, metric: str) -> float | None:
    if metrics.cross_validation:
        return metrics.cross_validation[metric].mean
    value: float | None = getattr(metrics.validation, metric, None)
    return value


def conclude(connection: Connection, sweep: Row[Any], best: int | None) -> None:
    """The caller holds the sweep's lock, and has seen that its last trial has ended."""
    mine = _WITH_JOBS.where(trials.c.sweep == sweep.id).order_by(trials.c.number).limit(1)
    if best is not None:
        outcome = _crown(connection, sweep, connection.execute(mine.where(trials.c.number == best)).one())
    elif connection.execute(mine.where(trials.c.status == "succeeded")).first():
        message = f"There is no best trial, as none has a {sweep.metric} on its validation rows; try another metric."
        outcome = {"warnings": [*sweep.warnings, Notice(code="no_best_trial", message=message)]}
    else:
        failed = connection.execute(mine.where(trials.c.status == "failed")).first()
        cause = f"; trial {failed.number} failed with: {failed.result['error']['message']}" if failed else "."
        outcome = {"status": "failed", "error": Notice(code="no_trial_succeeded", message=f"No trial succeeded{cause}")}
    finish(connection, sweep.id, {"status": "succeeded", **outcome})


def _crown(connection: Connection, sweep: Row[Any], winner: Row[Any]) -> dict[str, object]:
    """Move the alias, if there is one. Under `promote_if` the winner was compared with its model as it trained."""
    contest, warnings = winner.contest, sweep.warnings
    moved = sweep.alias is not None and (contest is None or contest["won"])
    incumbent = contest and contest["incumbent"]
    if moved and (refusal := promotion.move_alias(connection, sweep, "sweep", winner.model, bool(contest), incumbent)):
        moved, warnings = False, [*warnings, Notice(code="alias_not_moved", message=refusal)]
    if contest is None:
        return {"warnings": warnings}
    verdict = {**winner.result["promotion"], "moved": moved}
    connection.execute(update(jobs).where(jobs.c.id == winner.id), {"result": {**winner.result, "promotion": verdict}})
    return {"warnings": warnings, "promotion": verdict}


def finish(connection: Connection, sweep_id: str, fields: Mapping[str, object]) -> None:
    connection.execute(_CHANGE.values(finished_at=NOW), {"sweep": sweep_id, **fields})
    wakeups.send(connection, "fitd_changed", sweep_id)
