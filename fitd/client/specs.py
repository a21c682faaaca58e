"""Putting a spec together from parts."""

from collections.abc import Iterable, Mapping
from typing import Any


def column_name(label: object) -> str:
    """What a frame's column is called once it is uploaded."""
    return ".".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)


def with_column_names(spec: Mapping[str, Any]) -> dict[str, Any]:
    """`features` and `exclude` may hold a frame's own labels, which need not be strings."""
    given = {field: spec[field] for field in ("features", "exclude") if isinstance(spec.get(field), Iterable)}
    named = {field: list(map(column_name, labels)) for field, labels in given.items() if not isinstance(labels, str)}
    return {**spec, **named}


def merged(*parts: Mapping[str, Any]) -> dict[str, Any]:
    """Later parts win, field by field at every depth. None of them is changed."""
    whole: dict[str, Any] = {}
    for part in parts:
        for name, value in part.items():
            both = isinstance(value, Mapping) and isinstance(whole.get(name), Mapping)
            whole[name] = merged(whole[name], value) if both else value
    return whole
