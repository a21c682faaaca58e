"""Telling a first table from the titles and facts that may stand above one."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from fitd.data.layout.body import Body, Row, are_names, kind_of, non_blank
from fitd.data.layout.captions import describes_place_or_query, is_caption

_SURE_ROWS = 3  # below a header, to be a table whatever stands around them
_SURE_PAIRS = 10  # the same for a word beside a number, which is how facts are listed
_HEADINGS_OF_FACTS = {"parameter", "setting", "property", "attribute", "field", "key"}


def hold_table(above: Sequence[Row], header: Row) -> bool:
    return any(_begins_long_table(above[at:]) for at in range(len(above))) or any(
        _is_short_table(rows, is_apart=rows[-1].line + 1 < header.line) for rows in _paragraphs(above) if len(rows) > 1
    )


def _begins_long_table(rows: Sequence[Row]) -> bool:
    names, below = non_blank(rows[0].cells), rows[1 : 1 + _SURE_ROWS]
    if len(below) < _SURE_ROWS or not are_names(names) or not (body := Body(below)).count(rows[0])[1]:
        return False
    count = _SURE_ROWS if len(names) > 2 or len(body.kinds) > 1 else _SURE_PAIRS
    return len(rows) > count and all(fits and not clashes for fits, clashes in map(body.count, rows[1 : 1 + count]))


def _paragraphs(rows: Sequence[Row]) -> Iterator[list[Row]]:
    """Runs of rows between empty lines and titles."""
    wide = [row for row in rows if len(non_blank(row.cells)) > 1]
    for _, run in groupby(enumerate(wide), lambda pair: pair[1].line - pair[0]):
        yield [row for _, row in run]


def _is_short_table(rows: Sequence[Row], *, is_apart: bool) -> bool:
    """Names above columns of one kind each. Facts can have that shape too, and then only their words tell."""
    names, leads = non_blank(rows[0].cells), [non_blank(row.cells)[0] for row in rows]
    columns = [cells for cells in zip(*(row.cells for row in rows[1:]), strict=False) if any(cells)]
    kinds = [set(map(kind_of, cells)) - {None} for cells in columns]
    is_remark = any(lead.endswith(":") or lead.startswith("#") for lead in leads)
    if is_remark or not are_names(names) or len(columns) - len(names) not in (0, 1) or max(map(len, kinds)) > 1:
        return False
    are_words, are_pairs = set().union(*kinds) <= {"word"}, len(columns) == 2 and kinds[0] == {"word"}
    if len(rows) == 2:  # as a station or a query is described
        return is_apart and not (are_words or are_pairs or describes_place_or_query(" ".join(names)))
    if _lists_facts(names, leads) if are_pairs else are_words and all(map(is_caption, leads)):
        return False
    # Words right above the header may be its upper rows, and words with digits are spans of time or serial numbers.
    return not are_words or (is_apart and not (are_pairs and re.search("[0-9]", "".join(columns[1]))))


def _lists_facts(first: Sequence[str], leads: Sequence[str]) -> bool:
    """Of pairs. A table has its captions in the first row, and facts have theirs in the first column."""
    if leads[0].lower() in _HEADINGS_OF_FACTS or any(map(describes_place_or_query, leads[1:])):
        return True
    captions = list(filter(is_caption, leads[1:]))
    if is_caption(first[1]):  # `Sales` may be one of a table's departments.
        return 2 * len(captions) > len(leads[1:])
    is_value = " " in first[1] or first[1].isupper()  # a proper name or a code
    return bool(captions or (is_value and is_caption(first[0])))
