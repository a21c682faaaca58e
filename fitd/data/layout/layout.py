"""Where the table begins in a grid of cells, and which row names its columns."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from fitd.data.layout.body import Body, Row, kind_of
from fitd.data.layout.levels import joined_header
from fitd.data.names import folded
from fitd.specs.dataset import DatasetOptions

HEAD_ROWS = 300
_MOST_SUBHEADINGS = 3


@dataclass(frozen=True)
class Layout:
    header: Row | None
    first_line: int  # of the data
    kinds: dict[int, str]  # of some columns that hold numbers, dates or booleans
    above: list[Row]  # skipped, as titles
    units: list[Row]  # skipped, below the header
    has_levels: bool = False  # whether `header` was joined from several rows


def find_layout(rows: Sequence[Row], options: DatasetOptions, known: Collection[str]) -> Layout:
    """`rows` are the first ones that are not empty. `known` are names that the header is expected to hold."""
    body = Body(rows)
    candidates = rows if options.skip_rows is None else rows[:1]
    at = None
    if options.header is not False:
        if joined := joined_header(rows, body):
            return Layout(joined, joined.line + 1, body.kinds, [], [], has_levels=True)
        at = _row_naming(candidates, known)
        at = body.find_header(candidates) if at is None else at
    if at is None:
        had_none = bool(known) and all(re.fullmatch(r"column_\d+", name) for name in known)
        first = next((at for at, row in enumerate(candidates) if body.is_full(row) or body.count(row)[0] > 1), 0)
        if options.header is False or (not options.header and (had_none or body.is_data(rows[first]))):
            return Layout(None, rows[first].line, body.kinds, list(rows[:first]), [])
        at = first
    header, units = rows[at], body.subheadings(rows[at + 1 : -1][:_MOST_SUBHEADINGS])
    return Layout(header, [header, *units][-1].line + 1, body.kinds, list(rows[:at]), units)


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
