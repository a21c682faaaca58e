"""Frees what has been deleted, in steps so small that no other writer waits long."""

from collections.abc import Iterator
from itertools import accumulate

from sqlalchemy import Connection, delete, exists, func, select, tuple_, update

from fitd.store.blobs import CHUNK_BYTES, DISCARDED
from fitd.store.database import Database
from fitd.store.database.dialects import LOCK_SECONDS, NOW
from fitd.store.tables import blobs, chunks

_MAX_ROWS = 200
_PAGE_BYTES = 4096
_VACUUM_PAGES = CHUNK_BYTES // _PAGE_BYTES
_WORTH_SHRINKING_BYTES = 1 << 18
_EXPIRED = select(blobs.c.id).where(blobs.c.expires_at < NOW).limit(_MAX_ROWS)


def steps(db: Database) -> Iterator[None]:
    """Yields between transactions, and ends when nothing is left to free."""
    freed = 0
    while True:
        with db.read() as connection:
            if connection.scalar(_EXPIRED) is None:
                break
        with db.write() as connection:
            size = _free_some(connection)
        if size is None:
            break
        freed += size
        yield
    if db.file:
        yield from shrink_sqlite(db, freed)
    elif freed >= _WORTH_SHRINKING_BYTES:
        with db.read() as connection:  # Autovacuum counts rows, and would take too long to care about a few big ones.
            connection.exec_driver_sql("VACUUM (SKIP_LOCKED) chunks")


def _free_some(connection: Connection) -> int | None:
    """The bytes freed; None if another collector has locked all the expired blobs."""
    expired = connection.scalars(_EXPIRED.with_for_update(skip_locked=True)).all()
    if not expired:
        return None
    # From now on a writer that stalled cannot publish what is left of its blob.
    connection.execute(update(blobs).where(blobs.c.id.in_(expired)).values(expires_at=DISCARDED))
    sizes = select(chunks.c.blob, chunks.c.start, func.length(chunks.c.data).label("size"))
    found = connection.execute(sizes.where(chunks.c.blob.in_(expired)).limit(_MAX_ROWS)).all()
    totals = accumulate(chunk.size for chunk in found)
    batch = [chunk for chunk, total in zip(found, totals, strict=True) if total - chunk.size < CHUNK_BYTES]
    keys = tuple_(chunks.c.blob, chunks.c.start).in_([(chunk.blob, chunk.start) for chunk in batch])
    connection.execute(delete(chunks).where(chunks.c.blob.in_(expired), keys))
    connection.execute(delete(blobs).where(blobs.c.id.in_(expired), ~exists().where(chunks.c.blob == blobs.c.id)))
    return sum(chunk.size for chunk in batch)


def shrink_sqlite(db: Database, freed: int) -> Iterator[None]:
    with db.read() as connection:
        free = connection.exec_driver_sql("PRAGMA freelist_count").scalar_one()
        if not freed and free * _PAGE_BYTES < _WORTH_SHRINKING_BYTES:  # Deleted histories free pages too.
            return
        for _ in range(0, free, _VACUUM_PAGES):
            with db.write_lock():
                # The driver's `execute` would stop after the first page.
                connection.connection.executescript(f"PRAGMA incremental_vacuum({_VACUUM_PAGES})")
            yield
        with db.write_lock():
            connection.exec_driver_sql("PRAGMA busy_timeout = 50")  # ms: do not wait for a long reader, like a backup
            try:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").all()
            finally:
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {LOCK_SECONDS * 1000}")
