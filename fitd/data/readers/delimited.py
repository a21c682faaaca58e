"""CSV and other delimited text. Arrow splits a chunk whose rows are all equally long, and `csv` splits any other."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fitd.data import limits
from fitd.data.layout.header import HEAD_ROWS
from fitd.data.layout.rows import Block, TextRow
from fitd.data.parsing.cells import Cells
from fitd.data.parsing.numbers import numeral
from fitd.data.parsing.vectorized import Strings, bytes_of
from fitd.data.parsing.words import is_missing, tidy
from fitd.data.readers.base import Batch
from fitd.data.readers.grid import GridReader
from fitd.data.readers.text import Stream, TextFile, lines_of
from fitd.errors import InvalidInput, UnsupportedFile, listed, quoted
from fitd.specs.base import Notice
from fitd.specs.dataset import ColumnSchema, DatasetOptions

_HEAD_CHARACTERS = 200_000
_BLOCK_BYTES, _WIDE_BLOCK_BYTES = 4 << 20, 32 << 20
_QUOTE_LOOKAHEAD_BYTES = 16 << 10
_SHOWN_CELLS = 4
_BEYOND_ASCII = re.compile(r"[^\0-\x7f]")
_NO_DELIMITER = "\x1f"  # for a file of one column
_CANDIDATES = "\t;|,"  # A tie goes to the earlier: a comma is the likeliest to stand inside a cell.
_DECLARATION = re.compile(r'"?sep=([^"\n])"?\s*', re.IGNORECASE)  # Excel's optional first line, such as sep=;
_SPACES_AFTER_QUOTE = re.compile('" +')
_OTHER_DELIMITER = re.compile(r'[\t;|"]')


csv.field_size_limit(limits.ROW_BYTES)


class DelimitedReader(GridReader):
    options = ("delimiter", "encoding", "header", "skip_rows", "last_line")

    def __init__(self, text: TextFile, options: DatasetOptions, like: Sequence[ColumnSchema]) -> None:
        self._text = text
        self.is_plain_utf8 = text.encoding in ("utf-8", "ascii")
        self._is_utf8 = text.encoding.startswith(("utf-8", "ascii"))
        self._accented: dict[str, None] = {}  # a few cells as they were read, in which a wrong encoding shows
        skipped = options.skip_rows or 0
        with text.open() as stream:
            lines = _head(islice(lines_of(stream), skipped, options.last_line))
            self._has_line_feeds = stream.newlines in (None, "\n", "\r\n", ("\n", "\r\n"))
        _check_is_table(lines)
        declared = _DECLARATION.fullmatch(lines[0]) if lines else None
        if declared:
            lines, skipped = lines[1:], skipped + 1
        try:
            self._split_at = options.delimiter or (declared[1] if declared else _find_delimiter(lines))
            reader = split(lines, self._split_at)
            ends = [(skipped, []), *((skipped + reader.line_num, cells) for cells in reader)]  # type: ignore[attr-defined]
        except csv.Error as error:
            raise InvalidInput(f"The file cannot be split into cells: {error}.", code="unreadable_file") from None
        self.delimiter = None if self._split_at == _NO_DELIMITER else self._split_at
        # A quoted cell can span lines. A row is numbered here by its last, which tells where the next one begins.
        super().__init__([TextRow(end, cells) for end, cells in ends if "".join(cells).strip()], options, like)
        first = self.layout.first_line
        self._lines_above = max((end for end, _ in ends if end < first), default=skipped)

    def batches(self) -> Iterator[Batch]:
        for batch in super().batches():
            for name, cells in batch.columns.items():
                if not self._is_utf8 and len(self._accented) < _SHOWN_CELLS:
                    self._note_accented(name, cells.text)
            yield batch

    def _note_accented(self, name: str, text: Strings | None) -> None:
        found = (
            []
            if text is None
            else text.filter(pc.invert(pc.string_is_ascii(text))).unique()[: _SHOWN_CELLS - 1].to_pylist()
        )
        for cell in map(tidy, (*found, name)):
            if (beyond := _BEYOND_ASCII.search(cell)) and len(self._accented) < _SHOWN_CELLS:
                self._accented[cell if len(cell) <= 40 else cell[max(beyond.start() - 20, 0) :][:40]] = None

    def notes(self) -> list[Notice]:
        found = [] if self.delimiter in (",", None) else [f"{quoted(self.delimiter)} between cells"]
        if not self._is_utf8:
            shown = f", which gives {listed(self._accented)}" if self._accented else ""
            found.append(f"the encoding {self._text.encoding}{shown}")
        dialect = [Notice(code="dialect", message=f"Read with {' and '.join(found)}.")] if found else []
        return dialect + super().notes()

    def blocks(self) -> Iterator[Block]:
        # A wide table needs long blocks, or each column's share would be too short to be worth a call.
        size = min(max(_BLOCK_BYTES, 2048 * len(self.names)), _WIDE_BLOCK_BYTES)
        blocks = self._blocks(size)
        return _read_ahead(blocks) if size == _BLOCK_BYTES < self._text.path.stat().st_size else blocks

    def _blocks(self, size: int) -> Iterator[Block]:
        with self._text.open_utf8(has_line_feeds=self._has_line_feeds) as stream:
            self._line = sum(1 for _ in islice(lines_of(stream), self._lines_above))
            piece = max(size // 32, 4096 * len(self.names))
            while chunk := _read_rows(stream, size):
                if block := self._split_regular(chunk):
                    yield block
                elif len(chunk) < 2 * piece or self._split_at == " ":
                    yield from self._split_any(chunk, stream)
                elif blocks := list(self._split_in_pieces(chunk, piece, stream)):
                    yield Block.joined(blocks)

    def _split_in_pieces(self, chunk: bytes, size: int, later: Stream[bytes]) -> Iterator[Block]:
        """So that one odd line sends only the lines around it to `csv`, which is ten times slower."""
        start = io.BytesIO(chunk[:-1])
        while piece := _read_rows(start, size):
            block = self._split_regular(piece)
            yield from [block] if block else self._split_any(piece, start, later)

    def _split_regular(self, chunk: bytes) -> Block | None:
        found = None if self.empty_lines else split_regular(chunk, self._split_at, len(self.names), self._line)
        # Arrow does not tell an empty line from a row of gaps.
        if not found or (self.keeps_every_row and len(found[0].empty_rows())):
            return None
        block, self._line = found
        return block

    def _split_any(self, chunk: bytes, *later: Stream[bytes]) -> Iterator[Block]:
        rows = _CsvRows(chunk[:-1], later, self._split_at, len(self.names), self._line)
        yield from self.blocks_of(rows)
        self._line = rows.line


class _CsvRows:
    """A chunk's rows, each with its first line. While a quote is open, the chunk grows from the `later` streams."""

    def __init__(self, chunk: bytes, later: Sequence[Stream[bytes]], delimiter: str, width: int, line: int) -> None:
        self.line = self._start = line
        self._later, self._delimiter, self._width = later, delimiter, width
        self._lines = _lines(chunk)
        self._added = 0  # bytes, for the current row

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        reader = split(chain.from_iterable(self._growing()), self._delimiter)
        while (first := self.line - self._start) < len(self._lines):
            self._added = 0
            try:
                cells = next(reader)
            except csv.Error:
                raise self._open_quote() from None
            end = reader.line_num  # type: ignore[attr-defined]
            if end > first + 1 and self._swallows_rows(self._lines[first:end], cells):
                raise self._open_quote()
            yield self.line + 1, cells
            self.line = self._start + end

    def _growing(self) -> Iterator[list[str]]:
        yield self._lines.copy()
        for stream in self._later:
            while more := stream.read(min(self._added + 1, limits.MIB)):
                more += next(lines_of(stream), b"")
                self._added += len(more)
                self._lines += (lines := _lines(more))
                yield lines
        raise self._open_quote()

    def _swallows_rows(self, lines: Sequence[str], cells: Sequence[str]) -> bool:
        """A quote that was left open is closed by the next one, which text then follows, and has whole rows inside."""
        if not any("\n" in cell and cell.count(self._delimiter) >= self._width - 1 for cell in cells):
            return False
        quoted_lines = (_SPACES_AFTER_QUOTE.sub('"', line) for line in lines if '"' in line)
        try:
            next(csv.reader(quoted_lines, delimiter=self._delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            return self._delimiter != " "
        return False

    def _open_quote(self) -> InvalidInput:
        return InvalidInput(f"A quote that opens in line {self.line + 1} never closes.", code="open_quote")


def _read_rows(stream: Stream[bytes], size: int) -> bytes:
    """Whole lines, and an added empty one, which is a row of its own only if no quote is left open."""
    if not (chunk := stream.read(size)):
        return b""
    rest = _rest_of_row(chunk, stream)
    if not rest.endswith(b"\n"):  # The last line may lack a line feed, and a DOS file ends in Ctrl-Z.
        chunk, rest = (chunk + rest).removesuffix(b"\x1a").removesuffix(b"\n"), b"\n"
    return b"".join((chunk, rest, b"\n"))


def _rest_of_row(chunk: bytes, stream: Stream[bytes]) -> bytes:
    """Reads to the end of the line, and a little further if that closes an open quote."""
    quotes, rest = _count_of(chunk, '"') if b'"' in chunk else 0, b""
    for line in lines_of(stream):
        quotes, rest = quotes + line.count(b'"'), rest + line
        if quotes % 2 == 0 or len(rest) > _QUOTE_LOOKAHEAD_BYTES:
            break
    return rest


def _lines(data: bytes) -> list[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8").readlines()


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
    """Splits the next block on another core while this one is converted."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while block := coming.result():
            coming = pool.submit(next, blocks, None)
            yield block


def split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.strip(" \t\n").expandtabs(1) + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _find_delimiter(lines: Sequence[str]) -> str:
    lines = [line for line in lines if line.strip()]
    scores = {
        delimiter: _score(lines, delimiter) for delimiter in _CANDIDATES if any(delimiter in line for line in lines)
    }
    best = max(scores, key=scores.__getitem__, default=None)
    if best and scores[best] and not (best == "," and _is_one_column_of_numbers(lines)):
        return best
    return " " if _is_spaced(lines) else _NO_DELIMITER


def _score(lines: Sequence[str], delimiter: str) -> float:
    """High if rows are equally long and no other delimiter is left in cells; 0 if too few rows are split."""
    rows = _rows(lines, delimiter)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    width, count = max(widths.items(), key=lambda pair: pair[::-1])
    first = next(at for at, row in enumerate(rows) if len(row) > 1)
    if first and (widths.total() < 2 or (widths.total() <= 0.6 * (len(rows) - first))):
        return 0
    cells = [cell for row in rows[-5:] for cell in row[:20]]
    clean_share = sum(not _OTHER_DELIMITER.search(cell) for cell in cells) / len(cells)
    return (count + widths.total()) / len(rows) + clean_share + 0.01 * (width > 2 and delimiter != ",")


def _is_one_column_of_numbers(lines: Sequence[str]) -> bool:
    """One name above cells such as `1,5`, whose comma is a decimal mark."""
    cells = [tidy(line) for line in lines[1:]]
    return len(_rows(lines[:1], ",")[0]) == 1 and all(numeral(cell) or is_missing(cell) for cell in cells)


def _is_spaced(lines: Sequence[str]) -> bool:
    """Columns separated by spaces, as instruments write them. It needs numbers: two words may be a person's name."""
    rows = _rows(lines, " ")
    sample = rows[len(rows) // 2 :][:10]
    if len(rows) < 2 or len({len(row) for row in sample}) > 1 or len(sample[0]) < 2:
        return False
    numbers = sum(numeral(tidy(cell)) is not None for cell in sample[0])
    return numbers > 0 and (len(rows[0]) == len(sample[0]) or numbers > 2 or len(rows[0]) > 1 < numbers)


def _rows(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    return [row for row in split(lines, delimiter) if row] or [[""]]


def split_regular(data: bytes, delimiter: str, width: int, line: int) -> tuple[Block, int] | None:
    """Splits with Arrow. Returns the rows and their last line, or None for a chunk that is left to `csv`.

    `data` begins after line number `line`, and ends with an added empty line.
    """
    lines = _count_of(data, "\n")
    if delimiter == " " or not delimiter.isascii() or lines * width > 4 * len(data):
        return None
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                check_utf8=not data.isascii(),
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns, line_counts = table.combine_chunks().to_batches()[0].columns, np.ones(table.num_rows, int)
    for at, column in enumerate(columns if table.num_rows < lines else ()):
        offsets, text = bytes_of(column)
        if len(breaks := np.flatnonzero(text == ord("\n"))):
            line_counts += np.diff(np.searchsorted(breaks, offsets))
            columns[at] = pc.replace_substring(column, "\r\n", "\n") if b"\r" in data else column
    # The line count is off if an open quote swallowed the added line, or if a lone carriage return ended a row.
    if line_counts.sum() != lines or (b'"' in data and any(map(_has_padded_quote, columns))):
        return None
    if table.num_rows < lines and not _closes_quotes_cleanly(data, delimiter):
        return None
    firsts = line + 1 + np.cumsum(line_counts) - line_counts
    return Block([Cells(column[:-1]) for column in columns], firsts[:-1]), line + lines - 1


def _count_of(data: bytes, character: str) -> int:
    """Several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def _closes_quotes_cleanly(data: bytes, delimiter: str) -> bool:
    """Whether every second quote ends its cell or is doubled."""
    characters = np.frombuffer(data, np.uint8)
    after = characters[np.flatnonzero(characters == ord('"'))[1::2] + 1]
    return bool(np.isin(after, list(f'{delimiter}"\r\n'.encode())).all())


def _has_padded_quote(column: Strings) -> bool:
    """Arrow takes a quote after spaces for part of the text, where `csv` takes it for quoting."""
    offsets, text = bytes_of(column)
    is_padded = len(text) > 0 and (text.take(offsets[:-1], mode="clip") == ord(" ")).any()
    return bool(is_padded and pc.any(pc.starts_with(pc.ascii_ltrim(column, " "), '"')).as_py())
