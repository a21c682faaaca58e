"""A prediction request's rows or columns, as typed columns."""

import struct
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, compress, count, starmap, zip_longest
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np

from fitd.columns import Array, Coded, Columns, Values
from fitd.data.parsing.json_values import NUMBER_TYPES, numeric_array
from fitd.data.parsing.names import flattened, missing_columns_error
from fitd.data.parsing.values import CODED_TYPES, CellReader, bad_cell, recoded, without
from fitd.data.parsing.words import Unreadable
from fitd.errors import InvalidInput, quoted
from fitd.specs.dataset import ColumnSchema

Parsed = TypeVar("Parsed")
_EQUAL_TYPES = frozenset({bool, int, float})  # True, 1 and 1.0 are one dictionary key
_MANY_ROWS = 16  # from which packing them repays its NumPy calls
_FIRST_LEVEL, _NO_LEVEL = np.zeros(1, np.int32), np.full(1, -1, np.int32)
_FIRST_LEVEL.flags.writeable = _NO_LEVEL.flags.writeable = False  # shared by all one-row requests


class RowParser:
    """Raises InvalidInput, naming the row, column and value, for whatever it cannot read with certainty."""

    def __init__(self, schemas: Sequence[ColumnSchema]) -> None:
        self._readers = {schema.name: CellReader(schema) for schema in schemas}
        self._numbers = [name for name, reader in self._readers.items() if reader.takes_floats]
        numbers = set(self._numbers)
        self._others = [(name, reader) for name, reader in self._readers.items() if name not in numbers]
        self._pack_numbers = struct.Struct(f"{len(numbers)}d").pack
        self._takes_bare_arrays = len(schemas) == 1 and schemas[0].type == "array"
        self._pick_numbers = _picker(self._numbers)
        codes = [self._readers[name].missing_numbers for name in self._numbers]
        self._codes = [np.array(row) for row in zip_longest(*codes, fillvalue=np.nan)]  # each [numbers]

    def parse(self, rows: list[Any]) -> Columns:
        try:
            return self._parse(rows)
        except (KeyError, TypeError):
            return self._parse([self._checked_row(row, at) for at, row in enumerate(rows)])

    def parse_columns(self, given: Mapping[str, Array | Sequence[Any]]) -> Columns:
        """For protocols that send whole columns, as NumPy arrays ([rows] or [rows, 1] for single values) or lists."""
        if missing := [name for name in self._readers if name not in given]:
            raise missing_columns_error("The request", missing, given.keys() - self._readers.keys())
        if len({len(given[name]) for name in self._readers}) > 1:
            shortest, *_, longest = sorted(self._readers, key=lambda name: len(given[name]))
            sizes = [f"{quoted(name)} has {len(given[name]):,}" for name in (shortest, longest)]
            raise InvalidInput(f"Every column needs the same number of values, but {sizes[0]} and {sizes[1]}.")
        return {name: _from_sequence(reader, given[name]) for name, reader in self._readers.items()}

    def parse_matrix(self, values: Array) -> Columns | None:
        """[rows, features] in one conversion; None unless all features are numbers and no cell needs parsing."""
        is_plain = not self._others and values.shape[1:] == (len(self._numbers),) and values.dtype.kind in "fiu"
        return self._as_columns(values) if is_plain and not np.count_nonzero(np.isinf(values)) else None

    def _as_columns(self, numbers: Array) -> Columns:
        for codes in self._codes:
            numbers = np.where(numbers == codes, np.nan, numbers)
        return dict(zip(self._numbers, numbers.T.astype(np.float64, copy=False), strict=False))

    def _parse(self, rows: list[Any]) -> Columns:
        columns = self._parse_numbers(rows) if self._numbers else {}
        for name, reader in self._others:
            columns[name] = read_cells(reader, [row[name] for row in rows])
        return columns

    def _parse_numbers(self, rows: list[Any]) -> Columns:
        """All number columns in one conversion, when none of their cells needs parsing."""
        if len(rows) >= _MANY_ROWS and (packed := self._packed(rows)) is not None:
            return self._as_columns(packed)
        width = len(self._numbers)
        cells = list(chain.from_iterable(map(self._pick_numbers, rows)))
        numbers = _as_numbers(cells)
        if numbers is not None:
            return self._as_columns(numbers.reshape(-1, width))
        readers = enumerate(self._numbers)
        return {name: read_cells(self._readers[name], cells[at::width]) for at, name in readers}

    def _packed(self, rows: list[Any]) -> Array | None:
        """[rows, numbers], or None for a null or a cell that needs parsing. It saves a quarter of the reading."""
        keys = {key: key for key in rows[0]}  # Parsed rows share these objects, which are found without comparing text.
        pick = _picker([keys[name] for name in self._numbers])
        try:
            content = b"".join(starmap(self._pack_numbers, map(pick, rows)))
        except struct.error:
            return None
        numbers = np.frombuffer(content).reshape(len(rows), -1)
        # Of what JSON holds, only true and false pack without being numbers, and they become 1 and 0.
        may_hold_bool = np.zeros(len(rows), bool)
        may_hold_bool[np.flatnonzero((numbers == 0) | (numbers == 1)) // numbers.shape[1]] = True
        cells = chain.from_iterable(map(pick, compress(rows, may_hold_bool.tolist())))
        return None if bool in map(type, cells) or np.count_nonzero(np.isinf(numbers)) else numbers

    def _checked_row(self, row: Any, at: int) -> dict[str, Any]:
        if not isinstance(row, dict):
            if self._takes_bare_arrays and isinstance(row, list | str):
                return dict.fromkeys(self._readers, row)
            raise InvalidInput(
                f"Row {at + 1} must be an object with a value for each column, not {quoted(row)}.", loc=("rows", at)
            )
        cells = flattened(row)
        if missing := [name for name in self._readers if name not in cells]:
            raise missing_columns_error(
                f"Row {at + 1}", missing, cells.keys() - self._readers.keys(), ("rows", at, missing[0])
            )
        return cells


def _picker(names: list[str]) -> Callable[[Any], Sequence[Any]]:
    """With one key, itemgetter gives no tuple."""
    return itemgetter(*names) if len(names) > 1 else lambda row: [row[name] for name in names]


def read_cells(reader: CellReader, cells: Sequence[Any]) -> Values:
    """One column of JSON values."""
    kind = reader.schema.type
    if kind in CODED_TYPES:
        if len(cells) == 1 and type(cells[0]) is str:
            level = reader.level(cells[0])
            return Coded(_NO_LEVEL, ()) if level is None else Coded(_FIRST_LEVEL, (level,))
        return recoded(*_read_distinct(reader, reader.level, cells))
    if kind == "array":
        if (stacked := numeric_array(cells)) is not None:
            with suppress(Unreadable):
                return reader.arrays(stacked)
        arrays = _read_distinct(reader, reader.array, cells)
        return np.array(arrays[1]).reshape(-1, *reader.schema.shape or ())[arrays[0]]
    if reader.takes_floats and (numbers := _as_numbers(cells)) is not None:
        return without(numbers, reader.missing_numbers)
    if kind == "boolean" and set(map(type, cells)) == {bool}:
        return np.array(cells, np.float64)
    codes, values = _read_distinct(reader, reader.number, cells)
    return np.array(values, np.float64)[codes]


def _as_numbers(cells: Sequence[Any]) -> Array | None:
    if not NUMBER_TYPES.issuperset(map(type, cells)):
        return None
    try:
        numbers = np.array(cells, np.float64)
    except OverflowError:
        return None
    return None if np.count_nonzero(np.isinf(numbers)) else numbers


def _read_distinct(
    reader: CellReader, read: Callable[[object], Parsed], cells: Sequence[Any]
) -> tuple[Array, list[Parsed]]:
    """Reads each distinct cell once. Returns each cell's position among the results, and the results."""
    codes, distinct = _factorized(cells) or (np.arange(len(cells)), cells)
    results: list[Parsed] = []
    try:
        results.extend(map(read, distinct))
    except Unreadable as why:
        at, name = int(np.argmax(codes == len(results))), reader.schema.name
        raise bad_cell(f"row {at + 1}", name, distinct[len(results)], why, ("rows", at, name)) from None
    return codes, results


def _factorized(cells: Sequence[Any]) -> tuple[Array, Sequence[Any]] | None:
    """Codes and distinct cells; None where a dictionary cannot tell the cells apart."""
    if len(cells) < 2:
        return None
    index: dict[Any, int] = defaultdict(count().__next__)
    try:
        codes = itemgetter(*cells)(index)
    except TypeError:  # a list or an object
        return None
    if not _EQUAL_TYPES.isdisjoint(map(type, index)) and len(_EQUAL_TYPES.intersection(map(type, cells))) > 1:
        return None
    return np.frombuffer(struct.pack(f"{len(codes)}n", *codes), np.intp), list(index)


def _from_sequence(reader: CellReader, cells: Array | Sequence[Any]) -> Values:
    kind = reader.schema.type
    if isinstance(cells, np.ndarray):
        if (kind != "array" or cells.dtype == object) and cells.ndim > 1 and cells.size == len(cells):
            cells = cells.reshape(-1)
        if kind == "array" and cells.dtype.kind in "fiub":
            with suppress(Unreadable):
                return reader.arrays(cells)
        if reader.takes_floats and cells.ndim == 1 and cells.dtype.kind in "fiu" and not np.isinf(cells).any():
            return without(cells.astype(np.float64), reader.missing_numbers)
        cells = (np.datetime_as_string(cells, "us") if cells.dtype.kind == "M" else cells).tolist()
    if kind != "array" and bytes in set(map(type, cells)):
        try:
            cells = [cell.decode() if isinstance(cell, bytes) else cell for cell in cells]
        except UnicodeDecodeError as error:
            raise InvalidInput(f"Column {quoted(reader.schema.name)}: {quoted(error.object)} is not UTF-8.") from None
    return read_cells(reader, cells)
