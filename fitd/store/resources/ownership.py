"""Who may cancel, delete or move what, and what unfinished jobs and sweeps keep from being deleted."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Table, bindparam, select

from fitd.errors import Conflict, Forbidden, NotFound, quoted
from fitd.store.tables import jobs, sweeps

UNFINISHED = ("queued", "running")


@dataclass(frozen=True)
class Caller:
    name: str | None  # the name of its token
    admin: bool

    def owns(self, created_by: str | None) -> bool:
        return self.admin or (created_by is not None and created_by == self.name)

    def must_own(self, created_by: str | None, noun: str, ref: str) -> None:
        if not self.owns(created_by):
            raise Forbidden(
                f"This token did not create the {noun} {quoted(ref)}, so it cannot change it; ask an admin."
            )


LOCAL = Caller(None, admin=True)
"""Whoever uses the service before it has a token, or opens the database directly."""
FROM_SETTINGS = Caller("FITD_ADMIN_TOKEN", admin=True)


class RowLookup:
    """Finds a job or a sweep by its id, or raises NotFound."""

    def __init__(self, table: Table, noun: str) -> None:
        self._noun, self._plain = noun, select(table).where(table.c.id == bindparam("ref"))
        self._locking = self._plain.with_for_update()

    def get(self, connection: Connection, ref: str, *, lock: bool = False) -> Row[Any]:
        row = connection.execute(self._locking if lock else self._plain, {"ref": ref}).first()
        if row is None:
            raise NotFound(f"There is no {self._noun} {quoted(ref)}.")
        return row

    def get_owned(self, connection: Connection, ref: str, caller: Caller, *, lock: bool) -> Row[Any]:
        """Refused unless the caller may change it."""
        row = self.get(connection, ref, lock=lock)
        caller.must_own(row.created_by, self._noun, ref)
        return row


def refuse_if_a_sweep_needs(connection: Connection, condition: ColumnElement[bool], noun: str, ref: str) -> None:
    """Checked apart from jobs, as between two trials a sweep may have no unfinished job."""
    if sweep := connection.scalar(select(sweeps.c.id).where(condition, sweeps.c.status == "running").limit(1)):
        raise Conflict(
            f"The unfinished sweep {sweep} needs the {noun} {quoted(ref)}; wait or cancel it.", code="in_use"
        )


def refuse_if_a_job_needs(connection: Connection, condition: ColumnElement[bool], noun: str, ref: str) -> None:
    """Lock the row first: a job that is being accepted holds a shared lock on what it needs."""
    if job := connection.scalar(select(jobs.c.id).where(condition, jobs.c.status.in_(UNFINISHED)).limit(1)):
        raise Conflict(f"The unfinished job {job} needs the {noun} {quoted(ref)}; wait or cancel it.", code="in_use")
