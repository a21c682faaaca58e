"""One row of a table whose rows have an id and a creator."""

from typing import Any

from sqlalchemy import Connection, Row, Table, bindparam, select

from fitd.errors import NotFound, quoted
from fitd.store.ownership import Caller


class ById:
    def __init__(self, table: Table, noun: str) -> None:
        self._noun, self._plain = noun, select(table).where(table.c.id == bindparam("ref"))
        self._locking = self._plain.with_for_update()

    def get(self, connection: Connection, ref: str, *, lock: bool = False) -> Row[Any]:
        row = connection.execute(self._locking if lock else self._plain, {"ref": ref}).first()
        if row is None:
            raise NotFound(f"There is no {self._noun} {quoted(ref)}.")
        return row

    def own(self, connection: Connection, ref: str, caller: Caller, *, lock: bool) -> Row[Any]:
        """Refused unless the caller may change it."""
        row = self.get(connection, ref, lock=lock)
        caller.must_own(row.created_by, self._noun, ref)
        return row
