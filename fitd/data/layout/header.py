"""Finds the row that names the columns, by how it differs from the data below it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise, takewhile
from statistics import median

import numpy as np

from fitd.columns import Array
from fitd.data.layout.rows import SAMPLED_COLUMNS, Block, TextRow, are_names, kind_of, non_blank
from fitd.data.parsing.names import name_key
from fitd.data.parsing.numbers import numeral
from fitd.data.parsing.words import tidy
from fitd.specs.dataset import DatasetOptions, DecimalMark

HEAD_ROWS = 300  # The header is looked for among so many first rows.
_MOST_SUBHEADINGS = 3
_MOST_LEVELS = 3
_SAMPLED_ROWS = 9
_RULER = re.compile(":?[-=+]{3,}:?")
_BRACKETED = re.compile(r"[(\[].*[)\]]")
_LONG_WORD = re.compile(r"[^\W\d]{4}")  # which most units lack


@dataclass(frozen=True)
class TableLayout:
    header: TextRow | None
    first_line: int  # of the data
    sample: "DataSample"
    above: list[TextRow]  # skipped, as titles
    units: list[TextRow]  # skipped, below the header
    has_levels: bool = False  # whether `header` was joined from several rows


def find_layout(rows: Sequence[TextRow], options: DatasetOptions, known: Collection[str]) -> TableLayout:
    """`rows` are the first ones that are not empty. `known` are names that the header is expected to hold."""
    sample = DataSample(rows)
    candidates = rows if options.skip_rows is None else rows[:1]
    at = None
    if options.header is not False:
        at = _row_with_names(candidates, known)
        if at != 0 and (joined := _joined_header(rows, sample)):
            return TableLayout(joined, joined.line + 1, sample, [], [], has_levels=True)
        at = sample.find_header(candidates) if at is None else at
    if at is None:
        had_none = bool(known) and all(re.fullmatch(r"column_\d+", name) for name in known)
        at = next((at for at, row in enumerate(candidates) if sample.spans_table(row) or sample.compare(row)[0] > 1), 0)
        if options.header is False or (not options.header and (had_none or sample.is_data(rows[at]))):
            while at and sample.could_be_row(rows[at - 1]) and rows[at - 1].line + 1 == rows[at].line:
                at -= 1
            return TableLayout(None, rows[at].line if at else (options.skip_rows or 0) + 1, sample, list(rows[:at]), [])
        at += at + 2 < len(candidates) and sample.is_title(*candidates[at : at + 2])
    header, units = rows[at], sample.subheadings(rows[at + 1 : -1][:_MOST_SUBHEADINGS])
    return TableLayout(header, [header, *units][-1].line + 1, sample, list(rows[:at]), units)


def repeated_headings(block: Block, header: Sequence[str], layout: TableLayout) -> Array:
    """The rows that repeat the header, and the titles and units around them, as in concatenated files."""
    repeats = block.rows_equal_to(header).tolist()
    found = set(repeats)
    for at in repeats if layout.above or layout.units else ():
        for rows, headings in ((range(at)[::-1], layout.above[::-1]), (range(at + 1, len(block.lines)), layout.units)):
            for row, heading in zip(rows, headings, strict=False):
                cells = block.texts(row)
                own, first = [cell.lstrip('\ufeff"').rstrip('"') for cell in cells if cell], non_blank(heading.cells)
                has_its_shape = len(own) == len(first[: len(cells)]) < len(cells)
                if own[:2] != first[:2] and (layout.sample.compare(TextRow(0, cells))[0] or not has_its_shape):
                    break
                found.add(row)
    return np.array(sorted(found), int)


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
        self.kinds: dict[int, str] = {}  # by position, for the sampled columns of numbers, dates or booleans
        for at in sorted(self._filled_columns)[:SAMPLED_COLUMNS]:
            kinds = Counter(filter(None, map(kind_of, self._column(at))))
            kind = max(kinds, key=lambda kind: (kinds[kind], kind != "word"), default="word")
            if kind != "word":
                self.kinds[at] = kind

    def find_header(self, rows: Sequence[TextRow]) -> int | None:
        """The fullest row that is unlike the data and lies above it."""
        best, best_rank, data_rows, fitting_rows = None, (0, 0), 0, 0
        for at, row in enumerate(rows if self.kinds else ()):
            if best is not None and len(non_blank(rows[best].cells)) >= len(self._filled_columns):
                matches, mismatches = self.compare(row)
                if (fitting_rows := fitting_rows + (matches > 0 and not mismatches)) > 3:
                    break  # Rows that fit the table below a full header are data, however many gaps they have.
            if not self.spans_table(row) or (best is not None and self._is_units(row)):
                continue
            if best is not None and data_rows and rows[best].cells in (one.cells for one in rows[at : at + 2]):
                break  # The header again: the next of several concatenated files.
            if best is None and not data_rows and at + 2 < len(rows) and self.is_title(row, rows[at + 1]):
                continue
            matches, mismatches = self.compare(row)
            filled = non_blank(row.cells)
            rank = (len(filled), len(set(filled)))
            is_better = rank > best_rank or (rank[0] >= best_rank[0] - 1 and _begins_paragraph(rows, at))
            if is_better and best is not None and len(non_blank(rows[best].cells)) >= rank[0] - 1:
                is_better = not self._recurs(row)  # It holds values of its columns.
            if is_better and (mismatches > matches or self._is_numeric_header(row)):
                best, best_rank, data_rows, fitting_rows = at, rank, 0, 0
                continue
            # Data, or a line such as "Rows,150". The header can now only be a fuller row or follow an empty line.
            best_rank = max(best_rank, (rank[0], rank[0]))
            data_rows += matches > 0 and rank[0] > 2 * len(self._filled_columns) / 3
            if data_rows > (0 if best is not None and len(self._filled_columns) > 3 else 3):
                break
        return best

    def is_title(self, row: TextRow, below: TextRow) -> bool:
        """For a row that is as full as a header: the row below it makes a header, and this one a worse one."""
        own, names = non_blank(row.cells), non_blank(below.cells)
        if own[0] == names[0] == "#":  # two comments, of which the last is the header, as numpy.savetxt writes it
            return True
        is_full = len(names) + (not below.cells[0].strip()) >= len(self._filled_columns)
        if not (is_full and are_names(names)) or self._is_units(below) or self._recurs(below):
            return False
        values = [cell for cell in own[:SAMPLED_COLUMNS] if kind_of(cell) in ("number", "datetime")]
        if values:  # Several years or wavelengths are names.
            is_numeric_header = len(values) > 1 and (not self.kinds or self._is_numeric_header(row))
            return not is_numeric_header and (bool(self.kinds) or len(names) == len(own))
        is_comment = own[0].startswith("#") and len(own[0]) > 1 and bool(self.kinds)
        is_split_phrase = " " in own[0] and len(names) == len(self.kinds) == 2
        return len(set(own)) == 1 or is_comment or is_split_phrase

    def _recurs(self, row: TextRow) -> bool:
        """Whether one of its words stands in another row too, in the same column. A repeated header does not count."""
        words = {(at, cell) for at, cell in enumerate(row.cells[:SAMPLED_COLUMNS]) if kind_of(cell) == "word"}
        others = (other for other in self._rows if other.line > row.line and other.cells != row.cells)
        return any(not words.isdisjoint(enumerate(other.cells[:SAMPLED_COLUMNS])) for other in islice(others, 1, None))

    def could_be_row(self, row: TextRow) -> bool:
        is_as_wide = len(row.cells) >= min(map(len, self._sampled))
        return is_as_wide and not self.compare(row)[1]

    def compare(self, row: TextRow) -> tuple[int, int]:
        """How many of the row's cells are of their column's kind, and how many are of another."""
        kinds = [(kind_of(row.cells[at]), kind) for at, kind in self.kinds.items() if at < len(row.cells)]
        matches = sum(own == kind for own, kind in kinds)
        return matches, sum(own is not None for own, _ in kinds) - matches

    def spans_table(self, row: TextRow) -> bool:
        """Whether it spans the table, as a title does not. The first column's name is often blank."""
        first, filled, width = row.cells[0].strip(), len(non_blank(row.cells)), len(self._filled_columns)
        is_label = first.endswith(":") and filled <= 2 and sum(cell.rstrip().endswith(":") for cell in row.cells) == 1
        is_remark = first.startswith("```") or (width > 1 and is_label)
        return not is_remark and filled + (not first) > width / 2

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
        if not below or not (self._is_units(below[0]) or self._is_questions(below[0])) or self._recurs(below[0]):
            return []
        return [below[0], *takewhile(lambda row: self._has_only_strays(row) or self._is_questions(row), below[1:])]

    def _is_units(self, row: TextRow) -> bool:
        """Cells in brackets, a ruler, or short words where numbers belong, in a row that holds no value."""
        cells = non_blank(row.cells[:SAMPLED_COLUMNS])
        words = {cell for cell in cells if kind_of(cell)}
        if all(map(_RULER.fullmatch, cells)):
            return len(cells) > 1 or bool(words)  # A lone `---` is a gap.
        are_short = 2 * sum(bool(_LONG_WORD.search(word)) for word in words) < len(words)
        if all(map(_BRACKETED.fullmatch, words)):
            matches, mismatches = self.compare(row)
            return mismatches > 0 and not matches and (are_short or len(cells) > 1)
        return len(words) > 1 and are_short and self._has_only_strays(row)

    def _is_questions(self, row: TextRow) -> bool:
        """Many different words where numbers belong, and no number."""
        strays = {row.cells[at] for at in self.kinds if at < len(row.cells) and kind_of(row.cells[at])}
        return len(strays) > 3 and not self.compare(row)[0]

    def _has_only_strays(self, row: TextRow) -> bool:
        """As data, the row would be all gaps."""
        last = max(self.kinds, default=0) if len(self._filled_columns) > SAMPLED_COLUMNS else len(row.cells)
        return 0 < self.compare(row)[1] == sum(kind_of(cell) is not None for cell in row.cells[: last + 1])

    def decimal(self) -> DecimalMark | None:
        """The mark that the sampled numbers show."""
        found = (numeral(tidy(cell)) for at in self.kinds for cell in self._column(at))
        marks = Counter(next(iter(one.digits)) for one in found if one and len(one.digits) == 1)
        return max(marks, key=marks.__getitem__, default=None)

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
