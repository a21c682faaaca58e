"""The index from a tag to the jobs and models that carry it."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, Table, delete, insert

from fitd.errors import InvalidInput
from fitd.store.paging import Filter
from fitd.store.tables import tags

_MOST_FILTERS = 50


def add(connection: Connection, table: Table, seq: int, given: Mapping[str, str] | None) -> None:
    if given:
        connection.execute(insert(tags), [{"noun": table.name, "label": one, "seq": seq} for one in _labels(given)])


def remove(connection: Connection, table: Table, seq: int, given: Mapping[str, str] | None) -> None:
    if given:
        mine = (tags.c.noun == table.name, tags.c.label.in_(_labels(given)), tags.c.seq == seq)
        connection.execute(delete(tags).where(*mine))


def filters(table: Table, wanted: Sequence[str]) -> list[Filter]:
    """Each is `key=value`, `key:value` or `key`."""
    if len(wanted) > _MOST_FILTERS:
        raise InvalidInput(f"Filter by at most {_MOST_FILTERS} tags, not {len(wanted):,}.", loc=["tag"])
    labels = (text if "=" in text else text.replace(":", "=", 1) for text in wanted)
    return [Filter(tags, {"noun": table.name, "label": label}) for label in labels]


def _labels(given: Mapping[str, str]) -> set[str]:
    return {*given, *(f"{key}={value}" for key, value in given.items())}
