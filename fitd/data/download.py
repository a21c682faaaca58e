"""A stored table as a CSV or Parquet file, written a few megabytes at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from fitd.columns import Array, Coded, Columns, Values, row_count, take
from fitd.data.output import Cell, Dialect, write_table
from fitd.data.parsing.dates import MAX_TIMESTAMP, MIN_TIMESTAMP
from fitd.data.parsing.numbers import EXACT_INTEGERS
from fitd.data.parsing.values import CODED_TYPES, as_value
from fitd.data.table import Table
from fitd.specs.dataset import Column

_CSV_CELLS = 100_000  # that are turned into text at once


def window(table: Table, columns: Sequence[Column], offset: int, limit: int | None) -> Iterator[Columns]:
    start, end = 0, math.inf if limit is None else offset + limit
    for batch in table.batches(columns):
        rows = row_count(batch)
        if start + rows > offset:
            yield take(batch, slice(max(offset - start, 0), int(min(end - start, rows))))
        start += rows
        if start >= end:
            return


def write_csv(file: IO[bytes], columns: Sequence[Column], batches: Iterator[Columns]) -> None:
    step = max(1, _CSV_CELLS // sum(math.prod(column.shape or ()) for column in columns))
    pieces = (
        [_cells(column, batch[column.name][start : start + step]) for column in columns]
        for batch in batches
        for start in range(0, row_count(batch), step)
    )
    write_table(file, "csv", [column.name for column in columns], pieces, Dialect())


def _cells(column: Column, values: Values) -> Sequence[Cell] | Array:
    if isinstance(values, Coded):
        return [None if code < 0 else values.levels[code] for code in values.codes.tolist()]
    if column.type == "array":
        rows = np.ascontiguousarray(values, np.float32 if values.dtype == np.float16 else None)
        dumped = (None if np.isnan(row).all() else orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY) for row in rows)
        return [None if text is None else text.decode() for text in dumped]
    if column.type == "number" and not (_holds_integers(column) and column.missing):
        return values.astype(np.int64) if _holds_integers(column) else values
    return [None if math.isnan(value) else as_value(column, value) for value in values.tolist()]


def write_parquet(file: IO[bytes], columns: Sequence[Column], batches: Iterator[Columns]) -> None:
    schema = pa.schema([(column.name, _arrow_type(column)) for column in columns])
    # Without Arrow's own schema in the file, readers give plain strings and not categoricals.
    with pq.ParquetWriter(file, schema, store_schema=False) as writer:
        for batch in batches:
            arrays = [_arrow_array(column, batch[column.name]) for column in columns]
            writer.write_batch(pa.record_batch(arrays, schema=schema))


def _holds_integers(column: Column) -> bool:
    return column.whole and max(-float(column.min or 0), float(column.max or 0)) < EXACT_INTEGERS


def _element_type(column: Column) -> Any:
    if column.type in CODED_TYPES:
        return pa.dictionary(pa.int32(), pa.string())
    if column.type in ("boolean", "datetime"):
        return pa.bool_() if column.type == "boolean" else pa.timestamp("us")
    if not _holds_integers(column):
        return pa.float64()
    are_bytes = column.shape and float(column.min or 0) >= 0 and float(column.max or 0) <= 255
    return pa.uint8() if are_bytes else pa.int64()


def _arrow_type(column: Column) -> Any:
    kind = _element_type(column)
    for side in reversed(column.shape or ()):
        kind = pa.list_(kind, side)
    return kind


def _arrow_array(column: Column, values: Values) -> Any:
    if isinstance(values, Coded):
        levels = pa.array(values.levels, pa.string())
        return pa.DictionaryArray.from_arrays(pa.array(values.codes, mask=values.codes < 0), levels)
    if column.type == "datetime":
        seconds = np.clip(values, MIN_TIMESTAMP, MAX_TIMESTAMP)
        whole = np.floor(np.nan_to_num(seconds))  # Apart from the fraction, which a product with 1e6 would blur.
        ticks = whole.astype(np.int64) * 10**6 + np.rint(np.nan_to_num(seconds - whole) * 1e6).astype(np.int64)
        return pa.array(ticks, pa.timestamp("us"), mask=np.isnan(values))
    array = pa.array(values.reshape(-1), from_pandas=True).cast(_element_type(column), safe=False)
    for side in reversed(column.shape or ()):
        array = pa.FixedSizeListArray.from_arrays(array, side)
    return array
