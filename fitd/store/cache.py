"""Datasets' bytes as files on this machine. Any of them can be deleted: it is fetched again when needed."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from sqlalchemy import select

from fitd.errors import Unavailable
from fitd.store import blobs, tables
from fitd.store.database import Database
from fitd.store.refs import is_id, new_id
from fitd.store.resources import appends, datasets
from fitd.store.resources.ownership import Caller

_ABANDONED_SECONDS = 3600
_IN_USE_SECONDS = 600  # A request opens the file more than once.


class Unwritable(Unavailable):
    """This machine cannot hold the dataset, though another may."""


def table(db: Database, dataset_id: str) -> Path:
    """The dataset's file, fetched from the database if it is not here."""
    if not is_id(dataset_id, "ds"):
        raise datasets.not_found(dataset_id)
    path = db.cache_folder / dataset_id
    with suppress(OSError):
        os.utime(path)  # `_trim` reads this as the time of last use.
    if not os.access(path, os.R_OK):
        try:
            with atomic_file(path) as partial:
                fetch(db, dataset_id, partial)
        except OSError as error:
            raise Unwritable(f"The cache in FITD_DATA_DIR cannot be written: {error.strerror}.") from error
    return path


def fetch(db: Database, dataset_id: str, path: Path, appended: Iterable[bytes] | None = None) -> None:
    """Write the dataset's file from the database. `appended` is the file of more rows, to follow its own."""
    with db.read() as connection, path.open("w+b") as file:
        parts: list[Iterable[bytes]] = [
            blobs.stream(connection, owner, "table") for owner in appends.parts(connection, dataset_id)
        ]
        try:
            if not parts:
                raise blobs.Missing
            if len(parts) == 1 and appended is None:
                file.writelines(parts[0])
            else:
                from fitd.data.table import join_tables  # A supervisor imports this module, and reads no table.

                join_tables(file, parts if appended is None else [*parts, appended])
        except blobs.Missing:
            raise datasets.not_found(dataset_id) from None


def keep(db: Database, dataset_id: str, source: Path) -> None:
    """Move in a file that was just stored, to spare fetching it."""
    with suppress(OSError), atomic_file(db.cache_folder / dataset_id) as partial:
        shutil.move(source, partial)


def delete_dataset(db: Database, ref: str, caller: Caller, *, force: bool = False) -> None:
    """Its file goes before the commit, which on a full disk needs the room."""
    with db.write() as connection:
        for dataset_id in datasets.delete(connection, ref, caller, force=force):
            drop(db, dataset_id)


def drop(db: Database, dataset_id: str) -> None:
    """Its table, and its embeddings, whose names add a suffix to the id."""
    for path in db.cache_folder.glob(f"{dataset_id}*"):
        with suppress(OSError):  # `clean` tries again.
            path.unlink()


def clean(db: Database) -> None:
    """Remove what was deleted through another machine, was left half written, or takes too much room."""
    for partial in db.cache_folder.glob("partial_*"):
        with suppress(FileNotFoundError):
            if time.time() - partial.stat().st_ctime > _ABANDONED_SECONDS:
                partial.unlink()
    cached, ids = (_dataset_of(path) for path in db.cache_folder.glob("ds_*")), tables.datasets.c.id
    while batch := set(islice(cached, 1000)):
        with db.read() as connection:
            batch.difference_update(connection.scalars(select(ids).where(ids.in_(batch))))
        for dataset_id in batch:
            drop(db, dataset_id)
    _trim(db)


def _dataset_of(path: Path) -> str:
    return path.name.partition(".")[0]


def _trim(db: Database) -> None:
    """Delete down to the size limit, least recently used first. What a job or a request is using stays."""
    files = []
    for path in db.cache_folder.glob("ds_*"):
        with suppress(FileNotFoundError):
            files.append((path.stat().st_mtime, path.stat().st_size, path))
    excess = sum(size for _, size, _ in files) - db.settings.cache_size
    if excess <= 0:
        return
    with db.read() as connection:
        needed = set(connection.scalars(select(tables.jobs.c.dataset).where(tables.jobs.c.status == "running")))
    for _, size, path in sorted(files):
        with suppress(FileNotFoundError):
            if excess > 0 and _dataset_of(path) not in needed and time.time() - path.stat().st_mtime > _IN_USE_SECONDS:
                path.unlink()
                excess -= size


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """A temporary file that is synced and renamed to `path` if the block succeeds."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = path.with_name(new_id("partial"))
    try:
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
