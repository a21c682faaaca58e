"""Reading many numbers at once with the grammar that reads one.

A cell's pattern is its text with every digit turned into 1, but for a zero that begins a run of digits: `$1,204.05`
has the pattern `$1,111.01`. A column has few patterns, and the grammar says the same of a pattern as of its cells.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fitd.columns import Array
from fitd.data.numbers import Numeral, numeral
from fitd.data.words import Unreadable, tidy
from fitd.specs.dataset import Reading

Strings = Any  # a pyarrow.StringArray, in which null is an empty cell
_DIGITS = "0123456789"
_ALPHABETS = [_DIGITS + kept for kept in (".", ",", "", ".eE+-", ",eE+-")]
_MOST_PATTERNS = 2000  # more than this many, and hardly any a number: free text or ids


class Patterns(NamedTuple):
    codes: Array  # [rows], an index into numerals; -1 for an empty cell
    numerals: list[Numeral | None]
    texts: list[str]


def distinct(text: Strings) -> tuple[Array, Strings]:
    """Each cell's position among the distinct cells, or -1 if it is empty; and those cells."""
    encoded = text.dictionary_encode()
    codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return codes.to_numpy(), encoded.dictionary


def patterns_of(text: Strings) -> Patterns:
    offsets, data = _bytes_of(text)
    is_digit = data - np.uint8(48) < 10
    follows_digit = np.zeros(len(data) + 1, bool)
    follows_digit[1:] = is_digit
    follows_digit[offsets] = False
    becomes_one = is_digit & (follows_digit[:-1] | (data != 48))
    codes, found = distinct(_with_bytes(text, offsets, data + becomes_one * (np.uint8(49) - data)))
    if len(found) > _MOST_PATTERNS and not any(numeral(tidy(one)) for one in spread(found, 300)):
        return Patterns(np.minimum(codes, 0), [None], [""])
    texts = found.to_pylist()
    return Patterns(codes, [numeral(tidy(one)) for one in texts], texts)


def spread(text: Strings, most: int) -> list[str]:
    """Up to `most` cells, evenly spaced."""
    some = text if len(text) <= most else text.take(np.linspace(0, len(text) - 1, most, dtype=int))
    return some.to_pylist()  # type: ignore[no-any-return]


def read_numbers(text: Strings, patterns: Patterns, reading: Reading) -> Array:
    """NaN for each cell that this shortcut cannot read, which `read_number` may yet."""
    plans = [_plan(one, pattern, reading) for one, pattern in zip(patterns.numerals, patterns.texts, strict=True)]
    values = np.full(len(text), np.nan)
    for alphabet in set(plans) - {None}:
        assert alphabet
        rows = np.array([*(plan == alphabet for plan in plans), False])[patterns.codes]
        offsets, data = _bytes_of(text.filter(rows))
        is_kept = np.frombuffer(data.tobytes().translate(bytes(chr(at) in alphabet for at in range(256))), bool)
        kept = data[is_kept]
        kept[kept == ord(",")] = ord(".")
        dropped_before = np.searchsorted(np.flatnonzero(~is_kept), offsets) if len(kept) < len(data) else 0
        values[rows] = _with_bytes(None, offsets - dropped_before, kept).cast(pa.float64()).to_numpy()
    signs = [-1.0 if one and one.negative else 1.0 for one in patterns.numerals]
    return np.copysign(values, np.array([*signs, 1.0])[patterns.codes])  # type: ignore[no-any-return]


def _plan(found: Numeral | None, pattern: str, reading: Reading) -> str | None:
    """The characters to keep of this pattern's cells, so that what is left is their number."""
    if found is None:
        return None
    try:
        digits = found.unsigned(reading)
    except Unreadable:
        return None
    for alphabet in _ALPHABETS:
        kept = "".join(filter(alphabet.__contains__, pattern)).replace(",", ".")
        if kept in (digits, "-" + digits, "+" + digits):
            return alphabet
    return None


def _bytes_of(text: Strings) -> tuple[Array, Array]:
    """The offsets [rows + 1] into the UTF-8 bytes of all the cells, and those bytes."""
    _, offset_buffer, data_buffer = text.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(text) + 1, 4 * text.offset)
    return offsets - offsets[0], np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]


def _with_bytes(nulls_of: Strings | None, offsets: Array, data: Array) -> Strings:
    valid = nulls_of.is_valid().buffers()[1] if nulls_of is not None and nulls_of.null_count else None
    buffers = [valid, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)
