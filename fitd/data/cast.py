"""A batch's cells to values. Shortcuts read the common spellings; every other cell goes to the one parser."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitd.columns import Array, Values
from fitd.data.cells import Cells
from fitd.data.dates import FIRST_MOMENT, LAST_MOMENT
from fitd.data.patterns import Strings, read_numbers
from fitd.data.values import CODED_TYPES, CellReader, recoded
from fitd.data.words import Unreadable

_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:?\d\d)?)?$"


@dataclass
class Strays:
    """Cells of one batch that are no values of their column."""

    rows: list[int] = field(default_factory=list)
    why: str = ""  # of the first of them


def cast(cells: Cells, reader: CellReader) -> tuple[Values, Strays]:
    """A stray cell becomes a missing value."""
    kind, strays = reader.schema.type, Strays()
    if kind in CODED_TYPES:
        return recoded(*_read_each(reader.level, *_pooled(cells), None, strays)), strays
    if kind == "array":
        return _arrays(cells, reader, strays), strays
    values = _shortcut(cells, reader)
    if not np.isfinite(values).all():
        is_unread = ~np.isfinite(values) & _is_filled(cells)
        if len(rows := np.flatnonzero(is_unread)):
            rest = cells if len(rows) == len(cells) else cells.take(rows)
            codes, numbers = _read_each(reader.number, *_pooled(rest), math.nan, strays)
            values = values.copy()
            values[rows] = np.array([*numbers, math.nan])[codes]
            strays.rows = rows[strays.rows].tolist()
    if reader.missing_numbers:
        values = np.where(np.isin(values, reader.missing_numbers), np.nan, values)
    return values, strays


def iso_moments(text: Strings) -> Array | None:
    """Seconds since 1970, if every cell is a date or time in the usual form of ISO 8601."""
    if pc.all(pc.match_substring_regex(text, _ISO)).as_py():
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                text[:8].cast(pa.timestamp("us", zone))  # Each cell that fails is slow, so try a few first.
                ticks = text.cast(pa.timestamp("us", zone)).cast(pa.int64()).cast(pa.float64(), safe=False)
                seconds: Array = ticks.to_numpy(zero_copy_only=False) / 1e6
                return None if ((seconds < FIRST_MOMENT) | (seconds > LAST_MOMENT)).any() else seconds
    return None


def _shortcut(cells: Cells, reader: CellReader) -> Array:
    """Not finite wherever a cell is still to be read."""
    kind, reading = reader.schema.type, reader.schema.reading
    values = None
    if kind == "number" and cells.text is not None:
        values = cells.floats if reading.decimal == "." else None
        if values is None:
            values = read_numbers(cells.text, cells.patterns, reading)
    if kind == "number" and cells.numbers is not None:
        values = cells.numbers if values is None else np.where(np.isnan(cells.numbers), values, cells.numbers)
    if kind == "datetime" and cells.text is not None and not reading.date_format and not reading.missing:
        values = iso_moments(cells.text)
    return np.full(len(cells), np.nan) if values is None else values


def _is_filled(cells: Cells) -> Array:
    filled = np.full(len(cells), cells.arrays is not None)
    if cells.text is not None:
        filled |= cells.text.is_valid().to_numpy(zero_copy_only=False)
    return filled if cells.numbers is None else filled | ~np.isnan(cells.numbers)


def _pooled(cells: Cells) -> tuple[Array, list[Any]]:
    """Each cell's position in a list that holds no text twice."""
    if cells.text is None or cells.numbers is not None:
        return np.arange(len(cells)), cells.values()
    codes, levels = cells.distinct
    return codes, levels.to_pylist()


def _read_each(
    read: Callable[[object], Any], codes: Array, cells: list[Any], missing: object, strays: Strays
) -> tuple[Array, list[Any]]:
    results, failures = [], {}
    for code, cell in enumerate(cells):
        try:
            results.append(read(cell))
        except Unreadable as why:
            results.append(missing)
            failures[code] = str(why)
    if failures:
        strays.rows = np.flatnonzero(np.isin(codes, list(failures))).tolist()
        strays.why = failures[codes[strays.rows[0]]]
    return codes, results


def _arrays(cells: Cells, reader: CellReader, strays: Strays) -> Array:
    if cells.arrays is not None:
        with suppress(Unreadable):
            return reader.arrays(cells.arrays)
    missing = reader.array(None)
    codes, arrays = _read_each(reader.array, *_pooled(cells), missing, strays)
    return np.array([*arrays, missing])[codes]
