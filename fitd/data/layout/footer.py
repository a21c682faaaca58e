"""Notes and totals below the table. They are told by their shape and their numbers, never by their words."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fitd.columns import Array
from fitd.data.layout.header import DataSample
from fitd.data.layout.rows import SAMPLED_COLUMNS, Block, TextRow, is_unique, kind_of, non_blank
from fitd.data.parsing.cells import Cells, cell_text
from fitd.data.parsing.vectorized import read_numbers
from fitd.specs.dataset import Reading

FOOTER_ROWS = 50  # at most
_ROUNDING = 1e-3  # A sheet shows rounded terms, but sums the exact ones.
_PLAIN_VALUE = re.compile(r"[\w.'-]+(?: [\w.'-]+){0,2}")  # a name or a label, as opposed to a sentence or a remark


class _Terms(NamedTuple):
    """What each column of numbers has held so far."""

    sums: Array
    largest: Array  # in size
    counts: Array
    zeros: Array

    def plus(self, columns: Iterable[Array]) -> "_Terms":
        sums, largest, counts, zeros = (one.copy() for one in self)
        with np.errstate(all="ignore"):
            for at, numbers in enumerate(columns):
                terms = numbers if np.isfinite(numbers.sum()) else numbers[np.isfinite(numbers)]
                sums[at] += terms.sum()
                largest[at] = max(largest[at], terms.max(initial=0), -terms.min(initial=0))
                counts[at] += len(terms)
                zeros[at] += np.count_nonzero(terms == 0)
        return _Terms(sums, largest, counts, zeros)

    def count_sums(self, row: Array, fewest_terms: int) -> int:
        """How many of the row's numbers are sums, and hardly by chance. 0 if most are neither sums nor means.

        By chance, a number is often the sum of very few terms, of terms as large as itself, or if it has one digit.
        In a series that doubles, each is nearly the sum of those before it.
        """
        is_sum = np.isclose(row, self.sums, _ROUNDING, 0)
        if 2 * np.count_nonzero(is_sum | self._is_mean(row)) < np.count_nonzero(~np.isnan(row)):
            return 0
        is_sum &= (np.abs(row) > 1.01 * self.largest) & (self.counts - self.zeros >= fewest_terms)
        is_sum &= (row == self.sums) | (np.abs(row) != 2 * self.largest)
        return int(np.count_nonzero(is_sum & ~np.isin(np.abs(row), range(10))))

    def are_means(self, row: Array) -> bool:
        return bool(0 < np.count_nonzero(self._is_mean(row)) == np.count_nonzero(~np.isnan(row)))

    def _is_mean(self, row: Array) -> Array:
        return np.isclose(row, self.sums / np.maximum(self.counts, 1), 10 * _ROUNDING, 0)


class Footer:
    """Is shown each block that has been passed on as data, and then finds the footer in the last."""

    def __init__(self, sample: DataSample, width: int, delimiter: str | None) -> None:
        self._sample = sample
        self._positions = [at for at, kind in sample.kinds.items() if kind == "number" and at < width]
        self._decimal = sample.decimal() or ("," if delimiter == ";" else ".")
        self._earlier = _Terms(*np.zeros((4, len(self._positions))))

    def add(self, block: Block) -> None:
        self._earlier = self._earlier.plus(self._numbers(block))

    def rows(self, block: Block) -> list[int]:
        """The footer's rows in the file's last block, whose first row is data."""
        start = self._notes_start(block)
        return [*self._totals(block, start), *range(start, len(block.lines))]

    def _notes_start(self, block: Block) -> int:
        """Notes hold no value of a number or date column.

        Their first row shows two of three signs: an empty line above it, a remark, and one cell that is no row.
        """
        start = end = len(block.lines)
        has_remark = False
        for at in reversed(range(max(1, end - FOOTER_ROWS), end)):
            row = _text_row(block, at)
            filled = non_blank(row.cells)
            if not filled:
                continue
            matches, mismatches = self._sample.compare(row)
            is_short = row.line in block.short and block.lines[0] not in block.short
            is_remark = not _PLAIN_VALUE.fullmatch(filled[0])
            is_lone = len(filled) == 1 or (len(filled) == 2 < len(row.cells) and filled[0].endswith(":"))
            if is_lone and is_remark and (len(filled) == 2 or (is_short and filled[0].startswith("("))):
                matches = 0  # as in `Rows:,150` and `(150 rows)`
            elif kind_of(filled[0]) != "word":
                break
            if matches or _begins_table(block, row):
                break
            is_odd = is_short or row.line in block.long or (is_lone and len(row.cells) > 1)
            if not mismatches and (not is_odd or _holds_remarks(block, row.cells.index(filled[0]), at)):
                break
            is_misfit = is_lone and (is_short or mismatches > 0)
            has_remark |= is_remark
            if (is_remark and is_misfit) or (_is_below_empty_line(block, at) and (has_remark or is_misfit)):
                start = at
        return start

    def _totals(self, block: Block, end: int) -> list[int]:
        """The row above `end` whose numbers are the sums of those above it, and a row of their means next to it."""
        first, columns = max(1, end - FOOTER_ROWS), self._numbers(block)
        if first >= end or not columns:
            return []
        start = self._earlier.plus(numbers[:first] for numbers in columns)
        rows = np.array([numbers[first:end] for numbers in columns]).T  # [rows, columns]

        def is_means(at: int, terms: _Terms) -> bool:
            return at < end and terms.are_means(rows[at - first]) and _has_label(block, at)

        for at, top in (first + _running_sums(rows, start.sums)).tolist():
            terms = start.plus(rows[: top - first].T)
            # A total is near the end. It has a label, which is surest where a number belongs, or else two sums.
            is_sure = at + 1 == end and self._sample.compare(_text_row(block, at))[1] > 0
            sums = terms.count_sums(rows[at - first], 2 if is_sure else max(3, 2 * (end - at - 1)))
            if (sums > 1 or (sums and _has_label(block, at))) and (top == at or is_means(top, terms)):
                return list(range(top, at + 2 if is_means(at + 1, terms) else at + 1))
        return []

    def _numbers(self, block: Block) -> list[Array]:
        return [self._read(block.columns[at]) for at in self._positions]

    def _read(self, cells: Cells) -> Array:
        """NaN for any cell that is no number."""
        numbers = np.full(len(cells), np.nan) if cells.numbers is None else cells.numbers
        if cells.text is None:
            return numbers
        read = cells.floats if self._decimal == "." else None
        if read is None:
            unit = next((one.unit for one in cells.number_formats.numerals if one and one.unit), None)
            read = read_numbers(
                cells.text, cells.number_formats, Reading(decimal=self._decimal, thousands=True, unit=unit)
            )
        return read if cells.numbers is None else np.where(np.isnan(numbers), read, numbers)


def unreadable_rows(block: Block, footer: Sequence[int], typed: Collection[int]) -> list[int]:
    """The footer's last rows, as far as they cannot be records. Leaving these out moves no other row.

    `typed` are the columns in which a model reads numbers, dates or booleans.
    """
    end = len(block.lines)
    while end - 1 in footer:
        row = _text_row(block, end - 1)
        text = " ".join(non_blank(row.cells))
        is_apart = _is_below_empty_line(block, footer[0]) or not any(map(str.isalnum, text))
        has_stray = any(kind_of(row.cells[at]) == "word" for at in typed)
        is_unreadable = has_stray or (is_apart and _has_other_width(block, row))
        if not is_unreadable or (len(non_blank(row.cells)) == 1 and _PLAIN_VALUE.fullmatch(text)):
            break
        end -= 1
    return list(range(end, len(block.lines)))


def _running_sums(rows: Array, start: Array) -> Array:
    """[pairs, 2]: a row with a number that is the sum above the second row, which is itself or the one before."""
    with np.errstate(all="ignore"):
        sums = np.nancumsum(np.vstack([start, rows[:-1]]), axis=0)
        is_sum = (np.isclose(rows[:, None], sums[None], _ROUNDING, 0) & (sums != 0)).any(axis=2)
    return np.argwhere(np.triu(np.tril(is_sum), -1))


def _text_row(block: Block, row: int) -> TextRow:
    return TextRow(int(block.lines[row]), block.texts(row))


def _has_label(block: Block, row: int) -> bool:
    """Whether it has one word, which no other row has; or none, and a gap where the first row has a value."""
    cells = block.texts(row, SAMPLED_COLUMNS)
    if words := [at for at, cell in enumerate(cells) if kind_of(cell) == "word"]:
        return len(words) == 1 and is_unique(block.columns[words[0]], cells[words[0]])
    return any(first and not cell for cell, first in zip(cells, block.texts(0, SAMPLED_COLUMNS), strict=True))


def _has_other_width(block: Block, row: TextRow) -> bool:
    return row.line in block.short or row.line in block.long


def _begins_table(block: Block, row: TextRow) -> bool:
    """Three overlong lines of equal width. Commas in notes make lines too long as well, but seldom equally."""
    return row.line in block.long and block.long[row.line] == block.long.get(row.line + 1) == block.long.get(
        row.line + 2
    )


def _is_below_empty_line(block: Block, row: int) -> bool:
    """In a file that does not have one above every row."""
    return not any(block.texts(row - 1)) or (block.follows_empty_line(row) and not block.follows_empty_line(row - 1))


def _holds_remarks(block: Block, column: int, end: int) -> bool:
    """Whether a column is free text, judged by its first rows."""
    cells = non_blank([cell_text(block.columns[column].at(row)) for row in range(min(end, 9))])
    return 2 * sum(cell.count(" ") >= 3 for cell in cells) > len(cells)
