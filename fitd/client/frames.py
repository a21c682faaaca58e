"""Tables handed back as frames."""

from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any, Literal

Library = Literal["pandas", "polars"]
Frame = Any
"""A `DataFrame` of pandas or of Polars."""


def frame_of(columns: Mapping[str, Any], library: Library) -> Frame:
    if library == "pandas":
        return import_module("pandas").DataFrame(columns)
    import polars

    return polars.DataFrame({name: _listed(values) for name, values in columns.items()}, strict=False)


def frame_of_rows(rows: Sequence[Mapping[str, Any]], names: Iterable[str], library: Library) -> Frame:
    return frame_of({name: [row.get(name) for row in rows] for name in names}, library)


def _listed(values: Any) -> Any:
    """Polars would keep an array of objects as opaque objects."""
    return values.tolist() if getattr(values, "dtype", None) == "O" else values
