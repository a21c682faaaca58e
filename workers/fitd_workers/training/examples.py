"""Labelled rows as a trainer takes them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fitd.columns import Array, Columns, numbers, row_count
from fitd.encoding.base import Rows
from fitd.encoding.encoder import Encoder, chunk_rows
from fitd.encoding.target import Target
from fitd.families.base import Predictor
from fitd.families.sizes import HELD_BYTES
from fitd.metrics.loss import combine
from fitd.sampling.rows import FeatureReader, Labelled
from fitd_workers.training.guidance import InputScaling
from fitd_workers.training.monitor import Monitor
from fitd_workers.training.threads import Result, in_threads

_CELLS_IN_FLIGHT = 2**23  # in all threads together


@dataclass(frozen=True)
class HeldOutInputs:
    """What trainers see in place of an encoding's own inputs, in the rows whose targets it has learned from."""

    span: slice
    positions: Array  # ascending, in the dataset
    values: Array  # [positions, the span's width]

    def write(self, positions: Array, x: Array) -> None:
        at = np.minimum(self.positions.searchsorted(positions), len(self.positions) - 1)
        is_mine = self.positions[at] == positions
        x[is_mine, self.span] = self.values[at[is_mine]]


@dataclass(eq=False)
class Examples:
    _reader: FeatureReader
    labelled: Labelled
    _encoder: Encoder
    _target: Target
    _dtype: type[np.floating]
    input_scaling: InputScaling | None = None
    held_out: Sequence[HeldOutInputs] = ()
    _whole: Rows | None = field(default=None, init=False)
    _bytes: Rows | None = field(default=None, init=False)
    # For rows that are scored again and again. Blocks keep their bounds, on which a product's last bits depend.
    caches_blocks: bool = field(default=False, init=False)
    _blocks: list[Array] | None = field(default=None, init=False)

    @property
    def nbytes(self) -> int:
        return len(self.labelled) * self._encoder.width * np.dtype(self._dtype).itemsize

    def sample(self, most: int, seed: int, dtype: type[np.floating] = np.float32) -> "Examples":
        labelled = weighted(self.labelled.sample(most, seed), None)
        return Examples(self._reader, labelled, self._encoder, self._target, dtype, held_out=self.held_out)

    def whole(self, monitor: Monitor) -> Rows:
        if self._whole is None:
            x = np.empty((len(self.labelled), self._encoder.width), self._dtype)
            list(self._map(lambda rows, block: np.copyto(x[rows], block), monitor))
            self._whole = self._rows(x, slice(None))
        return self._whole

    def as_bytes(self, monitor: Monitor) -> Rows | None:
        """In a quarter of the memory, if they are pictures with one scale for all pixels."""
        only, *others = self._encoder.encodings
        if others or only.byte_scaling is None or self._encoder.clip is not None:
            return None
        if self._bytes is None:
            x = np.empty((len(self.labelled), self._encoder.width), np.uint8)
            for rows, columns in self._chunks():
                monitor.poll()
                if (pixels := numbers(columns[only.name])).dtype != np.uint8:
                    return None
                x[rows] = pixels.reshape(len(pixels), -1)
            self._bytes = replace(self._rows(x, slice(None)), scaling=only.byte_scaling)
        return self._bytes

    def hold_if_small(self, monitor: Monitor) -> None:
        if self.nbytes <= HELD_BYTES:
            self.whole(monitor)

    def blocks(self, monitor: Monitor) -> Iterator[Rows]:
        if self._whole is not None:
            yield self._whole
            return
        for rows, columns in self._chunks():
            monitor.poll()
            yield self._rows(self._encode(rows, columns), rows)

    def inputs(self, monitor: Monitor) -> Iterable[Array]:
        """The encoded rows in blocks."""
        return self._held_blocks(monitor) or self._map(lambda _, x: x, monitor)

    def answers(self, predictor: Predictor, monitor: Monitor) -> Array:
        step, outputs = chunk_rows(predictor.widest), len(self._target.outputs())

        @np.errstate(all="ignore")
        def answer(x: Array) -> Array:
            answers = np.empty((len(x), outputs))  # With many classes, a copy is hundreds of megabytes.
            for at in range(0, len(x), step):
                answers[at : at + step] = combine(predictor.outputs(x[at : at + step]), self._target.head)
            return answers

        blocks = self._held_blocks(monitor)
        answers = in_threads(answer, blocks, monitor) if blocks else self._map(lambda _, x: answer(x), monitor)
        first, *others = answers
        return np.concatenate([first, *others]) if others else first

    def _held_blocks(self, monitor: Monitor) -> list[Array] | None:
        if self._whole is not None:
            step = chunk_rows(self._encoder.width)
            return [self._whole.x[at : at + step] for at in range(0, len(self._whole), step)]
        if self._blocks is None and self.caches_blocks and self.nbytes <= HELD_BYTES:
            self._blocks = list(self._map(lambda _, x: x, monitor))
        return self._blocks

    def _map(self, work: Callable[[slice, Array], Result], monitor: Monitor) -> Iterator[Result]:
        """Encode the rows on the job's cores. `work` is given each block, and which rows those are."""
        most = _CELLS_IN_FLIGHT // (chunk_rows(self._encoder.width) * self._encoder.width)
        most = 1 if self._encoder.networks else most  # Embedding talks to the monitor, and brings its own threads.
        return in_threads(lambda chunk: work(chunk[0], self._encode(*chunk)), self._chunks(), monitor, most)

    def _chunks(self) -> Iterator[tuple[slice, Columns]]:
        """A few rows at a time: which they are, and their features."""
        done = 0
        for columns in self._reader.chunks(self.labelled.positions, chunk_rows(self._encoder.width)):
            yield slice(done, done := done + row_count(columns)), columns

    def _encode(self, rows: slice, columns: Columns) -> Array:
        x = self._encoder.encode(columns, self._dtype)
        for inputs in self.held_out:
            inputs.write(self.labelled.positions[rows], x)
        return x if self.input_scaling is None else self.input_scaling.apply(x)

    def _rows(self, x: Array, rows: slice) -> Rows:
        weight = self.labelled.weight
        y = self._target.encode(self.labelled.per_exposure[rows], self._dtype)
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
