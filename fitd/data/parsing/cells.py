"""One column of one batch, as a reader hands it over: not yet typed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, time, timedelta
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitd.columns import Array
from fitd.data.parsing.clocks import days_and_clocks, iso_moments
from fitd.data.parsing.labels import as_text
from fitd.data.parsing.numbers import EXACT_INTEGERS, plain
from fitd.data.parsing.patterns import Patterns, patterns_of, plain_floats
from fitd.data.parsing.strings import Strings, distinct
from fitd.data.parsing.values import NUMBER_TYPES, json_text, numeric_array


@dataclass(frozen=True)
class Cells:
    """A cell is in `text` or in `numbers`, or it is empty; or else the whole column is `arrays`."""

    text: Strings | None = None
    numbers: Array | None = None  # float64 [rows]: what the format itself holds as numbers, NaN elsewhere
    arrays: Array | None = None  # [rows, *shape]
    quoted: bool | None = None  # whether `text` was strings, in a format that tells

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

    # Views of `text` that both typing and conversion need.

    @cached_property
    def floats(self) -> Array | None:
        return plain_floats(self.text)

    @cached_property
    def iso_moments(self) -> Array | None:
        return iso_moments(self.text)

    @cached_property
    def days_and_clocks(self) -> tuple[Strings, Array] | None:
        return days_and_clocks(self.text)

    @cached_property
    def distinct(self) -> tuple[Array, Strings]:
        return distinct(self.text)

    @cached_property
    def patterns(self) -> Patterns:
        return patterns_of(self.text)


def empty(rows: int) -> Cells:
    return Cells(numbers=np.full(rows, np.nan))


def from_strings(cells: Sequence[str | None], quoted: bool | None = None) -> Cells:
    return Cells(pa.array([cell or None for cell in cells], pa.string()), quoted=quoted)


def from_values(cells: Sequence[Any], *, typed: bool) -> Cells:
    """From Python values. `typed`: the format tells strings from other values, and has a null of its own."""
    types = set(map(type, cells)) - {type(None)}
    if types == {str}:
        return from_strings(cells, typed or None)
    if types == {list} and (arrays := _stacked(cells)) is not None:
        return Cells(arrays=arrays)
    if types <= NUMBER_TYPES:
        with suppress(OverflowError):
            numbers = np.array(cells, np.float64)
            if int not in types or not (np.abs(numbers) >= EXACT_INTEGERS).any():
                return Cells(numbers=numbers, quoted=False if typed and types else None)
    exact = [type(cell) is float or (type(cell) is int and abs(cell) < EXACT_INTEGERS) for cell in cells]
    text = [None if cell is None or is_number else written(cell) for cell, is_number in zip(cells, exact, strict=True)]
    found = from_strings(text, (str in types) if typed else None)
    if not any(exact):
        return found
    return replace(found, numbers=np.array([x if ok else None for x, ok in zip(cells, exact, strict=True)], np.float64))


def from_numbers(values: Array) -> Cells:
    """From [rows] of any numeric dtype."""
    if values.dtype == bool or (values.dtype.kind in "iu" and np.abs(values.astype(float)).max() >= EXACT_INTEGERS):
        return Cells(pc.cast(pa.array(values.astype(values.dtype.newbyteorder("="))), pa.string()), quoted=False)
    return Cells(numbers=values.astype(np.float64), quoted=False)


def written(cell: object) -> str:
    """Any value as text that reads back as that value."""
    if cell is None:
        return ""
    if isinstance(cell, str | int | float):
        return as_text(cell)
    if isinstance(cell, date | time):
        return cell.isoformat().removesuffix("T00:00:00")
    return str(cell) if isinstance(cell, timedelta) else json_text(cell)


def _stacked(cells: Sequence[Any]) -> Array | None:
    present = numeric_array([cell for cell in cells if cell is not None])
    if present is None or len(present) == len(cells):
        return present
    return with_gaps(present, np.array([cell is not None for cell in cells]))


def with_gaps(present: Array, is_present: Array) -> Array:
    arrays = np.full((len(is_present), *present.shape[1:]), np.nan, np.result_type(present, np.float32))
    arrays[is_present] = present
    return arrays
