"""The order in which each network takes the rows."""

import numpy as np

from fitd.columns import Array
from fitd_workers.trainers.gradient.problem import ORDER, Problem


class RowOrder:
    def __init__(self, problem: Problem) -> None:
        self._file_order = np.arange(len(problem.rows), dtype=np.uint64)
        self.rows: Array = np.tile(self._file_order.astype(np.int32), (problem.members, 1))
        self.shuffled = problem.settings.shuffle and problem.steps_per_epoch > 1
        self._bits = np.random.PCG64(problem.random(ORDER).integers(2**63))
        self._origin = self._bits.state
        self._high_bits = np.uint64(2**64 - 2 ** len(problem.rows).bit_length())

    def shuffle(self, epoch: int, member: int) -> None:
        """Each epoch and member has its own stretch of one stream, so a resumed run needs no random state."""
        self._bits.state = self._origin
        self._bits.advance((epoch * len(self.rows) + member) * _STRETCH % 2**128)
        # Sorting by random high bits is about twice as fast as `Generator.permutation`, as NumPy sorts with SIMD.
        keys = self._bits.random_raw(len(self._file_order))
        keys &= self._high_bits
        keys |= self._file_order
        keys.sort()
        np.bitwise_and(keys, ~self._high_bits, out=self.rows[member], casting="unsafe")


_STRETCH = 0x9E3779B97F4A7C15F39CC0605CEDC835  # the distance of PCG64.jumped; powers of 2 give related streams
