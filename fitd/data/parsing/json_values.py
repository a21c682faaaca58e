"""JSON text to Python values and back, and nested lists to arrays."""

import codecs
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from fitd.columns import Array
from fitd.data import limits
from fitd.errors import InvalidInput

NUMBER_TYPES = frozenset({float, int, type(None)})  # by exact type, since bool is an int


def load_json(data: bytes | str, what: str = "The body") -> Any:
    """Accepts a bare NaN, as Python writes it, and keeps every digit of a long integer."""
    limits.check_bytes(what, len(data), limits.JSON_BYTES)
    try:
        return from_json(data.removeprefix(codecs.BOM_UTF8) if isinstance(data, bytes) else data)
    except ValueError as error:
        raise InvalidInput(f"{what} is not valid JSON: {error}.", code="invalid_json") from None


def numeric_array(cells: Sequence[Any]) -> Array | None:
    """Nested lists of numbers as [rows, *shape], with NaN for null; None if they are anything else."""
    shape, flat = [len(cells)], cells
    while (types := set(map(type, flat))) == {list}:
        lengths = set(map(len, flat))
        if len(lengths) > 1 or len(shape) > 8:
            return None
        shape.append(lengths.pop())
        flat = list(chain.from_iterable(flat))
    if flat and (types <= NUMBER_TYPES or types == {bool}):
        with suppress(OverflowError):
            return np.array(flat, np.float64).reshape(shape)
    return None


def json_text(cell: object) -> str:
    return to_json(cell, bytes_mode="base64", fallback=str).decode()
