"""One column of one batch as a reader hands it over, and its conversion to the column's type."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, time, timedelta
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitd.columns import Array, Coded, Values
from fitd.data import limits
from fitd.data.parsing import vectorized
from fitd.data.parsing.json_values import NUMBER_TYPES, json_text, numeric_array
from fitd.data.parsing.numbers import EXACT_INTEGERS, plain
from fitd.data.parsing.values import CODED_TYPES, CellReader, as_text, recoded, without
from fitd.data.parsing.vectorized import NumberFormats, Strings, bytes_of, dates_and_times, read_numbers
from fitd.data.parsing.words import Unreadable, tidy
from fitd.specs.base import Label
from fitd.specs.dataset import DecimalMark, Reading

_MANY_LEVELS = 1000


@dataclass(frozen=True)
class Cells:
    """Each cell is in `text`, in `numbers`, or in neither if it is empty. A column of arrays has only `arrays`."""

    text: Strings | None = None
    numbers: Array | None = None  # float64 [rows]: what the format itself holds as numbers, NaN elsewhere
    arrays: Array | None = None  # [rows, *shape]
    quoted: bool | None = None  # whether the cells were strings, in a format that has types; None in CSV

    def __len__(self) -> int:
        return len(next(part for part in (self.text, self.numbers, self.arrays) if part is not None))

    def take(self, rows: Array) -> "Cells":
        return replace(
            self,
            text=None if self.text is None else self.text.take(rows),
            numbers=None if self.numbers is None else self.numbers[rows],
            arrays=None if self.arrays is None else self.arrays[rows],
        )

    def values(self) -> list[Any]:
        """As written: strings, numbers, lists and None."""
        if self.arrays is not None:
            return self.arrays.tolist()  # type: ignore[no-any-return]
        cells: list[Any] = [None] * len(self) if self.text is None else self.text.to_pylist()
        if self.numbers is None:
            return cells
        return [cell if x != x else plain(x) for cell, x in zip(cells, self.numbers.tolist(), strict=True)]

    def at(self, row: int) -> Any:
        if self.arrays is not None:
            return self.arrays[row].tolist()
        if self.numbers is not None and not np.isnan(self.numbers[row]):
            return plain(float(self.numbers[row]))
        return None if self.text is None else self.text[row].as_py()

    def bare_numbers(self, decimal: DecimalMark) -> list[Label | None] | None:
        """The cells as numbers, if nothing is lost by that: no unit, leading zero or thousands separator."""
        if self.text is None or self.numbers is not None or self.quoted:
            return None
        numerals = self.number_formats.numerals
        if not all(one and not one.is_code and not one.unit and one.marks in ("", decimal) for one in numerals):
            return None
        numbers = read_numbers(self.text, self.number_formats, Reading(decimal=decimal))
        if np.count_nonzero(~np.isfinite(numbers)) > self.text.null_count:
            return None
        return [plain(number) for number in numbers.tolist()]

    # Type inference and conversion both parse `text`, so these are computed once.

    @cached_property
    def floats(self) -> Array | None:
        return vectorized.plain_floats(self.text)

    @cached_property
    def iso_timestamps(self) -> tuple[Array, bool] | None:
        return vectorized.iso_timestamps(self.text)

    @cached_property
    def dates_and_times(self) -> tuple[Strings, Array] | None:
        return vectorized.dates_and_times(self.text)

    @cached_property
    def clocks(self) -> vectorized.Clocks:
        return vectorized.clocks(*self.distinct)

    @cached_property
    def compact_timestamps(self) -> Array:
        numbers = self.numbers
        if self.text is not None:
            read = read_numbers(self.text, self.number_formats, Reading()) if self.floats is None else self.floats
            numbers = read if numbers is None else np.where(np.isnan(numbers), read, numbers)
        assert numbers is not None
        return vectorized.compact_timestamps(numbers)

    @cached_property
    def distinct(self) -> tuple[Array, Strings]:
        return vectorized.distinct(self.text)

    @cached_property
    def number_formats(self) -> NumberFormats:
        return vectorized.number_formats_of(self.text)


def empty(rows: int) -> Cells:
    return Cells(numbers=np.full(rows, np.nan))


def from_strings(cells: Sequence[str | None], quoted: bool | None = None) -> Cells:
    return Cells(pa.array([cell or None for cell in cells], pa.string()), quoted=quoted)


def from_values(cells: Sequence[Any], *, has_types: bool) -> Cells:
    """From Python values. `has_types`: the format tells strings from numbers and has its own null, as JSON does."""
    types = set(map(type, cells)) - {type(None)}
    if types == {str}:
        return from_strings(cells, has_types or None)
    if types == {list} and (arrays := _as_arrays(cells)) is not None:
        return Cells(arrays=arrays)
    if types <= NUMBER_TYPES:
        with suppress(OverflowError):
            numbers = np.array(cells, np.float64)
            if int not in types or not (np.abs(numbers) >= EXACT_INTEGERS).any():
                return Cells(numbers=numbers, quoted=False if has_types and types else None)
    exact = [type(cell) is float or (type(cell) is int and abs(cell) < EXACT_INTEGERS) for cell in cells]
    text = [
        None if cell is None or is_number else cell_text(cell) for cell, is_number in zip(cells, exact, strict=True)
    ]
    found = from_strings(text, (str in types) if has_types else None)
    if not any(exact):
        return found
    return replace(found, numbers=np.array([x if ok else None for x, ok in zip(cells, exact, strict=True)], np.float64))


def from_numbers(values: Array) -> Cells:
    """From [rows] of any numeric dtype."""
    if values.dtype == bool or (values.dtype.kind in "iu" and np.abs(values.astype(float)).max() >= EXACT_INTEGERS):
        return Cells(pc.cast(pa.array(values.astype(values.dtype.newbyteorder("="))), pa.string()), quoted=False)
    return Cells(numbers=values.astype(np.float64), quoted=False)


def cell_text(cell: object) -> str:
    """Any value as text that reads back as that value."""
    if cell is None:
        return ""
    if isinstance(cell, str | int | float):
        return as_text(cell)
    if isinstance(cell, date | time):
        return cell.isoformat().removesuffix("T00:00:00")
    return str(cell) if isinstance(cell, timedelta) else json_text(cell)


def _as_arrays(cells: Sequence[Any]) -> Array | None:
    present = numeric_array([cell for cell in cells if cell is not None])
    if present is None or len(present) == len(cells):
        return present
    return with_missing_rows(present, np.array([cell is not None for cell in cells]))


def with_missing_rows(present: Array, is_present: Array) -> Array:
    """Inserts an array of NaN for each row that is not present."""
    limits.check_missing_arrays((len(is_present) - len(present)) * math.prod(present.shape[1:]), present.size)
    arrays = np.full((len(is_present), *present.shape[1:]), np.nan, np.result_type(present, np.float32))
    arrays[is_present] = present
    return arrays


class InvalidCells(NamedTuple):
    """The cells of one batch that are not values of their column."""

    rows: list[int]
    why: str = ""  # what is wrong with the first of them


def cast(cells: Cells, reader: CellReader) -> tuple[Values, InvalidCells]:
    """Converts to the column's type. An invalid cell becomes a missing value."""
    kind, invalid = reader.schema.type, InvalidCells([])
    if kind in CODED_TYPES:
        is_text = cells.text is not None and cells.numbers is None and not reader.schema.reading.width
        if is_text and len(cells.distinct[1]) >= _MANY_LEVELS:
            return _read_levels(*cells.distinct, reader), invalid
        codes, levels, invalid = _read_each(reader.level, cells, None)
        return recoded(codes, levels), invalid
    if kind == "array":
        if cells.arrays is not None:
            with suppress(Unreadable):
                return reader.arrays(cells.arrays), invalid
        missing = reader.array(None)
        codes, arrays, invalid = _read_each(reader.array, cells, missing)
        return np.array([*arrays, missing])[codes], invalid
    values = _cast_vectorized(cells, reader)
    if not np.isfinite(values).all() and len(rows := np.flatnonzero(~np.isfinite(values) & _is_filled(cells))):
        unread = cells if len(rows) == len(cells) else cells.take(rows)
        codes, numbers, invalid = _read_each(reader.number, unread, math.nan)
        values = values.copy()
        values[rows] = np.array([*numbers, math.nan])[codes]
        invalid = InvalidCells(rows[invalid.rows].tolist(), invalid.why)
    return without(values, reader.missing_numbers), invalid


def _read_each(read: Callable[[object], Any], cells: Cells, missing: object) -> tuple[Array, list[Any], InvalidCells]:
    """Reads each distinct text once. Returns each row's index into the results (-1 if it is empty), and those."""
    if cells.text is None or cells.numbers is not None:
        codes, distinct_cells = np.arange(len(cells)), cells.values()
    else:
        codes, distinct_cells = cells.distinct[0], cells.distinct[1].to_pylist()
    results, failures = [], {}
    for code, cell in enumerate(distinct_cells):
        try:
            results.append(read(cell))
        except Unreadable as why:
            results.append(missing)
            failures[code] = str(why)
    if not failures:
        return codes, results, InvalidCells([])
    rows = np.flatnonzero(np.isin(codes, list(failures))).tolist()
    return codes, results, InvalidCells(rows, failures[codes[rows[0]]])


def _cast_vectorized(cells: Cells, reader: CellReader) -> Array:
    """What the vectorized parsers can read. A cell that they cannot is NaN or infinite here."""
    kind, reading = reader.schema.type, reader.schema.reading
    values = None
    if reading.notation == "duration" and cells.text is not None and not reading.missing:
        clocks = cells.clocks
        factor = {"h:mm": 60, "m:ss": 1, None: np.nan}[reading.short_clock]
        values = np.where(clocks.is_short, clocks.seconds * factor, clocks.seconds)[clocks.codes]
    elif kind == "number" and cells.text is not None:
        values = cells.floats if reading.decimal == "." else None
        if values is None:
            values = read_numbers(cells.text, cells.number_formats, reading)
    if kind == "number" and cells.numbers is not None:
        values = cells.numbers if values is None else np.where(np.isnan(cells.numbers), values, cells.numbers)
    if reading.date_digits and cells.arrays is None and not reading.date_format and not reading.missing:
        values = cells.compact_timestamps
    elif kind == "datetime" and cells.text is not None and not reading.date_format and not reading.missing:
        if cells.iso_timestamps:
            values, is_utc = cells.iso_timestamps
            values = values + vectorized.zone_offsets(cells.text) if is_utc and reading.local_time else values
        elif parts := cells.dates_and_times if reading.local_time else dates_and_times(cells.text, in_utc=True):
            dates, times = parts
            values = np.asarray(cast(Cells(dates), reader)[0]) + times
    return np.full(len(cells), np.nan) if values is None else values


def _read_levels(codes: Array, cells: Strings, reader: CellReader) -> Coded:
    """For many distinct cells, such as ids or free text: calls `reader.level` only on those that it may change."""
    lengths = np.diff(bytes_of(cells)[0])
    is_odd = lengths <= max(len(spelling.encode()) for spelling in reader.missing)
    is_odd |= np.diff(bytes_of(pc.utf8_trim_whitespace(cells))[0]) < lengths
    is_plain = pc.string_is_ascii(cells).to_numpy(False) & bool(bytes_of(cells)[1].min())  # NUL is ASCII too.
    # If `tidy` leaves the other cells as they are when joined, it can only strip the spaces around a single one.
    joined = f"|{str(bytes_of(cells.filter(~is_plain))[1].data, 'utf-8')}|"
    if tidy(joined) != joined:
        is_odd |= ~is_plain
    levels, is_changed = cells.to_pylist(), False
    for at in np.flatnonzero(is_odd).tolist():
        level = reader.level(levels[at])
        levels[at], is_changed = level, is_changed or level != levels[at]
    are_distinct = not is_changed or len({*levels, None}) > len(levels)
    return Coded(codes, levels) if are_distinct else recoded(codes, levels)


def _is_filled(cells: Cells) -> Array:
    filled = np.full(len(cells), cells.arrays is not None)
    if cells.text is not None:
        filled |= cells.text.is_valid().to_numpy(zero_copy_only=False)
    return filled if cells.numbers is None else filled | ~np.isnan(cells.numbers)
