"""Files on their way to and from the service."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from fitd.client.connection import Form, as_json

FilePath = str | os.PathLike[str]
PathOrFile = FilePath | IO[bytes]


def option_fields(options: Mapping[str, Any] | None) -> dict[str, str]:
    return {"options": as_json(options)} if options else {}


@contextmanager
def file_form(source: PathOrFile, fields: Mapping[str, str]) -> Iterator[Form]:
    """A folder is zipped. A pipe is saved first: its length is unknown, and a retry could not read it again."""
    if isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir():
        from fitd.client.pictures import folder_form

        with folder_form(Path(source).expanduser(), fields) as form:
            yield form
        return
    if isinstance(source, str | os.PathLike):
        with Path(source).expanduser().open("rb") as file, file_form(file, fields) as form:
            yield form
        return
    filename = Path(str(getattr(source, "name", "data"))).name.encode(errors="replace").decode()
    if source.seekable() and source.tell() == 0:
        yield Form(filename, source, fields)
        return
    with TemporaryFile() as saved:
        shutil.copyfileobj(source, saved)
        saved.flush()
        yield Form(filename, saved, fields)


@contextmanager
def atomic_output(destination: PathOrFile) -> Iterator[IO[bytes]]:
    """A seekable file whose contents reach `destination` once the block ends well, and otherwise never."""
    if not isinstance(destination, str | os.PathLike):
        with TemporaryFile() as file:
            yield file
            file.seek(0)
            shutil.copyfileobj(file, destination)
            destination.flush()
        return
    given = Path(destination).expanduser()
    if given.exists() and not given.is_file():  # A pipe or device must be written to, not replaced.
        with given.open("wb") as stream, atomic_output(stream) as spool:
            yield spool
        return
    final = given.resolve()
    draft = final.with_name(f".fitd-{os.urandom(6).hex()}.part")
    try:
        try:
            opened = draft.open("xb")
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(given)) from None
        with opened:
            if final.exists():
                shutil.copymode(final, draft)
            yield opened
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)
