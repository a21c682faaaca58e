"""The SQL that differs between SQLite and Postgres."""

import zlib
from collections.abc import Mapping
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Double,
    Insert,
    Select,
    Table,
    func,
    literal,
    select,
    tuple_,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement


class _Clock(FunctionElement[float]):
    type = Double()
    inherit_cache = True


@compiles(_Clock, "sqlite")
def _sqlite_clock(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(_Clock, "postgresql")
def _postgres_clock(*_: Any, **__: Any) -> str:
    # now() stands still for a whole transaction, and clock_timestamp() cannot use an index.
    return "date_part('epoch', statement_timestamp())"


NOW = _Clock()
"""Seconds since 1970 on the database's clock, the only one that all machines share."""


def is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def insert_if_new(connection: Connection, table: Table) -> Insert:
    """An INSERT that skips a taken key. It first waits for any transaction that is inserting the same one."""
    if is_sqlite(connection):
        return sqlite.insert(table).on_conflict_do_nothing()
    return postgresql.insert(table).on_conflict_do_nothing()


def take_turns(connection: Connection, subject: str) -> None:
    """Hold a lock on something that may have no row yet, until the commit. SQLite's writers take turns anyway."""
    if not is_sqlite(connection):
        connection.execute(select(func.pg_advisory_xact_lock(zlib.crc32(f"fitd {subject}".encode(errors="replace")))))


def walk_back(
    connection: Connection, values: Mapping[ColumnElement[str], str], seq: ColumnElement[int], before: int
) -> Select[Any]:
    """The `seq` of rows with these values, from the highest below `before`, read off the index on (*values, seq)."""
    if is_sqlite(connection):
        return (
            select(seq).where(*(column == value for column, value in values.items()), seq < before).order_by(seq.desc())
        )
    # Given `=`, Postgres may walk the whole table by `seq`, in the hope that matches are spread evenly.
    given = [literal(value, column.type) for column, value in values.items()]
    inside = (tuple_(*values) >= tuple_(*given), tuple_(*values, seq) < tuple_(*given, literal(before, BigInteger)))
    return select(seq).where(*inside).order_by(*(column.desc() for column in values), seq.desc())
