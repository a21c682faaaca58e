"""Connections to SQLite or Postgres: `read` for queries, and `write` for transactions."""

import fcntl
import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from time import monotonic, sleep

from sqlalchemy import Connection

from fitd.errors import InvalidInput
from fitd.runtime.settings import Settings
from fitd.store.database import dialects, outages, wakeups

_POLL_SECONDS = 0.0005


class Database:
    """One for each process; its threads share it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        folder = settings.data_dir.expanduser().absolute()
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InvalidInput(f"Cannot write to {folder}; set FITD_DATA_DIR to a folder of your own.")
        self.file: Path | None = None  # None on Postgres
        if settings.database_url:
            url = dialects.postgres_url(settings.database_url.get_secret_value())
            self.engine = dialects.postgres_engine(url, settings.lease_seconds)
            name = hashlib.sha256(url.render_as_string().encode()).hexdigest()[:12]
        else:
            self.file, name = settings.sqlite_file, "sqlite"
            if not self.file.exists():
                self.file.touch(mode=0o600)
            self.engine = dialects.sqlite_engine(self.file)
        self.cache_folder = folder / "cache" / f"datasets-{name}"
        self._pipes = folder / "wakeups"
        self._thread_lock, self._lock_file = threading.Lock(), folder / "fitd.lock"

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Each statement sees all that was committed before it."""
        with outages.translated(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[Connection]:
        """One transaction. Enter and leave it in the same thread.

        If it is not `durable`, SQLite does not wait for the disk, and a power cut before the next durable one may undo
        it. Postgres always waits, as its workers can outlive it.
        """
        with self.read() as connection, wakeups.deliver_after_commit(connection, self._pipes), self.write_lock():
            if self.file and connection.info.get("durable", True) != durable:
                connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                connection.info["durable"] = durable
            try:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if self.file else "BEGIN")
                yield connection
                connection.commit()
            except BaseException:
                connection.rollback()
                raise

    @contextmanager
    def write_lock(self, seconds: float | None = None) -> Iterator[None]:
        """Held by one writer at a time, across processes; it does nothing on Postgres.

        SQLite before 3.51.3 can corrupt its log when one connection commits while another checkpoints.
        """
        if not self.file:
            yield
            return
        seconds = seconds or dialects.LOCK_SECONDS
        deadline = monotonic() + seconds
        if not self._thread_lock.acquire(timeout=seconds):  # Only one thread of a process polls for the file's lock.
            raise TimeoutError
        try:
            # By hand, since `filelock` takes longer than the commit that it would guard.
            with self._lock_file.open("ab", buffering=0) as file:
                while not _try_to_lock(file):
                    if monotonic() >= deadline:
                        raise TimeoutError
                    sleep(_POLL_SECONDS)
                try:
                    yield
                finally:
                    fcntl.flock(file, fcntl.LOCK_UN)  # A process that is being spawned shares the descriptor.
        finally:
            self._thread_lock.release()

    def writers_are_blocked(self) -> bool:
        """Whether someone has held SQLite's write lock for a tenth of a second and holds it still."""
        try:
            with self.write_lock(0.1):
                return False
        except TimeoutError:
            return True

    def listen(self, channel: wakeups.Channel) -> wakeups.Listener:
        if self.file:
            return wakeups.PipeListener(self._pipes, channel)
        return wakeups.PostgresListener(self.engine, channel)

    def ping(self) -> None:
        with self.read() as connection:
            connection.exec_driver_sql("SELECT version_num FROM alembic_version").all()

    def close(self) -> None:
        self.engine.dispose()


def _try_to_lock(file: FileIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
