"""Parquet."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fitd.data import limits
from fitd.data.parsing.cells import Cells, from_numbers, from_values, with_missing_rows
from fitd.data.parsing.damage import refusing_damage
from fitd.data.parsing.names import unique_names
from fitd.data.parsing.numbers import EXACT_INTEGERS
from fitd.data.readers.base import BATCH_BYTES, Batch, TableReader, batch_rows
from fitd.errors import InvalidInput, quoted
from fitd.specs.base import Notice
from fitd.specs.dataset import ColumnSchema

_WHAT = "The Parquet file"
_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__$")  # a data frame's index, where it has no name


class ParquetReader(TableReader):
    def __init__(self, path: Path, like: Sequence[ColumnSchema], stack: ExitStack) -> None:
        with refusing_damage(_WHAT):
            # As nanoseconds, Spark's INT96 timestamps would wrap around outside the years 1677 to 2262.
            file = pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us")
            self._file = stack.enter_context(file)
            metadata = self._file.metadata
            limits.check_count("columns", metadata.num_columns, limits.COLUMNS)
            self._most_bytes = limits.unpacked_bytes(path.stat().st_size)
            size = _declared_size(metadata)
            limits.check_bytes("The unpacked file", size, self._most_bytes)
            # Repeated values are stored once, so only rows that have been read tell how large they are.
            first = next(self._file.iter_batches(16, use_threads=False), None)
            row_bytes = max(size / max(metadata.num_rows, 1), first.nbytes / first.num_rows if first else 0, 1)
        self._batch_rows = max(1, min(batch_rows(metadata.num_columns), int(4 * BATCH_BYTES / row_bytes)))
        fields = _flattened(self._file.schema_arrow.empty_table()).schema
        self._names, self._notes = unique_names(["" if name == "__index_level_0__" else name for name in fields.names])
        kinds = dict(zip(self._names, fields.types, strict=True))
        self._typed = {name for name, kind in kinds.items() if pa.types.is_temporal(kind) or pa.types.is_boolean(kind)}
        self.identifiers = {name for name, given in zip(self._names, fields.names, strict=True) if _INDEX.match(given)}
        numbering = {name for name in self.identifiers if pa.types.is_integer(kinds[name])}
        self._left_out = numbering - {schema.name for schema in like}

    @property
    def typed_columns(self) -> Collection[str]:
        return self._typed

    def batches(self) -> Iterator[Batch]:
        size = 0
        with refusing_damage(_WHAT):
            for found in self._file.iter_batches(self._batch_rows, use_threads=False):
                size += found.nbytes
                limits.check_bytes("The unpacked file", size, 8 * self._most_bytes)
                if found.num_rows:
                    columns = zip(self._names, _flattened(pa.Table.from_batches([found])).columns, strict=True)
                    cells = {name: _cells(name, one.chunk(0)) for name, one in columns if name not in self._left_out}
                    yield Batch(cells, found.num_rows)

    def notes(self) -> list[Notice]:
        index = Notice(code="index", message="Skipped the data frame's index, which has no name and only numbers rows.")
        return self._notes + [index] * bool(self._left_out)


def _flattened(table: Any) -> Any:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table


def _declared_size(metadata: Any) -> int:
    """In bytes, counting at least one for each value."""
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    lists = [at for at in range(metadata.num_columns) if metadata.schema.column(at).max_repetition_level]
    # Only lists are asked for their length, since pyarrow aborts on some damage to a column's metadata.
    values = metadata.num_rows * metadata.num_columns + sum(
        group.column(at).num_values for group in groups for at in lists
    )
    return int(max(values, sum(group.total_byte_size for group in groups)))


def _cells(name: str, column: Any) -> Cells:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if isinstance(column, pa.ExtensionArray) and not column.type.extension_name.endswith("uuid"):
        shape = getattr(column.type, "shape", None)
        cells = _cells(name, column.storage)
        return Cells(arrays=cells.arrays.reshape(-1, *shape)) if shape and cells.arrays is not None else cells
    kind = column.type
    if pa.types.is_floating(kind) or (pa.types.is_integer(kind) and not column.null_count):
        return from_numbers(column.to_numpy(zero_copy_only=False))
    if pa.types.is_integer(kind) or (pa.types.is_decimal(kind) and kind.scale):
        exact = column if pa.types.is_integer(kind) else column.cast(pa.string())
        numbers = exact.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if pa.types.is_decimal(kind) or not (abs(numbers) >= EXACT_INTEGERS).any():
            return from_numbers(numbers)
    if pa.types.is_duration(kind):
        ticks = column.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return from_numbers(ticks / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit])
    if pa.types.is_timestamp(kind):
        # The text has the local time and its offset, as a CSV file would.
        column = column.cast(pa.timestamp("us", None if kind.tz == "UTC" else kind.tz), safe=False).cast(pa.string())
    if pa.types.is_nested(kind) or isinstance(column, pa.ExtensionArray):
        return _arrays(column) or from_values(column.to_pylist(), has_types=True)
    try:
        text = column.cast(pa.string())
        text.validate(full=True)
    except pa.ArrowInvalid:
        raise InvalidInput(f"Column {quoted(name)} holds bytes that are not text; leave it out of the file.") from None
    is_value = pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    return Cells(pc.if_else(pc.equal(text, ""), None, text), quoted=None if pa.types.is_null(kind) else not is_value)


def _arrays(column: Any) -> Cells | None:
    """Lists of numbers that all have one shape."""
    flat = column.drop_null()
    shape = [len(flat)]
    while pa.types.is_list(flat.type) or pa.types.is_large_list(flat.type) or pa.types.is_fixed_size_list(flat.type):
        lengths = pc.unique(pc.list_value_length(flat)).to_pylist()
        if len(lengths) != 1 or not lengths[0]:
            return None
        shape += lengths
        flat = flat.flatten()
    if not (pa.types.is_integer(flat.type) or pa.types.is_floating(flat.type)) or len(flat) != math.prod(shape):
        return None
    arrays = flat.to_numpy(zero_copy_only=False).reshape(shape)
    return Cells(arrays=with_missing_rows(arrays, column.is_valid().to_numpy(False)) if column.null_count else arrays)
