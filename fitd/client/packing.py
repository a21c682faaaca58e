"""Columns as a Parquet or .npz file."""

import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fitd.client.connection import Form
from fitd.client.tables import Columns


@contextmanager
def as_form(columns: Columns, fields: Mapping[str, str]) -> Iterator[Form]:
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
