"""A header of several levels with the index's names in a row below it, as pandas writes a grouped table."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, takewhile

from fitd.data.layout.body import Body, Row

_MOST_LEVELS = 3


def joined_header(rows: Sequence[Row], body: Body) -> Row | None:
    """`price` above `mean` is `price_mean`. The result has the line of the index's names."""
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
            is_header = is_grouped or not body.count(rows[1])[0]
        else:  # The levels have names too, so the rows could as well be a header and data.
            has_sections = any(not any(row.cells[start:]) for row in rows[count + 1 :])
            is_merged = has_blank_corner and not has_sections and len(set(lower[0])) < len(top)
            is_header = is_grouped and (all(top) or is_merged) and (has_blank_corner or not body.count(rows[1])[0])
        if is_header:
            groups: Iterable[str] = accumulate(top, lambda left, name: name or left)  # A sheet merges equal names.
            names = ["_".join(filter(None, parts)) for parts in zip(groups, *lower, strict=True)]
            return Row(rows[count].line, index + names)
    return None
