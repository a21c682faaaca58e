"""Paged lists, newest first, and the tag index that filters them. A page's time does not grow with the table."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, delete, func, insert, select

from fitd.errors import InvalidInput, quoted
from fitd.specs.base import Page
from fitd.store.database.dialects import scan_descending
from fitd.store.tables import tags

Item = TypeVar("Item")
_COUNTED_AT_MOST = 100  # rows, to tell which filter is the rarest
_NEWEST = 2**62  # above every `seq`
_MAX_FILTERS = 50


class Filter(NamedTuple):
    """The rows of `table` that hold these values. It has an index on exactly those columns and then `seq`."""

    table: Table
    values: Mapping[str, str]


def page(
    connection: Connection,
    table: Table,
    from_row: Callable[[Row[Any]], Item],
    limit: int,
    cursor: str | None,
    filters: Sequence[Filter] = (),
    where: Sequence[ColumnElement[bool]] = (),
) -> Page[Item]:
    """`where` is for small tables only."""
    before = _position(cursor) if cursor else _NEWEST
    if filters:
        leading, *others = _rarest_first(connection, filters, before)
        scan = _scan(connection, leading, before)
        scan = scan.where(*(_holds_for(scan.selected_columns.seq, other) for other in others))
        wanted: ColumnElement[bool] = table.c.seq.in_(connection.scalars(scan.limit(limit + 1)).all())
    else:
        wanted = table.c.seq < before
    rows = connection.execute(select(table).where(wanted, *where).order_by(table.c.seq.desc()).limit(limit + 1)).all()
    return Page(items=list(map(from_row, rows[:limit])), next=str(rows[limit - 1].seq) if len(rows) > limit else None)


def part_of(items: list[Item], limit: int, cursor: str | None) -> Page[Item]:
    """For a list that is short enough to read whole."""
    start = _position(cursor) if cursor else 0
    return Page(items=items[start : start + limit], next=str(start + limit) if start + limit < len(items) else None)


def _position(cursor: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", cursor):
        raise InvalidInput(f"The cursor {quoted(cursor)} is not the `next` of an earlier page.", loc=["cursor"])
    return int(cursor)


def _scan(connection: Connection, wanted: Filter, before: int) -> Select[Any]:
    index = wanted.table.alias()
    values: dict[ColumnElement[Any], str] = {index.c[name]: value for name, value in wanted.values.items()}
    return scan_descending(connection, values, index.c.seq, before)


def _holds_for(seq: ColumnElement[int], wanted: Filter) -> ColumnElement[bool]:
    """One look-up for each row scanned. An EXISTS may become a join of both lists in full."""
    index = wanted.table.alias()
    match = select(index.c.seq).where(index.c.seq == seq, *(index.c[name] == v for name, v in wanted.values.items()))
    return match.scalar_subquery().is_not(None)


def _rarest_first(connection: Connection, filters: Sequence[Filter], before: int) -> Sequence[Filter]:
    """The first filter's index is scanned and the others are looked up, so it should match the fewest rows."""
    if len(filters) == 1:
        return filters
    samples = (_scan(connection, one, before).limit(_COUNTED_AT_MOST).subquery() for one in filters)
    counts = connection.execute(select(*(select(func.count()).select_from(s).scalar_subquery() for s in samples))).one()
    return [filters[index] for index in sorted(range(len(filters)), key=counts.__getitem__)]


def add_tags(connection: Connection, table: Table, seq: int, given: Mapping[str, str] | None) -> None:
    if given:
        connection.execute(insert(tags), [{"noun": table.name, "label": one, "seq": seq} for one in _labels(given)])


def remove_tags(connection: Connection, table: Table, seq: int, given: Mapping[str, str] | None) -> None:
    if given:
        mine = (tags.c.noun == table.name, tags.c.label.in_(_labels(given)), tags.c.seq == seq)
        connection.execute(delete(tags).where(*mine))


def filters_for(table: Table, wanted: Sequence[str], **columns: str | None) -> list[Filter]:
    """Each `wanted` tag is `key=value`, `key:value` or `key`. A column that is None is not filtered by."""
    if len(wanted) > _MAX_FILTERS:
        raise InvalidInput(f"Filter by at most {_MAX_FILTERS} tags, not {len(wanted):,}.", loc=["tag"])
    labels = (text if "=" in text else text.replace(":", "=", 1) for text in wanted)
    by_column = [Filter(table, {name: value}) for name, value in columns.items() if value is not None]
    return by_column + [Filter(tags, {"noun": table.name, "label": label}) for label in labels]


def _labels(given: Mapping[str, str]) -> set[str]:
    return {*given, *(f"{key}={value}" for key, value in given.items())}
