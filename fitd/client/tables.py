"""Frames and arrays as named columns that keep their types and values, and those columns as a file to send."""

import math
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fitd.client.connection import Form
from fitd.client.specs import column_name
from fitd.data.parsing.names import unique_names
from fitd.errors import InvalidInput, quoted

Columns = dict[str, Any]
"""By the name that the service gives it, each column as an Arrow array, or as NumPy's if its cells are arrays."""

ARRAY_COLUMN = "x"


def convert(named: Mapping[str, Any]) -> Columns:
    columns = {name: _column(name, values) for name, values in named.items()}
    # The x_train and x_test of Keras differ in length, and the service joins them.
    is_in_parts = "x_train" in columns and isinstance(columns["x_train"], np.ndarray)
    if len(lengths := {len(values): name for name, values in columns.items()}) > 1 and not is_in_parts:
        (rows, name), (other_rows, other), *_ = lengths.items()
        raise InvalidInput(f"{quoted(name)} has {rows:,} rows, but {quoted(other)} has {other_rows:,}.")
    return columns


def named_columns(data: Any, *, index: bool = True) -> dict[str, Any]:
    """`index`: the named levels of a pandas index are columns too."""
    pairs = _pairs(data, index)
    names, _ = unique_names([column_name(name) for name, _ in pairs])
    return dict(zip(names, (values for _, values in pairs), strict=True))


def position_name(position: int) -> str:
    return f"x{position}"


def has_names(data: Any) -> bool:
    if hasattr(type(data), "toarray"):  # One kind of sparse matrix is a dict.
        return False
    is_records = isinstance(data, list | tuple) and bool(data) and isinstance(data[0], Mapping)
    is_structured = isinstance(data, np.ndarray) and data.dtype.names is not None
    is_frame = _is(data, "pandas", "DataFrame") or _is(data, "polars", "DataFrame", "LazyFrame")
    return is_records or is_structured or is_frame or isinstance(data, Mapping | pa.Table)


def as_array(data: Any) -> Any:
    """Rows as one NumPy array. In lists that mix numbers and strings, each keeps its type."""
    if hasattr(data, "toarray"):
        return data.toarray()
    try:
        array = np.asanyarray(data) if not isinstance(data, np.matrix) else np.asarray(data)
    except ValueError:
        raise InvalidInput("The rows differ in length.") from None
    if array.ndim == 0:
        raise InvalidInput(f"{quoted(data)} is no table; give a path, a frame, an array, or rows as dicts.")
    return np.array(data, object) if array.dtype.kind == "U" and isinstance(data, list | tuple) else array


def _is(value: object, library: str, *classes: str) -> bool:
    """Without importing the library: nobody holds one of its objects unless it is loaded."""
    module = sys.modules.get(library)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in classes))


def _pairs(data: Any, index: bool) -> list[tuple[object, Any]]:
    is_series = _is(data, "pandas", "Series") or _is(data, "polars", "Series")
    if is_series and data.name not in (None, ""):
        return [(data.name, data)]
    if _is(data, "pandas", "DataFrame"):
        levels = [(at, name) for at, name in enumerate(data.index.names) if index and name is not None]
        kept = [(name, data.index.get_level_values(at)) for at, name in levels if name not in data.columns]
        return [*kept, *data.items()]
    if _is(data, "polars", "DataFrame", "LazyFrame"):
        data = data.lazy().collect().to_arrow()
    if isinstance(data, pa.Table):
        return list(zip(data.column_names, data.columns, strict=True))
    if isinstance(data, Mapping):
        return list(data.items())
    if isinstance(data, np.ndarray) and data.dtype.names:
        return [(name, data[name]) for name in data.dtype.names]
    if has_names(data):
        return [(name, [row.get(name) for row in data]) for name in dict.fromkeys(key for row in data for key in row)]
    array = as_array(data)
    if array.ndim == 2:
        return [(position_name(at), values) for at, values in enumerate(array.T)]
    return [(ARRAY_COLUMN, array)]


def _column(name: str, values: Any) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if _is(values, "polars", "Series"):
        return values.to_arrow()
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise InvalidInput(f"Column {quoted(name)} must hold a value for each row; put a single row in a list.")
    if _is(values, "pandas", "Series", "Index"):
        values = _plain_dtype(values)
    elif not isinstance(values, Sequence):
        values = as_array(values)
        if math.prod(values.shape[1:]) > 1:
            return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values
        # Arrow takes neither the other byte order nor times counted in months, hours or minutes.
        kind = f"{values.dtype.kind}8[us]" if values.dtype.kind in "Mm" else values.dtype.newbyteorder("=")
        values = values.reshape(-1).astype(kind, copy=False)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return _mixed(list(values))


def _plain_dtype(values: Any) -> Any:
    """Arrow would store periods as ordinals, and the intervals of `pandas.cut` as pairs of numbers."""
    pandas = sys.modules["pandas"]
    kind = values.dtype
    if isinstance(kind, pandas.PeriodDtype):
        return values.array.to_timestamp()
    if isinstance(kind, pandas.CategoricalDtype) and kind.categories.inferred_type in ("interval", "period"):
        return values.array.rename_categories(str)
    return np.asarray(values) if isinstance(kind, pandas.SparseDtype) else values


def _mixed(cells: list[Any]) -> Any:
    """Cells that share no Arrow type: arrays of several dimensions, else text."""
    if any(isinstance(cell, np.ndarray) for cell in cells):
        return pa.array([cell.tolist() if isinstance(cell, np.ndarray) else None for cell in cells])
    return pa.array([None if is_missing(cell) else str(cell) for cell in cells], pa.string())


def is_missing(cell: object) -> bool:
    pandas = sys.modules.get("pandas")
    return cell is None or (pandas is not None and cell is pandas.NA) or bool(cell != cell)


@contextmanager
def table_form(columns: Columns, fields: Mapping[str, str]) -> Iterator[Form]:
    with TemporaryFile() as file:
        if _suits_npz(columns):
            filename = "data.npz"
            _write_npz(columns, file)
        else:
            filename = "data.parquet"
            table = pa.table({name: _nested(values) for name, values in columns.items()})
            words = [field.name for field in table.schema if not pa.types.is_primitive(field.type)]
            pq.write_table(table, file, compression="none", use_dictionary=words, write_statistics=False)
        file.flush()
        yield Form(filename, file, fields)


def _suits_npz(columns: Columns) -> bool:
    """Parquet is slow with pictures, and NumPy's format has no gaps."""
    others = [values for values in columns.values() if not isinstance(values, np.ndarray)]
    plain = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_string)
    return len(others) < len(columns) and all(
        not values.null_count and any(test(values.type) for test in plain) for values in others
    )


def _write_npz(columns: Columns, file: IO[bytes]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, values in columns.items():
            array = np.asarray(values)
            if array.dtype == object:
                array = array.astype(str if array.ndim == 1 else float)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), allow_pickle=False)


def _nested(values: Any) -> Any:
    if not isinstance(values, np.ndarray):
        return values
    nested = pa.array(values.reshape(-1))
    for size in reversed(values.shape[1:]):
        nested = pa.FixedSizeListArray.from_arrays(nested, size)
    return nested
