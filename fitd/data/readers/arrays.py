"""NumPy's .npz and .npy, streamed, and never through a pickle."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import IO

import numpy as np

from fitd.columns import Array
from fitd.data import limits
from fitd.data.parsing.cells import Cells, from_numbers, from_strings
from fitd.data.parsing.damage import refusing_damage
from fitd.data.parsing.names import unique_names
from fitd.data.readers.base import BATCH_BYTES, SPLIT_COLUMN, SPLIT_NAMES, SPLIT_ORDER, Batch, TableReader, batch_rows
from fitd.errors import InvalidInput, listed, quoted
from fitd.specs.base import Notice

Opener = Callable[[], IO[bytes]]


class _NpyArray:
    def __init__(self, name: str, opener: Opener) -> None:
        self.name, self.opener = name, opener
        with refusing_damage(f"The array {quoted(self.name)}"), self.opener() as file:
            major, _ = np.lib.format.read_magic(file)
            read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
            self.shape, self.is_fortran, self.dtype = read_header(file)
            self.start = file.tell()
        self.row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        if not self.shape:
            return
        allowed = "biuf" if math.prod(self.shape[1:]) > 1 else "biufUSM"
        if self.dtype.kind not in allowed or not self.row_bytes or min(self.shape) < 0:
            what = (
                "Python objects, which need a pickle" if self.dtype.hasobject else f"{self.dtype} in shape {self.shape}"
            )
            raise InvalidInput(f"The array {quoted(self.name)} holds {what}; save numbers, or one string a row.")
        limits.check_bytes(f"One row of the array {quoted(self.name)}", self.row_bytes, limits.ROW_BYTES)
        if self.is_fortran:
            limits.check_bytes("An array in Fortran order", self.row_bytes * self.shape[0], limits.FORTRAN_BYTES)

    def chunks(self, rows: int, stack: ExitStack) -> Iterator[Array]:
        with refusing_damage(f"The array {quoted(self.name)}"):
            file = stack.enter_context(self.opener())
            file.read(self.start)
            entire = self._read(file, self.shape[0]) if self.is_fortran else None
            for start in range(0, self.shape[0], rows):
                end = min(start + rows, self.shape[0])
                yield self._read(file, end - start) if entire is None else entire[start:end]

    def _read(self, file: IO[bytes], rows: int) -> Array:
        data = bytearray(rows * self.row_bytes)
        for start in range(0, len(data), BATCH_BYTES):
            size = min(BATCH_BYTES, len(data) - start)
            memoryview(data)[start : start + size] = file.read(size)
        return np.frombuffer(data, self.dtype).reshape(rows, *self.shape[1:], order="F" if self.is_fortran else "C")


class NumpyReader(TableReader):
    def __init__(self, openers: Mapping[str, Opener]) -> None:
        limits.check_count("arrays", len(openers), limits.COLUMNS)
        arrays = [_NpyArray(name, opener) for name, opener in openers.items()]
        self._skipped = [array.name for array in arrays if not array.shape]
        self._splits = self._by_split([array for array in arrays if array.shape])
        for split in self._splits.values():
            if len({array.shape[0] for array in split.values()}) > 1:
                shortest, *_, longest = sorted(split.values(), key=lambda array: array.shape[0])
                raise InvalidInput(
                    f"Every array needs one entry for each row, but {quoted(shortest.name)} has {shortest.shape[0]:,} "
                    f"and {quoted(longest.name)} has {longest.shape[0]:,}."
                )

    def _by_split(self, arrays: list[_NpyArray]) -> dict[str | None, dict[str, _NpyArray]]:
        """Keras's `x_train`, `y_train`, `x_test` and `y_test` are two splits of the columns `x` and `y`."""
        splits: dict[str | None, dict[str, _NpyArray]] = {split: {} for split in SPLIT_ORDER}
        others = []
        for array in arrays:
            stem, _, last = array.name.rpartition("_")
            first, _, rest = array.name.partition("_")
            name, split = (stem, last) if last.lower() in SPLIT_NAMES else (rest, first)
            if name.strip() and split.lower() in SPLIT_NAMES and name != SPLIT_COLUMN:
                splits[SPLIT_NAMES[split.lower()]][name] = array
            else:
                others.append(array)
        splits = {split: columns for split, columns in splits.items() if columns}
        if not splits or (len(splits) == 1 and others):
            names, _ = unique_names([array.name for array in arrays])
            return {None: dict(zip(names, arrays, strict=True))} if arrays else {}
        self._skipped += [array.name for array in others]
        shapes: dict[str, tuple[int, ...]] = {}
        for name, array in (pair for columns in splits.values() for pair in columns.items()):
            shape = array.shape[1:] if math.prod(array.shape[1:]) > 1 else ()
            if shapes.setdefault(name, shape) != shape:
                raise InvalidInput(f"The rows of {quoted(array.name)} have shape {shape}, and others {shapes[name]}.")
        if "train" in splits and len(splits) > 1:
            self.split_column, self.types = SPLIT_COLUMN, {SPLIT_COLUMN: "category"}
        return splits

    def batches(self) -> Iterator[Batch]:
        for split, arrays in self._splits.items():
            row_bytes = sum(array.row_bytes for array in arrays.values())
            most = max(1, min(BATCH_BYTES // row_bytes, batch_rows(len(arrays))))
            with ExitStack() as stack:
                for chunks in zip(*(array.chunks(most, stack) for array in arrays.values()), strict=True):
                    rows = len(chunks[0])
                    with refusing_damage("The array file"):
                        columns = dict(zip(arrays, map(_cells, chunks), strict=True))
                    if self.split_column:
                        columns[SPLIT_COLUMN] = from_strings([split] * rows, quoted=True)
                    yield Batch(columns, rows)

    def notes(self) -> list[Notice]:
        message = f"Skipped the arrays {listed(self._skipped)}, which have no entry for each row."
        return [Notice(code="skipped_arrays", message=message)] if self._skipped else []


def _cells(values: Array) -> Cells:
    if values.size > len(values):
        return Cells(arrays=values if values.dtype.itemsize <= 8 else values.astype(np.float64))
    values = values.reshape(-1)
    if values.dtype.kind == "M":
        return from_strings(np.datetime_as_string(values.astype("datetime64[us]")).tolist())
    if values.dtype.kind in "US":
        return from_strings([one if isinstance(one, str) else one.decode() for one in values.tolist()], quoted=True)
    return from_numbers(values)
