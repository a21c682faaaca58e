"""The stored table's file: groups of rows, each with one chunk a column.

    MAGIC | chunks | index: int64 [groups, columns, 4] | footer: JSON | the footer's length: uint64

An index entry is a chunk's offset, its dtype, the power of ten that its values are to be divided by, and the length of
its levels. Values are little-endian, and levels are a JSON list that follows them.
"""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson

from fitd.columns import Array, Coded, Columns, Values
from fitd.data.parsing.values import CODED_TYPES
from fitd.errors import FitdError
from fitd.specs.base import Label
from fitd.specs.dataset import ColumnSchema

MAGIC = b"fitdtabl"
VERSION = 1
_NARROWED_ROWS = 128
_POWERS = np.array([float(10**power) for power in range(10)])
_DTYPES = [np.dtype(code) for code in ("u1", "i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f2", "<f4", "<f8")]


def write_table(path: Path, groups: Iterator[Columns], on_growth: Callable[[int], None] = lambda _: None) -> None:
    """Every group has the same columns. `on_growth` gets 0 before the file is touched, then its size after each."""
    on_growth(0)
    names, entries, sizes = [], [], []
    with path.open("wb") as file:
        offset = file.write(MAGIC)
        for columns in groups:
            names, entry = list(columns), []
            for values in columns.values():
                packed, decimals = _narrowed(values.codes if isinstance(values, Coded) else values)
                levels = orjson.dumps(values.levels) if isinstance(values, Coded) else b""
                entry.append((offset, _DTYPES.index(packed.dtype), decimals, len(levels)))
                offset += file.write(np.ascontiguousarray(packed).data) + file.write(levels)
            entries.append(np.array(entry, "<i8"))
            sizes.append(len(columns[names[0]]))
            file.flush()
            on_growth(offset)
        file.writelines(entry.data for entry in entries)
        footer = orjson.dumps({"version": VERSION, "names": names, "rows": sizes, "index": offset})
        file.write(footer + len(footer).to_bytes(8, "little"))


def _narrowed(values: Array) -> tuple[Array, int]:
    """Numbers with few digits as small integers, and their decimals; only if that gives back each of them exactly."""
    if values.ndim > 1:  # Arrays are read back in their own dtype.
        return values.astype(np.uint8 if values.dtype == bool else values.dtype.newbyteorder("<"), copy=False), 0
    largest = float(np.abs(values).max()) if len(values) >= _NARROWED_ROWS else math.nan
    if largest < 1 << 31:  # and not NaN
        probe = values[:16, None]
        decimals = int((np.rint(probe * _POWERS) / _POWERS == probe).all(axis=0).argmax())
        scaled = np.rint(values * _POWERS[decimals])
        if (scaled / _POWERS[decimals] == values).all():
            for dtype, bound in (("i1", 1 << 7), ("<i2", 1 << 15), ("<i4", 1 << 31)):
                if largest * _POWERS[decimals] < bound - 1:
                    return scaled.astype(dtype), decimals
    return values, 0


class TableFile:
    """Reads into the arrays that it returns: mapped pages would count against a worker's memory limit."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        end = file.seek(-8, os.SEEK_END)
        length = int.from_bytes(file.read(8), "little")
        file.seek(end - length)
        footer = orjson.loads(file.read(length))
        if footer["version"] > VERSION:
            raise FitdError("This dataset was stored by a later release of fitd; upgrade to read it.")
        self.group_rows: list[int] = footer["rows"]
        self._positions = {name: at for at, name in enumerate(footer["names"])}
        self._index = np.empty((len(self.group_rows), len(self._positions), 4), "<i8")
        self._fill(self._index, footer["index"])

    def read(self, schema: ColumnSchema, groups: Sequence[int]) -> Values:
        """A column, as it was stored, in these groups of rows."""
        entries = self._index[groups, self._positions[schema.name]].tolist()
        sizes = [self.group_rows[group] for group in groups]
        is_coded = schema.type in CODED_TYPES
        dtype: np.dtype[np.generic] = np.dtype(np.int32 if is_coded else np.float64)
        if schema.type == "array":
            dtype = np.result_type(*{_DTYPES[code] for _, code, _, _ in entries})
        values = np.empty((sum(sizes), *(schema.shape or ())), dtype)
        levels: dict[Label, int] = {}
        start = 0
        for (offset, code, decimals, levels_length), size in zip(entries, sizes, strict=True):
            part = values[start : start + size]
            start += size
            if _DTYPES[code] == dtype:
                self._fill(part, offset)
            else:
                part[:] = self._fill(np.empty(part.shape, _DTYPES[code]), offset)
            if decimals:
                part /= _POWERS[decimals]
            if levels_length:
                own = orjson.loads(self._file.read(levels_length))
                if len(groups) == 1:
                    return Coded(values, own)
                part[:] = np.array([*(levels.setdefault(level, len(levels)) for level in own), -1])[part]
        return Coded(values, list(levels)) if is_coded else values

    def _fill(self, values: Array, offset: int) -> Array:
        self._file.seek(offset)
        if self._file.readinto(values.reshape(-1).data) != values.nbytes:  # type: ignore[attr-defined]
            raise FitdError("The dataset's file is cut short.")
        return values


@contextmanager
def open_table(path: Path) -> Iterator[TableFile]:
    with path.open("rb") as file:
        yield TableFile(file)
