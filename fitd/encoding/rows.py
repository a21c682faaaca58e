"""Encoded rows: what every trainer takes."""

from dataclasses import dataclass

import numpy as np

from fitd.columns import Array


@dataclass(frozen=True, slots=True)
class Rows:
    x: Array  # [rows, inputs], C order; float32 for gradient training, float64 for an exact fit
    # By head. values: [rows, outputs]. sigmoid: [rows, 1] of 0 and 1. Both in x's dtype. softmax: int32 [rows].
    y: Array
    # [rows] in x's dtype, positive, with a mean of 1 over the whole part. A batch's loss is mean(weight * loss).
    weight: Array | None = None
    # Only the kernel takes pictures as they are stored. Then x is uint8, and an input is (x - centre) * factor.
    scaling: tuple[float, float] | None = None

    def __len__(self) -> int:
        return len(self.x)

    def inputs(self, which: slice | Array) -> Array:
        x = self.x[which]
        return x if self.scaling is None else ((x - self.scaling[0]) * self.scaling[1]).astype(np.float32)
