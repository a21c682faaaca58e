"""Which character separates the cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from fitd.data import limits
from fitd.data.parsing.numbers import numeral
from fitd.data.parsing.words import is_missing, tidy

NO_DELIMITER = "\x1f"  # for a file of one column
_CANDIDATES = "\t;|,"  # A tie goes to the earlier: a comma is the likeliest to stand inside a cell.
_DECLARATION = re.compile(r'"?sep=([^"\n])"?\s*', re.IGNORECASE)  # the first line, for Excel
_SIGN_OF_A_BAD_CUT = re.compile(r'[\t;|"]')

csv.field_size_limit(limits.ROW_BYTES)


def split(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.strip(" \t\n").expandtabs(1) + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def declared(line: str) -> str | None:
    found = _DECLARATION.fullmatch(line)
    return found[1] if found else None


def find_delimiter(lines: Sequence[str]) -> str:
    lines = [line for line in lines if line.strip()]
    scores = {mark: _score(lines, mark) for mark in _CANDIDATES if any(mark in line for line in lines)}
    best = max(scores, key=scores.__getitem__, default=None)
    if best and scores[best] and not (best == "," and _is_one_column_of_numbers(lines)):
        return best
    return " " if _is_spaced(lines) else NO_DELIMITER


def _score(lines: Sequence[str], mark: str) -> float:
    """High if the rows are equally long and their cells look whole; 0 if the mark divides too few rows."""
    rows = _rows(lines, mark)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    width, count = max(widths.items(), key=lambda pair: pair[::-1])
    first = next(at for at, row in enumerate(rows) if len(row) > 1)
    if first and (widths.total() < 2 or (widths.total() <= 0.6 * (len(rows) - first))):
        return 0
    cells = [cell for row in rows[-5:] for cell in row[:20]]
    whole = sum(not _SIGN_OF_A_BAD_CUT.search(cell) for cell in cells) / len(cells)
    return (count + widths.total()) / len(rows) + whole + 0.01 * (width > 2 and mark != ",")


def _is_one_column_of_numbers(lines: Sequence[str]) -> bool:
    """A lone name above cells such as `1,5`."""
    cells = [tidy(line) for line in lines[1:]]
    return len(_rows(lines[:1], ",")[0]) == 1 and all(numeral(cell) or is_missing(cell) for cell in cells)


def _is_spaced(lines: Sequence[str]) -> bool:
    """Columns set apart by spaces, as instruments write them. Two words in each row may as well be names."""
    rows = _rows(lines, " ")
    body = rows[len(rows) // 2 :][:10]
    if len(rows) < 2 or len({len(row) for row in body}) > 1 or len(body[0]) < 2:
        return False
    numbers = sum(numeral(tidy(cell)) is not None for cell in body[0])
    return numbers > 0 and (len(rows[0]) == len(body[0]) or numbers > 2 or len(rows[0]) > 1 < numbers)


def _rows(lines: Sequence[str], mark: str) -> list[list[str]]:
    return [row for row in split(lines, mark) if row] or [[""]]
