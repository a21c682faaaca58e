"""Where the table begins in a grid of cells, and which row names its columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from fitd.data.dates import moments
from fitd.data.names import folded
from fitd.data.numbers import numeral
from fitd.data.words import BOOLEANS, is_missing, tidy
from fitd.specs.dataset import DatasetOptions

HEAD_ROWS = 300
_SAMPLED_ROWS, _SAMPLED_COLUMNS = 9, 40
_UNIT = re.compile(
    r"[(\[].*[)\]]|[%‰$€£°].{0,3}|[kmcµunMG]?(?:m|g|s|l|L|W|Wh|V|A|Pa|Hz|J|N|mol|bar)[²³23]?(?:/.{1,8})?|[A-Z]{3}"
    r"|units?|pcs|min|h|K|deg.*|ft|in|lbs?|ppm|rpm|mph|(?:year|month|day|hour|second)s?|count|[yYmMdD/.-]{6,}"
)


class Row(NamedTuple):
    line: int  # from 1
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    header: Row | None
    first_line: int  # of the data
    kinds: dict[int, str]  # of some columns that hold numbers, dates or booleans
    above: list[Row]  # skipped, as titles
    units: Row | None  # skipped, below the header


def kind_of(cell: str) -> str | None:
    """None for a missing value."""
    text = tidy(cell)
    if is_missing(text):
        return None
    if numeral(text):
        return "number"
    return "datetime" if moments(text) else "boolean" if text.lower() in BOOLEANS else "word"


def find_layout(rows: Sequence[Row], options: DatasetOptions, known: Collection[str]) -> Layout:
    """`rows` are the first ones that are not empty. `known` are names that the header is expected to hold."""
    body = _Body(rows)
    candidates = rows if options.skip_rows is None else rows[:1]
    at = None
    if options.header is not False:
        at = _row_naming(candidates, known)
        at = body.find_header(candidates) if at is None else at
    if at is None:
        first = next((at for at, row in enumerate(candidates) if body.is_full(row) or body.count(row)[0] > 1), 0)
        if options.header is False or (not options.header and body.is_data(rows[first])):
            return Layout(None, rows[first].line, body.kinds, list(rows[:first]), None)
        at = first
    header, below = rows[at], rows[at + 1 : at + 3]
    units = below[0] if len(below) == 2 and body.is_units(below[0]) else None
    return Layout(header, (units or header).line + 1, body.kinds, list(rows[:at]), units)


def _row_naming(rows: Sequence[Row], known: Collection[str]) -> int | None:
    names = {folded(name) for name in known}
    best, most = None, 0
    for at, row in enumerate(rows[:50] if names else ()):
        found = names.intersection(map(folded, row.cells))
        if len(found) > most and any(kind_of(name) != "number" for name in found):
            best, most = at, len(found)
        if most > len(names) / 2:
            return best
    return None


class _Body:
    """What the table's rows look like, judged by some from the later half of its head."""

    def __init__(self, rows: Sequence[Row]) -> None:
        later = rows[len(rows) // 2 :]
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
        best, best_rank, run = None, (0, 0), 0
        for at, row in enumerate(rows if self.kinds else ()):
            fits, clashes = self.count(row)
            filled = self._filled(row)
            rank = (len(filled), len(set(filled)))
            if not self.is_full(row) or (best is not None and self.is_units(row)):
                continue
            if clashes > fits or self._is_series(row):
                stands_apart = at > 0 and rows[at - 1].line < row.line - 1 and rows[at + 1 :][:1] != []
                stands_apart = stands_apart and rows[at + 1].line == row.line + 1
                if rank > best_rank or (stands_apart and rank[0] >= best_rank[0] - 1):
                    best, best_rank, run = at, rank, 0
                    continue
            # Data, or a line such as "Rows:,150". Only a fuller row can still be the header.
            best_rank = max(best_rank, (rank[0], rank[0]))
            run += fits > 0 and rank[0] > 2 * len(self._used) / 3
            if run > (0 if best is not None and len(self._used) > 3 else 3):
                break
        return best

    def count(self, row: Row) -> tuple[int, int]:
        """How many of its cells are of their column's kind, and how many of another."""
        kinds = [(kind_of(row.cells[at]), kind) for at, kind in self.kinds.items() if at < len(row.cells)]
        fits = sum(own == kind for own, kind in kinds)
        return fits, sum(own is not None for own, _ in kinds) - fits

    def is_full(self, row: Row) -> bool:
        """Whether it spans the table, as a title does not. The first column's name is often blank."""
        first = row.cells[0].strip()
        if first.startswith("```") or (len(self._used) > 1 and first.endswith(":") and len(self._filled(row)) <= 2):
            return False
        return len(self._filled(row)) + (not first) > len(self._used) / 2

    def is_data(self, row: Row) -> bool:
        if self.kinds:
            fits, clashes = self.count(row)
            return fits > 0 or (not clashes and any(row.cells[at].strip() for at in self.kinds if at < len(row.cells)))
        others = [other.cells for other in self._rows if other.cells != row.cells]
        recurs = [any(cells[at : at + 1] == [cell] for cells in others) for at, cell in enumerate(row.cells[:40])]
        return sum(recurs) > len(recurs) / 2

    def is_units(self, row: Row) -> bool:
        fits, clashes = self.count(row)
        filled = [tidy(cell) for cell in row.cells if not is_missing(tidy(cell))]
        units = sum(bool(_UNIT.fullmatch(cell)) for cell in filled)
        return not fits and clashes > 0 and (units > len(filled) / 2 or (units > 0 and clashes > 1) or clashes > 3)

    def _is_series(self, row: Row) -> bool:
        """Names that are numbers: years, or evenly spaced ones such as wavelengths and 0, 1, 2."""
        names = self._numbers(row.cells)
        values = [self._numbers(cells) for cells in self._sample if cells is not row.cells]
        below = [numbers[at] for numbers in values for at in names if at in numbers]
        if not below or len(set(names.values())) < len(names):
            return False
        steps = {round(second - first, 6) for first, second in pairwise(names.values())}
        if all(name.is_integer() and 1800 <= name <= 2100 for name in names.values()):
            low, high = (1800, 2100) if len(names) > 1 else (1000, 4000)
            unlike = sum(not (low <= value <= high and value.is_integer()) for value in below)
            return unlike > len(below) / 2 if len(names) > 1 else unlike == len(below) > 2
        if (
            len(steps) != 1
            or len({second - first for first, second in pairwise(values[-1].values())}) == 1 < len(names) - 1
        ):
            return False
        counts_from_zero = steps == {1} and min(names.values()) == 0 and all("." not in row.cells[at] for at in names)
        return len(names) >= 5 or (counts_from_zero and sum(value.is_integer() for value in below) < len(below) / 2)

    def _numbers(self, cells: Sequence[str]) -> dict[int, float]:
        found = {at: numeral(tidy(cells[at])) for at in self.kinds if at < len(cells)}
        return {at: float(next(iter(one.digits.values()))) for at, one in found.items() if one}

    def _column(self, at: int) -> list[str]:
        return [cells[at] for cells in self._sample if at < len(cells)]

    def _filled(self, row: Row) -> list[str]:
        return [cell for cell in row.cells if cell.strip()]
