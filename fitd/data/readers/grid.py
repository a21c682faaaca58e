"""The base of the readers for text files and sheets, which have a header near the top, empty rows, and a footer."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import Any

import numpy as np

from fitd.columns import Array
from fitd.data import limits
from fitd.data.layout.footer import FOOTER_ROWS, Footer, unreadable_rows
from fitd.data.layout.header import find_layout, repeated_headings
from fitd.data.layout.rows import Block, TextRow
from fitd.data.layout.second_table import check_one_table, check_titles
from fitd.data.parsing.cells import cell_text
from fitd.data.parsing.names import name_key, unique_names
from fitd.data.readers.base import Batch, TableReader, batch_rows
from fitd.errors import InvalidInput, listed
from fitd.specs.base import Notice
from fitd.specs.dataset import ColumnSchema, DatasetOptions

_LINE_NOTES = {
    "repeated_header": "Skipped the header where it is repeated, in {}.",
    "footer": "Skipped the notes or totals below the table, in {}.",
    "possible_footer": "What may be totals or notes, in {}, got answers too; `last_line` ends the table above them.",
    "rows_of_gaps": "There are no values in {}; each such row got an answer too, so that all keep their places.",
    "short_rows": "There are too few cells in {}, so the last columns are missing there.",
    "cells_beside": "Skipped what stands to the right of the table in {}.",
}


@dataclass
class _LineCount:
    """A count of lines, and the first five for a message."""

    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, lines: Sequence[int]) -> None:
        self.count += len(lines)
        self.first += lines[: 5 - len(self.first)]

    def __str__(self) -> str:
        more = f" and {self.count - len(self.first):,} more" if self.count > len(self.first) else ""
        return f"{'line' if self.count == 1 else 'lines'} {listed(self.first)}{more}"


class GridReader(TableReader):
    is_ragged = False  # Rows may have any length, as in a sheet, which stores no trailing empty cells.

    def __init__(self, head: Sequence[TextRow], options: DatasetOptions, like: Sequence[ColumnSchema]) -> None:
        self._end = options.last_line
        head = [row for row in head if not self._end or row.line <= self._end]
        if not head:
            raise InvalidInput("The file is empty.", code="no_rows")
        limits.check_count("columns", max(len(row.cells) for row in head), limits.COLUMNS)
        self.layout = find_layout(head, options, [schema.name for schema in like])
        if self.layout.header and not self._end:
            check_titles(self.layout.above, self.layout.header)
        self._header = self._complete_header([row.cells for row in head if row.line >= self.layout.first_line])
        self.names, self._name_notes = unique_names(self._header)
        self.unnamed = {name for name, given in zip(self.names, self._header, strict=True) if not given.strip()}
        typed = {name_key(schema.name) for schema in like if schema.type in ("number", "datetime", "boolean")}
        self._typed = [at for at, name in enumerate(self.names if typed else ()) if name_key(name) in typed]
        self._is_double_spaced = len(head) > 2 and all(upper.line + 2 == lower.line for upper, lower in pairwise(head))
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._noted_lines = {code: _LineCount() for code in _LINE_NOTES}
        self._first_empty_line = limits.CELLS
        self._last_line = 0
        self.empty_lines = range(0)  # those since the last row, where they are rows if another follows
        # In a sheet or a single column, a row of gaps is an empty line, unless there is one above every row.
        self._has_empty_rows = self.is_ragged or (len(self.names) == 1 and not self._is_double_spaced)

    @abstractmethod
    def blocks(self) -> Iterator[Block]:
        """All that follows the header."""

    def batches(self) -> Iterator[Batch]:
        self._start_afresh()
        footer = Footer(self.layout.sample, len(self.names), self.delimiter)
        last = None  # held back until enough rows follow to show that it holds no footer
        for block in filter(None, map(self._data_rows, self._blocks_to_last_line())):
            if last and len(block.lines) <= FOOTER_ROWS:
                block = Block.joined([last, block])
            elif last:
                footer.add(last)
                yield self._batch(last)
            last = block
        if last:
            found = footer.rows(last)
            rows = unreadable_rows(last, found, self._typed) if self.keeps_every_row else found
            self._noted_lines["possible_footer"].add(last.lines[found[: len(found) - len(rows)]].tolist())
            self._noted_lines["footer"].add(last.lines[rows].tolist())
            yield self._batch(last.without(np.array(rows)) if rows else last)

    def _blocks_to_last_line(self) -> Iterator[Block]:
        for block in self.blocks():
            if self._end and block.lines[-1] > self._end:
                if block.lines[0] <= self._end:
                    yield block.without(np.flatnonzero(block.lines > self._end))
                return
            yield block

    def blocks_of(self, rows: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[Block]:
        """Rows of any length, each with its line, as blocks of the table's width."""
        rows, width = self._without_empty_lines(rows), len(self.names)
        while some := list(islice(rows, batch_rows(width))):
            block = Block.of(some, width)
            yield replace(block, short=set()) if self.is_ragged else block

    def _without_empty_lines(self, rows: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[tuple[int, Sequence[Any]]]:
        """Where every row is kept, an empty line that stands for a row of gaps is kept too."""
        keeps_empty, width = self.keeps_every_row and self._has_empty_rows, len(self.names)
        kept = filled = 0
        for line, cells in rows:
            if len(cells) > 1 or (cells and (width == 1 or cell_text(cells[0]).strip())):
                if self.empty_lines:
                    kept += len(self.empty_lines)
                    limits.check_fill(kept * width, filled + len(cells))
                    yield from ((empty, [None] * width) for empty in self.empty_lines)
                    self.empty_lines = range(0)
                filled += len(cells)
                yield line, cells
            elif keeps_empty:
                self.empty_lines = range(self.empty_lines.start or line, line + 1)
            else:
                self._first_empty_line = min(self._first_empty_line, line)

    def notes(self) -> list[Notice]:
        layout, found = self.layout, {}
        if layout.header is None:
            found["no_header"] = "Found no header, so the columns are `column_1`, `column_2`, …; `header` overrides it."
        if layout.has_levels:
            found["header_levels"] = f"Joined the header's levels, above line {layout.first_line}, into one name each."
        if layout.above:
            titles = listed((" ".join(row.cells).strip() for row in layout.above), 3)
            found["title_rows"] = f"Skipped what stands above the table: {titles}; `skip_rows` overrides it."
        if layout.units:
            lines, units = _LineCount(), listed(filter(None, layout.units[0].cells))
            lines.add([row.line for row in layout.units])
            found["units_row"] = f"Skipped the units or subheadings below the header, in {lines}: {units}."
        if self._first_empty_line < self._last_line:
            found["empty_rows"] = f"Skipped empty rows, the first in line {self._first_empty_line}."
        found |= {code: _LINE_NOTES[code].format(lines) for code, lines in self._noted_lines.items() if lines.count}
        return [*self._name_notes, *(Notice(code=code, message=message) for code, message in found.items())]

    def _complete_header(self, data_rows: Sequence[Sequence[str]]) -> list[str]:
        """The header's cells, with a blank for each column of the data that it does not name."""
        lengths = sorted(map(len, data_rows)) or [0]
        width = lengths[-1] if self.is_ragged else lengths[len(lengths) // 2]
        if self.layout.header is None:
            return [""] * width
        header = self.layout.header.cells
        if self.delimiter == " " and header[0] == "#" and len(header) == width + 1:
            header = header[1:]  # as numpy.savetxt writes it
        if self.is_ragged:
            header = header + [""] * (width - len(header))
        elif lengths[0] == lengths[-1] == len(header) + 1 and self.delimiter != "," and _has_row_names(data_rows):
            header = ["", *header]
        above = self.layout.above[-1] if self.layout.above else None
        if above and above.line == self.layout.header.line - 1 and sum(map(bool, above.cells)) > 2:
            # A name that was merged with the cell above it.
            header = [name or upper for name, upper in zip(header, above.cells + [""] * len(header), strict=False)]
        return header

    def _data_rows(self, block: Block) -> Block | None:
        """Drops empty rows and repeated headers, unless every row is to be kept. None if no row is left."""
        rows = self._empty_rows(block)
        if self.keeps_every_row:
            self._noted_lines["rows_of_gaps"].add(block.lines[rows].tolist() if len(self.names) > 1 else [])
        elif len(rows):
            self._first_empty_line = min(self._first_empty_line, int(block.lines[rows[0]]))
            if len(rows) == len(block.lines):
                return None
            block = block.without(rows)
        if not self.layout.header or not (self.layout.sample.kinds or len(self.names) > 1):
            return block
        rows = repeated_headings(block, self._header, self.layout)
        if len(rows) and self.keeps_every_row:
            raise InvalidInput(
                f"Line {block.lines[rows[0]]} begins the header again; remove it, so that each row gets one answer.",
                code="repeated_header",
            )
        self._noted_lines["repeated_header"].add(block.lines[rows].tolist())
        return None if len(rows) == len(block.lines) else block.without(rows) if len(rows) else block

    def _empty_rows(self, block: Block) -> Array:
        """Also dashes right below the header, which is how a row of units says that there are none."""
        has_dashes = block.lines[0] == self.layout.first_line and not "".join(block.texts(0)).strip("-–—")
        return np.union1d(block.empty_rows(), [0]) if has_dashes else block.empty_rows()

    def _batch(self, block: Block) -> Batch:
        if not self._end:
            check_one_table(block, self._header, self.layout.sample.kinds, is_ragged=self.is_ragged)
        lines = set(block.lines.tolist()) if block.short or block.long else set()
        long = sorted(block.long.keys() & lines)
        if self.is_ragged:
            self._noted_lines["cells_beside"].add(long)
        elif long:
            raise InvalidInput(
                f"Line {long[0]} has {block.long[long[0]]} cells where the table has {len(self.names)}; put quotes "
                "around a cell that holds the delimiter, or set the option `delimiter` or `skip_rows`.",
                code="ragged_row",
            )
        elif self.names[-1] not in self.unnamed:
            self._noted_lines["short_rows"].add(sorted(block.short & lines))
        self._last_line = int(block.lines[-1])
        return Batch(dict(zip(self.names, block.columns, strict=True)), len(block.lines), block.lines)


def _has_row_names(data_rows: Sequence[Sequence[str]]) -> bool:
    """R's `write.table` starts each row with a unique name, and writes no header cell above them."""
    are_unique = len({cells[0] for cells in data_rows}) == len(data_rows) > 1
    return are_unique and any(cells[-1].strip() for cells in data_rows)
