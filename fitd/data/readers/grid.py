"""What text files and sheets share: a header somewhere near the top, empty rows, and notes at the foot."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow.compute as pc

from fitd.columns import Array
from fitd.data import limits
from fitd.data.cells import Cells, from_values, written
from fitd.data.names import unique_names
from fitd.data.readers.layout import Row, find_layout, kind_of
from fitd.data.readers.source import Batch, Source, batch_rows
from fitd.errors import InvalidInput, listed, quoted
from fitd.specs.base import Notice
from fitd.specs.dataset import ColumnSchema, DatasetOptions

_FOOTER_ROWS = 50
_TOTAL = re.compile(
    r"(?:grand |sub)?(?:totals?|totale|totaal|sum|summe|suma|somme|gesamt|итого|всего|合计|合計|average|mean)\W*",
    re.IGNORECASE,
)
_REMARK = re.compile(r"[#*©`]|//|[^\W\d][\w ]*:(?: |$)|\(?\d+ (?:rows?|records?)")


@dataclass
class Block:
    columns: list[Cells]
    lines: Array
    short: set[int] = field(default_factory=set)  # lines with too few cells
    long: dict[int, int] = field(default_factory=dict)  # lines with too many, and how many

    def take(self, rows: Array) -> "Block":
        return Block([cells.take(rows) for cells in self.columns], self.lines[rows], self.short, self.long)

    def texts(self, row: int) -> list[str]:
        return [written(cells.at(row)).strip() for cells in self.columns]


@dataclass
class _Tally:
    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, lines: Sequence[int]) -> None:
        self.count += len(lines)
        self.first += lines[: 5 - len(self.first)]

    def __str__(self) -> str:
        more = f" and {self.count - len(self.first):,} more" if self.count > len(self.first) else ""
        return f"{'line' if self.count == 1 else 'lines'} {listed(self.first)}{more}"


class Grid(Source):
    is_ragged = False  # whether a row's length means nothing, as in a sheet

    def __init__(self, head: Sequence[Row], options: DatasetOptions, like: Sequence[ColumnSchema]) -> None:
        if not head:
            raise InvalidInput("The file is empty.", code="no_rows")
        limits.check_count("columns", max(len(row.cells) for row in head), limits.COLUMNS)
        self.layout = find_layout(head, options, [schema.name for schema in like])
        self._header = self._complete_header([row.cells for row in head if row.line >= self.layout.first_line])
        self.names, self._name_notes = unique_names(self._header)
        self.unnamed = {name for name, given in zip(self.names, self._header, strict=True) if not given.strip()}
        self._skipped: dict[str, _Tally] = {}

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """All that follows the header."""

    def batches(self) -> Iterator[Batch]:
        self._skipped = {what: _Tally() for what in ("empty", "header", "footer", "short", "long")}
        rows, held = 0, list[Block]()
        for block in filter(None, map(self._without_gaps, self.blocks())):
            held.append(block)
            while len(held) > 1 and sum(len(later.lines) for later in held[1:]) >= _FOOTER_ROWS:
                yield (batch := self._batch(held.pop(0), rows))
                rows += batch.rows
        while held and not self._drop_footer(held[-1], held, has_rows=rows > 0):
            pass
        for block in held:
            yield (batch := self._batch(block, rows))
            rows += batch.rows

    def blocks_of(self, rows: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[Block]:
        """Rows of any length, with their lines, as blocks of the table's width."""
        width, held = len(self.names), list[tuple[int, Sequence[Any]]]()
        for line, cells in rows:
            if any(cell is not None and cell != "" for cell in cells):
                held.append((line, cells))
            else:
                self._skipped["empty"].add([line])
            if len(held) >= batch_rows(width):
                yield self._block(held)
                held = []
        if held:
            yield self._block(held)

    def notes(self) -> list[Notice]:
        layout, notes = self.layout, list(self._name_notes)
        if layout.header is None:
            message = "Found no header, so the columns are `column_1`, `column_2`, …; `header` overrides it."
            notes.append(Notice(code="no_header", message=message))
        if layout.above:
            titles = listed((" ".join(row.cells).strip() for row in layout.above), 3)
            message = f"Skipped what stands above the table: {titles}; `skip_rows` overrides it."
            notes.append(Notice(code="title_rows", message=message))
        if layout.units:
            message = (
                f"Skipped line {layout.units.line}, which gives units: {listed(filter(None, layout.units.cells))}."
            )
            notes.append(Notice(code="units_row", message=message))
        for what, code, message in (
            ("empty", "empty_rows", "Skipped the empty {}."),
            ("header", "repeated_header", "Skipped the header where it is repeated, in {}."),
            ("footer", "footer", "Skipped the notes or totals below the table, in {}."),
            ("short", "short_rows", "There are too few cells in {}, so the last columns are missing there."),
            ("long", "cells_beside", "Skipped what stands to the right of the table in {}."),
        ):
            if self._skipped[what].count:
                notes.append(Notice(code=code, message=message.format(self._skipped[what])))
        return notes

    def _complete_header(self, body: Sequence[Sequence[str]]) -> list[str]:
        lengths = sorted(map(len, body)) or [0]
        width = lengths[-1] if self.is_ragged else lengths[len(lengths) // 2]
        if self.layout.header is None:
            return [""] * width
        header = self.layout.header.cells
        if self.is_ragged:
            header = header + [""] * (width - len(header))
        elif width == len(header) + 1 and self.delimiter != "," and any(cells[-1].strip() for cells in body):
            header = ["", *header]  # R writes no name above the row names.
        above = self.layout.above[-1] if self.layout.above else None
        if above and above.line == self.layout.header.line - 1 and sum(map(bool, above.cells)) > 2:
            # A name that was merged with the cell above it.
            header = [name or upper for name, upper in zip(header, above.cells + [""] * len(header), strict=False)]
        return header

    def _block(self, rows: Sequence[tuple[int, Sequence[Any]]]) -> Block:
        width = len(self.names)
        lines, cells = zip(*rows, strict=True)
        limits.check_fill(width * len(rows), sum(map(len, cells)))
        short = set() if self.is_ragged else {line for line, row in rows if len(row) < width}
        long = {line: len(row) for line, row in rows if len(row) > width and "".join(map(written, row[width:])).strip()}
        columns = list(zip_longest(*(row[:width] for row in cells)))
        columns += [(None,) * len(rows)] * (width - len(columns))
        return Block([from_values(column, typed=False) for column in columns], np.array(lines), short, long)

    def _without_gaps(self, block: Block) -> Block | None:
        """Without empty rows, nor the headers of files that were joined."""
        for what, wanted in (("empty", [""] * len(self.names)), ("header", self._header)):
            rows = _rows_equal_to(block, wanted) if what == "empty" or len(self.layout.kinds) else []
            if len(rows) and (what == "empty" or self.layout.header):
                rows = [row for row in rows if block.lines[row] not in block.long]
                self._skipped[what].add(block.lines[rows].tolist())
                block = block.take(np.delete(np.arange(len(block.lines)), rows))
                if not len(block.lines):
                    return None
        return block

    def _drop_footer(self, block: Block, held: list[Block], *, has_rows: bool) -> bool:
        """Trims the last held block. Returns whether a row of data was reached."""
        end = len(block.lines)
        keep = 0 if has_rows or len(held) > 1 else 1
        footer: list[int] = []
        for row in range(end - 1, max(keep, end - _FOOTER_ROWS) - 1, -1):
            verdict = self._judge_last_row(block, row)
            if verdict is False:
                break
            if verdict:  # Rows in doubt go with a sure one above them.
                footer = list(range(row, end))
        self._skipped["footer"].add(block.lines[footer].tolist())
        if len(footer) == end:
            held.pop()
            return False
        if footer:
            held[-1] = block.take(np.arange(footer[0]))
        return True

    def _judge_last_row(self, block: Block, row: int) -> bool | None:
        """True for a note or a total, False for data, None for a row that could be either."""
        cells, line = block.texts(row), int(block.lines[row])
        filled = {at: cell for at, cell in enumerate(cells) if cell}
        if not filled:
            return None
        words = [(at, cell) for at, cell in filled.items() if kind_of(cell) == "word"]
        if len(words) == 1 and len(filled) > 1 and _TOTAL.fullmatch(words[0][1]) and words[0][0] == min(filled):
            column = block.columns[words[0][0]]
            return column.text is not None and len(pc.indices_nonzero(pc.equal(column.text, words[0][1]))) <= 1
        first = cells[0]
        stands_apart = (
            row > 0 and line > block.lines[row - 1] + 1 and (row < 2 or np.diff(block.lines[row - 2 : row]) == 1)
        )
        if first == "```" or (_REMARK.match(first) and first.endswith(":") and len(filled) <= 2 < len(cells)):
            return True
        fits = any(kind_of(filled.get(at, "")) == kind for at, kind in self.layout.kinds.items())
        if fits or not first or not words or (len(filled) > max(1, len(cells) // 3) and line not in block.long):
            return False
        if len(cells) == 1:
            return bool(self.layout.kinds) and bool(stands_apart or _REMARK.match(first))
        if stands_apart or _REMARK.match(first):
            return True
        is_prose = first.count(" ") >= 3 and (0 in self.layout.kinds or line in block.short)
        return True if is_prose and line not in block.long else None

    def _batch(self, block: Block, first_row: int) -> Batch:
        lines = set(block.lines.tolist()) if block.short or block.long else set()
        self._skipped["short"].add(sorted(block.short & lines))
        self._skipped["long"].add(long := sorted(block.long.keys() & lines))
        if long and not self.is_ragged:
            raise InvalidInput(
                f"Line {long[0]} has {block.long[long[0]]} cells where the table has {len(self.names)}; put quotes "
                f"around a cell that holds {quoted(self.delimiter)}, or set the option `delimiter` or `skip_rows`.",
                code="ragged_row",
            )
        return Batch(dict(zip(self.names, block.columns, strict=True)), len(block.lines), first_row, block.lines)


def _rows_equal_to(block: Block, wanted: Sequence[str]) -> Array:
    """Spaces apart. Each column is compared only in the rows that are still in question."""
    rows = np.arange(len(block.lines))
    for cells, text in zip(block.columns, wanted, strict=True):
        cells = cells if len(rows) == len(cells) else cells.take(rows)
        same = np.full(len(rows), not text.strip())
        if cells.text is not None:
            equal = pc.equal(pc.utf8_trim_whitespace(cells.text), text.strip()).fill_null(not text.strip())
            same = equal.to_numpy(zero_copy_only=False)
        rows = rows[same if cells.numbers is None else same & np.isnan(cells.numbers)]
        if not len(rows):
            break
    return rows
