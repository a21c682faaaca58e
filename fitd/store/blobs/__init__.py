"""Bytes of any size, stored in chunks so that no transaction is long.

A blob is first staged, which writes its chunks unseen, and then published to an owner in one small commit.
"""

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO, Literal

from sqlalchemy import Connection, bindparam, insert, select, update

from fitd.errors import Unavailable
from fitd.store.database import Database
from fitd.store.database.dialects import NOW
from fitd.store.database.outages import OUTAGES
from fitd.store.refs import new_id
from fitd.store.tables import blobs, chunks

Kind = Literal[
    "table", "model", "scored_model", "checkpoint", "trace", "curves", "held_out", "weights", "metrics", "attachment"
]
CHUNK_BYTES = 4 << 20
DISCARDED = 0.0  # the `expires_at` of a blob that the collector may delete
_ABANDONED_SECONDS = 600

_ADD_BLOB, _ADD_CHUNK = insert(blobs), insert(chunks)
_DISCARD_ALL = update(blobs).where(blobs.c.owner == bindparam("of")).values(owner=None, expires_at=DISCARDED)
_DISCARD = _DISCARD_ALL.where(blobs.c.kind == bindparam("only"))
_FIRST = (
    select(blobs.c.id, blobs.c.size, chunks.c.data)
    .join(chunks, (chunks.c.blob == blobs.c.id) & (chunks.c.start == 0))
    .where(blobs.c.owner == bindparam("owner"), blobs.c.kind == bindparam("kind"))
)
_CHUNK = select(chunks.c.data).where(chunks.c.blob == bindparam("blob"), chunks.c.start == bindparam("start"))


class Missing(Exception):
    """There is no such blob, or it was deleted while it was being read."""


@dataclass(frozen=True)
class Staged:
    id: str
    written: int  # bytes
    last_chunk: bytes  # It goes in with the publishing commit, so a small blob costs no transaction of its own.


class Draft:
    """A blob that is staged while its file still grows. Publish it before closing, or it is freed."""

    def __init__(self, db: Database) -> None:
        self._db, self._id, self._written = db, new_id("blob"), 0

    def catch_up(self, source: BinaryIO, size: int) -> None:
        """Store the full chunks among the first `size` bytes. The last chunk is always left for `publish`."""
        source.seek(self._written)
        while size - self._written > CHUNK_BYTES:
            chunk = {"blob": self._id, "start": self._written, "data": source.read(CHUNK_BYTES)}
            with self._db.write(durable=False) as connection:  # The publishing commit syncs the log up to itself.
                if self._written:
                    _change_staged(connection, self._id, expires_at=NOW + _ABANDONED_SECONDS)
                else:
                    connection.execute(insert(blobs).values(id=self._id, size=0, expires_at=NOW + _ABANDONED_SECONDS))
                connection.execute(_ADD_CHUNK, chunk)
            self._written += CHUNK_BYTES

    def finish(self, source: BinaryIO) -> Staged:
        self.catch_up(source, source.seek(0, io.SEEK_END))
        return Staged(self._id, self._written, source.read())

    def close(self) -> None:
        if self._written:
            with suppress(*OUTAGES), self._db.write() as connection:  # If this fails, the blob expires later.
                _change_staged(connection, self._id, expires_at=DISCARDED)


@contextmanager
def staged(db: Database, content: bytes) -> Iterator[Staged]:
    """Publish it inside this block, or it is freed."""
    with closing(Draft(db)) as draft:
        yield draft.finish(io.BytesIO(content))


def publish(connection: Connection, blob: Staged, owner: str, kind: Kind) -> None:
    fields = {"owner": owner, "kind": kind, "size": blob.written + len(blob.last_chunk), "expires_at": None}
    if blob.written:
        _change_staged(connection, blob.id, **fields)
    else:
        connection.execute(_ADD_BLOB, {"id": blob.id, **fields})
    connection.execute(_ADD_CHUNK, {"blob": blob.id, "start": blob.written, "data": blob.last_chunk})


def _change_staged(connection: Connection, blob: str, **fields: object) -> None:
    changed = connection.execute(update(blobs).where(blobs.c.id == blob, blobs.c.expires_at > DISCARDED).values(fields))
    if not changed.rowcount:
        raise Unavailable("Storing the data stalled for too long; try again.")


def discard(connection: Connection, owner: str, kind: Kind | None = None) -> None:
    """Hand an owner's blobs, or one of them, to the collector."""
    if kind is None:
        connection.execute(_DISCARD_ALL, {"of": owner})
    else:
        connection.execute(_DISCARD, {"of": owner, "only": kind})


def stream(connection: Connection, owner: str, kind: Kind) -> Iterator[bytes]:
    first = connection.execute(_FIRST, {"owner": owner, "kind": kind}).first()
    if first is None:
        raise Missing
    yield first.data
    start = len(first.data)
    while start < first.size:
        chunk = connection.scalar(_CHUNK, {"blob": first.id, "start": start})
        if chunk is None:
            raise Missing
        yield chunk
        start += len(chunk)


def read(connection: Connection, owner: str, kind: Kind) -> bytes | None:
    try:
        return b"".join(stream(connection, owner, kind))
    except Missing:
        return None
