"""Columns that name or count rows. In doubt a column is an ordinary one: a year is no counter."""

import re
from collections.abc import Sequence
from typing import Literal

from fitd.data.names import default_name
from fitd.specs.dataset import Column

Role = Literal["identifier", "counter"]
_ID_WORDS = {"id", "uid", "uuid", "guid", "pid", "key", "pk", "identifier"}
_NUMBERING_WORDS = {"row", "rownames", "rownum", "rowid", "index", "idx", "no", "nr", "num", "number", "serial", "sno"}
_COUNTER_NAME = re.compile(r"unnamed: ?0|[#№]|n°|counter|order|record|obs|case|seq|sequence|line", re.IGNORECASE)
_MEASURE_WORD = re.compile(
    r"time|sec|minute|hour|day|week|month|quarter|year|age|step|period|epoch|trend|count|size|dose|level|\(",
    re.IGNORECASE,
)


def _words(name: str) -> list[str]:
    """`PassengerId` and `passenger_id` alike."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _is_id_name(name: str) -> bool:
    words = _words(name)
    return bool(words) and (words[0] in _ID_WORDS or words[-1] in _ID_WORDS)


def number_role(column: Column, rows: int, *, counts_up: bool, position: int, width: int) -> Role | None:
    """`position` is the column's among the table's `width` columns."""
    if column.type != "number" or not column.whole or rows < 3:
        return None
    if counts_up and _is_counter(column, rows, position, width):
        return "counter"
    return "identifier" if _is_id_name(column.name) and _is_near_unique(column, rows - column.missing) else None


def _is_counter(column: Column, rows: int, position: int, width: int) -> bool:
    """Of a column that rises by 1 in each row, as a year or a dose may too."""
    name, words = column.name, _words(column.name)
    if any(map(_MEASURE_WORD.fullmatch, words)):
        return False
    if _is_id_name(name) or (words and words[-1] in _NUMBERING_WORDS):
        return True
    if column.min not in (0, 1):
        return False
    if name == default_name(0):
        return width >= 3
    leads_large_table = position == 0 and width >= 4 and rows >= 100
    return bool(_COUNTER_NAME.fullmatch(name)) or (
        leads_large_table and len(name) > 2 and not _MEASURE_WORD.search(name)
    )


def text_role(column: Column, present: int, examples: Sequence[str]) -> tuple[bool, Role | None]:
    """Whether strings are text rather than categories, and whether they name their rows."""
    distinct = column.distinct or 0
    words = sum(example.count(" ") + 1 for example in examples) / max(len(examples), 1)
    is_named = _is_id_name(column.name)
    if _is_near_unique(column, present) and present >= (3 if is_named else 20):
        return True, "identifier" if is_named or words < 1.5 else None
    return (distinct > 100 and distinct > 0.6 * present) or (distinct > 100 and words >= 12), None


def _is_near_unique(column: Column, present: int) -> bool:
    return (column.distinct or 0) >= 0.95 * present
