"""Finds the row that names the columns, by how it differs from the data below it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise, takewhile
from statistics import median

from fitd.data.layout.rows import SAMPLED_COLUMNS, TextRow, are_names, kind_of, non_blank
from fitd.data.parsing.names import name_key
from fitd.data.parsing.numbers import numeral
from fitd.data.parsing.words import is_missing, tidy
from fitd.specs.dataset import DatasetOptions

HEAD_ROWS = 300  # The header is looked for among so many first rows.
_MOST_SUBHEADINGS = 3
_MOST_LEVELS = 3
_SAMPLED_ROWS = 9
_UNIT = re.compile(
    r"[(\[].*[)\]]|[%‰$€£°].{0,3}|[kmcµunMG]?(?:m|g|s|l|L|W|Wh|V|A|Pa|Hz|J|N|mol|bar)[²³23]?(?:/.{1,8})?|USD|EUR|GBP|CHF"
    r"|units?|pcs|min|h|K|[dD]eg.*|ft|in|lbs?|ppm|rpm|mph|(?:year|month|day|hour|second)s?|count|[yYmMdD/.-]{6,}"
    r"|TS|RN|[vV]olts"  # as data loggers write them
)
_DASHES = re.compile(r"\s*:?[-=+]{3,}:?\s*")
_SURVEY_HEADINGS = {"Response", "Open-Ended Response"}  # SurveyMonkey's second row


@dataclass(frozen=True)
class TableLayout:
    header: TextRow | None
    first_line: int  # of the data
    kinds: dict[int, str]  # by position, for the sampled columns that hold numbers, dates or booleans
    above: list[TextRow]  # skipped, as titles
    units: list[TextRow]  # skipped, below the header
    has_levels: bool = False  # whether `header` was joined from several rows


def find_layout(rows: Sequence[TextRow], options: DatasetOptions, known: Collection[str]) -> TableLayout:
    """`rows` are the first ones that are not empty. `known` are names that the header is expected to hold."""
    sample = DataSample(rows)
    candidates = rows if options.skip_rows is None else rows[:1]
    at = None
    if options.header is not False:
        if joined := _joined_header(rows, sample):
            return TableLayout(joined, joined.line + 1, sample.kinds, [], [], has_levels=True)
        at = _row_with_names(candidates, known)
        at = sample.find_header(candidates) if at is None else at
    if at is None:
        had_none = bool(known) and all(re.fullmatch(r"column_\d+", name) for name in known)
        first = next(
            (at for at, row in enumerate(candidates) if sample.spans_table(row) or sample.compare(row)[0] > 1), 0
        )
        if options.header is False or (not options.header and (had_none or sample.is_data(rows[first]))):
            return TableLayout(None, rows[first].line, sample.kinds, list(rows[:first]), [])
        at = first
    header, units = rows[at], sample.subheadings(rows[at + 1 : -1][:_MOST_SUBHEADINGS])
    return TableLayout(header, [header, *units][-1].line + 1, sample.kinds, list(rows[:at]), units)


def _row_with_names(rows: Sequence[TextRow], known: Collection[str]) -> int | None:
    """The first row that holds more than half of the known names."""
    names = {name_key(name) for name in known}
    best, most = None, 0
    for at, row in enumerate(rows[:50] if names else ()):
        found = names.intersection(map(name_key, row.cells))
        if len(found) > most and any(kind_of(name) != "number" for name in found):
            best, most = at, len(found)
        if most > len(names) / 2:
            return best
    return None


class DataSample:
    """What the data rows look like. It samples the later half of `rows`, which is past any title or header."""

    def __init__(self, rows: Sequence[TextRow]) -> None:
        later = rows[len(rows) // 2 :]
        width = median(len(row.cells) for row in later)
        # In concatenated files, a wide title recurs among the data.
        later = [row for row in later if len(row.cells) <= width or row.cells[0] != rows[0].cells[0]]
        self._rows = rows
        self._sampled = [row.cells for row in later[:: max(1, len(later) // _SAMPLED_ROWS)]]
        self._filled_columns = {at for cells in self._sampled for at, cell in enumerate(cells) if cell.strip()}
        self.kinds: dict[int, str] = {}
        for at in sorted(self._filled_columns)[:SAMPLED_COLUMNS]:
            kinds = Counter(filter(None, map(kind_of, self._column(at))))
            kind = max(kinds, key=lambda kind: (kinds[kind], kind != "word"), default="word")
            if kind != "word":
                self.kinds[at] = kind

    def find_header(self, rows: Sequence[TextRow]) -> int | None:
        """The fullest row that is unlike the data and lies above it."""
        best, best_rank, data_rows = None, (0, 0), 0
        for at, row in enumerate(rows if self.kinds else ()):
            if not self.spans_table(row) or (best is not None and _share_of_units(row) > 0.5):
                continue
            if best is not None and data_rows and rows[best].cells in (one.cells for one in rows[at : at + 2]):
                break  # The header again: the next of several concatenated files.
            if best is None and not data_rows and at + 2 < len(rows) and self._is_logger_line(row, rows[at + 1]):
                continue
            matches, mismatches = self.compare(row)
            filled = non_blank(row.cells)
            rank = (len(filled), len(set(filled)))
            if mismatches > matches or self._is_numeric_header(row):
                follows_title = best is not None and (
                    self._is_title(rows[best], mismatches) or rows[best].cells[0] == row.cells[0] == "#"
                )
                is_as_full = rank[0] >= best_rank[0] - 1
                if rank > best_rank or (is_as_full and (follows_title or _begins_paragraph(rows, at))):
                    best, best_rank, data_rows = at, rank, 0
                    continue
            # Data, or a line such as "Rows,150". The header can now only be a fuller row or follow an empty line.
            best_rank = max(best_rank, (rank[0], rank[0]))
            data_rows += matches > 0 and rank[0] > 2 * len(self._filled_columns) / 3
            if data_rows > (0 if best is not None and len(self._filled_columns) > 3 else 3):
                break
        return best

    def _is_logger_line(self, row: TextRow, below: TextRow) -> bool:
        """A logger's first line can be as wide as the header or wider, and holds serial numbers among its words."""
        names = non_blank(below.cells)
        if not are_names(names) or len(names) < len(self._filled_columns) or _share_of_units(below) > 0.5:
            return False
        has_numbers = "number" in map(kind_of, row.cells[:SAMPLED_COLUMNS])
        is_wider = len(non_blank(row.cells)) > len(below.cells) + (not has_numbers)
        return (is_wider or (has_numbers and self.compare(row)[1] > 0)) and not self._is_numeric_header(row)

    def _is_title(self, row: TextRow, mismatches_below: int) -> bool:
        """Above a narrow table, a title or a comment can be as full as the header."""
        first = row.cells[0].strip()
        is_all_names_below = mismatches_below == len(self._filled_columns)
        return (first.startswith("#") and len(first) > 1 and mismatches_below == len(self.kinds)) or (
            " " in first and is_all_names_below and mismatches_below <= 2
        )

    def compare(self, row: TextRow) -> tuple[int, int]:
        """How many of the row's cells are of their column's kind, and how many are of another."""
        kinds = [(kind_of(row.cells[at]), kind) for at, kind in self.kinds.items() if at < len(row.cells)]
        matches = sum(own == kind for own, kind in kinds)
        return matches, sum(own is not None for own, _ in kinds) - matches

    def spans_table(self, row: TextRow) -> bool:
        """Whether it spans the table, as a title does not. The first column's name is often blank."""
        first = row.cells[0].strip()
        if first.startswith("```") or (
            len(self._filled_columns) > 1 and first.endswith(":") and len(non_blank(row.cells)) <= 2
        ):
            return False
        return len(non_blank(row.cells)) + (not first) > len(self._filled_columns) / 2

    def is_data(self, row: TextRow) -> bool:
        if self.kinds:
            matches, mismatches = self.compare(row)
            return matches > 0 or (
                not mismatches and any(row.cells[at].strip() for at in self.kinds if at < len(row.cells))
            )
        others = [other.cells for other in self._rows if other.cells != row.cells]
        recurs = [any(cells[at : at + 1] == [cell] for cells in others) for at, cell in enumerate(row.cells[:40])]
        return sum(recurs) > len(recurs) / 2

    def subheadings(self, below: Sequence[TextRow]) -> list[TextRow]:
        """The leading rows of `below` that hold units, survey questions or dashes. Later ones need less evidence."""
        if not below or not self._is_subheading(below[0]):
            return []
        return [below[0], *takewhile(self._is_further_subheading, below[1:])]

    def _is_further_subheading(self, row: TextRow) -> bool:
        matches, mismatches = self.compare(row)
        return not matches and mismatches > bool(row.cells[0])

    def _is_subheading(self, row: TextRow) -> bool:
        matches, mismatches = self.compare(row)
        if all(_DASHES.fullmatch(cell) for cell in non_blank(row.cells)):
            return True
        if self.kinds and not matches and not row.cells[0] and _SURVEY_HEADINGS.intersection(row.cells):
            return True
        share = _share_of_units(row)
        return not matches and mismatches > (0 if share > 0.5 else 1 if share else 3)

    def _is_numeric_header(self, row: TextRow) -> bool:
        """Whether the row is a header of numbers: years, or evenly spaced ones such as wavelengths and 0, 1, 2."""
        names = self._numbers(row.cells)
        series = list(names.values())
        are_years = all(name.is_integer() and 1800 <= name <= 2100 for name in series)
        if not series or len(set(series)) < len(series) or not (are_years or _is_evenly_spaced(series)):
            return False
        rows = [self._numbers(cells) for cells in self._sampled if cells is not row.cells]
        below = [numbers[at] for numbers in rows for at in names if at in numbers]
        if not below:
            return False
        if are_years and len(series) == 1:
            return len(below) > 2 and not any(1000 <= value <= 4000 and value.is_integer() for value in below)
        if are_years:
            return sum(1800 <= value <= 2100 and value.is_integer() for value in below) < len(below) / 2
        if [row.cells[at].strip() for at in names] == list(map(str, range(len(names)))):  # as pandas writes them
            are_fractions = sum(value.is_integer() for value in below) < len(below) / 2
            if are_fractions or (len(series) > 2 and self.compare(row)[1]):
                return True
        return len(series) >= 5 and not _is_evenly_spaced(list(rows[-1].values()))

    def _numbers(self, cells: Sequence[str]) -> dict[int, float]:
        found = {at: numeral(tidy(cells[at])) for at in self.kinds if at < len(cells)}
        return {at: float(next(iter(one.digits.values()))) for at, one in found.items() if one}

    def _column(self, at: int) -> list[str]:
        return [cells[at] for cells in self._sampled if at < len(cells)]


def _is_evenly_spaced(numbers: Sequence[float]) -> bool:
    return len({round(second - first, 6) for first, second in pairwise(numbers)}) == 1


def _share_of_units(row: TextRow) -> float:
    filled = [cell for cell in map(tidy, row.cells[: 5 * SAMPLED_COLUMNS]) if not is_missing(cell)]
    return sum(bool(_UNIT.fullmatch(cell)) for cell in filled) / max(len(filled), 1)


def _begins_paragraph(rows: Sequence[TextRow], at: int) -> bool:
    """An empty line is above it, and none below."""
    return 0 < at < len(rows) - 1 and rows[at - 1].line + 1 < rows[at].line == rows[at + 1].line - 1


def _joined_header(rows: Sequence[TextRow], sample: DataSample) -> TextRow | None:
    """A header of several levels above a row with the index's names, as pandas writes a grouped table.

    `price` above `mean` becomes `price_mean`. The result has the line of the index's names.
    """
    for count in range(2, min(_MOST_LEVELS + 1, len(rows) - 1)):
        *levels, last = (row.cells for row in rows[: count + 1])
        index = list(takewhile(bool, last))
        width, start = max(map(len, levels)), len(index)
        if not 0 < start < width or any(last[start:]) or not levels[0][start:] or not levels[0][start]:
            continue
        top, *lower = (cells[start:] + [""] * (width - max(len(cells), start)) for cells in levels)
        is_grouped = len(set(top) - {""}) < len(top)
        has_blank_corner = not any(levels[0][:start])
        if has_blank_corner and not any(levels[1][:start]) and any(lower[0]):
            is_header = is_grouped or not sample.compare(rows[1])[0]
        else:  # The levels have names too, so the rows could as well be a header and data.
            has_sections = any(not any(row.cells[start:]) for row in rows[count + 1 :])
            is_merged = has_blank_corner and not has_sections and len(set(lower[0])) < len(top)
            is_header = is_grouped and (all(top) or is_merged) and (has_blank_corner or not sample.compare(rows[1])[0])
        if is_header:
            groups: Iterable[str] = accumulate(top, lambda left, name: name or left)  # A sheet merges equal names.
            names = ["_".join(filter(None, parts)) for parts in zip(groups, *lower, strict=True)]
            return TextRow(rows[count].line, index + names)
    return None
