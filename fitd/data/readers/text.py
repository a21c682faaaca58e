"""Bytes to text."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import filterfalse, islice
from pathlib import Path
from typing import AnyStr, NamedTuple, Protocol, TextIO, TypeVar

import chardet

from fitd.data import limits
from fitd.errors import InvalidInput, quoted

AnyStr_co = TypeVar("AnyStr_co", str, bytes, covariant=True)
_SAMPLE_BYTES = 64 << 10
_CELL_ENDS = bytes.maketrans(bytes(range(32)) + b',;"', b"\n" * 35)
# What people save tables in. With fewer to choose from, a few accents are enough to choose rightly.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "koi8-r"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
# chardet takes each to be as likely as the next, but most tables that are not in Unicode are in Windows-1252.
_WESTERN_WEIGHT, _WESTERN_START = 1.7, 0.004
_CLEAR_LEAD = 1.25  # times the next score


class Reader(Protocol[AnyStr_co]):
    def read(self, size: int, /) -> AnyStr_co: ...
    def readline(self, size: int, /) -> AnyStr_co: ...


class _Encoded(NamedTuple):
    stream: TextIO

    def read(self, size: int) -> bytes:
        return self.stream.read(size).encode()

    def readline(self, size: int) -> bytes:
        return self.stream.readline(size).encode()


class TextFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path = path
        try:
            self.encoding = codecs.lookup(encoding or _detect(path)).name
            io.TextIOWrapper(io.BytesIO(), self.encoding)  # refuses a codec such as zlib
            if self.encoding == "utf-7" or self.encoding.endswith("escape"):  # They can give half a character.
                raise LookupError
        except (LookupError, ValueError):
            raise InvalidInput(f"{quoted(encoding)} is no known encoding.", loc=("options", "encoding")) from None
        with path.open("rb") as file:
            if self.encoding == "utf-8" and file.read(3) == codecs.BOM_UTF8:
                self.encoding = "utf-8-sig"

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Every kind of line end reads as a line feed."""
        with self._decoding(), self.path.open(encoding=self.encoding) as stream:
            yield stream

    @contextmanager
    def open_utf8(self, *, has_line_feeds: bool) -> Iterator[Reader[bytes]]:
        """Most files are that already, and go unchanged: with any CRLF, and for the caller to decode or check."""
        if has_line_feeds and self.encoding in ("utf-8", "utf-8-sig"):
            with self._decoding(), self.path.open("rb") as file:
                file.seek(len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0)
                yield file
        else:
            with self.open() as stream:
                yield _Encoded(stream)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise InvalidInput(
                f"The file is not text in {self.encoding}; if it is a table, set the option `encoding`.",
                code="unreadable_file",
            ) from None


def lines_of(stream: Reader[AnyStr]) -> Iterator[AnyStr]:
    while line := stream.readline(limits.ROW_BYTES + 1):
        limits.check_bytes("One line of the file", len(line), limits.ROW_BYTES)
        yield line


def _detect(path: Path) -> str:
    sample = _sample(path)
    ranking = chardet.detect_all(
        sample, max_bytes=_SAMPLE_BYTES, ignore_threshold=True, include_encodings=_ENCODINGS, compat_names=False
    )
    scores = {one["encoding"] or "utf-8": one["confidence"] for one in ranking}
    scores["cp1252"] = _WESTERN_WEIGHT * scores.get("cp1252", 0) + _WESTERN_START
    best = max(scores, key=scores.__getitem__)
    for other in (other for other, score in scores.items() if other != best and score * _CLEAR_LEAD > scores[best]):
        for word in sample.split():
            if (own := word.decode(best, "replace")) != (rival := word.decode(other, "replace")):
                raise InvalidInput(
                    f"The file could be in {best}, with {quoted(own)}, or in {other}, with {quoted(rival)}; set the "
                    "option `encoding`, or save it as UTF-8.",
                    code="ambiguous_encoding",
                )
    return best


def _sample(path: Path) -> bytes:
    """The cells that are not ASCII, wherever they stand: among thousands of digits they would count for nothing."""
    cells: dict[bytes, None] = {}
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in start[:4]:
            return start
        file.seek(0)
        blocks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(limits.ROW_BYTES), b"")
        for block in islice(filterfalse(bytes.isascii, blocks), 16):
            cells |= dict.fromkeys(filterfalse(bytes.isascii, block.translate(_CELL_ENDS).split(b"\n")))
    return b"".join(cell + b" " for cell in cells)
