"""Columns that name or count rows. In doubt a column is an ordinary one: a year is no counter."""

import re
from collections.abc import Sequence
from typing import Literal

from fitd.specs.dataset import Column

Role = Literal["identifier", "counter"]
_ID_WORDS = {"id", "uid", "uuid", "guid", "pid", "key", "pk", "identifier"}
_NUMBERING_WORDS = {"row", "rownames", "rownum", "rowid", "index", "idx", "no", "nr", "num", "number", "serial", "sno"}
_COUNTER_NAME = re.compile(
    r"column_1|unnamed: ?0|[#№]|n°|counter|order|record|obs|case|seq|sequence|line", re.IGNORECASE
)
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


def number_role(column: Column, rows: int, *, counts_up: bool, leads: bool) -> Role | None:
    """`leads`: it is the first of several columns, where an index stands whatever its name."""
    if column.type != "number" or not column.whole or rows < 3:
        return None
    name, words = column.name, _words(column.name)
    if counts_up:
        is_named = _is_id_name(name) or (bool(words) and words[-1] in _NUMBERING_WORDS)
        if is_named and not any(map(_MEASURE_WORD.fullmatch, words)):
            return "counter"
        if column.min in (0, 1) and (_COUNTER_NAME.fullmatch(name) and (leads or name != "column_1" or rows >= 20)):
            return "counter"
        if column.min in (0, 1) and leads and rows >= 100 and len(name) > 2 and not _MEASURE_WORD.search(name):
            return "counter"
    return "identifier" if _is_id_name(name) and _is_near_unique(column, rows - column.missing) else None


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
