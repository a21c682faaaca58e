"""What differs between SQLite and Postgres: the SQL, and how a connection is set up."""

import re
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa
from sqlalchemy import URL, ColumnElement, Connection, Engine, event, func, literal, select, tuple_
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from fitd.errors import InvalidInput, quoted

LOCK_SECONDS = 10
_WAL_KEPT_BYTES = 8 << 20
_POSTGRES_DEFAULTS = {
    "application_name": "fitd",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    # Without these, a server that vanishes leaves its clients waiting for hours.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}


class _Clock(FunctionElement[float]):
    type = sa.Double()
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


def insert_if_new(connection: Connection, table: sa.Table) -> sa.Insert:
    """An INSERT that skips a taken key. It first waits for any transaction that is inserting the same one."""
    insert = sqlite.insert(table) if is_sqlite(connection) else postgresql.insert(table)
    return insert.on_conflict_do_nothing()


def advisory_lock(connection: Connection, subject: str) -> None:
    """Hold a lock on something that may have no row yet, until the commit. SQLite has one writer anyway."""
    if not is_sqlite(connection):
        connection.execute(select(func.pg_advisory_xact_lock(zlib.crc32(f"fitd {subject}".encode(errors="replace")))))


def scan_descending(
    connection: Connection, values: Mapping[ColumnElement[str], str], seq: ColumnElement[int], before: int
) -> sa.Select[Any]:
    """The `seq` of rows with these values, from the highest below `before`, read off the index on (*values, seq)."""
    if is_sqlite(connection):
        equal = (column == value for column, value in values.items())
        return select(seq).where(*equal, seq < before).order_by(seq.desc())
    # Given `=`, Postgres may walk the whole table by `seq`, in the hope that matches are spread evenly.
    given = [literal(value, column.type) for column, value in values.items()]
    inside = (tuple_(*values) >= tuple_(*given), tuple_(*values, seq) < tuple_(*given, literal(before, sa.BigInteger)))
    return select(seq).where(*inside).order_by(*(column.desc() for column in values), seq.desc())


def json_number(connection: Connection, column: ColumnElement[Any], *path: str) -> ColumnElement[float]:
    """The number at this path of a JSON column; null if there is none."""
    if is_sqlite(connection):
        return func.json_extract(column, ".".join(("$", *path)), type_=sa.Double)
    readable = func.replace(column, r"\u0000", r"\u0001")  # Postgres refuses a document with a NUL anywhere in it.
    return sa.cast(func.json_extract_path_text(sa.cast(readable, postgresql.JSON), *path), sa.Double)


def lift_timeouts(connection: Connection) -> None:
    """For a transaction that may rightly take long, or wait for one that does."""
    if not is_sqlite(connection):
        connection.exec_driver_sql("SET LOCAL lock_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0")


@contextmanager
def begin_snapshot(connection: Connection) -> Iterator[None]:
    """All reads within see one state of the database, and block no writer."""
    connection.exec_driver_sql("BEGIN" if is_sqlite(connection) else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    try:
        lift_timeouts(connection)
        yield
    finally:
        connection.rollback()


def sqlite_engine(path: Path) -> Engine:
    if sqlite3.sqlite_version_info < (3, 35):  # which brought RETURNING
        raise InvalidInput(
            f"This Python has SQLite {sqlite3.sqlite_version} and fitd needs 3.35 or later; use a Python that comes "
            "with a newer one, such as conda's or uv's, or set FITD_DATABASE_URL to a Postgres."
        )
    url = URL.create("sqlite", database=str(path))
    setup = [
        f"PRAGMA journal_size_limit = {_WAL_KEPT_BYTES}",
        "PRAGMA synchronous = FULL",  # An accepted job survives a power cut.
        "PRAGMA fullfsync = ON",  # On macOS a plain fsync leaves the data in the drive's cache.
        "PRAGMA secure_delete = ON",  # Deleted rows do not linger in free pages.
    ]
    return _engine(url, setup, connect_args={"timeout": LOCK_SECONDS}, pool_size=16, max_overflow=-1)


def postgres_url(address: str) -> URL:
    """libpq parses it, so that it takes all that `psql` would, several hosts included."""
    from psycopg import ProgrammingError, conninfo  # slow to import

    refusal = "A database URL must look like postgresql://user:password@host/name; SQLite needs none."
    if not (found := re.fullmatch(r"postgres(?:ql)?(?:\+\w+)?(://.*)", address.strip())):
        raise InvalidInput(refusal)
    escaped = re.sub(r"%(?![0-9a-fA-F]{2})| ", lambda bare: quote(bare[0]), found[1])  # as people type a password
    try:
        given = {name: str(value) for name, value in conninfo.conninfo_to_dict(f"postgresql{escaped}").items()}
    except (ProgrammingError, UnicodeError) as error:  # Its text may quote the password.
        if unknown := re.search(r'invalid URI query parameter: "(\w+)"', str(error)):
            refusal = f"The database URL has the option {quoted(unknown[1])}, which libpq does not know; remove it."
        raise InvalidInput(refusal) from None
    # An unescaped @ or / in a password makes part of it the host or the port, which connection errors show.
    host, port = given.get("host", ""), given.get("port", "")
    if "@" in host[1:] or not re.fullmatch(r"[0-9,]*", port):
        raise InvalidInput(refusal)
    user, password, name = (given.pop(part, None) for part in ("user", "password", "dbname"))
    if "," in host:
        given["port"] = ",".join(one or "5432" for one in (port.split(",") * len(host))[: host.count(",") + 1])
        given.setdefault("target_session_attrs", "read-write")  # Or a standby that is listed first would be taken.
    return URL.create("postgresql+psycopg", user, password, database=name, query=_POSTGRES_DEFAULTS | given)


def postgres_engine(url: URL, lease_seconds: float) -> Engine:
    setup = [
        f"SET lock_timeout = '{LOCK_SECONDS}s'",
        # Every query has an index. Force its use, as a plan cached while a table was small stays when the table grows.
        "SET enable_seqscan = off; SET enable_sort = off; SET jit = off",
        # A process that is paused inside a transaction must not keep its rows locked.
        f"SET idle_in_transaction_session_timeout = {round(1000 * min(max(lease_seconds, 5), 3600))}",
    ]
    return _engine(url, setup, pool_pre_ping=True, pool_size=10, max_overflow=5)


def _engine(url: URL, setup: list[str], **options: Any) -> Engine:
    """In autocommit, as only writers begin a transaction."""
    engine = sa.create_engine(
        url,
        isolation_level="AUTOCOMMIT",
        hide_parameters=True,
        pool_timeout=LOCK_SECONDS,
        pool_use_lifo=True,
        **options,
    )

    @event.listens_for(engine, "connect")
    def set_up(connection: Any, _: object) -> None:
        for statement in setup:
            connection.execute(statement)

    return engine
