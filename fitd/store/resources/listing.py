"""Paged lists, newest first, and the index of tags and targets that filters them.

A page's time does not grow with the table, unless it is filtered by date or sorted by a metric.
"""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Connection, Row, Select, Table, bindparam, delete, func, insert, select

from fitd.errors import InvalidInput, quoted, suggestion
from fitd.specs.base import Page
from fitd.specs.housekeeping import Changes
from fitd.specs.job import MAX_TAGS
from fitd.specs.metrics import COMPARABLE_METRICS, shortfall
from fitd.store.database.dialects import json_number, scan_descending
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
    order: ColumnElement[float] | None = None,
) -> Page[Item]:
    """No index serves `where` or `order`, so they may look at every row that the filters leave."""
    if where or order is not None:
        where, filters = [*where, *(table.c.seq.in_(_all_matching(one)) for one in filters)], ()
    if order is not None:
        return _in_order(connection, table, from_row, limit, _position(cursor) if cursor else 0, where, order)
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


def _in_order(
    connection: Connection,
    table: Table,
    from_row: Callable[[Row[Any]], Item],
    limit: int,
    start: int,
    where: Sequence[ColumnElement[bool]],
    order: ColumnElement[float],
) -> Page[Item]:
    """Only `seq` is sorted, as whole rows can be large."""
    ranking = select(table.c.seq).where(*where).order_by(order.nulls_last(), table.c.seq.desc())
    ranked = connection.scalars(ranking.offset(start).limit(limit + 1)).all()
    rows = {row.seq: row for row in connection.execute(select(table).where(table.c.seq.in_(ranked[:limit])))}
    items = [from_row(rows[seq]) for seq in ranked if seq in rows]
    return Page(items=items, next=str(start + limit) if len(ranked) > limit else None)


def best_first(connection: Connection, column: ColumnElement[Any], metric: str | None) -> ColumnElement[float] | None:
    """The `order` by a metric on the test rows, else over the folds, else on the validation rows.

    `column` holds a JSON object with `metrics`.
    """
    if metric is None:
        return None
    if metric not in COMPARABLE_METRICS:
        raise InvalidInput(f"Cannot sort by {quoted(metric)}; {suggestion(metric, COMPARABLE_METRICS)}", loc=["sort"])
    paths = ("test", metric), ("cross_validation", metric, "mean"), ("validation", metric)
    value = func.coalesce(*(json_number(connection, column, "metrics", *path) for path in paths))
    return func.abs(value - 1) if metric == "total_ratio" else value * shortfall(metric, 1.0)


def made_between(table: Table, since: datetime | None, before: datetime | None) -> list[ColumnElement[bool]]:
    """The `where` of these bounds. A time that names no zone is in UTC."""

    def seconds(moment: datetime) -> float:
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

    conditions = [table.c.created_at >= seconds(since)] if since else []
    return [*conditions, table.c.created_at < seconds(before)] if before else conditions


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


def _all_matching(wanted: Filter) -> Select[Any]:
    index = wanted.table.alias()
    return select(index.c.seq).where(*(index.c[name] == value for name, value in wanted.values.items()))


def _holds_for(seq: ColumnElement[int], wanted: Filter) -> ColumnElement[bool]:
    """One look-up for each row scanned. An EXISTS may become a join of both lists in full."""
    match = _all_matching(wanted)
    return match.where(match.selected_columns.seq == seq).scalar_subquery().is_not(None)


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


def apply_changes(
    connection: Connection, table: Table, row: Row[Any], old: Mapping[str, str], changes: Changes
) -> tuple[dict[str, str], str | None]:
    """The tags and the note for a locked row that has the tags `old`. The index already has them."""
    note = (changes.note or None) if "note" in changes.model_fields_set else row.note
    if "tags" not in changes.model_fields_set:
        return dict(old), note
    merged = {} if changes.tags is None else {**old, **changes.tags}
    new = {key: value for key, value in merged.items() if value is not None}
    if len(new) > MAX_TAGS:
        raise InvalidInput(f"That would make {len(new)} tags, and the most is {MAX_TAGS}.", loc=["tags"])
    remove_tags(connection, table, row.seq, old)
    add_tags(connection, table, row.seq, new)
    return new, note


def add_targets(connection: Connection, table: Table, seq: int, target: str | Sequence[str]) -> None:
    noun = f"{table.name}.target"
    connection.execute(insert(tags), [{"noun": noun, "label": one, "seq": seq} for one in _target_labels(target)])


def remove_targets(connection: Connection, table: Table, seq: int, target: str | Sequence[str]) -> None:
    mine = delete(tags).where(tags.c.noun == f"{table.name}.target", tags.c.seq == seq)
    connection.execute(mine.where(tags.c.label == bindparam("one")), [{"one": one} for one in _target_labels(target)])


def filters_for(table: Table, wanted: Sequence[str], target: str | None = None, **columns: str | None) -> list[Filter]:
    """Each `wanted` tag is `key=value`, `key:value` or `key`. A column that is None is not filtered by."""
    if len(wanted) > _MAX_FILTERS:
        raise InvalidInput(f"Filter by at most {_MAX_FILTERS} tags, not {len(wanted):,}.", loc=["tag"])
    labels = [(table.name, text if "=" in text else text.replace(":", "=", 1)) for text in wanted]
    labels += [(f"{table.name}.target", label) for label in _target_labels(() if target is None else target)]
    by_column = [Filter(table, {name: value}) for name, value in columns.items() if value is not None]
    return by_column + [Filter(tags, {"noun": noun, "label": label}) for noun, label in labels]


def _target_labels(target: str | Sequence[str]) -> set[str]:
    """Hashes, since a column's name may be longer than an entry of a Postgres index."""
    names = [target] if isinstance(target, str) else target
    return {hashlib.sha256(name.encode(errors="replace")).hexdigest()[:32] for name in names}


def _labels(given: Mapping[str, str]) -> set[str]:
    return {*given, *(f"{key}={value}" for key, value in given.items())}
