"""The workers that are alive, as their supervisors last reported."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, delete, select

from fitd.errors import InvalidInput
from fitd.runtime import machine
from fitd.specs.base import Notice
from fitd.specs.job import JobSpec, Worker
from fitd.store.database.dialects import NOW, insert_if_new
from fitd.store.tables import jobs, workers

_RUNS = (jobs.c.worker == workers.c.id) & (jobs.c.status == "running")
_ALIVE = select(workers).where(workers.c.expires_at > NOW)
_JOB = select(jobs.c.id).where(_RUNS).order_by(jobs.c.lease_until.desc()).limit(1).scalar_subquery()
NO_GPU_WORKER = Notice(
    code="no_gpu_worker",
    message="The job asks for cuda and waits for a GPU worker; start one with `fitd worker --device cuda:0`.",
)


def report(connection: Connection, alive: Sequence[Worker], gone: Collection[str], seconds: float) -> None:
    """List these workers for so many seconds more."""
    outdated = workers.c.id.in_([*gone, *(worker.id for worker in alive)]) | (workers.c.expires_at < NOW)
    unlocked = select(workers.c.id).where(outdated).with_for_update(skip_locked=True)
    connection.execute(delete(workers).where(workers.c.id.in_(unlocked)))
    if alive:
        rows = [worker.model_dump(exclude={"job"}) for worker in alive]
        connection.execute(insert_if_new(connection, workers).values(expires_at=NOW + seconds), rows)


def live(connection: Connection) -> list[Worker]:
    rows = connection.execute(_ALIVE.add_columns(_JOB.label("job")).order_by(workers.c.host, workers.c.pid))
    return [Worker.model_validate(row._asdict()) for row in rows]


def busy_beside(connection: Connection, worker: Worker, besides: Collection[str]) -> tuple[int, int]:
    """How many other workers are running a job on this one's host, and how many on its cores."""
    near = (workers.c.host == worker.host) | (workers.c.core_group == worker.core_group)
    others = _ALIVE.where(near, workers.c.id.not_in(besides), select(jobs.c.seq).where(_RUNS).exists())
    busy = connection.execute(others).all()
    return sum(one.host == worker.host for one in busy), sum(one.core_group == worker.core_group for one in busy)


def admit(connection: Connection, spec: JobSpec, needed_bytes: int) -> list[Notice]:
    """Refuse a job that no worker has the memory for. With no worker alive, this machine's memory is the limit."""
    eligible = [row for row in connection.execute(_ALIVE) if spec.device != "cuda" or row.device != "cpu"]
    most = max((row.memory_bytes for row in eligible), default=0) or machine.memory_bytes()
    if needed_bytes > most:
        raise InvalidInput(
            f"This job would need about {needed_bytes / 1e9:,.1f} GB of memory and the largest worker has "
            f"{most / 1e9:,.1f} GB; use fewer units, a smaller batch_size or ensemble, or fewer features.",
            code="too_large_for_memory",
        )
    return [NO_GPU_WORKER] if spec.device == "cuda" and not eligible else []
