"""Whose job is next. Each token has a line of its own, by priority and then age, and the tokens take turns.

Nothing here reads more than the front of each line, so the cost grows with the tokens that wait and not with the jobs.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Executable, Row, Select, bindparam, literal_column, select, update

from fitd.store.database.dialects import NOW
from fitd.store.resources import tokens
from fitd.store.tables import jobs, workers

# Literals, so that the planner sees that the partial indexes apply.
QUEUED = (jobs.c.status == literal_column("'queued'")) & (jobs.c.needs_gpu == bindparam("gpu"))
_ONE: ColumnElement[int] = literal_column("1")
# A Ray executor lists itself as plain "cuda", for GPUs that it may or may not get.
_GPU_WORKER_EXISTS = (
    select(workers.c.id).where(workers.c.expires_at > NOW, workers.c.device.startswith("cuda:")).exists()
)
# A job waits for a GPU worker for at most the time that the GPU would save.
WAITS_FOR_A_GPU = (jobs.c.gpu_saving > 0) & (jobs.c.created_at + jobs.c.gpu_saving > NOW) & _GPU_WORKER_EXISTS
_NOT_AVOIDED = jobs.c.dataset.not_in(bindparam("avoided", expanding=True))
_OWN = jobs.alias("own")
_TURN_AT = (
    select(_OWN.c.next_turn_at)
    .where(_OWN.c.owner == jobs.c.owner, _OWN.c.next_turn_at.is_not(None))
    .order_by(_OWN.c.next_turn_at.desc())
    .limit(_ONE)
)
_DETAILS = select(
    *jobs.c["id", "seq", "rank", "owner", "needs_gpu", "by_admin", "created_by", "created_at", "lease_until"],
    _TURN_AT.scalar_subquery().label("turn_at"),
    NOW.label("now"),
).where(jobs.c.seq.in_(bindparam("fronts", expanding=True)))
_RUNNING = select(jobs.c.owner, jobs.c.worker, jobs.c.device).where(jobs.c.status == "running")
_RESERVE = (
    update(jobs)
    .where(
        jobs.c.seq
        == select(jobs.c.seq)
        .where(jobs.c.id == bindparam("job"), jobs.c.status == "queued")
        .where(jobs.c.lease_until.is_(None) | (jobs.c.lease_until < NOW))
        .with_for_update(skip_locked=True)
        .scalar_subquery()
    )
    .values(lease_until=NOW + bindparam("lease"))
)


class Front(NamedTuple):
    """The first job of a line that a worker can run. Jobs that need a GPU have lines of their own."""

    owner: str
    needs_gpu: bool
    seq: int


def runnable(has_gpu: bool, avoids: bool) -> Select[Any]:
    """The queued jobs for such a worker, line by line. The parameters are `gpu` and, if it `avoids`, `avoided`."""
    found = select(jobs.c.seq).where(QUEUED).order_by(jobs.c.owner, jobs.c.rank, jobs.c.seq).limit(_ONE)
    found = found if has_gpu else found.where(~WAITS_FOR_A_GPU)
    return found.where(_NOT_AVOIDED) if avoids else found


def kinds(device: str) -> tuple[bool, ...]:
    """The values of `needs_gpu` that a worker takes."""
    return (False,) if device == "cpu" else (False, True)


def in_turn(connection: Connection, device: str, avoided: Sequence[str]) -> list[Front]:
    """The lines in the order in which a free worker serves them."""
    fronts = _fronts(connection, device, avoided)
    if len(fronts) < 2:
        return fronts
    ordered = _ordered(connection, fronts, connection.execute(_RUNNING).all())
    return [Front(job.owner, job.needs_gpu, job.seq) for job in ordered]


def owed_a_worker(
    connection: Connection, owner: str, device: str, avoided: Sequence[str], waited_seconds: float
) -> list[str]:
    """The jobs that one of `owner`'s should give way to, in turn: their tokens have no worker, or two fewer."""
    fronts = [front for front in _fronts(connection, device, avoided) if front.owner != owner]
    if not fronts:
        return []
    running = connection.execute(_RUNNING).all()
    return [
        job.id
        for job in _ordered(connection, fronts, running)
        if job.created_at + waited_seconds <= job.now
        and (job.lease_until or 0) < job.now
        and _workers_of(job.owner, job.needs_gpu, running) < max(1, _workers_of(owner, job.needs_gpu, running) - 1)
    ]


def reserve(connection: Connection, job: str, seconds: float) -> bool:
    """Whether we are the one to make room for this job. For so many seconds no other job gives way to it."""
    return bool(connection.execute(_RESERVE, {"job": job, "lease": seconds}).rowcount)


def _fronts(connection: Connection, device: str, avoided: Sequence[str]) -> list[Front]:
    statement = _fronts_statement(device != "cpu", bool(avoided))
    return [
        Front(owner, gpu, seq)
        for gpu in kinds(device)
        for owner, seq in connection.execute(statement, {"gpu": gpu, "avoided": avoided})
        if seq is not None
    ]


@cache
def _fronts_statement(has_gpu: bool, avoids: bool) -> Executable:
    """It steps through the index from one owner to the next, where DISTINCT would read every queued job."""
    lowest = select(jobs.c.owner).where(QUEUED).order_by(jobs.c.owner).limit(_ONE)
    owners = select(lowest.scalar_subquery().label("name")).cte("owners", recursive=True)
    following = lowest.where(jobs.c.owner > owners.c.name).correlate(owners).scalar_subquery()
    owners = owners.union_all(select(following).where(owners.c.name.is_not(None)))
    first = runnable(has_gpu, avoids).where(jobs.c.owner == owners.c.name).correlate(owners).scalar_subquery()
    return select(owners.c.name, first).where(owners.c.name.is_not(None))


def _ordered(connection: Connection, fronts: Sequence[Front], running: Sequence[Any]) -> list[Row[Any]]:
    """Each token's first job: by an admin's priority, then the fewest workers, then whose turn came longest ago."""
    found = connection.execute(_DETAILS, {"fronts": [front.seq for front in fronts]})
    firsts = {job.owner: job for job in sorted(found, key=lambda job: (job.rank, job.seq), reverse=True)}

    def place(job: Row[Any]) -> tuple[int, int, float, int]:
        passes = job.rank < 0 and job.by_admin and not tokens.is_revoked(connection, job)
        return job.rank if passes else 0, _workers_of(job.owner, job.needs_gpu, running), job.turn_at or 0, job.seq

    return sorted(firsts.values(), key=place)


def _workers_of(owner: str, on_gpus: bool, running: Sequence[Any]) -> int:
    """CPUs are of no use to a job that needs a GPU, so for such a job only GPUs count."""
    return len({worker for holder, worker, device in running if holder == owner and not (on_gpus and device == "cpu")})
