"""Tables that stand one below the other: files that were joined, and unrelated tables, which are refused."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow.compute as pc

from fitd.columns import Array
from fitd.data.layout.block import Block
from fitd.data.layout.body import Row, are_names, kind_of, non_blank
from fitd.data.layout.layout import Layout
from fitd.data.layout.titles import hold_table
from fitd.data.parsing.cells import Cells
from fitd.data.parsing.strings import Strings, bytes_of
from fitd.errors import InvalidInput, listed

_JUDGED_ROWS = 30  # of each sort, in a block
_JUDGED_COLUMNS = 40
_YEAR = re.compile("(?:19|20)[0-9]{2}")
_SIGNS_OF_DATA = [re.compile(sign) for sign in ("@", "[0-9].*[0-9]", r"(?:\S+ ){4}")]  # addresses, codes, sentences


def repeated_headings(block: Block, header: Sequence[str], layout: Layout) -> Array:
    """The rows that repeat the header, and the titles and units around them."""
    repeats = block.rows_equal_to(header).tolist()
    found = set(repeats)
    for at in repeats if layout.above or layout.units else ():
        for step, headings in ((-1, layout.above[::-1]), (1, layout.units)):
            for row, heading in zip(
                range(at + step, -1 if step < 0 else len(block.lines), step), headings, strict=False
            ):
                cells = block.texts(row)
                own = [cell.lstrip('\ufeff"').rstrip('"') for cell in cells if cell]
                first = non_blank(heading.cells)
                has_values = any(kind_of(cells[at]) == kind for at, kind in layout.kinds.items() if at < len(cells))
                is_same = own[:2] == first[:2]
                if not is_same and (has_values or len(own) != len(first[: len(cells)]) or len(own) == len(cells)):
                    break
                found.add(row)
    return np.array(sorted(found), int)


def check_titles(above: Sequence[Row], header: Row) -> None:
    """What stands above the header must not be a table itself."""
    if hold_table(above, header):
        raise _second_table(header.line, header.cells)


def check_one_table(block: Block, kinds: Mapping[int, str], *, is_ragged: bool) -> None:
    """Refuses another header: below an empty line, or with several names where numbers or dates belong."""
    apart, first_short = _rows_apart(block), set(sorted(block.short)[:3])
    numbers = sorted((at for at in kinds if at < len(block.columns)), key=lambda at: kinds[at] != "number")[:3]
    lettered = np.flatnonzero(sum(_starts_with_letter(block.columns[at]) for at in numbers) > np.ones(1))
    for row in sorted({*apart, *(row + 1 for row in apart), *lettered[:_JUDGED_ROWS].tolist()}):
        if row + 1 >= len(block.lines):
            break
        cells = block.texts(row, _JUDGED_COLUMNS)
        line, next_line = block.lines[row : row + 2].tolist()
        has_names = are_names(non_blank(cells))
        clashes = has_names and sum(_is_unique(block.columns[at], cells[at]) for at in kinds if at < len(cells))
        is_second = clashes > 1
        if row in apart or (row - 1 in apart and len(non_blank(block.texts(row - 1))) == 1):  # It may have a title.
            upper, lower = block.texts(row - 1, _JUDGED_COLUMNS), block.texts(row + 1, _JUDGED_COLUMNS)
            is_narrower = not is_ragged and len(non_blank(cells)) > 1 and {line, next_line} <= first_short
            is_wider = not is_ragged and line in block.long and block.long[line] == block.long.get(next_line)
            gains_numbers = has_names and not kinds and "number" in set(map(kind_of, lower)) - set(map(kind_of, upper))
            has_years = _counts_years(cells) and not any(map(_YEAR.fullmatch, upper + lower))
            end = next((later for later in apart if later > row), len(block.lines))
            is_new = has_names and not (_only_lacks_values(cells, lower, kinds) or _goes_on(block, row, end))
            is_second = clashes > 0 or is_narrower or is_wider or gains_numbers or has_years or is_new
        if is_second:
            raise _second_table(line, cells)


def _rows_apart(block: Block) -> list[int]:
    """Those below an empty line, unless most are. A cell with line breaks leaves a gap too."""
    rows = np.flatnonzero(np.diff(block.lines) > 1) + 1
    some = rows[:_JUDGED_ROWS].tolist() if 2 * len(rows) < len(block.lines) else []
    return [row for row in some if not any("\n" in str(cells.at(row - 1)) for cells in block.columns[:1000])]


def _goes_on(block: Block, row: int, end: int) -> bool:
    """Whether a row of words is data, and heads none of the rows up to `end`."""
    cells, firsts = block.texts(row, _JUDGED_COLUMNS), block.texts(0, _JUDGED_COLUMNS)
    for column, cell, first in zip(block.columns, cells, firsts, strict=False):
        if cell:
            text = pc.utf8_trim_whitespace(column.text)[:end]
            is_built_alike = any(sign.search(cell) and sign.search(first) for sign in _SIGNS_OF_DATA)
            if is_built_alike or not _is_unique(Cells(text), cell) or _share_a_category(text[:row], text[row:]):
                return True
    return end == row + 1


def _share_a_category(above: Strings, below: Strings) -> bool:
    """Whether a word that recurs above comes again below."""
    shared = pc.value_counts(above.filter(pc.is_in(above, below, skip_nulls=True)))
    recurring = shared.field("values").filter(pc.greater(shared.field("counts"), 1))
    return "word" in map(kind_of, recurring[:_JUDGED_ROWS].to_pylist())


def _only_lacks_values(cells: Sequence[str], lower: Sequence[str], kinds: Mapping[int, str]) -> bool:
    """Whether the next row has a number or date where this has nothing. A header is blank only above row numbers."""
    return any(not cells[at] and kind_of(lower[at]) == kind for at, kind in kinds.items() if 0 < at < len(cells))


def _counts_years(cells: Sequence[str]) -> bool:
    years = {int(cell) for cell in cells if _YEAR.fullmatch(cell)}
    return any(year + 1 in years for year in years)


def _second_table(line: int, header: Sequence[str]) -> InvalidInput:
    return InvalidInput(
        f"Line {line} looks like the start of a second table ({listed(non_blank(header), 3)}); choose the lines to "
        "read with the options `skip_rows` and `last_line`.",
        code="second_table",
    )


def _is_unique(column: Cells, word: str) -> bool:
    """A word that recurs among numbers, such as `refused`, is a marker and no name."""
    return bool(word) and len(pc.indices_nonzero(pc.equal(column.text, word))) <= 1


def _starts_with_letter(column: Cells) -> Array:
    is_letter = np.zeros(len(column), np.int8)
    if column.text is not None and column.text.null_count < len(column):
        offsets, data = bytes_of(column.text)
        is_letter[:] = (data.take(offsets[:-1], mode="clip") >= ord("A")) & (np.diff(offsets) > 0)
    return is_letter
