"""Rows of a text file or a sheet before their columns have types, and what a cell there looks like."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitd.columns import Array
from fitd.data import limits
from fitd.data.parsing.cells import Cells, cell_text, from_values
from fitd.data.parsing.dates import timestamps
from fitd.data.parsing.numbers import numeral
from fitd.data.parsing.words import BOOLEANS, is_missing, tidy

SAMPLED_COLUMNS = 40  # A row is judged by its first cells, so that a wide table costs no more.


class TextRow(NamedTuple):
    line: int  # from 1
    cells: list[str]


@dataclass(frozen=True)
class Block:
    """Consecutive rows, column by column."""

    columns: list[Cells]
    lines: Array  # [rows], each row's line number
    short: set[int] = field(default_factory=set)  # lines with too few cells
    long: dict[int, int] = field(default_factory=dict)  # lines with too many, and how many

    @classmethod
    def of(cls, rows: Sequence[tuple[int, Sequence[Any]]], width: int) -> "Block":
        """From rows of any length, each with its line."""
        lines, cells = zip(*rows, strict=True)
        limits.check_fill(width * len(rows), sum(map(len, cells)))
        short = {line for line, row in rows if len(row) < width}
        long = {
            line: len(row) for line, row in rows if len(row) > width and "".join(map(cell_text, row[width:])).strip()
        }
        columns = list(zip_longest(*(row[:width] for row in cells)))
        columns += [(None,) * len(rows)] * (width - len(columns))
        return cls([from_values(column, has_types=False) for column in columns], np.array(lines), short, long)

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        columns = [_joined(parts) for parts in zip(*(block.columns for block in blocks), strict=True)]
        short = {line for block in blocks for line in block.short}
        long = {line: cells for block in blocks for line, cells in block.long.items()}
        return cls(columns, np.concatenate([block.lines for block in blocks]), short, long)

    def without(self, rows: Array) -> "Block":
        others = np.delete(np.arange(len(self.lines)), rows)
        return Block([cells.take(others) for cells in self.columns], self.lines[others], self.short, self.long)

    def follows_empty_line(self, row: int) -> bool:
        """A cell with line breaks skips line numbers too, and does not count."""
        skipped = self.lines[row] - self.lines[row - 1] - 1 if row else 0
        return skipped > 0 and skipped > sum(str(cells.at(row - 1)).count("\n") for cells in self.columns[:1000])

    def texts(self, row: int, most: int | None = None) -> list[str]:
        return [cell_text(cells.at(row)).strip() for cells in self.columns[:most]]

    def empty_rows(self) -> Array:
        return self.rows_equal_to([""] * len(self.columns))

    def rows_equal_to(self, wanted: Sequence[str]) -> Array:
        """Ignores case and outer spaces. Each column is compared only in the rows that have matched so far."""
        rows = np.flatnonzero(~np.isin(self.lines, list(self.long))) if self.long else np.arange(len(self.lines))
        for cells, text in zip(self.columns, map(str.strip, wanted), strict=True):
            if not len(rows):
                break
            cells = cells if len(rows) == len(cells) else cells.take(rows)
            same = np.full(len(rows), not text)
            if cells.text is not None:
                own = pc.utf8_trim_whitespace(cells.text)
                if text:  # In concatenated files, a BOM before the first name leaves its quotes in the cell.
                    own, text = (pc.ascii_lower(pc.utf8_trim(one, '\ufeff"')) for one in (own, text))
                same = pc.equal(own, text).fill_null(bool(same[0])).to_numpy(False)
            rows = rows[same if cells.numbers is None else same & np.isnan(cells.numbers)]
        return rows


def _joined(parts: Sequence[Cells]) -> Cells:
    text = pa.concat_arrays([pa.nulls(len(one), pa.string()) if one.text is None else one.text for one in parts])
    if all(one.numbers is None or np.isnan(one.numbers).all() for one in parts):
        return Cells(text)
    numbers = np.concatenate([np.full(len(one), np.nan) if one.numbers is None else one.numbers for one in parts])
    return Cells(None if text.null_count == len(text) else text, numbers)


def is_unique(column: Cells, word: str) -> bool:
    """A word that recurs in its column is a value, or a placeholder such as `refused`, and no name or label."""
    return bool(word) and (
        column.text is None or len(pc.indices_nonzero(pc.equal(pc.utf8_trim_whitespace(column.text), word))) <= 1
    )


def kind_of(cell: str) -> str | None:
    """What a cell looks like: "number", "datetime", "boolean" or "word". None for a missing value."""
    text = tidy(cell)
    if is_missing(text):
        return None
    if numeral(text):
        return "number"
    return "datetime" if timestamps(text) else "boolean" if text.lower() in BOOLEANS else "word"


def non_blank(cells: Sequence[str]) -> list[str]:
    return list(filter(None, map(str.strip, cells)))


def are_names(cells: Sequence[str]) -> bool:
    """Whether the cells could be column names: two or more words, all different."""
    return len(set(cells)) == len(cells) > 1 and all(kind_of(cell) == "word" for cell in cells[:SAMPLED_COLUMNS])
