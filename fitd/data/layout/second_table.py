"""Refuses a file that holds two tables, one below the other. A row that could be data starts none."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow.compute as pc

from fitd.columns import Array
from fitd.data.layout.rows import SAMPLED_COLUMNS, Block, TextRow, are_names, is_unique, kind_of, non_blank
from fitd.data.parsing.cells import Cells
from fitd.data.parsing.names import name_key
from fitd.data.parsing.vectorized import bytes_of
from fitd.errors import InvalidInput, listed

_EXAMINED_ROWS = 30  # At most so many candidates of each kind are examined in a block.
_FEWEST_ROWS = 2  # below a row of names, to make a table among the titles
_FEWEST_FACTS = 10  # Rows of words, or of one word and one number, need more: facts such as `Rows,150` look the same.
_NAME = re.compile(r"[^\W\d]+(?: [^\W\d]+){0,3}")  # no code, address or sentence
_YEAR = re.compile("(?:19|20)[0-9]{2}")


def check_titles(above: Sequence[TextRow], header: TextRow) -> None:
    """Refuses a table among the rows above the header, which would be skipped as titles."""
    kinds = [[kind_of(cell) for cell in non_blank(row.cells[:SAMPLED_COLUMNS])] for row in above]
    for at, row in enumerate(above[:-1]):
        first = kinds[at + 1]
        words = first.count("word")
        count = _FEWEST_FACTS if words == len(first) or (words, len(first)) == (1, 2) else _FEWEST_ROWS
        is_as_wide = len(first) - len(kinds[at]) in (0, 1)  # Row numbers have no name.
        if is_as_wide and kinds[at + 1 : at + 1 + count] == [first] * count and are_names(non_blank(row.cells)):
            raise _second_table(header.line, header.cells)


def check_one_table(block: Block, header: Sequence[str], kinds: Mapping[int, str], *, is_ragged: bool) -> None:
    """Refuses another header among the rows."""
    gaps = np.flatnonzero(np.diff(block.lines) > 1) + 1
    some = gaps[:_EXAMINED_ROWS].tolist() if 2 * len(gaps) < len(block.lines) else []
    after_empty = [row for row in some if block.follows_empty_line(row)]
    numbers = sorted((at for at in kinds if at < len(block.columns)), key=lambda at: kinds[at] != "number")[:3]
    lettered = np.flatnonzero(
        sum(_starts_with_letter(block.columns[at]) for at in numbers) > np.full(1, len(numbers) > 1)
    )
    for row in sorted({*after_empty, *(row + 1 for row in after_empty), *lettered[:_EXAMINED_ROWS].tolist()}):
        if row + 1 >= len(block.lines):
            break
        cells = block.texts(row, SAMPLED_COLUMNS)
        if row in after_empty or (row - 1 in after_empty and len(non_blank(block.texts(row - 1))) == 1):
            end = next((later for later in after_empty if later > row), len(block.lines))
            is_second = _heads_paragraph(block, row, end, kinds) or (not is_ragged and _changes_width(block, row))
        else:
            is_second = _has_new_names(block, row) and _moves_columns(block, row, header)
        if is_second:
            raise _second_table(int(block.lines[row]), cells)


def _has_new_names(block: Block, row: int) -> bool:
    """Words that differ, leave no gap and do not recur in their columns. Row numbers have no name."""
    cells = block.texts(row, SAMPLED_COLUMNS)
    names, lower = non_blank(cells), block.texts(row + 1, SAMPLED_COLUMNS)
    if not are_names(names) or any(below and not cell for cell, below in zip(cells[1:], lower[1:], strict=True)):
        return False
    return all(is_unique(column, cell) for column, cell in zip(block.columns, cells, strict=False) if cell)


def _moves_columns(block: Block, row: int, header: Sequence[str]) -> bool:
    """Whether the row holds one of the header's names, or a column holds another kind of cell below it than above."""
    if set(map(name_key, non_blank(block.texts(row)))).intersection(map(name_key, header)):
        return True
    near = [block.texts(at, SAMPLED_COLUMNS) for at in range(max(row - 2, 0), min(row + 3, len(block.lines)))]
    columns = [list(map(kind_of, cells)) for cells in zip(*near, strict=True)]
    return any(len(one) == 5 and None not in one and one[0] == one[1] != one[3] == one[4] for one in columns)


def _heads_paragraph(block: Block, row: int, end: int, kinds: Mapping[int, str]) -> bool:
    """Whether a row below an empty line is the header of the rows up to `end`."""
    upper, cells, lower = (block.texts(at, SAMPLED_COLUMNS) for at in (row - 1, row, row + 1))
    if not _has_new_names(block, row):
        years = {int(cell) for cell in cells if _YEAR.fullmatch(cell)}
        return any(year + 1 in years for year in years) and not any(map(_YEAR.fullmatch, upper + lower))
    if any(cells[at] for at in kinds if at < len(cells)):
        return True
    # Among words, only the columns' values tell: another table shares none with this one.
    texts = [pc.utf8_trim_whitespace(one.text) for one, cell in zip(block.columns, cells, strict=False) if cell]
    shares_values = any(pc.any(pc.is_in(text[row:end], text[:row], skip_nulls=True)).as_py() for text in texts)
    return end > row + 1 and not shares_values and all(map(_NAME.fullmatch, non_blank(cells)))


def _changes_width(block: Block, row: int) -> bool:
    """Whether it and the next are the first lines that are too short, or are too long by as much."""
    line, next_line = block.lines[row : row + 2].tolist()
    is_narrower = {line, next_line} <= set(sorted(block.short)[:3]) and len(non_blank(block.texts(row))) > 1
    return is_narrower or (line in block.long and block.long[line] == block.long.get(next_line))


def _second_table(line: int, header: Sequence[str]) -> InvalidInput:
    return InvalidInput(
        f"Line {line} looks like the start of a second table ({listed(non_blank(header), 3)}); choose the lines to "
        "read with the options `skip_rows` and `last_line`.",
        code="second_table",
    )


def _starts_with_letter(column: Cells) -> Array:
    is_letter = np.zeros(len(column), np.int8)
    if column.text is not None and column.text.null_count < len(column):
        offsets, data = bytes_of(column.text)
        is_letter[:] = (data.take(offsets[:-1], mode="clip") >= ord("A")) & (np.diff(offsets) > 0)
    return is_letter
