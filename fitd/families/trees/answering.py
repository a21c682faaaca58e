"""A forest's answers, in machine code.

A walk from the root stalls at each branch that the processor did not foresee. So for many rows each split instead
chooses between its children's answers, from the last split up to the root, for a vector of rows at once. That is more
work in far less time. Both ways add the same leaves in the same order, and so agree in every bit.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np

from fitd.columns import Array
from fitd.runtime.machine_code import OPTIONS, cache_folder, compile_or_load

_BLOCK_ROWS = 512  # whose answers at every split of a tree stay in the cache
_VECTOR_ROWS = 16  # Fewer would be taken one by one.
_SPLITS_A_WALK = 10  # A walk takes as long as one vector does at this many splits.


def _add_trees(
    sizes: Array, outputs: Array, inputs: Array, thresholds: Array, children: Array, values: Array,
    x: Array, z: Array, chosen: Array,
) -> None:  # fmt: skip
    """After a `Forest`'s arrays: x [inputs, whole vectors of rows], z [outputs, rows], and room to choose in."""
    for start in range(0, x.shape[1], _BLOCK_ROWS):
        rows, padded, first = min(_BLOCK_ROWS, z.shape[1] - start), min(_BLOCK_ROWS, x.shape[1] - start), 0
        for tree in range(len(sizes)):
            size, leaves, total = sizes[tree], values[first + tree :], z[outputs[tree], start:]
            if size == 0 or rows * _SPLITS_A_WALK < size:
                for row in range(rows):
                    node = 0 if size else -1
                    while node >= 0:
                        at = first + node
                        node = children[at, 1 - (x[inputs[at], start + row] <= thresholds[at])]
                    total[row] += leaves[~node]
            else:
                for node in range(size - 1, -1, -1):
                    at = first + node
                    column, threshold, own = x[inputs[at], start:], thresholds[at], chosen[node]
                    left, right = children[at, 0], children[at, 1]
                    left_leaf, left_split = leaves[max(~left, 0)], chosen[max(left, 0)]
                    right_leaf, right_split = leaves[max(~right, 0)], chosen[max(right, 0)]
                    for row in range(padded):
                        below = left_leaf if left < 0 else left_split[row]
                        above = right_leaf if right < 0 else right_split[row]
                        own[row] = below if column[row] <= threshold else above
                for row in range(rows):
                    total[row] += chosen[0, row]
            first += size


@cache
def _compiled() -> Callable[..., None]:
    def given(dtype: Any, axes: int = 1) -> Any:
        return numba.types.Array(dtype, axes, "C", readonly=True)

    whole, real = numba.int32, numba.float32
    forest = given(whole), given(whole), given(whole), given(real), given(whole, 2), given(real)
    signature = numba.void(*forest, given(real, 2), real[:, ::1], real[:, ::1])
    return compile_or_load(_add_trees, signature, cache_folder(Path(__file__).read_bytes() + repr(OPTIONS).encode()))


class TreeSum:
    def __init__(self, *forest: Array, outputs: int) -> None:
        """From a `Forest`'s arrays. No index is tested here, so an uploaded one must have passed its check."""
        self._add, self._outputs, self._most_splits = _compiled(), outputs, int(forest[0].max(initial=1))
        self._forest = [np.require(one, requirements=["C", "A"]) for one in forest]

    def __call__(self, *parts: Array) -> Array:
        """From the inputs, in parts of [rows, inputs] that lie side by side, to [rows, outputs]."""
        rows = len(parts[0])
        x = np.zeros((sum(one.shape[1] for one in parts), -(-rows // _VECTOR_ROWS) * _VECTOR_ROWS), np.float32)
        np.concatenate(parts, axis=1, out=x.T[:rows])
        z = np.zeros((self._outputs, rows), np.float32)
        self._add(*self._forest, x, z, np.empty((self._most_splits, min(_BLOCK_ROWS, x.shape[1])), np.float32))
        return z.T
