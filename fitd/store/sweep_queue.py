"""Sweeps as workers see them. A free worker makes a sweep's next trial, unless one is already waiting.

So a sweep runs on every free worker, yet never holds more than one place in the queue.
"""

from sqlalchemy import Connection, bindparam, exists, insert, literal_column, select, update

from fitd.errors import InvalidInput, NotFound
from fitd.search.plan import Plan, Proposal
from fitd.search.pruning import Curve
from fitd.search.space import Tried
from fitd.specs.base import Notice
from fitd.store import endings, jobs, tables
from fitd.store.dialects import take_turns
from fitd.store.ownership import Caller
from fitd.store.tables import sweeps, trials
from fitd.store.trials import STANDING, conclude

# Literals, so that the planner sees that the partial indexes apply.
_RUNNING = sweeps.c.status == literal_column("'running'")
_WAITING = exists().where(tables.jobs.c.sweep == sweeps.c.id, tables.jobs.c.status == literal_column("'queued'"))
_UNFINISHED = (
    select(sweeps.c.id, sweeps.c.made, (sweeps.c.made < sweeps.c.planned) & ~_WAITING)
    .where(_RUNNING)
    .order_by(sweeps.c.seq)
)
_STILL_DUE = update(sweeps).where(sweeps.c.id == bindparam("sweep"), _RUNNING, sweeps.c.made == bindparam("before"))
_TAKE_NUMBER = _STILL_DUE.values(made=sweeps.c.made + 1).returning(sweeps.c.created_by, sweeps.c.by_admin)
_PRUNES = select(sweeps.c.prunes).where(sweeps.c.id == bindparam("sweep"))
_ADD = insert(trials)
_MINE = trials.c.sweep == bindparam("sweep")
_TRIED = select(trials.c.point, trials.c.status, trials.c.value).where(_MINE).order_by(trials.c.number)
_CURVES = select(trials.c.curve).where(_MINE, trials.c.curve.is_not(None))


def unfinished(connection: Connection) -> dict[str, int | None]:
    """Each unfinished sweep, with the number of the trial that is to be made now, if one is."""
    return {sweep: made + 1 if due else None for sweep, made, due in connection.execute(_UNFINISHED)}


def plan(connection: Connection, sweep_id: str) -> Plan:
    stored = connection.scalar(select(sweeps.c.plan).where(sweeps.c.id == sweep_id))
    if stored is None:
        raise NotFound(f"There is no sweep {sweep_id}.")
    return Plan.model_validate(stored)


def prunes(connection: Connection, sweep_id: str) -> bool:
    return bool(connection.scalar(_PRUNES, {"sweep": sweep_id}))


def tried(connection: Connection, sweep_id: str) -> list[Tried]:
    return [Tried(*row) for row in connection.execute(_TRIED, {"sweep": sweep_id})]


def curves(connection: Connection, sweep_id: str) -> list[Curve]:
    """Those of the trials that succeeded."""
    return list(connection.scalars(_CURVES, {"sweep": sweep_id}))


def take_turn(connection: Connection, sweep_id: str) -> None:
    """Nobody else adds a trial until this transaction ends."""
    take_turns(connection, f"sweep {sweep_id}")


def add(connection: Connection, sweep_id: str, proposal: Proposal, refusal: InvalidInput | None = None) -> str | None:
    """Its job; None if the sweep has ended, or another worker has made this number. A `refusal` fails the trial."""
    take_turn(connection, sweep_id)
    owner = connection.execute(_TAKE_NUMBER, {"sweep": sweep_id, "before": proposal.number - 1}).first()
    if owner is None:
        return None
    variant = proposal.variant
    job = jobs.create(connection, variant.spec, variant.warnings, Caller(*owner), sweep_id, proposal.gpu_saving).id
    trial = {"sweep": sweep_id, "number": proposal.number, "job": job, "point": proposal.point}
    connection.execute(_ADD, {**trial, "params": variant.params})
    if refusal is not None:
        endings.end(connection, job, "failed", {"result": {"error": Notice(code=refusal.code, message=refusal.detail)}})
    return job


def cut_short(connection: Connection, sweep_id: str, number: int, reason: str) -> None:
    """This trial cannot be made, so the sweep ends with those before it."""
    shorten = _STILL_DUE.values(planned=sweeps.c.made).returning(*STANDING)
    if sweep := connection.execute(shorten, {"sweep": sweep_id, "before": number - 1}).first():
        warnings = [*sweep.warnings, Notice(code="sweep_cut_short", message=reason)]
        noted = update(sweeps).where(sweeps.c.id == sweep_id).values(warnings=warnings).returning(*STANDING)
        sweep = connection.execute(noted).one()
        if sweep.ended == sweep.planned:
            conclude(connection, sweep, sweep.best)
