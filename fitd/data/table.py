"""A stored dataset: `Table` reads it by column or in batches, and `save_table` writes its file.

The file holds groups of rows, each with one chunk a column:

    MAGIC | chunks | index: int64 [groups, columns, 4] | footer: JSON | the footer's length: uint64

An index entry is a chunk's offset, its dtype, the power of ten that its values are to be divided by, and the length of
its levels. Values are little-endian, and levels are a JSON list that follows them.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import orjson

from fitd.columns import Array, Coded, Columns, Values, numbers
from fitd.data import limits
from fitd.data.parsing.dates import as_digits
from fitd.data.parsing.names import match_names, missing_columns_error
from fitd.data.parsing.pictures import at_small_size, layout_of
from fitd.data.parsing.values import CODED_TYPES, CellReader, as_label, as_value, as_written, cleaned, recoded, without
from fitd.data.parsing.words import Unreadable
from fitd.errors import FitdError, InvalidInput, quoted
from fitd.specs.base import Label
from fitd.specs.dataset import Column, ColumnSchema, Profile

MAGIC = b"fitdtabl"
VERSION = 1
_UTC = "\0utc"
_NARROWED_ROWS = 128  # A shorter chunk is stored as it is.
_POWERS = np.array([float(10**power) for power in range(10)])
_DTYPES = [np.dtype(code) for code in ("u1", "i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f2", "<f4", "<f8")]


class Table:
    """The schemas asked for may be another dataset's. A column is then converted if that is exact, or refused."""

    def __init__(self, path: Path, profile: Profile) -> None:
        self._path = path
        self._rows = profile.rows
        self._columns = {column.name: column for column in profile.columns}

    def read(self, schemas: Sequence[ColumnSchema]) -> Columns:
        pairs = self._match(schemas)
        with open_table(self._path) as file:
            groups = range(len(file.group_rows))
            return {schema.name: self._read(file, groups, stored, schema) for stored, schema in pairs}

    def sample(self, columns: Sequence[Column], rows: int) -> Columns:
        """About this many rows of the dataset's own columns, in order: evenly spaced stretches, or all."""
        with open_table(self._path) as file:
            stretches = _stretches(file.group_rows)
            count = max(3, math.ceil(min(rows / self._rows, 1) * len(stretches)))
            chosen = np.unique(np.linspace(0, len(stretches) - 1, count).round()).astype(int)
            groups = [group for at in chosen for group in stretches[at]]
            return {column.name: file.read(column, groups) for column in columns}

    def batches(self, schemas: Sequence[ColumnSchema]) -> Iterator[Columns]:
        """All rows in order, a few megabytes at a time."""
        pairs = self._match(schemas)
        with open_table(self._path) as file:
            for group in range(len(file.group_rows)):
                yield {schema.name: self._read(file, [group], stored, schema) for stored, schema in pairs}

    def rows(self, offset: int, limit: int) -> list[dict[str, Any]]:
        end = min(offset + limit, self._rows)
        most = max(
            1, limits.PAGE_CELLS // sum(math.prod(at_small_size(one).shape or ()) for one in self._columns.values())
        )
        if end - offset > most:
            raise InvalidInput(f"A page holds at most {most:,} rows of this dataset; lower `limit`.", loc=("limit",))
        rows: list[dict[str, Any]] = []
        text_bytes = (end - offset) * len(orjson.dumps(list(self._columns)))  # Each row repeats the names.
        with open_table(self._path) as file:
            for group, (size, stop) in enumerate(zip(file.group_rows, accumulate(file.group_rows), strict=True)):
                start = stop - size
                if max(start, offset) < min(stop, end):
                    window = slice(max(offset - start, 0), end - start)
                    cells = []
                    for stored in self._columns.values():
                        values = self._read(file, [group], stored, at_small_size(stored))[window]
                        text_bytes += _text_bytes(values)
                        if text_bytes > limits.PAGE_TEXT_BYTES and end - offset > 1:
                            most = limits.PAGE_TEXT_BYTES // limits.MIB
                            message = f"A page holds at most {most} MiB of column names and text; lower `limit`."
                            raise InvalidInput(message, loc=("limit",))
                        cells.append(json_cells(stored, values))
                    rows += [dict(zip(self._columns, row, strict=True)) for row in zip(*cells, strict=True)]
        return rows

    def _match(self, schemas: Sequence[ColumnSchema]) -> list[tuple[Column, ColumnSchema]]:
        names = [schema.name for schema in schemas]
        matched = match_names(names, self._columns)
        if lacking := [name for name in names if name not in matched]:
            raise missing_columns_error("The dataset", lacking, self._columns.keys() - matched.values())
        return [(self._columns[matched[schema.name]], schema) for schema in schemas]

    def _read(self, file: "TableFile", groups: Sequence[int], stored: Column, schema: ColumnSchema) -> Values:
        if stored.reading.frame and stored.shape != schema.shape and len(groups) > 1:  # They may not fit in memory.
            return np.concatenate([numbers(self._read(file, [group], stored, schema)) for group in groups])
        wants_utc = stored.reading.has_zones and schema.type == "datetime" and not schema.reading.local_time
        values = file.read(utc_twin(stored) if wants_utc else stored, groups)
        if (stored.type, stored.shape, stored.reading) == (schema.type, schema.shape, schema.reading):
            return cleaned(values, stored.reading)
        # Words reach a model as they were spelled, since it may tell apart what this dataset does not.
        values = values if isinstance(values, Coded) else cleaned(values, stored.reading)
        return cleaned(self._converted(values, stored, schema), schema.reading)

    def _converted(self, values: Values, stored: Column, schema: ColumnSchema) -> Values:
        reader = CellReader(schema)
        if stored.missing == self._rows:
            limits.check_missing_arrays(self._rows * math.prod(schema.shape or [0]), 0)
            return _from_cells(reader, np.zeros(len(values), np.intp), [None])
        if isinstance(values, Coded):
            return _from_cells(reader, values.codes, values.levels)
        unit, wanted_unit = stored.reading.unit, schema.reading.unit
        notation, digits = stored.reading.notation, stored.reading.date_digits
        if unit and schema.reading.notation and not notation:  # a column that is all in `min` or in `K`
            with suppress(Unreadable):
                values, unit = values * reader.number(f"1 {unit}"), wanted_unit
        is_lost = not stored.reading.spellings if schema.type in CODED_TYPES else wanted_unit not in (None, unit)
        if notation and is_lost and notation != schema.reading.notation:
            raise _mismatch(schema, f"its cells were read as {notation}s; upload it `like` the model's dataset")
        if unit and wanted_unit and unit != wanted_unit:
            raise _mismatch(schema, f"its numbers are in {quoted(unit)}, not in {quoted(wanted_unit)}")
        if {stored.reading.white, schema.reading.white} == {1, 255}:
            raise _mismatch(schema, f"its values go up to {stored.reading.white:g}, not to {schema.reading.white:g}")
        ranges, wanted_ranges = stored.reading.pixel_ranges or {}, schema.reading.pixel_ranges or {}
        if any(ranges[depth] != wanted_ranges[depth] for depth in ranges.keys() & wanted_ranges.keys()):
            raise _mismatch(schema, "its pictures were scaled to another range; upload it `like` the model's dataset")
        if stored.reading.frame and stored.shape != schema.shape and layout_of(schema):
            return reader.resized(values)
        if schema.type == "array":
            try:
                return reader.arrays(values)
            except Unreadable as why:
                raise _mismatch(schema, f"each value {why}") from None
        if stored.type == schema.type or (stored.type, schema.type) == ("boolean", "number"):
            return without(values, reader.missing_numbers)
        if stored.type == "array" or (stored.type == "datetime" and schema.type not in CODED_TYPES and not digits):
            raise _mismatch(schema, f"its type is {stored.type}")
        distinct, codes = np.unique(values, return_inverse=True)
        labels = [None if math.isnan(value) else as_value(stored, value) for value in distinct.tolist()]
        if digits:
            labels = [None if math.isnan(value) else as_digits(value, digits) for value in distinct.tolist()]
        elif schema.type in CODED_TYPES:
            labels = [label if label is None else as_written(stored, label) for label in labels]
        return _from_cells(reader, codes, labels)


def _stretches(group_rows: Sequence[int]) -> list[list[int]]:
    """Runs of groups with up to as many rows as the largest group has. Appending leaves many small ones."""
    stretches: list[list[int]] = []
    room, most = 0, max(group_rows)
    for group, size in enumerate(group_rows):
        if size > room:
            stretches.append([])
            room = most
        stretches[-1].append(group)
        room -= size
    return stretches


def utc_twin(schema: ColumnSchema) -> ColumnSchema:
    """Times that name zones are also stored in UTC, for models that learned them so. No column's name holds a NUL."""
    reading = schema.reading.model_copy(update={"local_time": False})
    return ColumnSchema(name=schema.name + _UTC, type="datetime", reading=reading)


def _from_cells(reader: CellReader, codes: Any, cells: Sequence[object]) -> Values:
    """Parses the distinct `cells` under another schema. `codes` is each row's index into them, or -1 if missing."""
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


def _text_bytes(values: Values) -> int:
    """In JSON. The file holds a text once, however many rows have it."""
    if not isinstance(values, Coded):
        return 0
    codes, counts = np.unique(values.codes[values.codes >= 0], return_counts=True)
    uses = zip(codes.tolist(), counts.tolist(), strict=True)
    return sum(len(orjson.dumps(values.levels[code])) * count for code, count in uses)


def json_cells(schema: ColumnSchema, values: Values) -> list[Any]:
    if isinstance(values, Coded):
        return [None if code < 0 else as_label(schema, values.levels[code]) for code in values.codes.tolist()]
    if schema.type == "array":
        cells: list[Any] = np.where(np.isnan(values), None, values.astype(object)).tolist()  # type: ignore[call-overload]
        return cells
    return [None if math.isnan(value) else as_value(schema, value) for value in values.tolist()]


def save_table(path: Path, groups: Iterator[Columns], on_growth: Callable[[int], None] = lambda _: None) -> None:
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
        _write_index(file, names, sizes, entries)


def _write_index(file: BinaryIO, names: list[str], sizes: list[int], entries: Iterable[Array]) -> None:
    footer = orjson.dumps({"version": VERSION, "names": names, "rows": sizes, "index": file.tell()})
    file.writelines(entry.data for entry in entries)
    file.write(footer + len(footer).to_bytes(8, "little"))


def join_tables(file: BinaryIO, parts: Iterable[Iterable[bytes]]) -> None:
    """Write one table with the rows of all `parts`, the bytes of tables of the same columns. No value is decoded."""
    tables = []
    for part in parts:
        start = file.seek(0, os.SEEK_END)
        file.writelines(part)
        tables.append(TableFile(file, start))
    names = dict.fromkeys(name for table in tables for name in table.names)
    indexes = {name: [table.entries(name) for table in tables] for name in names}
    shared = {name: np.concatenate(found) for name, found in indexes.items() if all(map(len, found))}
    sizes = [size for table in tables for size in table.group_rows]
    file.seek(0, os.SEEK_END)
    _write_index(file, list(shared), sizes, [np.stack(list(shared.values()), axis=1).reshape(-1)])


def _narrowed(values: Array) -> tuple[Array, int]:
    """Scales numbers to small integers where that is lossless: 1.25 becomes 125, with 2 for its decimals."""
    if values.ndim > 1:  # Arrays are read back in their own dtype.
        return values.astype(np.uint8 if values.dtype == bool else values.dtype.newbyteorder("<"), copy=False), 0
    largest = float(np.abs(values).max()) if len(values) >= _NARROWED_ROWS else math.nan
    if largest < 1 << 31:  # False for NaN too
        probe = values[:16, None]
        decimals = int((np.rint(probe * _POWERS) / _POWERS == probe).all(axis=0).argmax())
        scaled = np.rint(values * _POWERS[decimals])
        if (scaled / _POWERS[decimals] == values).all():
            for dtype, bound in (("i1", 1 << 7), ("<i2", 1 << 15), ("<i4", 1 << 31)):
                if largest * _POWERS[decimals] < bound - 1:
                    return scaled.astype(dtype), decimals
    return values, 0


class TableFile:
    """The open file. It is not memory-mapped, since mapped pages would count against a worker's memory limit."""

    def __init__(self, file: BinaryIO, start: int = 0) -> None:
        """The table runs from `start` to the file's end."""
        self._file = file
        end = file.seek(-8, os.SEEK_END)
        length = int.from_bytes(file.read(8), "little")
        file.seek(end - length)
        footer = orjson.loads(file.read(length))
        if footer["version"] > VERSION:
            raise FitdError("This dataset was stored by a later release of fitd; upgrade to read it.")
        self.group_rows: list[int] = footer["rows"]
        self.names: list[str] = footer["names"]
        self._positions = {name: at for at, name in enumerate(self.names)}
        self._index = np.empty((len(self.group_rows), len(self._positions), 4), "<i8")
        self._read_into(self._index, start + footer["index"])
        self._index[..., 0] += start

    def entries(self, name: str) -> Array:
        """[groups, 4]: a column's part of the index, or no groups. Times that named no zone are their own UTC twin."""
        at = self._positions.get(name, self._positions.get(name.removesuffix(_UTC)))
        return self._index[:0, 0] if at is None else self._index[:, at]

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
                self._read_into(part, offset)
            else:
                part[:] = self._read_into(np.empty(part.shape, _DTYPES[code]), offset)
            if decimals:
                part /= _POWERS[decimals]
            if levels_length:
                stored = orjson.loads(self._file.read(levels_length))
                if len(groups) == 1:
                    return Coded(values, stored)
                part[:] = np.array([*(levels.setdefault(level, len(levels)) for level in stored), -1])[part]
        return Coded(values, list(levels)) if is_coded else values

    def _read_into(self, values: Array, offset: int) -> Array:
        self._file.seek(offset)
        if self._file.readinto(values.reshape(-1).data) != values.nbytes:  # type: ignore[attr-defined]
            raise FitdError("The dataset's file is cut short.")
        return values


@contextmanager
def open_table(path: Path) -> Iterator[TableFile]:
    with path.open("rb") as file:
        yield TableFile(file)
