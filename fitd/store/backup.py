"""A copy of a SQLite database that is in use."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import cast

from fitd.errors import InvalidInput, quoted
from fitd.store import cache
from fitd.store.database import Database

_OWN_FILES = ("fitd.db", "fitd.db-wal", "fitd.db-shm", "fitd.lock")


def write(db: Database, destination: Path, *, overwrite: bool = False) -> None:
    """A consistent snapshot, which blocks no writer."""
    if db.file is None:
        raise InvalidInput("This service keeps its data in Postgres; back it up with pg_dump.")
    if not db.file.stat().st_size:
        raise InvalidInput(f"There is no database in {db.file.parent}; set FITD_DATA_DIR to the service's folder.")
    if destination.parent.resolve() == db.file.parent.resolve() and destination.name in _OWN_FILES:
        raise InvalidInput(f"{quoted(destination.name)} is part of the database itself; choose another file.")
    if destination.exists() and not overwrite:
        raise InvalidInput(f"{destination} already exists; choose another file, or add --overwrite.")
    with db.read() as connection, cache.atomic_file(destination) as partial, ThreadPoolExecutor(1) as thread:
        partial.touch(mode=0o600)
        driver = cast(sqlite3.Connection, connection.connection.driver_connection)
        try:  # In another thread, since this one handles no signal while it is inside SQLite.
            thread.submit(driver.execute, "VACUUM INTO ?", [str(partial)]).result()
        finally:
            driver.interrupt()
