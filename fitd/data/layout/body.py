"""Telling a header from data, by what the rows below it look like."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile
from statistics import median
from typing import NamedTuple

from fitd.data.parsing.dates import moments
from fitd.data.parsing.numbers import numeral
from fitd.data.parsing.words import BOOLEANS, is_missing, tidy

_SAMPLED_ROWS, _SAMPLED_COLUMNS = 9, 40
_UNIT = re.compile(
    r"[(\[].*[)\]]|[%‰$€£°].{0,3}|[kmcµunMG]?(?:m|g|s|l|L|W|Wh|V|A|Pa|Hz|J|N|mol|bar)[²³23]?(?:/.{1,8})?|USD|EUR|GBP|CHF"
    r"|units?|pcs|min|h|K|[dD]eg.*|ft|in|lbs?|ppm|rpm|mph|(?:year|month|day|hour|second)s?|count|[yYmMdD/.-]{6,}"
    r"|TS|RN|[vV]olts"  # as data loggers write them
)
_RULE = re.compile(r"\s*:?[-=+]{3,}:?\s*")
_SURVEY_HEADINGS = {"Response", "Open-Ended Response"}  # SurveyMonkey's second row


class Row(NamedTuple):
    line: int  # from 1
    cells: list[str]


def kind_of(cell: str) -> str | None:
    """None for a missing value."""
    text = tidy(cell)
    if is_missing(text):
        return None
    if numeral(text):
        return "number"
    return "datetime" if moments(text) else "boolean" if text.lower() in BOOLEANS else "word"


def non_blank(cells: Sequence[str]) -> list[str]:
    return list(filter(None, map(str.strip, cells)))


def are_names(cells: Sequence[str]) -> bool:
    """Several words, all different."""
    return len(set(cells)) == len(cells) > 1 and all(kind_of(cell) == "word" for cell in cells[:_SAMPLED_COLUMNS])


class Body:
    """What the table's rows look like, judged by some from the later half of its head."""

    def __init__(self, rows: Sequence[Row]) -> None:
        later = rows[len(rows) // 2 :]
        width = median(len(row.cells) for row in later)
        # Where files were joined, a wide title comes again.
        later = [row for row in later if len(row.cells) <= width or row.cells[0] != rows[0].cells[0]]
        self._rows = rows
        self._sample = [row.cells for row in later[:: max(1, len(later) // _SAMPLED_ROWS)]]
        self._used = {at for cells in self._sample for at, cell in enumerate(cells) if cell.strip()}
        self.kinds: dict[int, str] = {}
        for at in sorted(self._used)[:_SAMPLED_COLUMNS]:
            kinds = Counter(filter(None, map(kind_of, self._column(at))))
            kind = max(kinds, key=lambda kind: (kinds[kind], kind != "word"), default="word")
            if kind != "word":
                self.kinds[at] = kind

    def find_header(self, rows: Sequence[Row]) -> int | None:
        """The fullest row that is unlike the data and lies above it."""
        best, best_rank, data_rows = None, (0, 0), 0
        for at, row in enumerate(rows if self.kinds else ()):
            if not self.is_full(row) or (best is not None and _share_of_units(row) > 0.5):
                continue
            if best is not None and data_rows and rows[best].cells in (one.cells for one in rows[at : at + 2]):
                break  # The next of several files that were joined.
            if best is None and not data_rows and at + 2 < len(rows) and self._is_banner(row, rows[at + 1]):
                continue
            fits, clashes = self.count(row)
            filled = non_blank(row.cells)
            rank = (len(filled), len(set(filled)))
            if clashes > fits or self._is_series(row):
                follows_title = best is not None and (
                    self._is_title(rows[best], clashes) or rows[best].cells[0] == row.cells[0] == "#"
                )
                is_as_full = rank[0] >= best_rank[0] - 1
                if rank > best_rank or (is_as_full and (follows_title or _begins_block(rows, at))):
                    best, best_rank, data_rows = at, rank, 0
                    continue
            # Data, or a line such as "Rows,150". Only a fuller row, or one that is set apart, can still be the header.
            best_rank = max(best_rank, (rank[0], rank[0]))
            data_rows += fits > 0 and rank[0] > 2 * len(self._used) / 3
            if data_rows > (0 if best is not None and len(self._used) > 3 else 3):
                break
        return best

    def _is_banner(self, row: Row, below: Row) -> bool:
        """A logger's first line can be as wide as the header or wider, and holds serial numbers among its words."""
        names = non_blank(below.cells)
        if not are_names(names) or len(names) < len(self._used) or _share_of_units(below) > 0.5:
            return False
        has_numbers = "number" in map(kind_of, row.cells[:_SAMPLED_COLUMNS])
        is_wider = len(non_blank(row.cells)) > len(below.cells) + (not has_numbers)
        return (is_wider or (has_numbers and self.count(row)[1] > 0)) and not self._is_series(row)

    def _is_title(self, row: Row, clashes_below: int) -> bool:
        """Above a narrow table, a title or a comment can be as full as the header."""
        first = row.cells[0].strip()
        is_all_names_below = clashes_below == len(self._used)
        return (first.startswith("#") and len(first) > 1 and clashes_below == len(self.kinds)) or (
            " " in first and is_all_names_below and clashes_below <= 2
        )

    def count(self, row: Row) -> tuple[int, int]:
        """How many of its cells are of their column's kind, and how many of another."""
        kinds = [(kind_of(row.cells[at]), kind) for at, kind in self.kinds.items() if at < len(row.cells)]
        fits = sum(own == kind for own, kind in kinds)
        return fits, sum(own is not None for own, _ in kinds) - fits

    def is_full(self, row: Row) -> bool:
        """Whether it spans the table, as a title does not. The first column's name is often blank."""
        first = row.cells[0].strip()
        if first.startswith("```") or (len(self._used) > 1 and first.endswith(":") and len(non_blank(row.cells)) <= 2):
            return False
        return len(non_blank(row.cells)) + (not first) > len(self._used) / 2

    def is_data(self, row: Row) -> bool:
        if self.kinds:
            fits, clashes = self.count(row)
            return fits > 0 or (not clashes and any(row.cells[at].strip() for at in self.kinds if at < len(row.cells)))
        others = [other.cells for other in self._rows if other.cells != row.cells]
        recurs = [any(cells[at : at + 1] == [cell] for cells in others) for at, cell in enumerate(row.cells[:40])]
        return sum(recurs) > len(recurs) / 2

    def subheadings(self, below: Sequence[Row]) -> list[Row]:
        """The first of the rows below the header that hold units, questions or a rule. After one, others are likely."""
        if not below or not self._is_subheading(below[0]):
            return []
        return [below[0], *takewhile(self._is_further_subheading, below[1:])]

    def _is_further_subheading(self, row: Row) -> bool:
        fits, clashes = self.count(row)
        return not fits and clashes > bool(row.cells[0])

    def _is_subheading(self, row: Row) -> bool:
        fits, clashes = self.count(row)
        if all(_RULE.fullmatch(cell) for cell in non_blank(row.cells)):
            return True
        if self.kinds and not fits and not row.cells[0] and _SURVEY_HEADINGS.intersection(row.cells):
            return True
        share = _share_of_units(row)
        return not fits and clashes > (0 if share > 0.5 else 1 if share else 3)

    def _is_series(self, row: Row) -> bool:
        """Names that are numbers: years, or evenly spaced ones such as wavelengths and 0, 1, 2."""
        names = self._numbers(row.cells)
        series = list(names.values())
        are_years = all(name.is_integer() and 1800 <= name <= 2100 for name in series)
        if not series or len(set(series)) < len(series) or not (are_years or _is_evenly_spaced(series)):
            return False
        rows = [self._numbers(cells) for cells in self._sample if cells is not row.cells]
        below = [numbers[at] for numbers in rows for at in names if at in numbers]
        if not below:
            return False
        if are_years and len(series) == 1:
            return len(below) > 2 and not any(1000 <= value <= 4000 and value.is_integer() for value in below)
        if are_years:
            return sum(1800 <= value <= 2100 and value.is_integer() for value in below) < len(below) / 2
        if [row.cells[at].strip() for at in names] == list(map(str, range(len(names)))):  # as pandas writes them
            are_fractions = sum(value.is_integer() for value in below) < len(below) / 2
            if are_fractions or (len(series) > 2 and self.count(row)[1]):
                return True
        return len(series) >= 5 and not _is_evenly_spaced(list(rows[-1].values()))

    def _numbers(self, cells: Sequence[str]) -> dict[int, float]:
        found = {at: numeral(tidy(cells[at])) for at in self.kinds if at < len(cells)}
        return {at: float(next(iter(one.digits.values()))) for at, one in found.items() if one}

    def _column(self, at: int) -> list[str]:
        return [cells[at] for cells in self._sample if at < len(cells)]


def _is_evenly_spaced(numbers: Sequence[float]) -> bool:
    return len({round(second - first, 6) for first, second in pairwise(numbers)}) == 1


def _share_of_units(row: Row) -> float:
    filled = [cell for cell in map(tidy, row.cells[: 5 * _SAMPLED_COLUMNS]) if not is_missing(cell)]
    return sum(bool(_UNIT.fullmatch(cell)) for cell in filled) / max(len(filled), 1)


def _begins_block(rows: Sequence[Row], at: int) -> bool:
    """An empty line is above it, and none below."""
    return 0 < at < len(rows) - 1 and rows[at - 1].line + 1 < rows[at].line == rows[at + 1].line - 1
