"""Typed columns in memory: what `fitd.data` gives to training and prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitd.specs.base import Label

Array = NDArray[Any]


@dataclass(frozen=True, slots=True)
class Coded:
    """A category or text column. `levels` are distinct, in any order, and some may be unused."""

    codes: NDArray[np.int32]  # [rows], an index into levels; -1 is missing
    levels: Sequence[Label]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Array | slice) -> "Coded":
        return Coded(self.codes[rows], self.levels)


# number: float64 [rows], finite or NaN for missing. boolean: the same, as 0 and 1. datetime: the same, as seconds
# since 1970. array: [rows, *shape] in its own dtype, NaN for missing. category and text: Coded.
Values = Array | Coded
Columns = dict[str, Values]


def numbers(values: Values) -> Array:
    assert not isinstance(values, Coded)
    return values


def coded(values: Values) -> Coded:
    """The column as categories. A number's level is an int if it is whole."""
    if isinstance(values, Coded):
        return values
    distinct, codes = np.unique(values, return_inverse=True)
    levels = [int(value) if value.is_integer() else value for value in distinct[~np.isnan(distinct)].tolist()]
    return Coded(np.where(np.isnan(values), -1, codes).astype(np.int32), levels)


def missing_rows(values: Values) -> NDArray[np.bool_]:
    """Which rows lack a value, or part of one."""
    if isinstance(values, Coded):
        return values.codes < 0
    return np.asarray(np.isnan(values).any(axis=tuple(range(1, values.ndim))))


def peaks(arrays: Array) -> Array:
    """float64 [rows]: the largest absolute element of each array, gaps aside."""
    flat = arrays.reshape(len(arrays), -1)
    found: Array = np.fmax(np.fmax.reduce(flat, axis=1), -np.fmin.reduce(flat, axis=1).astype(np.float64))
    return found


def median(values: Array) -> float:
    """Reorders the values. `np.median` partitions at several positions, which is several times slower than at one."""
    middle = len(values) // 2
    values.partition(middle)
    return float(values[middle] if len(values) % 2 else values[:middle].max() / 2 + values[middle] / 2)


def row_count(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def take(columns: Columns, rows: Array | slice) -> Columns:
    return {name: values[rows] for name, values in columns.items()}
