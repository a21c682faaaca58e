"""Tell other processes about a commit at once: by NOTIFY on Postgres, and through named pipes beside SQLite's file.

A wake-up can be lost, so listeners also poll the database.
"""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, Literal, Protocol

from sqlalchemy import Connection, Engine, bindparam, func, select

from fitd.store.database.dialects import is_sqlite

Channel = Literal["fitd_queued", "fitd_changed"]
_NOTIFY = select(func.pg_notify(bindparam("channel"), bindparam("subject")))


class Listener(Protocol):
    def wait(self, seconds: float, interrupt: int) -> set[str]:
        """The ids sent since the last call. It returns early if there are any, or if `interrupt` is readable."""

    def close(self) -> None: ...


def send(connection: Connection, channel: Channel, subject: str) -> None:
    """Listeners get this id once the transaction has committed."""
    if is_sqlite(connection):
        connection.info["wakeups"].append((channel, subject))
    else:
        connection.execute(_NOTIFY, {"channel": channel, "subject": subject})


@contextmanager
def deliver_after_commit(connection: Connection, folder: Path) -> Iterator[None]:
    pending: list[tuple[Channel, str]] = []
    connection.info["wakeups"] = pending
    yield
    if pending:
        with suppress(FileNotFoundError), os.scandir(folder) as pipes:
            for pipe in pipes:
                if message := "".join(f"{subject}\n" for channel, subject in pending if pipe.name.startswith(channel)):
                    _write(pipe.path, message.encode())


def _write(pipe: str, message: bytes) -> None:
    try:
        descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, message)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno == errno.ENXIO:  # Its reader was killed.
            with suppress(OSError):
                Path(pipe).unlink()


class PipeListener:
    def __init__(self, folder: Path, channel: Channel) -> None:
        self._path = folder / f"{channel}.{secrets.token_hex(8)}"
        self._descriptor: int | None = None
        self._open()

    def _open(self) -> None:
        # Made under a hidden name, as senders delete a pipe that has no reader.
        hidden = self._path.with_name(f".{self._path.name}")
        with suppress(OSError):  # The disk is full, or cannot hold a pipe.
            hidden.parent.mkdir(exist_ok=True)
            os.mkfifo(hidden, 0o600)
            self._descriptor = os.open(hidden, os.O_RDWR | os.O_NONBLOCK)
            hidden.rename(self._path)

    def wait(self, seconds: float, interrupt: int) -> set[str]:
        if self._descriptor is None:
            wait([interrupt], seconds)
        elif self._descriptor in wait([self._descriptor, interrupt], seconds):
            return set(os.read(self._descriptor, 1 << 16).decode(errors="replace").split())
        if not self._path.exists():
            self.close()
            self._open()
        return set()

    def close(self) -> None:
        if self._descriptor is not None:
            self._path.unlink(missing_ok=True)
            os.close(self._descriptor)
            self._descriptor = None


class PostgresListener:
    def __init__(self, engine: Engine, channel: Channel) -> None:
        self._engine, self._channel = engine, channel
        self._error: type[Exception] = engine.dialect.loaded_dbapi.Error
        self._connection: Any = None  # psycopg's own, outside the pool
        self._open()

    def _open(self) -> None:
        arguments, options = self._engine.dialect.create_connect_args(self._engine.url)
        try:
            self._connection = self._engine.dialect.connect(*arguments, **options, autocommit=True)
            self._connection.execute(f"LISTEN {self._channel}")
        except self._error:
            self.close()

    def wait(self, seconds: float, interrupt: int) -> set[str]:
        if self._connection is None:
            if not wait([interrupt], seconds):
                self._open()
            return set()
        try:
            wait([self._connection.fileno(), interrupt], seconds)
            return {notice.payload for notice in self._connection.notifies(timeout=0)}
        except self._error:
            self.close()
            return set()

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
