"""Copying all that is stored into an empty Postgres."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from hashlib import blake2b
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row, Table, func, select
from sqlalchemy.exc import DBAPIError

from fitd.errors import Conflict, FitdError
from fitd.store import tables
from fitd.store.database import Database
from fitd.store.database.dialects import begin_snapshot, lift_timeouts
from fitd.store.resources import tokens, workers

# Workers report themselves anew to whichever database they are given.
_COPIED = [table for table in tables.metadata.sorted_tables if table is not tables.workers]
_BATCH_ROWS, _BATCH_CHUNKS = 200, 4
_STOP_FIRST = "stop every `fitd serve` and `fitd worker` on it, and run this again"


def copy_database(source: Database, destination: Database) -> dict[str, int]:
    """Both are migrated. It copies all or nothing, and returns the rows of each table."""
    with source.read() as reading, destination.write() as writing:
        lift_timeouts(writing)
        if workers.live(reading):
            raise Conflict(f"The database is in use, and what it stored next would stay behind; {_STOP_FIRST}.")
        if filled := [table.name for table in _COPIED if _has_rows(writing, table)]:
            raise Conflict(f"That Postgres database is not empty, as it has {filled[0]}; create a new one.")
        with begin_snapshot(reading):
            for table in _COPIED:
                for batch in _batches(reading, table):
                    writing.execute(sa.insert(_raw(table)), [row._asdict() for row in batch])
                if (counter := table.autoincrement_column) is not None:
                    sequence = func.pg_get_serial_sequence(table.name, counter.name)
                    writing.execute(select(func.setval(sequence, func.max(counter))))
        # A second snapshot, so that a write in the meantime shows too.
        with begin_snapshot(reading):
            copied = {table: _fingerprint(_batches(writing, table)) for table in _COPIED}
            if wrong := [table.name for table in _COPIED if _fingerprint(_batches(reading, table)) != copied[table]]:
                raise Conflict(f"The copy of {wrong[0]} differs from the database, so nothing was kept; {_STOP_FIRST}.")
    return {table.name: rows for table, (rows, _) in copied.items()}


def left_behind(db: Database) -> str | None:
    """What the SQLite file holds, if `db` is a Postgres that has plainly not taken it over."""

    def holdings(one: Database) -> tuple[bool, bool]:
        with one.read() as connection:
            if not sa.inspect(connection).has_table(tables.tokens.name):
                return False, False
            has_work = any(_has_rows(connection, table) for table in (tables.datasets, tables.models))
            return has_work, tokens.ever_made(connection)

    if db.file or not db.settings.sqlite_file.exists():
        return None
    # A file that cannot be read is no reason to keep Postgres from serving.
    with (
        suppress(FitdError, DBAPIError),
        closing(Database(db.settings.model_copy(update={"database_url": None}))) as sqlite,
    ):
        held = zip(("data", "tokens"), holdings(sqlite), holdings(db), strict=True)
        return " and ".join(noun for noun, old, new in held if old and not new) or None
    return None


def _has_rows(connection: Connection, table: Table) -> bool:
    return connection.scalar(select(1).select_from(table).limit(1)) is not None


def _raw(table: Table) -> sa.TableClause:
    """With JSON as the text that is stored, which parsing and writing again could change."""
    plain = [sa.column(one.name, getattr(one.type, "impl_instance", one.type)) for one in table.c]
    return sa.table(table.name, *plain)


def _batches(connection: Connection, table: Table) -> Iterator[Sequence[Row[Any]]]:
    size = _BATCH_CHUNKS if table in (tables.chunks, tables.log_blocks) else _BATCH_ROWS
    with connection.execute(select(_raw(table)).execution_options(yield_per=size)) as result:
        yield from result.partitions(size)


def _fingerprint(batches: Iterable[Sequence[Row[Any]]]) -> tuple[int, int]:
    """The number of rows, and the sum of their hashes, since the two databases sort text differently."""
    count = total = 0
    for row in (row for batch in batches for row in batch):
        cells = [blake2b(cell).digest() if isinstance(cell, bytes) else cell for cell in row]
        count, total = count + 1, total + int.from_bytes(blake2b(ascii(cells).encode()).digest())
    return count, total
