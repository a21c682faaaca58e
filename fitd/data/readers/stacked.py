"""Tables that stand one below the other: files that were joined, and unrelated tables, which are refused."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow.compute as pc

from fitd.columns import Array
from fitd.data.cells import Cells
from fitd.data.readers.block import Block
from fitd.data.readers.body import Body, Row, are_names, kind_of
from fitd.data.readers.layout import Layout
from fitd.data.strings import bytes_of
from fitd.errors import InvalidInput, listed

_JUDGED_ROWS = 30  # of each sort, in a block
_JUDGED_COLUMNS = 40
_FEWEST_ROWS = 3  # below a header, to be a table and not a few facts about one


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
                first = [cell.strip() for cell in heading.cells if cell.strip()]
                has_values = any(kind_of(cells[at]) == kind for at, kind in layout.kinds.items() if at < len(cells))
                is_same = own[:2] == first[:2]
                if not is_same and (has_values or len(own) != len(first[: len(cells)]) or len(own) == len(cells)):
                    break
                found.add(row)
    return np.array(sorted(found), int)


def check_titles(above: Sequence[Row], header: Row) -> None:
    """What stands above the header must not be a table itself."""
    for at, row in enumerate(above[:-_FEWEST_ROWS]):
        below = above[at + 1 : at + 1 + _FEWEST_ROWS]
        if are_names(_filled(row.cells)) and (body := Body(below)).kinds and body.count(row)[1]:
            is_wide = len(_filled(row.cells)) > 2 or not any(body.count(one)[1] for one in above[at + 1 : -1])
            if is_wide and all(body.count(one)[0] and not body.count(one)[1] for one in below):
                raise _second_table(header.line, header.cells)


def check_one_table(block: Block, kinds: Mapping[int, str]) -> None:
    """Refuses another header: below an empty line, or with several names where numbers or dates belong."""
    apart = np.flatnonzero(np.diff(block.lines) > 1)[:_JUDGED_ROWS] + 1
    numbers = sorted((at for at in kinds if at < len(block.columns)), key=lambda at: kinds[at] != "number")[:3]
    lettered = np.flatnonzero(sum(_starts_with_letter(block.columns[at]) for at in numbers) > np.ones(1))
    suspects = np.union1d([*apart, *(apart + 1)], lettered[:_JUDGED_ROWS]).astype(int)
    for row in suspects[suspects < len(block.lines) - 1].tolist():
        if not are_names(_filled(cells := block.texts(row, _JUDGED_COLUMNS))):
            continue
        below = block.texts(row + 1, _JUDGED_COLUMNS)
        clashes = sum(_is_unique(block.columns[at], cells[at]) for at in kinds if at < len(cells))
        is_retyped = row > 0 and any(
            name and kind_of(upper) == "word" and kind_of(lower) in ("number", "datetime")
            for upper, name, lower in zip(block.texts(row - 1, _JUDGED_COLUMNS), cells, below, strict=True)
        )
        is_titled = row - 1 in apart and len(_filled(block.texts(row - 1, _JUDGED_COLUMNS))) == 1
        if clashes > 1 or ((row in apart or is_titled) and (clashes or (is_retyped and not kinds))):
            raise _second_table(int(block.lines[row]), cells)


def _second_table(line: int, header: Sequence[str]) -> InvalidInput:
    return InvalidInput(
        f"Line {line} looks like the header of a second table ({listed(_filled(header), 3)}); choose the lines to read "
        "with the options `skip_rows` and `last_line`.",
        code="second_table",
    )


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _is_unique(column: Cells, word: str) -> bool:
    """A word that recurs among numbers, such as `refused`, is a marker and no name."""
    return bool(word) and len(pc.indices_nonzero(pc.equal(column.text, word))) <= 1


def _starts_with_letter(column: Cells) -> Array:
    is_letter = np.zeros(len(column), np.int8)
    if column.text is not None and column.text.null_count < len(column):
        offsets, data = bytes_of(column.text)
        is_letter[:] = (data.take(offsets[:-1], mode="clip") >= ord("A")) & (np.diff(offsets) > 0)
    return is_letter
