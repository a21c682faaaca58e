"""Labelled rows as a trainer takes them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitd.columns import Array
from fitd.ml.encoder import Encoder
from fitd.ml.gates import Gates
from fitd.ml.rows import Rows
from fitd.ml.target import Amounts, Classes
from fitd.model.labelled import Labelled
from fitd.model.source import Source
from fitd.model.trained import chunk_rows
from fitd.specs.memory import HELD_BYTES
from fitd_workers.monitor import Monitor


class Examples:
    def __init__(
        self,
        source: Source,
        labelled: Labelled,
        encoder: Encoder,
        target: Amounts | Classes,
        dtype: type[np.floating],
        gates: Gates | None = None,
    ) -> None:
        self._gates = gates
        self.labelled, self._source, self._encoder, self._target, self._dtype = labelled, source, encoder, target, dtype
        self._whole: Rows | None = None
        # For rows that are scored again and again. Blocks keep their bounds, on which a product's last bits depend.
        self.keeps_blocks = False
        self._blocks: list[Array] | None = None

    @property
    def nbytes(self) -> int:
        return len(self.labelled) * self._encoder.width * np.dtype(self._dtype).itemsize

    def sample(self, most: int, seed: int, dtype: type[np.floating] = np.float32) -> "Examples":
        labelled = weighted(self.labelled.sample(most, seed), None)
        return Examples(self._source, labelled, self._encoder, self._target, dtype)

    def gated(self, gates: Gates) -> "Examples":
        return Examples(self._source, self.labelled, self._encoder, self._target, self._dtype, gates)

    def whole(self, monitor: Monitor) -> Rows:
        if self._whole is None:
            x, filled = np.empty((len(self.labelled), self._encoder.width), self._dtype), 0
            for block in self._read(monitor):
                x[filled : filled + len(block)] = block
                filled += len(block)
            self._whole = self._rows(x, slice(None))
        return self._whole

    def hold_if_small(self, monitor: Monitor) -> None:
        if self.nbytes <= HELD_BYTES:
            self.whole(monitor)

    def blocks(self, monitor: Monitor) -> Iterator[Rows]:
        if self._whole is not None:
            yield self._whole
            return
        done = 0
        for x in self.inputs(monitor):
            yield self._rows(x, slice(done, done + len(x)))
            done += len(x)

    def inputs(self, monitor: Monitor) -> Iterator[Array]:
        """A few at a time, with a pulse for each."""
        if not self.keeps_blocks or self._whole is not None or self.nbytes > HELD_BYTES:
            yield from self._read(monitor)
            return
        self._blocks = self._blocks or list(self._read(monitor))
        for x in self._blocks:
            monitor.pulse()
            yield x

    def _read(self, monitor: Monitor) -> Iterator[Array]:
        step = chunk_rows(self._encoder.width)
        if self._whole is None:
            chunks = self._source.chunks(self.labelled.positions, step)
            blocks = (self._encoder.encode(columns, self._dtype) for columns in chunks)
            if self._gates is not None:
                blocks = (self._gates.apply(x) for x in blocks)
        else:
            blocks = (self._whole.x[at : at + step] for at in range(0, len(self._whole), step))
        for x in blocks:
            monitor.pulse()
            yield x

    def _rows(self, x: Array, rows: slice) -> Rows:
        weight = self.labelled.weight
        y = self._target.encode(self.labelled.actual[rows], self._dtype)
        return Rows(x, y, None if weight is None else weight[rows].astype(self._dtype))


def balancing_weights(train: Labelled) -> Array:
    """For each class. One without training rows weighs as much as the rarest."""
    totals = np.bincount(train.actual, train.weight, minlength=len(train.levels))
    weights: Array = 1 / np.maximum(totals, totals[totals > 0].min())
    return weights


def weighted(labelled: Labelled, class_weights: Array | None) -> Labelled:
    """With row and class weights multiplied, and scaled to a mean of 1."""
    weight = labelled.weight
    if class_weights is not None:
        weight = class_weights[labelled.actual] * (1 if weight is None else weight)
    return labelled if weight is None else replace(labelled, weight=weight / weight.mean())
