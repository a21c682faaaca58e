"""One reader for each format. A file's first bytes choose it, since its name is often wrong."""

import gzip
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from fitd.data import limits
from fitd.data.parsing.damage import refusing_damage
from fitd.data.parsing.pixels import is_image
from fitd.data.readers.archive import is_ignored_member, open_archive
from fitd.data.readers.arrays import NumpyReader
from fitd.data.readers.base import TableReader
from fitd.data.readers.delimited import DelimitedReader
from fitd.data.readers.images import ImageZipReader, SingleImageReader
from fitd.data.readers.json import is_json, open_json
from fitd.data.readers.text import TextFile
from fitd.errors import InvalidInput, UnsupportedFile
from fitd.specs.dataset import ColumnSchema, DatasetOptions

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")
_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook; save it as .xlsx without a password",
    b"%PDF-": "a PDF document",
    b"SQLite format 3": "a SQLite database",
    b"\x89HDF": "an HDF5 file",
    b"ARROW1": "an Arrow file",
    b"\x80\x04\x95": "a pickle, which could run code",
    b"\x80\x05\x95": "a pickle, which could run code",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!\x1a": "a RAR archive",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b"BZh91AY": "compressed with bzip2",
}
FORMAT_OPTIONS = ("delimiter", "encoding", "header", "skip_rows", "last_line", "sheet", "image_size")


@contextmanager
def open_reader(
    path: Path,
    filename: str,
    options: DatasetOptions,
    like: Sequence[ColumnSchema],
    *,
    scratch: Path,
    scoring: bool = False,
) -> Iterator[TableReader]:
    """`like` helps to find the header, and gives pictures their size.

    With `scoring`, every row is kept and pictures need no labels.
    """
    limits.check_bytes("The file", path.stat().st_size, limits.UPLOAD_BYTES)
    with ExitStack() as stack:
        reader = _choose_reader(*_unpacked(path, filename, scratch, stack), options, like, scoring, stack)
        reader.keeps_every_row = scoring
        for option in FORMAT_OPTIONS:
            if getattr(options, option) is not None and option not in reader.options:
                raise InvalidInput(
                    f"The option `{option}` does not apply to this kind of file.", loc=("options", option)
                )
        yield reader


def _choose_reader(
    path: Path, filename: str, options: DatasetOptions, like: Sequence[ColumnSchema], scoring: bool, stack: ExitStack
) -> TableReader:
    start = _start_of(path)
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        archive = stack.enter_context(open_archive(path))
        names = archive.namelist()
        if "xl/workbook.xml" in names:
            from fitd.data.readers.workbook import SheetReader  # openpyxl takes a while to import

            return SheetReader(archive, options, like, scoring, stack)
        if names and all(name.endswith(".npy") for name in names):
            return NumpyReader({name.removesuffix(".npy"): partial(archive.open, name) for name in names})
        return ImageZipReader(archive, options, like, scoring=scoring)
    if start.startswith(b"\x93NUMPY"):
        return NumpyReader({"x": lambda: path.open("rb")})
    if start.startswith(b"PAR1") and (b"\x15" in start or filename.lower().endswith(".parquet")):
        from fitd.data.readers.parquet import ParquetReader

        return ParquetReader(path, like, stack)
    if is_image(start):
        if scoring:
            return SingleImageReader(path, filename, like)
        raise UnsupportedFile("One picture is no dataset; upload a zip with a folder of pictures for each class.")
    for signature, what in _UNSUPPORTED.items():
        if start.startswith(signature):
            raise UnsupportedFile(
                f"The file is {what}; fitd reads CSV, JSON, Parquet, .xlsx, .npz and zips of pictures."
            )
    text = TextFile(path, options.encoding)
    return open_json(text) if is_json(text, filename) else DelimitedReader(text, options, like)


def _unpacked(path: Path, filename: str, scratch: Path, stack: ExitStack) -> tuple[Path, str]:
    """What is inside a gzip file, or inside a zip that holds one table and no pictures."""
    start, most = _start_of(path), limits.unpacked_bytes(path.stat().st_size)
    if start.startswith(b"\x1f\x8b"):
        with gzip.open(path) as packed:
            return _unpack_to_file(packed, most, scratch, stack), filename.lower().removesuffix(".gz")  # type: ignore[arg-type]
    if start.startswith(b"PK\x03\x04"):
        with open_archive(path) as archive:
            names = [name for name in archive.namelist() if not is_ignored_member(name)]
            if len(names) == 1 and names[0].lower().endswith(_TABLE_SUFFIXES):
                with refusing_damage("The zip file"), archive.open(names[0]) as member:
                    return _unpack_to_file(member, most, scratch, stack), names[0]
    return path, filename


def _unpack_to_file(packed: IO[bytes], most_bytes: int, scratch: Path, stack: ExitStack) -> Path:
    path = Path(stack.enter_context(TemporaryDirectory(dir=scratch))) / "unpacked"
    with path.open("wb") as file:
        while True:
            with refusing_damage("The compressed file"):
                block = packed.read(limits.MIB)
            if not block:
                return path
            file.write(block)
            limits.check_bytes("The unpacked file", file.tell(), most_bytes)


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)
