"""Sweeps as workers see them. A free worker makes a sweep's next trial, unless one is already waiting.

So a sweep runs on every free worker, yet never holds more than one place in the queue.
"""

from sqlalchemy import Connection, bindparam, exists, func, literal_column, select, update

from fitd.errors import NotFound
from fitd.search.plan import SweepPlan
from fitd.search.pruning import Curve
from fitd.search.space import PastTrial
from fitd.specs.base import Notice
from fitd.store import tables
from fitd.store.resources.completion import SWEEP_STATE, conclude_sweep
from fitd.store.resources.sweeps import STILL_DUE
from fitd.store.tables import sweeps, trials

# Literals, so that the planner sees that the partial indexes apply.
_RUNNING = sweeps.c.status == literal_column("'running'")
_WAITING = exists().where(tables.jobs.c.sweep == sweeps.c.id, tables.jobs.c.status == literal_column("'queued'"))
_UNFINISHED = (
    select(sweeps.c.id, sweeps.c.made, (sweeps.c.made < sweeps.c.planned) & ~_WAITING)
    .where(_RUNNING)
    .order_by(sweeps.c.seq)
)
_OF_OTHERS = _UNFINISHED.where(func.coalesce(sweeps.c.created_by, "") != bindparam("owner"))
_PRUNES = select(sweeps.c.prunes).where(sweeps.c.id == bindparam("sweep"))
_OF_SWEEP = trials.c.sweep == bindparam("sweep")
_TRIED = select(trials.c.point, trials.c.status, trials.c.value).where(_OF_SWEEP).order_by(trials.c.number)
_CURVES = select(trials.c.curve).where(_OF_SWEEP, trials.c.curve.is_not(None))


def unfinished(connection: Connection) -> dict[str, int | None]:
    """Each unfinished sweep, with the number of the trial that is to be made now, if one is."""
    return {sweep: made + 1 if due else None for sweep, made, due in connection.execute(_UNFINISHED)}


def due_for_others(connection: Connection, owner: str) -> dict[str, int]:
    """Other tokens' sweeps that have no trial in the queue, with the number of the one to make."""
    return {sweep: made + 1 for sweep, made, due in connection.execute(_OF_OTHERS, {"owner": owner}) if due}


def waiting_in_batch(connection: Connection, sweep_id: str, batch: str) -> list[str]:
    """The jobs of a batch of trials that has given way."""
    jobs = tables.jobs
    found = select(jobs.c.seq, jobs.c.id).where(jobs.c.sweep == sweep_id, jobs.c.status == "queued")
    return [job for _, job in sorted(map(tuple, connection.execute(found.where(jobs.c.batch == batch))))]


def plan(connection: Connection, sweep_id: str) -> SweepPlan:
    stored = connection.scalar(select(sweeps.c.plan).where(sweeps.c.id == sweep_id))
    if stored is None:
        raise NotFound(f"There is no sweep {sweep_id}.")
    return SweepPlan.model_validate(stored)


def prunes(connection: Connection, sweep_id: str) -> bool:
    return bool(connection.scalar(_PRUNES, {"sweep": sweep_id}))


def tried(connection: Connection, sweep_id: str) -> list[PastTrial]:
    return [PastTrial(*row) for row in connection.execute(_TRIED, {"sweep": sweep_id})]


def curves(connection: Connection, sweep_id: str) -> list[Curve]:
    """The loss curves of the trials that succeeded."""
    return list(connection.scalars(_CURVES, {"sweep": sweep_id}))


def cut_short(connection: Connection, sweep_id: str, number: int, reason: str) -> None:
    """This trial cannot be made, so the sweep ends with those before it."""
    shorten = STILL_DUE.values(planned=sweeps.c.made).returning(*SWEEP_STATE)
    if sweep := connection.execute(shorten, {"sweep": sweep_id, "before": number - 1}).first():
        warnings = [*sweep.warnings, Notice(code="sweep_cut_short", message=reason)]
        noted = update(sweeps).where(sweeps.c.id == sweep_id).values(warnings=warnings).returning(*SWEEP_STATE)
        sweep = connection.execute(noted).one()
        if sweep.ended == sweep.planned:
            conclude_sweep(connection, sweep, sweep.best)
