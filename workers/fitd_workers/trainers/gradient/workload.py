"""What the loop knows of a run: rows, settings, and the network's size and cost, but not its architecture."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd.metrics.loss import Head
from fitd.specs.hyperparameters import Hyperparameters

WEIGHTS, ORDER, DROPOUT, AUGMENTATION, PILOT = range(5)  # the purposes of random streams
_STREAM_GAP = 0x9E3779B97F4A7C15F39CC0605CEDC835  # the distance of PCG64.jumped; powers of 2 give related streams


@dataclass(frozen=True)
class Folds:
    """For members that each leave out some rows, and are validated on those alone."""

    teaches: Array  # bool [members, rows]
    scored_by: Array  # [validation rows]: a member


@dataclass(frozen=True)
class Workload(ABC):
    """Each architecture has a subclass, which only the engines look into."""

    members: int  # networks in the ensemble
    head: Head
    settings: Hyperparameters
    rows: Rows
    validation: Rows | None
    batch: int  # rows in every step but an epoch's last
    seed: int
    # The sweep trials whose networks are its members, if it joins several.
    trials: Sequence[Self] = field(default=(), kw_only=True)
    folds: Folds | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def size(self) -> int:
        """The parameter count of one network."""

    @property
    @abstractmethod
    def work_per_row(self) -> int:
        """The multiplications that all members spend on a row's forward pass."""

    @property
    @abstractmethod
    def numbers_per_row(self) -> int:
        """The most values that a row has in one layer of all members, or in its inputs."""

    def by_layer(self, flat: Array) -> list[tuple[Array, Array]]:
        """Each layer's weight and bias, out of one network's `size` numbers, if its family has traces."""
        raise NotImplementedError

    @cached_property
    def steps_per_epoch(self) -> int:
        return -(-len(self.rows) // self.batch)

    @cached_property
    def total_steps(self) -> int:
        planned = self.settings.epochs * self.steps_per_epoch
        return min(planned, self.settings.max_steps or planned)

    @cached_property
    def moments(self) -> int:
        """How many running values the optimizer keeps for each parameter."""
        by_optimizer = {"sgd": int(self.settings.momentum > 0), "adam": 2, "adamw": 2, "adagrad": 1, "rmsprop": 1}
        return by_optimizer[self.settings.optimizer]

    @cached_property
    def averaged(self) -> bool:
        """Whether validation and the result use a running average of the parameters."""
        return self.settings.average > 0

    @property
    def cross_entropy(self) -> bool:
        return self.settings.loss in ("cross_entropy", "nll")

    def random(self, *purpose: int) -> np.random.Generator:
        """A stream that depends on the seed and the purpose alone."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=purpose))


class RowOrder:
    """The order in which each member takes the rows: `rows` is int32 [members, rows]."""

    def __init__(self, workload: Workload) -> None:
        self._file_order = np.arange(len(workload.rows), dtype=np.uint64)
        self.rows: Array = np.tile(self._file_order.astype(np.int32), (workload.members, 1))
        self.shuffled = workload.settings.shuffle and workload.steps_per_epoch > 1
        self._bits = np.random.PCG64(workload.random(ORDER).integers(2**63))
        self._origin = self._bits.state
        self._high_bits = np.uint64(2**64 - 2 ** len(workload.rows).bit_length())
        self._folds = workload.folds
        for member in range(workload.members):
            self._leave_out(member)

    def shuffle(self, epoch: int, member: int) -> None:
        """Each epoch and member has its own part of one stream, so a resumed run needs no random state."""
        self._bits.state = self._origin
        self._bits.advance((epoch * len(self.rows) + member) * _STREAM_GAP % 2**128)
        # Sorting by random high bits is about twice as fast as `Generator.permutation`, as NumPy sorts with SIMD.
        keys = self._bits.random_raw(len(self._file_order))
        keys &= self._high_bits
        keys |= self._file_order
        keys.sort()
        np.bitwise_and(keys, ~self._high_bits, out=self.rows[member], casting="unsafe")
        self._leave_out(member)

    def _leave_out(self, member: int) -> None:
        """It takes its first rows again instead, so that all members make the same number of steps."""
        if self._folds is not None:
            order = self.rows[member]
            order[:] = np.resize(order[self._folds.teaches[member][order]], len(order))
