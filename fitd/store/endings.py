"""The one way in which a job ends, whoever ends it."""

from collections.abc import Mapping
from typing import Literal

from sqlalchemy import Connection, bindparam, update

from fitd.store import blobs, trials, wakeups
from fitd.store.dialects import NOW
from fitd.store.tables import jobs

_END = (
    update(jobs).where(jobs.c.id == bindparam("job")).values(finished_at=NOW, lease_until=None).returning(jobs.c.sweep)
)


def end(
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
        trials.record(connection, sweep, job_id, status, fields)
    wakeups.send(connection, "fitd_changed", job_id)
