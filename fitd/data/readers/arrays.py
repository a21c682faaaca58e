"""NumPy's .npz and .npy, streamed, and never through a pickle."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO

import numpy as np

from fitd.columns import Array
from fitd.data import limits
from fitd.data.parsing.cells import Cells, from_numbers, from_strings
from fitd.data.parsing.names import unique_names
from fitd.data.readers.archive import unreadable
from fitd.data.readers.base import BATCH_BYTES, PART_ORDER, PARTS, SPLIT_COLUMN, Batch, TableReader, batch_rows
from fitd.errors import InvalidInput, listed, quoted
from fitd.specs.base import Notice

Opener = Callable[[], IO[bytes]]


@dataclass
class _Member:
    name: str
    opener: Opener

    def __post_init__(self) -> None:
        with unreadable(f"The array {quoted(self.name)}"), self.opener() as file:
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
        with unreadable(f"The array {quoted(self.name)}"):
            file = stack.enter_context(self.opener())
            file.read(self.start)
            whole = self._read(file, self.shape[0]) if self.is_fortran else None
            for start in range(0, self.shape[0], rows):
                yield (
                    self._read(file, min(rows, self.shape[0] - start)) if whole is None else whole[start : start + rows]
                )

    def _read(self, file: IO[bytes], rows: int) -> Array:
        data = bytearray(rows * self.row_bytes)
        for start in range(0, len(data), BATCH_BYTES):
            size = min(BATCH_BYTES, len(data) - start)
            memoryview(data)[start : start + size] = file.read(size)
        return np.frombuffer(data, self.dtype).reshape(rows, *self.shape[1:], order="F" if self.is_fortran else "C")


class ArrayFile(TableReader):
    def __init__(self, openers: Mapping[str, Opener]) -> None:
        limits.check_count("arrays", len(openers), limits.COLUMNS)
        members = [_Member(name, opener) for name, opener in openers.items()]
        self._skipped = [member.name for member in members if not member.shape]
        self._parts = self._by_part([member for member in members if member.shape])
        for part in self._parts.values():
            if len({member.shape[0] for member in part.values()}) > 1:
                shortest, *_, longest = sorted(part.values(), key=lambda member: member.shape[0])
                raise InvalidInput(
                    f"Every array needs one entry for each row, but {quoted(shortest.name)} has {shortest.shape[0]:,} "
                    f"and {quoted(longest.name)} has {longest.shape[0]:,}."
                )

    def _by_part(self, members: list[_Member]) -> dict[str | None, dict[str, _Member]]:
        """Keras's `x_train`, `y_train`, `x_test` and `y_test` are two parts of the columns `x` and `y`."""
        parts: dict[str | None, dict[str, _Member]] = {part: {} for part in PART_ORDER}
        others = []
        for member in members:
            stem, _, last = member.name.rpartition("_")
            first, _, rest = member.name.partition("_")
            name, part = (stem, last) if last.lower() in PARTS else (rest, first)
            if name.strip() and part.lower() in PARTS and name != SPLIT_COLUMN:
                parts[PARTS[part.lower()]][name] = member
            else:
                others.append(member)
        parts = {part: columns for part, columns in parts.items() if columns}
        if not parts or (len(parts) == 1 and others):
            names, _ = unique_names([member.name for member in members])
            return {None: dict(zip(names, members, strict=True))} if members else {}
        self._skipped += [member.name for member in others]
        shapes: dict[str, tuple[int, ...]] = {}
        for name, member in (pair for columns in parts.values() for pair in columns.items()):
            shape = member.shape[1:] if math.prod(member.shape[1:]) > 1 else ()
            if shapes.setdefault(name, shape) != shape:
                raise InvalidInput(f"The rows of {quoted(member.name)} have shape {shape}, and others {shapes[name]}.")
        if "train" not in parts or len(parts) == 1:
            return parts
        self.split_column, self.types = SPLIT_COLUMN, {SPLIT_COLUMN: "category"}
        return parts

    def batches(self) -> Iterator[Batch]:
        first_row = 0
        for part, members in self._parts.items():
            row_bytes = sum(member.row_bytes for member in members.values())
            most = max(1, min(BATCH_BYTES // row_bytes, batch_rows(len(members))))
            with ExitStack() as stack:
                for chunks in zip(*(member.chunks(most, stack) for member in members.values()), strict=True):
                    rows = len(chunks[0])
                    with unreadable("The array file"):
                        columns = dict(zip(members, map(_cells, chunks), strict=True))
                    if self.split_column:
                        columns[SPLIT_COLUMN] = from_strings([part] * rows, quoted=True)
                    yield Batch(columns, rows, first_row)
                    first_row += rows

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
