"""One cell, as text or as a JSON value, to a value of its column; and a stored value back to how it was sent."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
from pydantic_core import from_json

from fitd.columns import Array, Coded, Values
from fitd.data.parsing.dates import iso, read_date
from fitd.data.parsing.json_values import json_text, numeric_array
from fitd.data.parsing.numbers import EXACT_INTEGERS, finite, plain
from fitd.data.parsing.pictures import DEFERS_PICTURES, PictureDeferred, layout_of
from fitd.data.parsing.quantities import READERS
from fitd.data.parsing.words import MISSING_CATEGORIES, Unreadable, is_missing, read_boolean, tidy
from fitd.errors import InvalidInput, quoted
from fitd.specs.base import Label
from fitd.specs.dataset import ColumnSchema, Reading

if TYPE_CHECKING:
    from fitd.data.parsing.pixels import PixelFormat

CODED_TYPES = ("category", "text")


class CellReader:
    """Parses one column's cells. Each method raises `Unreadable` for a cell that is not a value of the column."""

    def __init__(self, schema: ColumnSchema) -> None:
        self.schema = schema
        self._reading = reading = schema.reading
        usual = MISSING_CATEGORIES if schema.type in CODED_TYPES else ()
        self.missing = frozenset(("", *(usual if reading.missing is None else reading.missing)))
        self._read_number = READERS[reading.notation]
        self.missing_numbers = list(reading.no_data or ())  # and those of `missing`, so that "-999" covers -999.0
        for spelling in reading.missing or ():
            with suppress(Unreadable):
                self.missing_numbers.append(self._read_number(spelling, reading))
        self.takes_floats = schema.type == "number"  # A finite float needs no parsing, unless it is in that list.

    def number(self, cell: object) -> float:
        """For number, boolean and datetime columns. NaN is missing."""
        kind = self.schema.type
        if isinstance(cell, date):
            cell = cell.isoformat()
        if isinstance(cell, str):
            text = tidy(cell)
            if text in self.missing or is_missing(text):
                return math.nan
            if kind == "boolean":
                return read_boolean(text)
            if kind == "datetime":
                return read_date(text, self._reading)
            cell = self._read_number(text, self._reading)
        if cell is None or cell != cell or cell in self.missing_numbers:
            return math.nan
        if not isinstance(cell, int | float):
            raise Unreadable("is not a single value")
        if kind != "number":
            return self.number(as_text(cell))
        if isinstance(cell, bool):
            raise Unreadable("is not a number")
        return finite(cell)

    def level(self, cell: object) -> str | None:
        """For category and text columns. None is missing."""
        if isinstance(cell, str):
            text = tidy(cell)
        elif cell is None or cell != cell:
            return None
        elif isinstance(cell, float) and abs(cell) >= EXACT_INTEGERS:
            raise Unreadable("is a code that has lost digits; send it as a string")
        elif isinstance(cell, int | float):
            text = as_text(cell)
        elif isinstance(cell, date):
            text = cell.isoformat()
        else:
            text = json_text(cell)
        if text in self.missing:
            return None
        if self._reading.width and (digits := text.removesuffix(".0")).isdigit():
            return digits.zfill(self._reading.width)  # A spreadsheet or pandas has taken the code for a number.
        return text

    def array(self, cell: object) -> Array:
        shape = self.schema.shape or []
        if isinstance(cell, str):
            with suppress(ValueError):
                cell = None if is_missing(tidy(cell)) else from_json(cell)
        if cell is None:  # The smallest floats hold any byte, and keep the pictures around a gap small.
            return np.full(shape, np.nan, np.float16 if self._reading.frame else np.float64)
        if isinstance(cell, str | bytes) and layout_of(self.schema):
            return self._pixel_format().of_cell(cell).reshape(shape)
        found = numeric_array([cell])
        if found is None:
            raise Unreadable(f"is not an array of numbers with shape {shape}")
        return self.arrays(found)[0]  # type: ignore[no-any-return]

    def arrays(self, rows: Array) -> Array:
        """Flat rows and spare axes of length 1 are reshaped. Any other shape might be transposed, so it is refused.

        Only photos, which come in all sizes, are resized.
        """
        shape, given = self.schema.shape or [], list(rows.shape[1:])
        long_axes = [[side for side in sides if side != 1] for sides in (given, shape)]
        if long_axes[0] != long_axes[1] and long_axes[0] != [math.prod(shape)]:
            if self._reading.small and len(given) == len(shape) and given[2:] == shape[2:] and _are_bytes(rows):
                return self.resized(rows)
            raise Unreadable(f"has shape {given}, but the column's arrays have shape {shape}")
        if rows.dtype.kind == "f" and np.isinf(rows).any():
            raise Unreadable("holds a number that is not finite")
        return rows.reshape(len(rows), *shape)

    def resized(self, pictures: Array) -> Array:
        """From pictures of any size, with pixels from 0 to 255, as if they were files."""
        return self._pixel_format().of_arrays(pictures).reshape(len(pictures), *self.schema.shape or ())

    def _pixel_format(self) -> "PixelFormat":
        if DEFERS_PICTURES.get():
            raise PictureDeferred
        from fitd.data.parsing.pixels import PixelFormat

        return PixelFormat.of([self.schema])


def _are_bytes(values: Array) -> bool:
    return values.size > 0 and bool(((values >= 0) & (values <= 255) & (values == np.round(values))).all())


def recoded(codes: Array, levels: Sequence[str | None]) -> Coded:
    """Joins levels that are equal, and turns those that are None into missing values."""
    index: dict[str, int] = {}
    renumbered = [-1 if level is None else index.setdefault(level, len(index)) for level in levels]
    return Coded(np.array([*renumbered, -1], np.int32)[codes], list(index))


def without(values: Array, codes: Sequence[float]) -> Array:
    """With NaN in place of these codes for a missing value."""
    for code in codes:
        values = np.where(values == code, np.nan, values)
    return values


def cleaned(values: Values, reading: Reading) -> Values:
    """Applies to stored values what only the whole column showed: its codes for no data, and its words' spellings."""
    if not isinstance(values, Coded):
        return without(values, reading.no_data or ())
    if not reading.variants:
        return values
    return recoded(values.codes, [reading.variants.get(level, level) for level in map(str, values.levels)])


def bad_cell(place: str, column: str, cell: object, why: object, loc: Sequence[str | int] = ()) -> InvalidInput:
    return InvalidInput(f"In {place}, column {quoted(column)}: {quoted(cell)} {why}.", code="invalid_value", loc=loc)


def as_value(schema: ColumnSchema, value: Label) -> Label:
    """A stored value in its column's type: True, 2, 2.5, "007", or ISO text for a datetime."""
    if isinstance(value, str):
        return value
    if schema.type == "boolean":
        return bool(value)
    return iso(float(value)) if schema.type == "datetime" else plain(float(value))


def as_label(schema: ColumnSchema, value: Label) -> Label:
    """Like `as_value`, but in the JSON type that it was uploaded in: "1" stays a string, and 1 a number."""
    if isinstance(value, str):
        if schema.reading.quoted is False and schema.type in ("category", "text"):
            return _unquoted(value)
        return value
    label = as_value(schema, value)
    return as_written(schema, label) if schema.reading.quoted and schema.type != "datetime" else label


def as_written(schema: ColumnSchema, label: Label) -> str:
    """A label as the training file spelled it."""
    text = as_text(label)
    return (schema.reading.spellings or {}).get(text, text)


def as_text(label: Label) -> str:
    if isinstance(label, bool):
        return "true" if label else "false"
    return str(plain(label) if isinstance(label, float) else label)


def _unquoted(text: str) -> Label:
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError:
        return text
    # A longer integer stays a string, since few JSON libraries would take it.
    return value if isinstance(value, float) or (isinstance(value, int) and -(2**63) <= value < 2**64) else text
