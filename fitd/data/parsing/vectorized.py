"""Fast paths that parse a whole Arrow string array at once, with the results that the one-cell grammar gives.

A cell that a fast path cannot read is left to `CellReader`.
"""

import math
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitd.columns import Array
from fitd.data.parsing.dates import MAX_TIMESTAMP, MIN_TIMESTAMP, compact_timestamp, timestamps, zone_offset
from fitd.data.parsing.numbers import Numeral, numeral
from fitd.data.parsing.quantities import CLOCK
from fitd.data.parsing.words import Unreadable, tidy
from fitd.specs.dataset import Reading

Strings = Any  # a pyarrow.StringArray, in which null is an empty cell
_DIGITS = "0123456789"
_ALPHABETS = [_DIGITS + marks for marks in (".", ",", "", ".eE+-", ",eE+-")]
_FEWEST_DATES = 100  # Fewer dates are read one by one.


def distinct(text: Strings) -> tuple[Array, Strings]:
    """Each cell's position among the distinct cells, or -1 if it is empty; and those cells."""
    encoded = text.dictionary_encode()
    codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return codes.to_numpy(), encoded.dictionary


def level_counts(codes: Array, levels: int) -> Array:
    """How many rows have each level."""
    return np.bincount(codes + 1, minlength=levels + 1)[1:]


def sample_cells(text: Strings, most: int) -> list[str]:
    """Up to about `most` cells, evenly spaced, without the empty ones."""
    some = text if len(text) < 2 * most else text.take(np.arange(0, len(text), len(text) // most))
    return list(filter(None, some.to_pylist()))


def _try_cast(text: Strings, kind: Any) -> Any | None:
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


class NumberFormats(NamedTuple):
    """A column has many numbers but few formats, so the grammar runs once for each format.

    A cell's format is its text with every digit turned into 1, except a zero that begins a run of digits and the 2 of
    m2: `$1,204.05` has the format `$1,111.01`.
    """

    codes: Array  # [rows], an index into the two lists; -1 for an empty cell
    numerals: list[Numeral | None]
    texts: list[str]
    parsed: dict[tuple[str | None, ...], Array]  # what `read_numbers` gave, as the search for totals reads them too


def number_formats_of(text: Strings) -> NumberFormats:
    offsets, data = bytes_of(text)
    digits = is_digit(data)
    follows_digit = np.zeros(len(data) + 1, bool)
    follows_digit[1:] = digits
    follows_digit[offsets] = False
    becomes_one = digits & (follows_digit[:-1] | (data != ord("0")))
    becomes_one[1:] &= data[:-1] != ord("m")
    codes, found = distinct(from_bytes(offsets, data + becomes_one * (np.uint8(ord("1")) - data), np.diff(offsets) > 0))
    texts = found.to_pylist()
    return NumberFormats(codes, [numeral(tidy(one)) for one in texts], texts, {})


def plain_floats(text: Strings) -> Array | None:
    """The cells that are written as programs write numbers, and NaN for words such as NA. None for any other mix."""
    offsets, data = bytes_of(text)
    if not len(data):
        return None
    ends_in_digit = is_digit(data.take(offsets[1:] - 1)) & (offsets[1:] > offsets[:-1])
    count = np.count_nonzero(ends_in_digit)
    if not count:
        return None
    numbers = _try_cast(text if count == len(text) else from_bytes(offsets, data, ends_in_digit), pa.float64())
    return None if numbers is None else numbers.to_numpy(zero_copy_only=False)


def read_numbers(text: Strings, formats: NumberFormats, reading: Reading) -> Array:
    """Strips units and separators, and lets Arrow parse the rest. NaN for a cell that is left to `read_number`."""
    alphabets = tuple(_alphabet_for(*pair, reading) for pair in zip(formats.numerals, formats.texts, strict=True))
    if alphabets in formats.parsed:
        return formats.parsed[alphabets]
    values = np.full(len(text), np.nan)
    for alphabet in set(alphabets) - {None}:
        assert alphabet
        rows = np.array([*(one == alphabet for one in alphabets), False])[formats.codes]
        offsets, data = bytes_of(text.filter(rows))
        is_wanted = np.frombuffer(data.tobytes().translate(bytes(chr(at) in alphabet for at in range(256))), bool)
        stripped = data[is_wanted]
        stripped[stripped == ord(",")] = ord(".")
        dropped_before = np.searchsorted(np.flatnonzero(~is_wanted), offsets) if len(stripped) < len(data) else 0
        values[rows] = from_bytes(offsets - dropped_before, stripped).cast(pa.float64()).to_numpy()
    signs = [-1.0 if one and one.negative else 1.0 for one in formats.numerals]
    formats.parsed[alphabets] = np.copysign(values, np.array([*signs, 1.0])[formats.codes])
    return formats.parsed[alphabets]


def _alphabet_for(found: Numeral | None, number_format: str, reading: Reading) -> str | None:
    """The characters to keep of the cells in this format, so that what is left is their number."""
    if found is None:
        return None
    try:
        digits = found.unsigned(reading)
    except Unreadable:
        return None
    for alphabet in _ALPHABETS:
        stripped = "".join(filter(alphabet.__contains__, number_format)).replace(",", ".")
        if stripped in (digits, "-" + digits, "+" + digits):
            return alphabet
    return None


class Clocks(NamedTuple):
    """A column's cells that are written like `01:23:45`. All but `codes` have one entry for each distinct cell."""

    codes: Array  # [rows]; the last entry is that of an empty cell
    seconds: Array  # NaN for any other cell
    first: Array  # the figure before the first colon
    is_short: Array  # `12:30`, whose `seconds` take it for minutes and seconds


def clocks(codes: Array, levels: Strings) -> Clocks:
    padded = pa.concat_arrays([pc.utf8_trim_whitespace(levels), pa.array([""])])
    found = pc.extract_regex(padded, f"^{CLOCK}$")
    parts = dict(zip(found.type.names, found.flatten(), strict=True))

    def has(name: str) -> Array:
        return np.diff(bytes_of(parts[name])[0]) > 0

    def figure(name: str) -> Array:
        values: Array = from_bytes(*bytes_of(parts[name]), has(name)).cast(pa.float64()).to_numpy(False)
        return values if name == "first" else np.nan_to_num(values)

    hours = first = figure("first")
    if (has_half := has("half")).any():
        is_late = pc.equal(pc.ascii_lower(parts["half"]), "p").fill_null(False).to_numpy(False)
        hours = np.where(has_half, np.where(first > 12, np.nan, first % 12 + 12 * is_late), first)
    has_hours = has("third") | has_half | has("days")
    seconds = (hours * 60 + figure("second")) * np.where(has_hours, 60, 1) + figure("third")
    seconds += figure("fraction") / 10.0 ** np.diff(bytes_of(parts["fraction"])[0])
    seconds = figure("days") * 86_400 + np.where(has("minus"), -seconds, seconds)
    return Clocks(codes, seconds, first, ~has_hours & ~has("fraction") & ~np.isnan(first))


def compact_timestamps(numbers: Array) -> Array:
    """`compact_timestamp` of each number, or NaN."""
    with np.errstate(invalid="ignore"):
        digits = np.where(numbers < 1e8, numbers * 1e6, np.where(numbers < 1e12, numbers * 100, numbers))
        fits = (numbers == np.rint(numbers)) & (digits >= 1e13) & (digits < 1e14)
    days, clock = np.divmod(np.where(fits, digits, 0).astype(np.int64), 10**6)
    found = pa.array(days).dictionary_encode()
    midnights = np.array([compact_timestamp(str(day)) for day in found.dictionary.to_pylist()], float)
    hour, minute, second = clock // 10**4, clock // 100 % 100, clock % 100
    is_time = (hour < 24) & (minute < 60) & (second < 60)
    return np.where(is_time, midnights[found.indices.to_numpy()] + (hour * 60 + minute) * 60 + second, np.nan)


def iso_timestamps(text: Strings) -> tuple[Array, bool] | None:
    """Seconds since 1970 if every cell is a date or time in ISO 8601, and whether they were converted to UTC."""
    if len(text) < _FEWEST_DATES or not all(None in timestamps(cell) for cell in sample_cells(text, 3)):
        return None
    for zone in (None, "UTC"):
        if (found := _try_cast(text, pa.timestamp("us", zone))) is not None:
            ticks = found.cast(pa.int64()).cast(pa.float64(), safe=False)
            seconds: Array = ticks.to_numpy(zero_copy_only=False) / 1e6
            return None if ((seconds < MIN_TIMESTAMP) | (seconds > MAX_TIMESTAMP)).any() else (seconds, bool(zone))
    return None


def zone_offsets(text: Strings) -> Array:
    """`zone_offset` of each cell, for ISO 8601 times that all have a zone."""
    offsets, data = bytes_of(text)
    if not ((data.take(offsets[1:] - 1) != ord("Z")) & (offsets[1:] > offsets[:-1])).any():
        return np.zeros(len(text))
    codes, endings = distinct(pc.binary_slice(text.view(pa.binary()), -len("+01:00"), 2**31 - 1))
    return np.array([*(zone_offset(ending.decode()) for ending in endings.to_pylist()), 0])[codes]


def dates_and_times(text: Strings, *, in_utc: bool = False) -> tuple[Strings, Array] | None:
    """Each cell's date text and seconds since midnight: these repeat, where timestamps do not. NaN if it lacks one."""
    if len(text) < _FEWEST_DATES or not any(":" in cell and timestamps(cell) for cell in sample_cells(text, 3)):
        return None
    dates, times = pc.extract_regex(text, r"^(?P<date>[^:]{7,}\d) (?P<time>\d\d?:.{2,30})$").flatten()
    codes, levels = distinct(times)
    seconds = np.array([*(_time_of_day(time, in_utc) for time in levels.to_pylist()), math.nan])[codes]
    return pc.if_else(np.isnan(seconds), None, dates), seconds


@lru_cache(maxsize=100_000)
def _time_of_day(time: str, in_utc: bool) -> float:
    return timestamps(f"1970-01-01 {time}", in_utc=in_utc).get(None, math.nan)
