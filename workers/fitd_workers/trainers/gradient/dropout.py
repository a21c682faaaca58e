"""Dropout masks as a hash of (seed, member, layer, step, row, unit), so that they need no state.

`draw` uses operators alone, on int32 values that wrap: torch runs it on tensors, and the kernel
and a GPU compile it, so all of them drop the same units.
"""

from typing import Any

import numpy as np

from fitd.columns import Array
from fitd_workers.trainers.gradient.dense import DenseWorkload
from fitd_workers.trainers.gradient.workload import DROPOUT

DRAWS = 1 << 24


def layer_keys(workload: DenseWorkload) -> Array:
    """int32 [members, layers]."""
    return workload.random(DROPOUT).integers(-(2**31), 2**31, (workload.members, len(workload.layers)), np.int32)


def threshold(dropout: float) -> int:
    """A unit is kept when its draw is at least this."""
    return round(dropout * DRAWS)


def draw(key: Any, counter: Any) -> Any:
    """Evenly from 0 to DRAWS. A step's key is `draw(layer key, step)`; a unit's counter is `row * width + unit`."""
    # Multiply and shift, as in MurmurHash3. The key goes in twice, or near keys would give shifted copies of a mask.
    bits = (counter + key) * -0x61C88647
    bits = (bits ^ ((bits >> 16) & 0xFFFF) ^ key) * -0x7A143595
    bits = (bits ^ ((bits >> 13) & 0x7FFFF)) * -0x3D4D51CB
    return (bits >> 8) & (DRAWS - 1)
