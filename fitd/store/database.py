"""The database, and the two ways into it."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock
from sqlalchemy import Connection

from fitd.settings import Settings
from fitd.store import engines, failures, wakeups


class Database:
    """One for each process; its threads share it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        folder = settings.data_dir.expanduser().absolute()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.file: Path | None = None  # SQLite's
        if settings.database_url:
            self.engine = engines.postgres(settings.database_url.get_secret_value(), settings.lease_seconds)
            name = hashlib.sha256(self.engine.url.render_as_string().encode()).hexdigest()[:12]
        else:
            self.file, name = folder / "fitd.db", "sqlite"
            if not self.file.exists():
                self.file.touch(mode=0o600)
            self.engine = engines.sqlite(self.file)
        self.cache_folder = folder / "cache" / f"datasets-{name}"
        self._pipes = folder / "wakeups"
        self._lock = FileLock(folder / "fitd.lock", timeout=engines.LOCK_SECONDS, poll_interval=0.0005)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Each statement sees all that was committed before it."""
        with failures.translated(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction. Enter and leave it in the same thread."""
        with self.read() as connection, wakeups.sent_after(connection, self._pipes), self.turn_to_write():
            try:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if self.file else "BEGIN")
                yield connection
                connection.commit()
            except BaseException:
                connection.rollback()
                raise

    def turn_to_write(self) -> AbstractContextManager[object]:
        """SQLite before 3.51.3 can corrupt its log when one connection commits while another checkpoints."""
        return self._lock if self.file else nullcontext()

    def writers_are_blocked(self) -> bool:
        """Whether someone has held SQLite's write lock for a tenth of a second and holds it still."""
        try:
            with self._lock.acquire(timeout=0.1) if self.file else nullcontext():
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
