"""An uploaded file becomes a dataset or a model, whole or not at all."""

import dataclasses
import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from fitd.model import archive
from fitd.specs.dataset import DatasetOptions, Profile
from fitd.store import blobs, cache, datasets, idempotency, models
from fitd.store.idempotency import Key
from fitd.store.ownership import Caller
from fitd_app.library import Library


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
    library: Library, new: NewDataset, source: Path, filename: str, name: str | None, options: DatasetOptions
) -> str:
    """The new dataset's id."""
    from fitd.data.ingest import ingest

    key = _fingerprinted(new.key, source, filename, name, options.model_dump_json(), new.replace)
    with library.db.read() as connection:
        if key and (earlier := idempotency.find(connection, key)):
            return earlier
        if name is not None:
            datasets.check_name(connection, name, new.caller, replace=new.replace)
        like = None if options.like is None else datasets.get(connection, options.like).columns
    table = source.with_name("table")
    profile = ingest(source, filename, table, options, like)
    source.unlink()
    return _store(library, dataclasses.replace(new, key=key), table, profile, name)


def dataset_from_json(library: Library, new: NewDataset, body: Path) -> str:
    from fitd.data.ingest import ingest_request

    key = _fingerprinted(new.key, body, new.replace)
    table = body.with_name("table")
    name, profile = ingest_request(body, table)
    return _store(library, dataclasses.replace(new, key=key), table, profile, name)


def model_from_file(library: Library, source: Path, caller: Caller, key: Key | None) -> str:
    key = _fingerprinted(key, source)
    model = archive.load_foreign(source.read_bytes())
    summary = model.summary()
    # Written anew, so that nothing is stored that was not checked.
    with blobs.staged(library.db, archive.dump(model)) as blob, library.db.write() as connection:
        return idempotency.once(
            connection, key, lambda: models.create(connection, blob, summary, created_by=caller.name)
        )


def _store(library: Library, new: NewDataset, table: Path, profile: Profile, name: str | None) -> str:
    made = []

    def create() -> str:
        made.append(datasets.create(connection, blob, profile, new.caller, name=name, replace=new.replace).id)
        return made[0]

    with blobs.staged(library.db, table) as blob, library.db.write() as connection:
        dataset_id = idempotency.once(connection, new.key, create)
    if made:
        cache.keep(library.db, dataset_id, table)
    return dataset_id


def _fingerprinted(key: Key | None, content: Path, *fields: object) -> Key | None:
    """Of the file and fields rather than the body, whose multipart boundary differs in each retry."""
    if key is None:
        return None
    with content.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(ascii(fields).encode())
    return dataclasses.replace(key, fingerprint=digest.hexdigest())
