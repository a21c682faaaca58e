"""Column names: making them usable, and finding a model's columns among a file's."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fitd.data.parsing.words import tidy
from fitd.errors import InvalidInput, listed, nearest, quoted
from fitd.specs.base import Notice

_ID_WORDS = {"id", "uid", "uuid", "guid", "pid", "key", "pk", "identifier"}


def default_name(position: int) -> str:
    return f"column_{position + 1}"


def unique_names(header: Sequence[str]) -> tuple[list[str], list[Notice]]:
    """A blank name becomes `column_N`, by its position, and the second `x` becomes `x_2`."""
    given = [tidy(name) for name in header]
    taken, uses = set(given), Counter[str]()
    names, renamed = [], []
    for position, name in enumerate(given):
        stem = chosen = name or default_name(position)
        uses[stem] += 1
        if uses[stem] > 1 or not name:
            while chosen in taken:
                chosen = f"{stem}_{max(uses[stem], 2)}"
                uses[stem] += chosen in taken
            taken.add(chosen)
            if name:
                renamed.append(chosen)
        names.append(chosen)
    message = f"Some column names are repeated; the later ones became {listed(renamed)}."
    return names, [Notice(code="repeated_names", message=message)] if renamed else []


def name_key(name: str) -> str:
    """Equal for names that differ only in case and spacing."""
    return " ".join(tidy(name).casefold().split())


def match_names(wanted: Sequence[str], present: Iterable[str]) -> dict[str, str]:
    """Maps each wanted name to the present one that equals it, or else to the only one that `name_key` equates."""
    available = dict.fromkeys(present)
    matched = {name: name for name in wanted if name in available}
    if len(matched) < len(wanted):
        similar: dict[str, list[str]] = {}
        for name in available:
            if name not in matched:
                similar.setdefault(name_key(name), []).append(name)
        for name in wanted:
            if name not in matched and len(matches := similar.pop(name_key(name), [])) == 1:
                matched[name] = matches[0]
    return matched


def missing_columns_error(
    where: str, names: Sequence[str], available: Iterable[str], loc: Sequence[str | int] = ()
) -> InvalidInput:
    by_key = {name_key(name): name for name in available}
    near = nearest(name_key(names[0]), by_key)
    hint = "." if near is None else f"; is {quoted(by_key[near])} meant to be {quoted(names[0])}?"
    noun = "column" if len(names) == 1 else "columns"
    return InvalidInput(f"{where} lacks the {noun} {listed(names)}{hint}", code="missing_column", loc=loc)


def flattened(row: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A JSON row under its column names: `{"a": {"b": 1}}` has the column `a.b`."""
    cells: dict[str, Any] = {}
    for key, cell in row.items():
        name = prefix + (tidy(key) or default_name(0))
        found = flattened(cell, name + ".") if isinstance(cell, dict) and cell else {name: cell}
        if twice := cells.keys() & found.keys():
            raise InvalidInput(f"Two keys of one row both name the column {quoted(min(twice))}; rename one.")
        cells |= found
    return cells


def words_of(name: str) -> list[str]:
    """`PassengerId` and `passenger_id` alike."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def is_id_name(name: str) -> bool:
    words = words_of(name)
    return bool(words) and (words[0] in _ID_WORDS or words[-1] in _ID_WORDS)
