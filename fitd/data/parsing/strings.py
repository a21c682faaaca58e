"""Arrow's string arrays, seen through NumPy."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from fitd.columns import Array

Strings = Any  # a pyarrow.StringArray, in which null is an empty cell


def distinct(text: Strings) -> tuple[Array, Strings]:
    """Each cell's position among the distinct cells, or -1 if it is empty; and those cells."""
    encoded = text.dictionary_encode()
    codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return codes.to_numpy(), encoded.dictionary


def uses(codes: Array, levels: int) -> Array:
    return np.bincount(codes + 1, minlength=levels + 1)[1:]


def spread(text: Strings, most: int) -> list[str]:
    """Up to about `most` cells, evenly spaced, without the empty ones."""
    some = text if len(text) < 2 * most else text.take(np.arange(0, len(text), len(text) // most))
    return list(filter(None, some.to_pylist()))


def try_cast(text: Strings, kind: Any) -> Any | None:
    with suppress(pa.ArrowInvalid):
        if len(text) > 1000:
            text[:100].cast(kind)  # Each cell that fails is slow, so try a few first.
        return text.cast(kind)
    return None


def bytes_of(text: Strings) -> tuple[Array, Array]:
    """The offsets [rows + 1] into the UTF-8 bytes of all the cells, and those bytes."""
    _, offset_buffer, data_buffer = text.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(text) + 1, 4 * text.offset)
    return offsets - offsets[0], np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]


def from_bytes(offsets: Array, data: Array, is_filled: Array | None = None) -> Strings:
    valid = None if is_filled is None else pa.py_buffer(np.packbits(is_filled, bitorder="little"))
    buffers = [valid, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)


def is_digit(data: Array) -> Array:
    return data - np.uint8(ord("0")) < 10
