"""Loss histories, stored in batches of epochs."""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, bindparam, delete, insert, select

from fitd.errors import NotFound, quoted
from fitd.specs.history import Epoch
from fitd.store.tables import history, jobs

_POINTS = TypeAdapter(list[Epoch])
_ADD = insert(history)
_LATER = history.c.last_epoch > bindparam("after")
_CUT = delete(history).where(history.c.job == bindparam("job"), _LATER)
_READ = (
    select(history.c.points)
    .select_from(jobs.outerjoin(history, (history.c.job == jobs.c.id) & _LATER))
    .where(jobs.c.id == bindparam("job"))
    .order_by(history.c.last_epoch)
)


def read(connection: Connection, job_id: str, after: int = 0) -> list[Epoch]:
    return _POINTS.validate_python(as_stored(connection, job_id, after))


def as_stored(connection: Connection, job_id: str, after: int) -> list[dict[str, Any]]:
    """Each epoch as a dict, which is several times faster than `read`."""
    batches = connection.scalars(_READ, {"job": job_id, "after": min(max(after, 0), 2**62)}).all()
    if not batches:
        raise NotFound(f"There is no job {quoted(job_id)}.")
    return [point for batch in batches for point in batch or () if point["epoch"] > after]


def append(connection: Connection, job_id: str, points: Sequence[Epoch]) -> None:
    """They replace any that are there, so a write whose answer was lost can be repeated."""
    if points:
        cut(connection, job_id, after=points[0].epoch - 1)
        connection.execute(_ADD, {"job": job_id, "last_epoch": points[-1].epoch, "points": points})


def cut(connection: Connection, job_id: str, after: int) -> None:
    """Delete the epochs after this one. It must end a batch, as a checkpoint's epoch always does."""
    connection.execute(_CUT, {"job": job_id, "after": after})
