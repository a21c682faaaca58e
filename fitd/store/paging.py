"""Lists, newest first, in a time that depends on the page and not on the table."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, FromClause, Row, Table, exists, func, select

from fitd.errors import InvalidInput, quoted
from fitd.specs.base import Page

Item = TypeVar("Item")
Filter = tuple[FromClause, ColumnElement[bool]]
"""A table's alias that has a `seq`, and a condition on it that an index answers in the order of `seq`."""

_COUNTED_AT_MOST = 500


def equal(table: Table, column: str, value: str | None) -> list[Filter]:
    if value is None:
        return []
    source = table.alias()
    return [(source, source.c[column] == value)]


def page(
    connection: Connection,
    table: Table,
    shown: Callable[[Row[Any]], Item],
    limit: int,
    cursor: str | None,
    filters: Sequence[Filter] = (),
) -> Page[Item]:
    source: FromClause = table
    conditions: list[ColumnElement[bool]] = []
    if filters:
        (source, leading), *others = _rarest_first(connection, filters)
        conditions = [leading, *(exists().where(other.c.seq == source.c.seq, holds) for other, holds in others)]
    if cursor:
        if not re.fullmatch("[0-9]{1,18}", cursor):
            raise InvalidInput(f"The cursor {quoted(cursor)} is not the `next` of an earlier page.", loc=["cursor"])
        conditions.append(source.c.seq < int(cursor))
    newest = select(source.c.seq).where(*conditions).order_by(source.c.seq.desc()).limit(limit + 1).correlate(None)
    rows = connection.execute(select(table).where(table.c.seq.in_(newest)).order_by(table.c.seq.desc())).all()
    return Page(items=list(map(shown, rows[:limit])), next=str(rows[limit - 1].seq) if len(rows) > limit else None)


def _rarest_first(connection: Connection, filters: Sequence[Filter]) -> Sequence[Filter]:
    """SQLite has no statistics on single values, and would walk a common tag to find a rare status."""
    if len(filters) == 1:
        return filters
    samples = (select(source.c.seq).where(holds).limit(_COUNTED_AT_MOST).subquery() for source, holds in filters)
    counts = connection.execute(select(*(select(func.count()).select_from(s).scalar_subquery() for s in samples))).one()
    return [filters[index] for index in sorted(range(len(filters)), key=counts.__getitem__)]
