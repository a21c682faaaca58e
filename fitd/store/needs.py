"""What unfinished jobs and sweeps keep from being deleted."""

from sqlalchemy import ColumnElement, Connection, select

from fitd.errors import Conflict, quoted
from fitd.store.tables import jobs, sweeps

UNFINISHED = ("queued", "running")


def refuse_if_swept(connection: Connection, needing: ColumnElement[bool], noun: str, ref: str) -> None:
    """Between two trials a sweep may have no unfinished job."""
    if sweep := connection.scalar(select(sweeps.c.id).where(needing, sweeps.c.status == "running").limit(1)):
        raise Conflict(
            f"The unfinished sweep {sweep} needs the {noun} {quoted(ref)}; wait or cancel it.", code="in_use"
        )


def refuse_if_needed(connection: Connection, needing: ColumnElement[bool], noun: str, ref: str) -> None:
    """Lock the row first: a job that is being accepted holds a shared lock on what it needs."""
    if job := connection.scalar(select(jobs.c.id).where(needing, jobs.c.status.in_(UNFINISHED)).limit(1)):
        raise Conflict(f"The unfinished job {job} needs the {noun} {quoted(ref)}; wait or cancel it.", code="in_use")
