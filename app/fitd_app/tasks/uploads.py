"""An uploaded file becomes a dataset or a model, whole or not at all."""

import dataclasses
import hashlib
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fitd.errors import InvalidInput
from fitd.model import archive
from fitd.specs.dataset import Column, Dataset, DatasetOptions, Profile
from fitd.store import blobs, cache
from fitd.store.blobs import archives
from fitd.store.database import Database
from fitd.store.resources import datasets, idempotency, models
from fitd.store.resources.idempotency import Key
from fitd.store.resources.ownership import Caller
from fitd_app.tasks import TaskContext

_LONGEST_FILENAME = 255  # characters


@dataclass(frozen=True)
class NewDataset:
    caller: Caller
    replace: bool
    key: Key | None


def warm_up() -> None:
    """Load the file readers, so that the first upload does not wait for them. The HTTP process never loads them."""
    from fitd.data.ingest import ingest

    with suppress(OSError), TemporaryDirectory() as folder:
        source = Path(folder, "sample.csv")
        source.write_text("x,y\n1.5,a\n2.5,b\n")
        ingest(source, source.name, source.with_name("table"), DatasetOptions())


def dataset_from_file(
    context: TaskContext, new: NewDataset, source: Path, filename: str, name: str | None, options: DatasetOptions
) -> str:
    """The new dataset's id."""
    from fitd.data.ingest import ingest

    key = _fingerprinted(new.key, source, filename, name, options.model_dump_json(), new.replace)
    with context.db.read() as connection:
        if key and (earlier := idempotency.find(connection, key)):
            return earlier
        if name is not None:
            datasets.check_name(connection, name, new.caller, replace=new.replace)
        like = None if options.like is None else datasets.get(connection, options.like).columns
    with _StagedTable(context.db, source, filename) as table:
        profile = ingest(source, filename, table.path, options, like, on_growth=table.store_written)
        return table.publish(dataclasses.replace(new, key=key), profile, name)


def dataset_like(
    context: TaskContext, new: NewDataset, source: Path, name: str | None, like: list[Column], identifier: str | None
) -> str:
    """From a file that fitd wrote. The column `identifier` names the rows, even if its values repeat."""
    from fitd.data.ingest import ingest

    with _StagedTable(context.db, source) as table:
        profile = ingest(source, source.name, table.path, DatasetOptions(), like, on_growth=table.store_written)
        for column in profile.columns:
            column.role = "identifier" if column.name == identifier else column.role
        return table.publish(new, profile, name)


def dataset_from_json(context: TaskContext, new: NewDataset, body: Path) -> str:
    from fitd.data.ingest import ingest_request

    key = _fingerprinted(new.key, body, new.replace)
    with _StagedTable(context.db, body) as table:
        name, profile = ingest_request(body, table.path, on_growth=table.store_written)
        return table.publish(dataclasses.replace(new, key=key), profile, name)


def preview_file(context: TaskContext, source: Path, filename: str, options: DatasetOptions) -> bytes:
    from fitd.data.ingest import preview

    with context.db.read() as connection:
        like = [] if options.like is None else datasets.get(connection, options.like).columns
    return preview(source, filename, source.with_name("table"), options, like).model_dump_json().encode()


def append_rows(
    context: TaskContext, new: NewDataset, ref: str, source: Path, filename: str | None, options: DatasetOptions
) -> str:
    """The next version's id. Without a `filename`, `source` is a JSON body."""
    from fitd.data import appending
    from fitd.data.ingest import ingest, ingest_request

    if options.like is not None:
        raise InvalidInput("Appended rows take their dataset's types; leave out `like`.", loc=("options", "like"))
    new = dataclasses.replace(new, key=_fingerprinted(new.key, source, filename, options.model_dump_json()))
    while True:  # again, if another request has made the next version meanwhile
        with context.db.read() as connection:
            if new.key and (earlier := idempotency.find(connection, new.key)):
                return earlier
            base = datasets.get(connection, ref)
            if ref != base.name:
                datasets.check_appendable(connection, base, new.caller)
            new.caller.must_own(base.created_by, "dataset", ref)
        with _StagedTable(context.db, source, filename) as table, suppress(datasets.NotNewest):
            if filename is None:
                name, added = ingest_request(source, table.path, base.columns, on_growth=table.store_written)
                if name not in (None, base.name):
                    raise InvalidInput("A version has its dataset's name; leave out `name`.", loc=("name",))
            else:
                added = ingest(source, filename, table.path, options, base.columns, on_growth=table.store_written)
            appending.check_fit(base, added)
            joined = source.with_name("joined")  # not for the cache, where each version would be a whole copy
            with table.path.open("rb") as file:
                cache.fetch(context.db, base.id, joined, iter(lambda: file.read(blobs.CHUNK_BYTES), b""))
            profile = appending.joined_profile(joined, base, added)
            joined.unlink()
            return table.publish(new, profile, None, base)


def model_from_file(context: TaskContext, source: Path, caller: Caller, key: Key | None) -> str:
    key = _fingerprinted(key, source)
    model = archive.load_foreign(source)
    summary, spec = model.info(), model.description.spec
    # Written anew, so that nothing is stored that was not checked.
    with archives.staged(context.db, archive.dump(model)) as blob, context.db.write() as connection:
        return idempotency.once(
            connection, key, lambda: models.create(connection, blob, summary, created_by=caller.name, spec=spec)
        )


class _StagedTable(ExitStack):
    """A table's file on its way into the database. What is staged and not published is freed on leaving."""

    def __init__(self, db: Database, source: Path, filename: str | None = None) -> None:
        super().__init__()
        self._db, self._source, self.path = db, source, source.with_name("table")
        self._filename = filename[:_LONGEST_FILENAME] if filename else None
        hashing = ThreadPoolExecutor(1)  # beside the reading, which then does not wait for it
        self._sha256 = hashing.submit(_sha256, source)
        hashing.shutdown(wait=False)

    def store_written(self, size: int) -> None:
        """Stores the file's chunks in another thread while it is written."""
        if not size:
            self.close()
            self._draft = self.enter_context(closing(blobs.Draft(self._db)))
            self._thread, self._storing = ThreadPoolExecutor(1), list[Future[None]]()
            self.callback(self._thread.shutdown, cancel_futures=True)
        elif size > blobs.CHUNK_BYTES:
            while self._storing and self._storing[0].done():
                self._storing.pop(0).result()  # A full disk ends the upload at once.
            self._storing.append(self._thread.submit(self._catch_up, size))

    def _catch_up(self, size: int) -> None:
        with self.path.open("rb") as file:
            self._draft.catch_up(file, size)

    def publish(self, new: NewDataset, profile: Profile, name: str | None, base: Dataset | None = None) -> str:
        origin: dict[str, Any] = {"name": name, "base": base, "sha256": self._sha256.result()}
        origin |= {"filename": self._filename, "replace": new.replace}
        if base is None:
            self._source.unlink()  # to make room
        for storing in self._storing:
            storing.result()
        with self.path.open("rb") as file:
            blob = self._draft.finish(file)
        created = []

        def create() -> str:
            created.append(datasets.create(connection, blob, profile, new.caller, **origin).id)
            return created[0]

        with self._db.write() as connection:
            dataset_id = idempotency.once(connection, new.key, create)
        if created and base is None:
            cache.keep(self._db, dataset_id, self.path)
        return dataset_id


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _fingerprinted(key: Key | None, content: Path, *fields: object) -> Key | None:
    """Of the file and fields rather than the body, whose multipart boundary differs in each retry."""
    if key is None:
        return None
    # It only catches a caller's own slip, so a checksum will do, and takes a quarter of SHA-256's time.
    checksum = 0
    with content.open("rb") as file:
        while piece := file.read(2**18):
            checksum = zlib.crc32(piece, checksum)
    described = ascii((checksum, content.stat().st_size, fields))
    return dataclasses.replace(key, fingerprint=hashlib.sha256(described.encode()).hexdigest())
