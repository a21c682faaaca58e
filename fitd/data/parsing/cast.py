"""A batch's cells to values. Shortcuts read the common spellings; every other cell goes to the one parser."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow.compute as pc

from fitd.columns import Array, Coded, Values
from fitd.data.parsing.cells import Cells
from fitd.data.parsing.patterns import read_numbers
from fitd.data.parsing.strings import Strings, bytes_of
from fitd.data.parsing.values import CODED_TYPES, CellReader, recoded
from fitd.data.parsing.words import Unreadable, tidy


@dataclass
class Strays:
    """Cells of one batch that are no values of their column."""

    rows: list[int] = field(default_factory=list)
    why: str = ""  # of the first of them


def cast(cells: Cells, reader: CellReader) -> tuple[Values, Strays]:
    """A stray cell becomes a missing value."""
    kind, strays = reader.schema.type, Strays()
    if kind in CODED_TYPES:
        if cells.text is not None and cells.numbers is None and _are_levels(cells.distinct[1], reader):
            return Coded(cells.distinct[0], cells.distinct[1].to_pylist()), strays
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
        values = cells.iso_moments
        if values is None and cells.days_and_clocks:
            days, clocks = cells.days_and_clocks
            values = np.asarray(cast(Cells(days), reader)[0]) + clocks
    return np.full(len(cells), np.nan) if values is None else values


def _are_levels(cells: Strings, reader: CellReader) -> bool:
    """Whether many distinct cells are each their own level, with nothing to tidy, pad or leave out."""
    if len(cells) < 1000 or reader.schema.reading.width:
        return False
    offsets, data = bytes_of(cells)
    is_short = np.diff(offsets) <= max(len(spelling.encode()) for spelling in reader.missing)
    if not reader.missing.isdisjoint(cells.filter(is_short).to_pylist()):
        return False
    # If they are tidy in one piece then so is each, but for the spaces around it.
    joined = str(data.data, "utf-8")
    return tidy(joined) == joined and len(bytes_of(pc.utf8_trim_whitespace(cells))[1]) == len(data)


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
