"""Refuses a file that holds two tables, one below the other. Titles and key-value lines are not a table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np
import pyarrow.compute as pc

from fitd.columns import Array
from fitd.data.layout.header import DataSample
from fitd.data.layout.rows import SAMPLED_COLUMNS, Block, TextRow, are_names, kind_of, non_blank
from fitd.data.parsing.cells import Cells
from fitd.data.parsing.vectorized import Strings, bytes_of
from fitd.errors import InvalidInput, listed

_EXAMINED_ROWS = 30  # At most so many candidates of each kind are examined in a block.
_YEAR = re.compile("(?:19|20)[0-9]{2}")
_SIGNS_OF_DATA = [re.compile(sign) for sign in ("@", "[0-9].*[0-9]", r"(?:\S+ ){4}")]  # addresses, codes, sentences
_SURE_ROWS = 3  # So many rows of data below a row of names are a table, whatever surrounds them.
_SURE_PAIRS = 10  # Rows of one word and one number need more, since key-value lines look the same.
_KEY_HEADINGS = {"parameter", "setting", "property", "attribute", "field", "key"}
# Words that say what a value is, as in `Teacher,Mrs Green`, and are seldom values themselves.
_PLACE_AND_QUERY_KEYS = """
    lat latitude lon longitude elevation altitude station site device model serial version operator rows records
    samples points channels interval rate frequency gain offset date year created start end number count source author
    by title report account file unit units description note notes comment comments dataset company department project
    period currency status filter filters from to
"""
_OTHER_KEYS = """
    name id code type category class group level reference ref label subject topic language format mode method
    time timezone duration day week month quarter term terms season session trial run batch lot step
    address city town country region state county district location place room branch store office organisation
    organization institution school course team owner user contact email phone manager teacher instructor researcher
    analyst technician inspector supervisor employee customer client supplier vendor patient participant age sex gender
    bank iban balance total amount price cost sales revenue profit budget tax interest principal invoice order quantity
    symbol ticker exchange sector product item value score indicator variable measure scenario responses completed
    experiment test sample specimen material medium organism protocol instrument sensor channel software application
    temperature pressure humidity volume mass weight height width length depth thickness diameter area size speed
    voltage wavelength resolution range scale months days years
    firma kunde konto datum zeitraum abteilung bearbeiter ort projekt einheit quelle saldo
    nom société ville pays compte période responsable projet unité solde
    nombre empresa cliente cuenta fecha periodo ciudad país moneda unidad fuente
"""


def check_titles(above: Sequence[TextRow], header: TextRow) -> None:
    """Refuses a table among the rows above the header, which would be skipped as titles."""
    if _contain_table(above, header):
        raise _second_table(header.line, header.cells)


def check_one_table(block: Block, kinds: Mapping[int, str], *, is_ragged: bool) -> None:
    """Refuses another header: below an empty line, or with several names where numbers or dates belong."""
    after_empty, first_short = _rows_after_empty_line(block), set(sorted(block.short)[:3])
    numbers = sorted((at for at in kinds if at < len(block.columns)), key=lambda at: kinds[at] != "number")[:3]
    lettered = np.flatnonzero(sum(_starts_with_letter(block.columns[at]) for at in numbers) > np.ones(1))
    for row in sorted({*after_empty, *(row + 1 for row in after_empty), *lettered[:_EXAMINED_ROWS].tolist()}):
        if row + 1 >= len(block.lines):
            break
        cells = block.texts(row, SAMPLED_COLUMNS)
        line, next_line = block.lines[row : row + 2].tolist()
        has_names = are_names(non_blank(cells))
        mismatches = has_names and sum(_is_unique(block.columns[at], cells[at]) for at in kinds if at < len(cells))
        is_second = mismatches > 1
        is_below_title = row - 1 in after_empty and len(non_blank(block.texts(row - 1))) == 1
        if row in after_empty or is_below_title:
            upper, lower = block.texts(row - 1, SAMPLED_COLUMNS), block.texts(row + 1, SAMPLED_COLUMNS)
            is_narrower = not is_ragged and len(non_blank(cells)) > 1 and {line, next_line} <= first_short
            is_wider = not is_ragged and line in block.long and block.long[line] == block.long.get(next_line)
            gains_numbers = has_names and not kinds and "number" in set(map(kind_of, lower)) - set(map(kind_of, upper))
            has_years = _has_consecutive_years(cells) and not any(map(_YEAR.fullmatch, upper + lower))
            end = next((later for later in after_empty if later > row), len(block.lines))
            is_new = has_names and not (_only_lacks_values(cells, lower, kinds) or _continues_table(block, row, end))
            is_second = mismatches > 0 or is_narrower or is_wider or gains_numbers or has_years or is_new
        if is_second:
            raise _second_table(line, cells)


def _rows_after_empty_line(block: Block) -> list[int]:
    """Empty if most rows follow one. A cell with line breaks skips line numbers too, and does not count."""
    rows = np.flatnonzero(np.diff(block.lines) > 1) + 1
    some = rows[:_EXAMINED_ROWS].tolist() if 2 * len(rows) < len(block.lines) else []
    return [row for row in some if not any("\n" in str(cells.at(row - 1)) for cells in block.columns[:1000])]


def _continues_table(block: Block, row: int, end: int) -> bool:
    """Whether a row of words continues the table, rather than being the header of the rows up to `end`."""
    cells, firsts = block.texts(row, SAMPLED_COLUMNS), block.texts(0, SAMPLED_COLUMNS)
    for column, cell, first in zip(block.columns, cells, firsts, strict=False):
        if cell:
            text = pc.utf8_trim_whitespace(column.text)[:end]
            looks_alike = any(sign.search(cell) and sign.search(first) for sign in _SIGNS_OF_DATA)
            if looks_alike or not _is_unique(Cells(text), cell) or _share_a_category(text[:row], text[row:]):
                return True
    return end == row + 1


def _share_a_category(above: Strings, below: Strings) -> bool:
    """Whether a word that recurs above comes again below."""
    shared = pc.value_counts(above.filter(pc.is_in(above, below, skip_nulls=True)))
    recurring = shared.field("values").filter(pc.greater(shared.field("counts"), 1))
    return "word" in map(kind_of, recurring[:_EXAMINED_ROWS].to_pylist())


def _only_lacks_values(cells: Sequence[str], lower: Sequence[str], kinds: Mapping[int, str]) -> bool:
    """Whether the next row has a number or date where this has nothing. A header is blank only above row numbers."""
    return any(not cells[at] and kind_of(lower[at]) == kind for at, kind in kinds.items() if 0 < at < len(cells))


def _has_consecutive_years(cells: Sequence[str]) -> bool:
    years = {int(cell) for cell in cells if _YEAR.fullmatch(cell)}
    return any(year + 1 in years for year in years)


def _second_table(line: int, header: Sequence[str]) -> InvalidInput:
    return InvalidInput(
        f"Line {line} looks like the start of a second table ({listed(non_blank(header), 3)}); choose the lines to "
        "read with the options `skip_rows` and `last_line`.",
        code="second_table",
    )


def _is_unique(column: Cells, word: str) -> bool:
    """A word that recurs among numbers, such as `refused`, is a placeholder, not a column name."""
    return bool(word) and len(pc.indices_nonzero(pc.equal(column.text, word))) <= 1


def _starts_with_letter(column: Cells) -> Array:
    is_letter = np.zeros(len(column), np.int8)
    if column.text is not None and column.text.null_count < len(column):
        offsets, data = bytes_of(column.text)
        is_letter[:] = (data.take(offsets[:-1], mode="clip") >= ord("A")) & (np.diff(offsets) > 0)
    return is_letter


def _contain_table(above: Sequence[TextRow], header: TextRow) -> bool:
    return any(_begins_long_table(above[at:]) for at in range(len(above))) or any(
        _is_short_table(rows, is_separate=rows[-1].line + 1 < header.line)
        for rows in _paragraphs(above)
        if len(rows) > 1
    )


def _begins_long_table(rows: Sequence[TextRow]) -> bool:
    names, below = non_blank(rows[0].cells), rows[1 : 1 + _SURE_ROWS]
    if len(below) < _SURE_ROWS or not are_names(names) or not (sample := DataSample(below)).compare(rows[0])[1]:
        return False
    count = _SURE_ROWS if len(names) > 2 or len(sample.kinds) > 1 else _SURE_PAIRS
    return len(rows) > count and all(
        matches and not mismatches for matches, mismatches in map(sample.compare, rows[1 : 1 + count])
    )


def _paragraphs(rows: Sequence[TextRow]) -> Iterator[list[TextRow]]:
    """Runs of rows between empty lines and titles."""
    wide = [row for row in rows if len(non_blank(row.cells)) > 1]
    for _, run in groupby(enumerate(wide), lambda pair: pair[1].line - pair[0]):
        yield [row for _, row in run]


def _is_short_table(rows: Sequence[TextRow], *, is_separate: bool) -> bool:
    """Names above columns of one kind each. Key-value lines can have that shape, and then only their words tell."""
    names, first_cells = non_blank(rows[0].cells), [non_blank(row.cells)[0] for row in rows]
    columns = [cells for cells in zip(*(row.cells for row in rows[1:]), strict=False) if any(cells)]
    kinds = [set(map(kind_of, cells)) - {None} for cells in columns]
    is_remark = any(cell.endswith(":") or cell.startswith("#") for cell in first_cells)
    if is_remark or not are_names(names) or len(columns) - len(names) not in (0, 1) or max(map(len, kinds)) > 1:
        return False
    are_words, are_pairs = set().union(*kinds) <= {"word"}, len(columns) == 2 and kinds[0] == {"word"}
    if len(rows) == 2:  # as a station or a query is described
        return is_separate and not (are_words or are_pairs or _is_place_or_query_key(" ".join(names)))
    if _are_key_values(names, first_cells) if are_pairs else are_words and all(map(_is_key, first_cells)):
        return False
    # Words right above the header may be its upper rows, and words with digits are spans of time or serial numbers.
    return not are_words or (is_separate and not (are_pairs and re.search("[0-9]", "".join(columns[1]))))


def _are_key_values(first_row: Sequence[str], first_cells: Sequence[str]) -> bool:
    """For two columns. A table has words such as `Teacher` in its first row, and key-value lines down the left."""
    if first_cells[0].lower() in _KEY_HEADINGS or any(map(_is_place_or_query_key, first_cells[1:])):
        return True
    keys = list(filter(_is_key, first_cells[1:]))
    if _is_key(first_row[1]):  # `Sales` may be one of a table's departments.
        return 2 * len(keys) > len(first_cells[1:])
    is_value = " " in first_row[1] or first_row[1].isupper()  # a proper name or a code
    return bool(keys or (is_value and _is_key(first_row[0])))


def _any_of(words: str) -> re.Pattern[str]:
    """Matches one of the words, or the bracket that opens a unit."""
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(words.split())})(?![^\W_])|\(", re.IGNORECASE)


_is_place_or_query_key = _any_of(_PLACE_AND_QUERY_KEYS).search
_is_key = _any_of(_PLACE_AND_QUERY_KEYS + _OTHER_KEYS).search
