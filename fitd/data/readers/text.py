"""Bytes to text."""

import codecs
import io
import re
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
# Letters and the spaces between them. A Chinese or Japanese character may end in an ASCII sign, or hold two digits.
_PHRASE = re.compile(rb"(?: ?(?:[A-Za-z]++|(?:[\x81-\xfe]\d){2}|[\x80-\xff][@-~]?))++")
# What people save tables in. With fewer to choose from, a few accents are enough to choose rightly.
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "koi8-r"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)


class Stream(Protocol[AnyStr_co]):
    def read(self, size: int, /) -> AnyStr_co: ...
    def readline(self, size: int, /) -> AnyStr_co: ...


class _Utf8Stream(NamedTuple):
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
    def open_utf8(self, *, has_line_feeds: bool) -> Iterator[Stream[bytes]]:
        """The text as UTF-8 bytes. A UTF-8 file is passed through, so the caller must handle CRLF and bad bytes."""
        if has_line_feeds and self.encoding in ("utf-8", "utf-8-sig"):
            with self._decoding(), self.path.open("rb") as file:
                file.seek(len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0)
                yield file
        else:
            with self.open() as stream:
                yield _Utf8Stream(stream)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise InvalidInput(
                f"The file is not text in {self.encoding}; if it is a table, set the option `encoding`.",
                code="unreadable_file",
            ) from None


def lines_of(stream: Stream[AnyStr]) -> Iterator[AnyStr]:
    while line := stream.readline(limits.ROW_BYTES + 1):
        limits.check_bytes("One line of the file", len(line), limits.ROW_BYTES)
        yield line


def _detect(path: Path) -> str:
    found = chardet.detect(_sample(path), include_encodings=_ENCODINGS, compat_names=False, max_bytes=_SAMPLE_BYTES)
    return found["encoding"] or "utf-8"


def _sample(path: Path) -> bytes:
    """The phrases that are not ASCII, wherever they stand, and a few others, which tell the language.

    In a plain sample, a table's digits and ASCII words would drown them out.
    """
    with path.open("rb") as file:
        start = file.read(_SAMPLE_BYTES)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in start[:4]:
            return start
        file.seek(0)
        blocks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(limits.ROW_BYTES), b"")
        chosen = list(islice(filterfalse(bytes.isascii, blocks), 16))
    phrases = _PHRASE.findall(b"".join(chosen))
    non_ascii = dict.fromkeys(filterfalse(bytes.isascii, phrases))
    others = islice(filter(bytes.isascii, phrases), 6 * len(non_ascii))
    return b" ".join((b"", *non_ascii, *others, b"")) if non_ascii else b""
