"""CSV and its kin."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import TextIO

from fitd.data.layout.block import Block
from fitd.data.layout.body import Row
from fitd.data.layout.delimiter import NO_DELIMITER, declared, find_delimiter, split
from fitd.data.layout.grid import Grid
from fitd.data.layout.layout import HEAD_ROWS
from fitd.data.readers.regular import count_of, split_regular
from fitd.data.readers.text import Reader, TextFile, lines_of
from fitd.errors import InvalidInput, UnsupportedFile, quoted
from fitd.specs.base import Notice
from fitd.specs.dataset import ColumnSchema, DatasetOptions

_HEAD_CHARACTERS = 200_000
_BLOCK_BYTES, _WIDE_BLOCK_BYTES = 4 << 20, 32 << 20
_NEAR_BYTES = 16 << 10


class DelimitedText(Grid):
    options = ("delimiter", "encoding", "header", "skip_rows", "last_line")

    def __init__(self, text: TextFile, options: DatasetOptions, like: Sequence[ColumnSchema]) -> None:
        self._text = text
        self.is_plain_utf8 = text.encoding in ("utf-8", "ascii")
        skipped = options.skip_rows or 0
        with text.open() as stream:
            lines = _head(islice(lines_of(stream), skipped, options.last_line))
            self._has_line_feeds = stream.newlines in (None, "\n", "\r\n", ("\n", "\r\n"))
        _check_is_table(lines)
        own_delimiter = declared(lines[0]) if lines else None
        if own_delimiter:
            lines, skipped = lines[1:], skipped + 1
        try:
            self._mark = options.delimiter or own_delimiter or find_delimiter(lines)
            reader = split(lines, self._mark)
            ends = [(skipped, []), *((skipped + reader.line_num, cells) for cells in reader)]  # type: ignore[attr-defined]
        except csv.Error as error:
            raise InvalidInput(f"The file cannot be split into cells: {error}.", code="unreadable_file") from None
        self.delimiter = None if self._mark == NO_DELIMITER else self._mark
        # A row is known by its last line, which tells where the next one begins.
        super().__init__([Row(end, cells) for end, cells in ends if "".join(cells).strip()], options, like)
        first = self.layout.first_line
        self._lines_above = max(end for end, _ in ends if end < first)

    def notes(self) -> list[Notice]:
        found = [] if self.delimiter in (",", None) else [f"{quoted(self.delimiter)} between cells"]
        found += [] if self._text.encoding.startswith(("utf-8", "ascii")) else [f"the encoding {self._text.encoding}"]
        dialect = [Notice(code="dialect", message=f"Read with {' and '.join(found)}.")] if found else []
        return dialect + super().notes()

    def blocks(self) -> Iterator[Block]:
        # A wide table needs long blocks, or each column's share would be too short to be worth a call.
        size = min(max(_BLOCK_BYTES, 2048 * len(self.names)), _WIDE_BLOCK_BYTES)
        blocks = self._blocks(size)
        return _read_ahead(blocks) if size == _BLOCK_BYTES < self._text.path.stat().st_size else blocks

    def _blocks(self, size: int) -> Iterator[Block]:
        with self._text.open_utf8(has_line_feeds=self._has_line_feeds) as stream:
            line = sum(1 for _ in islice(lines_of(stream), self._lines_above))
            while chunk := stream.read(size):
                rest = _rest_of_row(chunk, stream)
                if not rest.endswith(b"\n"):  # At its end, a file may lack a line end, and one from DOS has a mark.
                    chunk, rest = (chunk + rest).removesuffix(b"\x1a").removesuffix(b"\n"), b"\n"
                # The added empty line is a row of its own only if no quote is left open.
                data = b"".join((chunk, rest, b"\n"))
                if found := split_regular(data, self._mark, len(self.names), line):
                    block, line = found
                    yield block
                else:
                    rows = _Records(data[:-1], stream, self._mark, line)
                    yield from self.blocks_of(rows)
                    line = rows.line


class _Records:
    """The rows that begin in a chunk, each with its first line. The last may go on in the stream."""

    def __init__(self, chunk: bytes, stream: Reader[bytes], mark: str, line: int) -> None:
        self.line = self._start = line
        lines = _decoded(chunk).readlines()
        self._end = line + len(lines)
        self._is_past_end = False
        self._reader = split(chain(lines, chain.from_iterable(map(_decoded, lines_of(stream))), self._past_end()), mark)

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        while self.line < self._end:
            try:
                cells = next(self._reader)
            except csv.Error:
                self._is_past_end = True
            if self._is_past_end:
                raise InvalidInput(f"A quote that opens in line {self.line + 1} never closes.", code="open_quote")
            yield self.line + 1, cells
            self.line = self._start + self._reader.line_num  # type: ignore[attr-defined]

    def _past_end(self) -> Iterator[str]:
        self._is_past_end = True
        yield "\n"


def _rest_of_row(chunk: bytes, stream: Reader[bytes]) -> bytes:
    """To the end of the line, and on to where quotes are in pairs again if that is near."""
    quotes, rest = count_of(chunk, '"') if b'"' in chunk else 0, b""
    for line in lines_of(stream):
        quotes, rest = quotes + line.count(b'"'), rest + line
        if quotes % 2 == 0 or len(rest) > _NEAR_BYTES:
            break
    return rest


def _decoded(data: bytes) -> TextIO:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8")


def _head(lines: Iterable[str]) -> list[str]:
    head, size, filled = [], 0, 0
    for line in islice(lines, 100_000):
        head.append(line)
        size += len(line)
        filled += not line.isspace()
        if filled >= HEAD_ROWS or (size > _HEAD_CHARACTERS and filled >= 12):
            break
    return head


def _check_is_table(lines: Sequence[str]) -> None:
    start = "".join(lines[:20])[:2000].lstrip()
    if start.lower().startswith(("<!doctype html", "<html", "<?xml")):
        raise UnsupportedFile("The file is a web page or XML, not a table; save the table itself as CSV or .xlsx.")
    if start.startswith("version https://git-lfs"):
        raise UnsupportedFile("The file is a Git LFS pointer; fetch the data that it stands for.")
    if sum(character < "\t" for character in start.replace("\0", "")) > 2 + len(start) / 100:
        raise UnsupportedFile("The file is not text; fitd reads CSV, JSON, Parquet, .xlsx, .npz and zips of pictures.")


def _read_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Splits the next block on another core while this one is typed."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while block := coming.result():
            coming = pool.submit(next, blocks, None)
            yield block
