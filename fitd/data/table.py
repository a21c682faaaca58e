"""A stored dataset, read by column or in batches."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from fitd.columns import Coded, Columns, Values
from fitd.data import limits
from fitd.data.names import absent, bind
from fitd.data.parsing.labels import as_label, as_value, as_written
from fitd.data.parsing.values import CODED_TYPES, CellReader, recoded
from fitd.data.parsing.words import Unreadable
from fitd.data.storage import open_table
from fitd.errors import InvalidInput, quoted
from fitd.specs.dataset import Column, ColumnSchema, Profile


class Table:
    """Schemas may be another dataset's: a column is converted where that is exact, and refused otherwise."""

    def __init__(self, path: Path, profile: Profile) -> None:
        self._path = path
        self._rows = profile.rows
        self._columns = {column.name: column for column in profile.columns}

    def read(self, schemas: Sequence[ColumnSchema]) -> Columns:
        pairs = self._bind(schemas)
        with open_table(self._path) as file:
            groups = range(len(file.group_rows))
            return {schema.name: self._converted(file.read(own, groups), own, schema) for own, schema in pairs}

    def batches(self, schemas: Sequence[ColumnSchema]) -> Iterator[Columns]:
        """In order, some MB each."""
        pairs = self._bind(schemas)
        with open_table(self._path) as file:
            for group in range(len(file.group_rows)):
                yield {schema.name: self._converted(file.read(own, [group]), own, schema) for own, schema in pairs}

    def rows(self, offset: int, limit: int) -> list[dict[str, Any]]:
        end = min(offset + limit, self._rows)
        most = max(1, limits.PAGE_CELLS // sum(math.prod(column.shape or ()) for column in self._columns.values()))
        if end - offset > most:
            raise InvalidInput(f"A page holds at most {most:,} rows of this dataset; lower `limit`.", loc=("limit",))
        rows: list[dict[str, Any]] = []
        with open_table(self._path) as file:
            for group, (size, stop) in enumerate(zip(file.group_rows, accumulate(file.group_rows), strict=True)):
                start = stop - size
                if max(start, offset) < min(stop, end):
                    window = slice(max(offset - start, 0), end - start)
                    cells = [_as_json(own, file.read(own, [group])[window]) for own in self._columns.values()]
                    rows += [dict(zip(self._columns, row, strict=True)) for row in zip(*cells, strict=True)]
        return rows

    def _bind(self, schemas: Sequence[ColumnSchema]) -> list[tuple[Column, ColumnSchema]]:
        names = [schema.name for schema in schemas]
        bound = bind(names, self._columns)
        if lacking := [name for name in names if name not in bound]:
            raise absent("The dataset", lacking, self._columns.keys() - bound.values())
        return [(self._columns[bound[schema.name]], schema) for schema in schemas]

    def _converted(self, values: Values, own: Column, schema: ColumnSchema) -> Values:
        if (own.type, own.shape, own.reading) == (schema.type, schema.shape, schema.reading):
            return values
        reader = CellReader(schema)
        if own.missing == self._rows:
            return _from_cells(reader, np.zeros(len(values), np.intp), [None])
        if isinstance(values, Coded):
            return _from_cells(reader, values.codes, values.levels)
        unit, wanted_unit = own.reading.unit, schema.reading.unit
        if unit and wanted_unit and unit != wanted_unit:
            raise _mismatch(schema, f"its numbers are in {quoted(unit)}, not in {quoted(wanted_unit)}")
        if {own.reading.white, schema.reading.white} == {1, 255}:
            raise _mismatch(schema, f"its values go up to {own.reading.white:g}, not to {schema.reading.white:g}")
        if schema.type == "array":
            try:
                return reader.arrays(values)
            except Unreadable as why:
                raise _mismatch(schema, f"each value {why}") from None
        if own.type == schema.type or (own.type, schema.type) == ("boolean", "number"):
            return np.where(np.isin(values, reader.missing_numbers), np.nan, values)
        if own.type == "array" or (own.type == "datetime" and schema.type not in CODED_TYPES):
            raise _mismatch(schema, f"its type is {own.type}")
        distinct, codes = np.unique(values, return_inverse=True)
        labels = [None if math.isnan(value) else as_value(own, value) for value in distinct.tolist()]
        if schema.type in CODED_TYPES:
            labels = [label if label is None else as_written(own, label) for label in labels]
        return _from_cells(reader, codes, labels)


def _from_cells(reader: CellReader, codes: Any, cells: Sequence[object]) -> Values:
    """`codes` point into `cells`; -1 is missing."""
    kind = reader.schema.type
    read = reader.level if kind in CODED_TYPES else reader.array if kind == "array" else reader.number
    results: list[Any] = []
    try:
        results.extend(map(read, (*cells, None)))
    except Unreadable as why:
        raise _mismatch(reader.schema, f"{quoted(cells[len(results)])} {why}") from None
    return recoded(codes, results) if kind in CODED_TYPES else np.array(results)[codes]


def _mismatch(schema: ColumnSchema, why: str) -> InvalidInput:
    return InvalidInput(
        f"The dataset's column {quoted(schema.name)} cannot be read as the model's {schema.type}: {why}.",
        code="type_mismatch",
    )


def _as_json(schema: ColumnSchema, values: Values) -> list[Any]:
    if isinstance(values, Coded):
        return [None if code < 0 else as_label(schema, values.levels[code]) for code in values.codes.tolist()]
    if schema.type == "array":
        cells: list[Any] = np.where(np.isnan(values), None, values.astype(object)).tolist()  # type: ignore[call-overload]
        return cells
    return [None if math.isnan(value) else as_value(schema, value) for value in values.tolist()]
