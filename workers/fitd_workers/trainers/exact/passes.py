"""Passes over the training rows, in chunks that fit a core's cache."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd_workers.training.monitor import Monitor
from fitd_workers.training.threads import in_threads

_CHUNK_CELLS = 2**18
_MAX_CHUNK_ROWS = 2**15
_CELLS_IN_FLIGHT = 2**25  # in the threads' square results together
_MAX_DENSITY = 0.1
_MAX_VALUES = 10_000_000  # 12 bytes each, and twice that while they are gathered
_OUTPUT_CELLS = 2**18  # in one piece of the sparse rows

Result = TypeVar("Result")
Sums = Callable[[Rows], tuple[Any, ...]]
Total = Callable[[Sums], list[Any]]


@dataclass(frozen=True, slots=True)
class Passes:
    """Chunks are cut by shape alone and their results are taken in order, so threads never change a bit."""

    blocks: Callable[[], Iterator[Rows]]
    inputs: int
    outputs: int
    monitor: Monitor
    deadline: float = math.inf  # on time.monotonic()

    def out_of_time(self) -> bool:
        self.monitor.poll()
        return time.monotonic() > self.deadline

    def map(self, work: Callable[[Rows], Result], square: int = 0) -> Iterator[Result]:
        """`square` is the side of the matrix that `work` returns, if any; a chunk must be long enough to pay for it."""
        size = max(
            min(_CHUNK_CELLS // max(self.inputs, self.outputs, square), _MAX_CHUNK_ROWS), min(4 * square, 2048), 128
        )
        return in_threads(work, self._chunks(size), self.monitor, _CELLS_IN_FLIGHT // (square * square + 1))

    def total(self, work: Sums, square: int = 0) -> list[Any]:
        """The sum over all chunks of each thing that `work` returns."""
        return _summed(self.map(work, square))

    def sparse_total(self) -> Total | None:
        """As `total`, on a sparse copy of the rows, for work that only multiplies by `x`; None if they are dense."""
        from scipy.sparse import csr_array, vstack  # slow to import

        parts, values, cells = [], 0, 0
        for part in self.map(lambda chunk: (csr_array(chunk.x), chunk.y, chunk.weight)):
            values, cells = values + part[0].nnz, cells + len(part[1]) * self.inputs
            if values > min(_MAX_DENSITY * cells, _MAX_VALUES):
                return None
            parts.append(part)
        xs, ys, row_weights = zip(*parts, strict=True)
        weight = None if row_weights[0] is None else np.concatenate(row_weights)
        rows = Rows(cast(Array, vstack(xs, format="csr")), np.concatenate(ys), weight)
        size = max(_OUTPUT_CELLS // self.outputs, 1024)
        pieces = [some_rows(rows, slice(start, start + size)) for start in range(0, len(rows.y), size)]
        return lambda work: _summed(in_threads(work, pieces, self.monitor, most=1))

    def _chunks(self, size: int) -> Iterator[Rows]:
        for block in self.blocks():
            for start in range(0, len(block), size):
                yield some_rows(block, slice(start, start + size))


def _summed(results: Iterator[tuple[Any, ...]]) -> list[Any]:
    sums = list(next(results))
    for result in results:
        for at, part in enumerate(result):
            sums[at] += part
    return sums


def some_rows(rows: Rows, which: slice | Array) -> Rows:
    return Rows(rows.x[which], rows.y[which], None if rows.weight is None else rows.weight[which])


def weights(rows: Rows) -> Array:
    return np.ones(len(rows.y)) if rows.weight is None else rows.weight


def root_weighted(values: Array, rows: Rows) -> Array:
    """[rows, any] scaled so that plain sums of squares are weighted ones."""
    return values if rows.weight is None else values * np.sqrt(rows.weight)[:, None]


def affine(x: Array, matrix: Array) -> Array:
    """`[1, x] @ matrix`. Throughout this package, position 0 is the intercept and the inputs follow."""
    result: Array = x @ matrix[1:]
    result += matrix[0]
    return result


def affine_gradient(x: Array, values: Array) -> Array:
    """`[1, x].T @ values`."""
    return np.vstack([np.ones(len(values)) @ values, (values.T @ x).T])


def gram(x: Array, weight: Array | None) -> Array:
    """`[1, x].T @ diag(weight) @ [1, x]`."""
    root = np.ones(len(x)) if weight is None else np.sqrt(weight)
    if weight is not None:
        x = np.einsum("ij,i->ij", x, root)
    result = np.empty((x.shape[1] + 1,) * 2)
    result[0, 0] = root @ root
    result[0, 1:] = result[1:, 0] = root @ x
    result[1:, 1:] = x.T @ x
    return result
