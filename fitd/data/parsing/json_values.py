"""JSON text to Python values and back, and nested lists to arrays."""

import codecs
import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import reduce
from operator import iadd
from typing import Any

import msgspec
import numpy as np
from pydantic_core import from_json, to_json

from fitd.columns import Array
from fitd.data import limits
from fitd.errors import InvalidInput

NUMBER_TYPES = frozenset({float, int, type(None)})  # by exact type, since bool is an int


class _Numbers(msgspec.Struct, array_like=True):
    """A class, since msgspec analyses any other type anew at each call."""

    cells: list[int | float | None]


class _Booleans(msgspec.Struct, array_like=True):
    cells: list[bool]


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
    while flat and type(flat[0]) is list:
        if set(map(type, flat)) != {list} or len(lengths := set(map(len, flat))) > 1 or len(shape) > 8:
            return None
        shape.append(lengths.pop())
        flat = flatten(flat)
    if not flat:
        return None
    try:
        # msgspec checks the types in a quarter of the time of a set of them, and struct packs in a third of NumPy's.
        msgspec.convert([flat], _Booleans if type(flat[0]) is bool else _Numbers)
        return np.frombuffer(bytearray(struct.Struct(f"{len(flat)}d").pack(*flat))).reshape(shape)
    except msgspec.ValidationError:
        return None
    except struct.error:  # a null, or an integer beyond all floats
        with suppress(OverflowError):
            return np.array(flat, np.float64).reshape(shape)
        return None


def flatten(lists: Iterable[list[Any]]) -> list[Any]:
    """Twice as fast as `chain`."""
    return reduce(iadd, lists, [])


def json_text(cell: object) -> str:
    return to_json(cell, bytes_mode="base64", fallback=str).decode()
