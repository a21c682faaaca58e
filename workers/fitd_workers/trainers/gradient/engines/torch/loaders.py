"""Loads each step's rows. A step always takes them from the same tensors, at a position that is a tensor too."""

from collections.abc import Callable

import torch
from torch import Tensor

from fitd.columns import Array
from fitd_workers.trainers.gradient.dense import DenseWorkload

Staging = Callable[[torch.Size, torch.dtype], Tensor]
"""Gives host memory that the device can copy from while the host goes on."""


def row_tensors(workload: DenseWorkload) -> list[Tensor]:
    """x, y and, if there are any, the weights. They share the arrays' memory."""
    rows = workload.rows
    return [torch.as_tensor(one) for one in (rows.x, rows.y, rows.weight) if one is not None]


class BatchLoader:
    """Holds all rows on the device."""

    def __init__(self, tensors: list[Tensor], order: Tensor, batch: int) -> None:
        self._tensors, self._order = tensors, order  # The order is int32 [members, rows].
        self.capacity = order.shape[1]
        self._position = torch.zeros((), dtype=torch.int32, device=order.device)
        self._offsets = torch.arange(min(batch, self.capacity), dtype=torch.int32, device=order.device)

    @classmethod
    def whole(cls, workload: DenseWorkload, device: torch.device) -> "BatchLoader":
        order = torch.zeros(workload.members, len(workload.rows), dtype=torch.int32, device=device)
        return BatchLoader([one.to(device) for one in row_tensors(workload)], order, workload.batch)

    def reorder(self, order: Array) -> None:
        self._order.copy_(torch.as_tensor(order))

    def seek(self, first: int, rows: int) -> None:
        """Make these rows of the epoch the next ones; `capacity` of them at most."""
        self._position.fill_(first)

    def rewind(self) -> None:
        self._position.zero_()

    def next_rows(self, rows: int) -> list[Tensor]:
        """Each member's next rows of each tensor, [members, rows, ...]."""
        chosen = self._order.index_select(1, self._offsets[:rows] + self._position)
        self._position += rows
        return self._gather(chosen)

    def rows_at(self, first: int, rows: int) -> list[Tensor]:
        """As `seek` and `next_rows`, for more rows than a batch. It cannot be replayed."""
        return self._gather(self._order[:, first : first + rows])

    def _gather(self, chosen: Tensor) -> list[Tensor]:
        return [one.index_select(0, chosen.flatten()).view(*chosen.shape, *one.shape[1:]) for one in self._tensors]


class StreamingLoader(BatchLoader):
    """The rows stay on the host, which gathers them in the epoch's order into a window on the device."""

    def __init__(self, workload: DenseWorkload, device: torch.device, capacity: int, staging: Staging) -> None:
        self._sources, self._staging = row_tensors(workload), staging
        slots = capacity * workload.members
        windows = [one.new_zeros(slots, *one.shape[1:], device=device) for one in self._sources]
        # The members' rows are interleaved, so that fewer rows than the capacity fill a window's beginning.
        order = torch.arange(slots, dtype=torch.int32, device=device).view(capacity, -1).T.contiguous()
        super().__init__(windows, order, workload.batch)

    def reorder(self, order: Array) -> None:
        self._epoch_order = torch.as_tensor(order)

    def seek(self, first: int, rows: int) -> None:
        chosen = self._epoch_order[:, first : first + rows].T.flatten()
        for source, window in zip(self._sources, self._tensors, strict=True):
            filled = window[: len(chosen)]
            gathered = torch.index_select(source, 0, chosen, out=self._staging(filled.shape, filled.dtype))
            filled.copy_(gathered, non_blocking=True)
        self.rewind()

    def rows_at(self, first: int, rows: int) -> list[Tensor]:
        self.seek(first, rows)
        return super().rows_at(0, rows)
