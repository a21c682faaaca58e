"""How connections to each kind of database are set up. Both are in autocommit: only writers begin a transaction."""

from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, exc, make_url

from fitd.errors import InvalidInput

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


def sqlite(path: Path) -> Engine:
    url = URL.create("sqlite", database=str(path))
    setup = [
        f"PRAGMA journal_size_limit = {_WAL_KEPT_BYTES}",
        "PRAGMA synchronous = FULL",  # An accepted job survives a power cut.
        "PRAGMA secure_delete = ON",  # Deleted rows do not linger in free pages.
    ]
    return _engine(url, setup, connect_args={"timeout": LOCK_SECONDS}, pool_size=16, max_overflow=-1)


def postgres(address: str, lease_seconds: float) -> Engine:
    refusal = InvalidInput(
        "FITD_DATABASE_URL must look like postgresql://user:password@host/name; unset it for SQLite."
    )
    try:
        url = make_url(address)
    except (exc.ArgumentError, ValueError):
        raise refusal from None  # The cause may quote the password.
    # An unescaped @ in a password makes the rest of it the host, which connection errors show.
    if url.get_backend_name() not in ("postgres", "postgresql") or "@" in (url.host or ""):
        raise refusal
    url = url.set(drivername="postgresql+psycopg", query={**_POSTGRES_DEFAULTS, **url.query})
    setup = [
        f"SET lock_timeout = '{LOCK_SECONDS}s'",
        # Every query has its index. A plan made while a table was small, or its queue empty, must hold when it is not.
        "SET enable_seqscan = off; SET enable_sort = off; SET jit = off",
        # A process that is paused inside a transaction must not keep its rows locked.
        f"SET idle_in_transaction_session_timeout = {round(1000 * min(max(lease_seconds, 5), 3600))}",
    ]
    return _engine(url, setup, pool_pre_ping=True, pool_size=10, max_overflow=5)


def _engine(url: URL, setup: list[str], **options: Any) -> Engine:
    engine = create_engine(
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
