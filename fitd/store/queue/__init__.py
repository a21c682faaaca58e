"""The jobs table as a queue: claims, leases, and what happens when a worker goes away."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, false, func, literal_column, select, update

from fitd.specs.base import Notice
from fitd.store.database import wakeups
from fitd.store.database.dialects import NOW
from fitd.store.queue import fairness
from fitd.store.resources import completion, history
from fitd.store.tables import jobs, sweeps, trials

MOST_CRASHES = 3
_FOR_GOOD_SECONDS = 1e9


@dataclass(frozen=True)
class Claim:
    """The right to write to a job. It lapses when the job ends or goes back to the queue."""

    job: str
    attempt: int
    sweep: str | None = field(default=None, compare=False)  # set if the job is a trial


class ClaimLost(Exception):
    """The job was cancelled or given to another worker, so nothing more may be written for it."""


_START = (
    update(jobs)
    .values(
        status="running",
        attempt=jobs.c.attempt + 1,
        lease_until=NOW + bindparam("lease"),
        next_turn_at=NOW,
        started_at=func.coalesce(jobs.c.started_at, NOW),
    )
    .returning(jobs.c.id, jobs.c.attempt, jobs.c.sweep)
)
_ANY = {has_gpu: fairness.runnable(has_gpu, avoids=False) for has_gpu in (False, True)}
_TAKE = {
    (has_gpu, avoids): _START.where(
        jobs.c.seq
        == fairness.runnable(has_gpu, avoids)
        .where(jobs.c.owner == bindparam("line"))
        .with_for_update(skip_locked=True)
        .scalar_subquery()
    )
    for has_gpu in (False, True)
    for avoids in (False, True)
}
_TAKE_ONE = _START.where(jobs.c.id == bindparam("job"), jobs.c.status == "queued")
_RUNNING = jobs.c.status == "running"
# Every write for a job matches its attempt too, so a worker that has lost the job changes nothing.
FENCE = (jobs.c.id == bindparam("job")) & (jobs.c.attempt == bindparam("claimed")) & _RUNNING
_HELD = select(jobs.c.seq).where(FENCE)
_ATTEMPTS = select(jobs.c.id, jobs.c.attempt).where(jobs.c.id.in_(bindparam("ids", expanding=True)), _RUNNING)
_CLAIMED = select(jobs).where(FENCE)
_LOCKED = _CLAIMED.with_for_update()
_WAITING = (
    select(jobs.c.needs_gpu | fairness.WAITS_FOR_A_GPU)
    .where(fairness.QUEUED)
    .order_by(jobs.c.owner, jobs.c.rank, jobs.c.seq)
    .limit(bindparam("most"))
)
_REQUEUE = update(jobs).where(jobs.c.seq == bindparam("leaving")).values(next_turn_at=completion.NEXT_TURN_AT)
_LATEST = (trials.c.sweep == sweeps.c.id) & (trials.c.number == sweeps.c.made) & (jobs.c.id == trials.c.job)
_UNMADE = select(
    func.coalesce(select(jobs.c.needs_gpu).where(_LATEST).scalar_subquery(), false()), sweeps.c.planned - sweeps.c.made
).where(sweeps.c.status == literal_column("'running'"))


def has_work(connection: Connection, device: str) -> bool:
    return any(connection.scalar(_ANY[device != "cpu"], {"gpu": gpu}) for gpu in fairness.kinds(device))


def claim(
    connection: Connection,
    worker: str,
    device: str,
    lease_seconds: float,
    job: str | None = None,
    *,
    avoided: Sequence[str] = (),
) -> Claim | None:
    """That job, or else the next in turn that this device can run and need not leave to a GPU.

    Jobs on the `avoided` datasets come after all others.
    """
    taken = {"worker": worker, "device": device, "lease": lease_seconds}
    if job:
        row = connection.execute(_TAKE_ONE, {**taken, "job": job}).first()
    else:
        row = (avoided and _take_next(connection, device, avoided, taken)) or _take_next(connection, device, (), taken)
    if row is None:
        return None
    wakeups.send(connection, "fitd_changed", row.id)
    return Claim(row.id, row.attempt, row.sweep)


def _take_next(connection: Connection, device: str, avoided: Sequence[str], taken: dict[str, Any]) -> Row[Any] | None:
    for front in fairness.in_turn(connection, device, avoided):  # Another worker may be taking a line's last job.
        line = {"line": front.owner, "gpu": front.needs_gpu} | ({"avoided": avoided} if avoided else {})
        if row := connection.execute(_TAKE[device != "cpu", bool(avoided)], taken | line).first():
            return row
    return None


def fence(claim: Claim) -> dict[str, object]:
    """The parameters of FENCE."""
    return {"job": claim.job, "claimed": claim.attempt}


def holds(connection: Connection, claim: Claim) -> bool:
    return connection.scalar(_HELD, fence(claim)) is not None


def held(connection: Connection, claims: Collection[Claim]) -> set[Claim]:
    """Those of these claims that have not lapsed."""
    rows = connection.execute(_ATTEMPTS, {"ids": [claim.job for claim in claims]})
    return {Claim(*row) for row in rows}.intersection(claims)


def claimed_row(connection: Connection, claim: Claim, *, lock: bool = False) -> Row[Any]:
    row = connection.execute(_LOCKED if lock else _CLAIMED, fence(claim)).first()
    if row is None:
        raise ClaimLost
    return row


def renew(connection: Connection, claims: Collection[Claim], lease_seconds: float) -> None:
    if claims:
        unlocked = _HELD.with_for_update(skip_locked=True).scalar_subquery()
        renewal = update(jobs).where(jobs.c.seq == unlocked).values(lease_until=NOW + lease_seconds)
        connection.execute(renewal, list(map(fence, claims)))


def hand_back(connection: Connection, claim: Claim) -> None:
    """Requeue a job whose worker is stopping. This does not count as a crash."""
    _requeue(connection, claimed_row(connection, claim, lock=True), crash=None)


def give_way(connection: Connection, claim: Claim, batch: str | None = None) -> None:
    """Requeue a job whose turn is over. It will resume on the same kind of device, as the other rounds differently."""
    row = claimed_row(connection, claim, lock=True)
    _requeue(connection, row, crash=None, batch=batch, gpu_saving=0.0 if row.device == "cpu" else _FOR_GOOD_SECONDS)


def release(connection: Connection, worker: str, crash: str | None) -> list[str]:
    """Requeue a worker's jobs and return their ids. `crash` says how it died, if it crashed."""
    return _requeue_all(connection, jobs.c.worker == worker, crash)


def expire(connection: Connection) -> list[str]:
    """Requeue the jobs whose leases have expired, and return their ids."""
    crash = "went silent, as when its machine or container is killed or runs out of memory"
    return _requeue_all(connection, jobs.c.lease_until < NOW, crash)


def _requeue_all(connection: Connection, condition: ColumnElement[bool], crash: str | None) -> list[str]:
    # A paused worker may hold its row's lock, and must not hold up the requeuing of other jobs.
    rows = connection.execute(select(jobs).where(_RUNNING, condition).with_for_update(skip_locked=True)).all()
    for row in rows:
        _requeue(connection, row, crash)
    return [row.id for row in rows]


def _requeue(connection: Connection, row: Row[Any], crash: str | None, **also: object) -> None:
    crashes = row.crashes + (crash is not None)
    if crashes >= MOST_CRASHES:
        message = f"The job lost its worker {crashes} times; the last one {crash}."
        result = {"error": Notice(code="worker_crashed", message=message)}
        completion.end_job(connection, row.id, "failed", {"crashes": crashes, "result": result})
        return
    waiting = dict.fromkeys(("worker", "device", "lease_until", "eta_seconds", "stage", "pace", "batch"))
    changes = {**waiting, "status": "queued", "crashes": crashes, "epoch": row.checkpoint_epoch}
    connection.execute(_REQUEUE, {"leaving": row.seq, **changes, **also})
    history.cut(connection, row.id, after=row.checkpoint_epoch)  # The next attempt runs those epochs again.
    wakeups.send(connection, "fitd_queued", row.id)
    wakeups.send(connection, "fitd_changed", row.id)


def demand(connection: Connection, most: int) -> dict[bool, int]:
    """How many jobs could start now, up to `most`, keyed by whether they wait for a GPU.

    The trials that a sweep has yet to make count too, for the same device as its latest one.
    """
    counts = Counter({False: 0, True: 0})
    for gpu in (False, True):
        counts.update(connection.scalars(_WAITING, {"gpu": gpu, "most": most}))
    for gpu, unmade in connection.execute(_UNMADE):
        counts[gpu] += unmade
    return {gpu: min(count, most) for gpu, count in counts.items()}
