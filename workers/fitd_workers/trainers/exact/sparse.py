"""Mostly-zero inputs, such as thousands of one-hot ones, held in memory without their zeros."""

from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array, vstack

from fitd.columns import Array
from fitd.encoding.rows import Rows
from fitd_workers.trainers.exact.passes import Passes, Sums, Total, summed

_MOST_DENSITY = 0.1
_MOST_VALUES = 10_000_000  # 12 bytes each, and twice that while they are gathered
_OUTPUT_CELLS = 2**18  # in one piece


def sparse_passes(passes: Passes) -> Total | None:
    """A stand-in for `passes.total`, for work that only multiplies by `x`; None if the inputs are too dense."""
    parts, values, cells = [], 0, 0
    for part in passes.map(lambda chunk: (csr_array(chunk.x), chunk.y, chunk.weight)):
        values, cells = values + part[0].nnz, cells + len(part[1]) * passes.inputs
        if values > min(_MOST_DENSITY * cells, _MOST_VALUES):
            return None
        parts.append(part)
    xs, ys, weights = zip(*parts, strict=True)
    x, y = vstack(xs, format="csr"), np.concatenate(ys)
    weight = None if weights[0] is None else np.concatenate(weights)
    size = max(_OUTPUT_CELLS // passes.outputs, 1024)
    cuts = [slice(start, start + size) for start in range(0, len(y), size)]
    pieces = [Rows(cast(Array, x[cut]), y[cut], None if weight is None else weight[cut]) for cut in cuts]

    def pulsing(work: Sums, piece: Rows) -> tuple[Any, ...]:
        passes.monitor.pulse()
        return work(piece)

    return lambda work: summed(pulsing(work, piece) for piece in pieces)
