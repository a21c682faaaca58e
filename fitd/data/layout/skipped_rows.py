"""Rows below the header that are not data: notes and totals at the end, and the header repeated."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow.compute as pc

from fitd.columns import Array
from fitd.data.layout.header import TableLayout
from fitd.data.layout.rows import Block, kind_of, non_blank

FOOTER_ROWS = 50  # at most
_TOTAL = re.compile(r"(?:grand |sub)?(?:total[se]?|totaal|sum(?:me|a)?|somme|gesamt|итого|всего|合计|合計)\W*", re.I)
_STATISTIC = re.compile(r"(?:average|avg|mean|median|min|max|count|sd|std)\W*", re.I)
_NOTE = re.compile(r"[#*©]|//|[^\W\d][\w ]{0,40}:(?: |$)|\(?\d+ (?:rows?|records?)")


def footer_start(block: Block, kinds: Mapping[int, str], first: int) -> int:
    """The footer's first row, from `first` on; the block's length if there is none."""
    start = end = len(block.lines)
    for row in reversed(range(max(first, end - FOOTER_ROWS), end)):
        is_footer = _is_footer(block, row, kinds)
        if is_footer is False:
            break
        if is_footer:  # Doubtful rows belong to the footer only if a certain one is above them.
            start = row
    return end if any(_begins_wider_table(block, row) for row in range(start, end)) else start


def _begins_wider_table(block: Block, row: int) -> bool:
    """Three overlong lines of equal width. Commas in notes make lines too long as well, but seldom equally."""
    line = int(block.lines[row])
    is_even = line in block.long and block.long[line] == block.long.get(line + 1) == block.long.get(line + 2)
    return is_even and not _NOTE.match(block.texts(row, 1)[0])


def _is_footer(block: Block, row: int, kinds: Mapping[int, str]) -> bool | None:
    """True for a note or a total, False for data, None for a row that could be either."""
    cells, line = block.texts(row), int(block.lines[row])
    filled = {at: cell for at, cell in enumerate(cells) if cell}
    if not filled:
        return None
    at, first_cell = next(iter(filled.items()))
    if len(filled) > 1 and (_TOTAL.fullmatch(first_cell) or _STATISTIC.fullmatch(first_cell)):
        if any(kind_of(cell) == "word" for cell in list(filled.values())[1:]):
            return False
        if len(pc.indices_nonzero(pc.equal(block.columns[at].text, first_cell))) > 1:
            return False  # an ordinary category
        return True if _TOTAL.fullmatch(first_cell) or at in kinds or _follows_empty_line(block, row) else None
    is_note = bool(_NOTE.match(first_cell))
    if first_cell == "```" or (is_note and first_cell.endswith(":") and len(filled) <= 2 < len(cells)):
        return True
    is_wide = len(filled) > max(1, len(cells) // 3) and line not in block.long
    if at or is_wide or kind_of(first_cell) not in ("word", "number" if is_note else "word"):
        return False
    if not is_note and any(kind_of(filled.get(column, "")) == kind for column, kind in kinds.items()):
        return False
    if is_note or _follows_empty_line(block, row):
        return len(cells) > 1 or bool(kinds)
    is_prose = len(cells) > 1 and first_cell.count(" ") >= 3 and (0 in kinds or line in block.short)
    return True if is_prose and line not in block.long else None


def _follows_empty_line(block: Block, row: int) -> bool:
    """An empty line is above it, in a file that does not have one above every row."""
    lines = block.lines[max(row - 2, 0) : row + 1].tolist()
    return row > 0 and lines[-1] > lines[-2] + 1 and (row < 2 or lines[1] == lines[0] + 1)


def repeated_headings(block: Block, header: Sequence[str], layout: TableLayout) -> Array:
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
