"""The input columns that an answer copies."""

from collections.abc import Sequence

from fitd.data.names import bind
from fitd.data.parsing.values import json_text
from fitd.errors import InvalidInput, quoted, suggestion
from fitd.specs.base import Label


def kept_names(keep: Sequence[str], present: Sequence[str]) -> list[str]:
    if "*" in keep:
        return list(present)
    bound = bind(keep, present)
    for name in keep:
        if name not in bound:
            hint = suggestion(name, present) if present else "the input has none to keep."
            raise InvalidInput(f"`keep` names the unknown column {quoted(name)}; {hint}", loc=["keep"])
    return list(dict.fromkeys(bound[name] for name in keep))


def kept_value(cell: object) -> Label | None:
    return cell if cell is None or isinstance(cell, str | int | float) else json_text(cell)
