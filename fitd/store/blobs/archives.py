"""Models' archives, with each attachment stored once however many models hold it, since an encoder is large.

An attachment is a blob whose owner is its hash. It is freed with the last model that uses it.
"""

import io
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from zipfile import ZipFile, ZipInfo

from sqlalchemy import Connection, delete, exists, insert, select

from fitd.errors import Unavailable
from fitd.pretrained.attachment import FOLDER
from fitd.store import blobs, tables
from fitd.store.database import Database
from fitd.store.database.dialects import advisory_lock
from fitd.store.tables import attachments


@dataclass(frozen=True)
class StagedArchive(blobs.Staged):
    attachments: Mapping[str, blobs.Staged | None]  # by hash; None for one that is stored already


@contextmanager
def staged(db: Database, content: bytes) -> Iterator[blobs.Staged]:
    """As `blobs.staged`, for `publish` below."""
    with ExitStack() as stack:
        found: dict[str, blobs.Staged | None] = {}
        with ZipFile(io.BytesIO(content)) as whole, ZipFile(rest := io.BytesIO(), "w") as kept:
            for name in whole.namelist():
                if not name.startswith(FOLDER):
                    kept.writestr(ZipInfo(name), whole.read(name))
                    continue
                with db.read() as connection:
                    is_stored = _is_stored(connection, digest := name.removeprefix(FOLDER))
                found[digest] = None if is_stored else stack.enter_context(blobs.staged(db, whole.read(name)))
        blob = stack.enter_context(blobs.staged(db, rest.getvalue()))
        yield StagedArchive(blob.id, blob.written, blob.last_chunk, found)


def publish(connection: Connection, blob: blobs.Staged, model_id: str, kind: blobs.Kind) -> None:
    blobs.publish(connection, blob, model_id, kind)
    for digest, attachment in blob.attachments.items() if isinstance(blob, StagedArchive) else ():
        advisory_lock(connection, "attachments")  # Or its last other user could free it between look and commit.
        if not _is_stored(connection, digest):
            if attachment is None:
                raise Unavailable("The model's encoder was deleted while the model was being stored; try again.")
            blobs.publish(connection, attachment, digest, "attachment")
        connection.execute(insert(attachments).values(model=model_id, kind=kind, sha256=digest))


def read(connection: Connection, model_id: str, kind: blobs.Kind) -> bytes | None:
    # The hashes come first: if the model is deleted in between, it is then missing and not incomplete.
    used = select(attachments.c.sha256).where(attachments.c.model == model_id, attachments.c.kind == kind)
    digests, content = sorted(connection.scalars(used)), blobs.read(connection, model_id, kind)
    if content is None or not digests:
        return content
    with ZipFile(whole := io.BytesIO(content), "a") as archive:
        for digest in digests:
            if (attachment := blobs.read(connection, digest, "attachment")) is None:
                return None
            archive.writestr(ZipInfo(FOLDER + digest), attachment)
    return whole.getvalue()


def discard(connection: Connection, model_id: str) -> None:
    """All of a model's blobs, and the attachments that no other model uses."""
    blobs.discard(connection, model_id)
    released = delete(attachments).where(attachments.c.model == model_id).returning(attachments.c.sha256)
    for digest in set(connection.scalars(released)):
        advisory_lock(connection, "attachments")
        if not connection.scalar(select(exists().where(attachments.c.sha256 == digest))):
            blobs.discard(connection, digest)


def _is_stored(connection: Connection, digest: str) -> bool:
    return bool(connection.scalar(select(exists().where(tables.blobs.c.owner == digest))))
