"""Reading many numbers at once with the grammar that reads one.

A cell's pattern is its text with every digit turned into 1, but for a zero that begins a run of digits and the 2 of
m2: `$1,204.05` has the pattern `$1,111.01`. A column has few patterns, and the grammar says the same of a pattern as of
its cells.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fitd.columns import Array
from fitd.data.parsing.numbers import Numeral, numeral
from fitd.data.parsing.strings import Strings, bytes_of, distinct, from_bytes, is_digit, try_cast
from fitd.data.parsing.words import Unreadable, tidy
from fitd.specs.dataset import Reading

_DIGITS = "0123456789"
_ALPHABETS = [_DIGITS + kept for kept in (".", ",", "", ".eE+-", ",eE+-")]


class Patterns(NamedTuple):
    codes: Array  # [rows], an index into numerals; -1 for an empty cell
    numerals: list[Numeral | None]
    texts: list[str]


def patterns_of(text: Strings) -> Patterns:
    offsets, data = bytes_of(text)
    digits = is_digit(data)
    follows_digit = np.zeros(len(data) + 1, bool)
    follows_digit[1:] = digits
    follows_digit[offsets] = False
    becomes_one = digits & (follows_digit[:-1] | (data != ord("0")))
    becomes_one[1:] &= data[:-1] != ord("m")
    codes, found = distinct(from_bytes(offsets, data + becomes_one * (np.uint8(ord("1")) - data), np.diff(offsets) > 0))
    texts = found.to_pylist()
    return Patterns(codes, [numeral(tidy(one)) for one in texts], texts)


def plain_floats(text: Strings) -> Array | None:
    """The cells that are written as programs write numbers, and NaN for words such as NA. None for any other mix."""
    offsets, data = bytes_of(text)
    if not len(data):
        return None
    ends_in_digit = is_digit(data.take(offsets[1:] - 1)) & (offsets[1:] > offsets[:-1])
    count = np.count_nonzero(ends_in_digit)
    if not count:
        return None
    numbers = try_cast(text if count == len(text) else from_bytes(offsets, data, ends_in_digit), pa.float64())
    return None if numbers is None else numbers.to_numpy(zero_copy_only=False)


def read_numbers(text: Strings, patterns: Patterns, reading: Reading) -> Array:
    """NaN for each cell that this shortcut cannot read, which `read_number` may yet."""
    plans = [_plan(one, pattern, reading) for one, pattern in zip(patterns.numerals, patterns.texts, strict=True)]
    values = np.full(len(text), np.nan)
    for alphabet in set(plans) - {None}:
        assert alphabet
        rows = np.array([*(plan == alphabet for plan in plans), False])[patterns.codes]
        offsets, data = bytes_of(text.filter(rows))
        is_kept = np.frombuffer(data.tobytes().translate(bytes(chr(at) in alphabet for at in range(256))), bool)
        kept = data[is_kept]
        kept[kept == ord(",")] = ord(".")
        dropped_before = np.searchsorted(np.flatnonzero(~is_kept), offsets) if len(kept) < len(data) else 0
        values[rows] = from_bytes(offsets - dropped_before, kept).cast(pa.float64()).to_numpy()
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
