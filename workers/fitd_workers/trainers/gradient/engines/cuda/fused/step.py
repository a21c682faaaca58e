"""The fused step's memory and launches. `kernels.py` describes the layout."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fitd.columns import Array
from fitd_workers.trainers.gradient import dropout
from fitd_workers.trainers.gradient.dense import DenseWorkload
from fitd_workers.trainers.gradient.engines.cuda.fused import functions, kernels
from fitd_workers.trainers.gradient.engines.cuda.runtime import Gpu

PAD: int = kernels.PAD.value


class Tile(NamedTuple):
    """What a kernel is compiled for: a program's share of a product, and how it works through the inner axis."""

    M: int
    N: int
    K: int
    PARTS: int
    num_warps: int
    num_stages: int


TILES = (Tile(64, 64, 16, 1, 4, 3), Tile(32, 32, 16, 4, 8, 3), Tile(16, 16, 16, 8, 4, 3))
HEAD_TILE = Tile(4, PAD, 16, 8, 4, 2)
OVERLAPS_FROM = (9, 0)  # the compute capability that has programmatic dependent launch
HEAD_INPUTS = 256  # Up to so many, and up to PAD outputs, `head` does the last layer's products and saves two launches.


class Matrices(NamedTuple):
    """A layer's, each [members, height, width]. They are in the order of a record's addresses."""

    result: Tensor
    delta: Tensor
    weight: Tensor
    transposed: Tensor


class FusedStep:
    """Holds the rows of `slots` steps. With `tile` all products use that one, which is for checks."""

    def __init__(self, workload: DenseWorkload, gpu: Gpu, slots: int, loss_sums: Tensor, tile: Tile | None) -> None:
        self._workload, self._gpu, self._loss_sums, self._tiles = workload, gpu, loss_sums, [tile] if tile else TILES
        self.slots, members, batch, layers = slots, workload.members, workload.batch, workload.layers
        self._widths = [PAD * cdiv(width, PAD) for width in (layers[0].inputs, *(one.outputs for one in layers))]
        self._memory, self._x, self._layers = self._lay_out()
        self._records = torch.as_tensor(self._make_records(), device=gpu.device)
        self._update_tile = self._tile_for(list(pairwise(self._widths)))
        self._places = torch.as_tensor(self._make_places(), device=gpu.device)
        zeros = partial(torch.zeros, device=gpu.device)
        self._y = zeros(members, slots * batch, 1 if workload.head == "softmax" else layers[-1].outputs)
        self._row_weights, self._row_losses = zeros(members, slots * batch) + 1, zeros(members, batch)
        self._squares = zeros(members, len(self._places))
        self.schedule = zeros(slots, kernels.RATES.value + members, dtype=torch.float64)

    def load(self, parameters: Tensor, moments: list[Tensor]) -> None:
        """Each is [members, size], as in the torch engine."""
        for plane, flat in enumerate([parameters, *moments]):
            for ours, theirs in self._pairs(plane, flat):
                ours.copy_(theirs)
        for layer in self._layers[1:]:
            layer.transposed.copy_(layer.weight[:, : layer.transposed.shape[2]].mT)

    def save(self, parameters: Tensor, moments: list[Tensor]) -> None:
        for plane, flat in enumerate([parameters, *moments]):
            for ours, theirs in self._pairs(plane, flat):
                theirs.copy_(ours)

    def take(self, x: Tensor, y: Tensor, weight: Tensor | None = None) -> None:
        """The rows of the next steps, [members, rows, ...]."""
        members, rows, inputs = x.shape
        self._x[:, :rows, :inputs] = x
        self._y[:, :rows] = y.view(members, rows, -1)
        if weight is not None:
            self._row_weights[:, :rows] = weight

    def schedule_of(self, step: int, rates: Array) -> Array:
        """What `schedule` must hold for the steps after `step` earlier ones. The scales undo Adam's start at zero."""
        steps = np.arange(step, step + len(rates))
        scales = 1 / (1 - 0.9 ** (steps + 1)), (1 - 0.999 ** (steps + 1)) ** -0.5
        rates = np.broadcast_to(rates.reshape(len(rates), -1), (len(rates), self._workload.members))
        return np.column_stack([steps % 2**31, *scales, rates])

    def launch(self, rows: int) -> None:
        """Queue the steps for so many of the rows that it holds."""
        batch = self._workload.batch
        for slot, first in enumerate(range(0, rows, batch)):
            for launch in self.launches(slot, min(batch, rows - first)):
                launch()

    def launches(self, slot: int, rows: int) -> Iterator[Callable[[], object]]:
        workload, settings, widths = self._workload, self._workload.settings, self._widths
        depth, batch, overlap = len(workload.layers), workload.batch, self._gpu.capability >= OVERLAPS_FROM

        def call(kernel: Any, tile: Tile, grid: tuple[int, int], *arguments: object) -> Callable[[], object]:
            # Triton 3.10 stops fusing multiplies and adds unless it is asked to.
            options = tile._asdict() | {"OVERLAP": overlap, "launch_pdl": overlap, "enable_fp_fusion": True}
            return partial(kernel[*grid, workload.members], self._memory, self._records, *arguments, **options)

        def product(kernel: Any, width: int, *arguments: object) -> Callable[[], object]:
            tile = self._tile_for([(batch, width)])
            return call(kernel, tile, (cdiv(rows, tile.M), cdiv(width, tile.N)), *arguments)

        in_head = int(widths[-1] == PAD and widths[-2] <= HEAD_INPUTS)
        for layer in range(depth - in_head):
            yield product(kernels.forward, widths[layer + 1], self.schedule, depth, layer, slot, rows)
        kind, loss = functions.HEADS.index(workload.head), functions.LOSSES.index(settings.loss)
        tensors: tuple[Tensor, ...] = self.schedule, self._y, self._row_weights, self._row_losses
        option = float(settings.variance_power or settings.quantile)
        numbers: tuple[float, ...] = depth, slot, rows, batch, self.slots, kind, loss, option, in_head
        yield call(kernels.head, HEAD_TILE, (cdiv(rows, HEAD_TILE.M), 1), *tensors, *numbers)
        for layer in range(depth - 1 - in_head, 0, -1):
            yield product(kernels.backward, widths[layer], depth, layer, rows)
        tensors = self.schedule, self._places, self._squares, self._row_losses, self._loss_sums
        optimizer = functions.OPTIMIZERS.index(settings.optimizer), workload.moments, int(settings.nesterov)
        for phase in (kernels.MEASURE, kernels.CLIP) if settings.clip_norm else (kernels.WHOLE,):
            numbers = depth, slot, rows, batch, phase.value, *optimizer, float(settings.clip_norm or 0)
            yield call(kernels.update, self._update_tile, (len(self._places) + 1, 1), *tensors, *numbers)

    def _tile_for(self, matrices: list[tuple[int, int]]) -> Tile:
        """The largest that leaves few of the GPU's processors idle. A larger one loads less for each product."""
        numbers = self._workload.members * sum(height * width for height, width in matrices)
        enough = (tile for tile in self._tiles if numbers >= 0.9 * self._gpu.processors * tile.M * tile.N)
        return next(enough, self._tiles[-1])

    def _lay_out(self) -> tuple[Tensor, Tensor, list[Matrices]]:
        """The memory, which has a row for each member, and its parts: the inputs, and each layer's matrices."""
        workload, batch = self._workload, self._workload.batch
        planes = 1 + workload.moments + bool(workload.settings.clip_norm)
        shapes = [(self.slots * batch, self._widths[0])]
        for index, (inputs, outputs) in enumerate(pairwise(self._widths)):
            weight, transposed = (planes * (inputs + 1), outputs), (outputs if index else 0, inputs)
            shapes += [(batch, outputs), (batch, outputs), weight, transposed]
        sizes = [height * width for height, width in shapes]
        memory = torch.zeros(workload.members, sum(sizes), device=self._gpu.device)
        x, *rest = (
            torch.unflatten(part, 1, shape) for part, shape in zip(torch.split(memory, sizes, 1), shapes, strict=True)
        )
        return memory, x, [Matrices(*rest[at : at + 4]) for at in range(0, len(rest), 4)]

    def _make_places(self) -> Array:
        """The tiles that `update` takes."""
        places = [
            (index, down, across)
            for index, (inputs, outputs) in enumerate(pairwise(self._widths))
            for down in range(-self._workload.bias, cdiv(inputs, self._update_tile.M))
            for across in range(cdiv(outputs, self._update_tile.N))
        ]
        places.sort(key=lambda place: place[1] < 0)  # A bias is quick, and fills a gap at the end.
        return np.array(places, np.int32)

    def _make_records(self) -> Array:
        workload, trials = self._workload, self._workload.trials or [self._workload]
        records: list[list[int]] = []
        for trial in trials:
            settings = trial.settings
            options = settings.l1, settings.l2, settings.weight_decay, settings.momentum
            for keys in dropout.layer_keys(trial):
                start = len(records) // len(trial.layers) * self._memory.shape[1] // PAD
                source = start, workload.batch * self._widths[0] // PAD
                for layer, matrices, key in zip(trial.layers, self._layers, keys, strict=True):
                    addresses = [start + int(matrix.storage_offset()) // PAD for matrix in matrices]
                    bits = np.array([1 / (1 - layer.dropout), *options], np.float32).view(np.int32)
                    shape = layer.inputs, layer.outputs, functions.ACTIVATIONS.index(layer.activation)
                    records.append([*shape, *source, *addresses, key, dropout.threshold(layer.dropout), *bits])
                    source = addresses[0], 0
        return np.array(records, np.int32)

    def _pairs(self, plane: int, flat: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Views of each weight and bias, here and in `flat`. Plane 0 is the parameters, and the moments follow."""
        at = 0
        for layer, matrices, height in zip(self._workload.layers, self._layers, self._widths, strict=False):
            matrix = matrices.weight[:, plane * (height + 1) :]
            end = at + layer.outputs * layer.inputs
            weight = matrix[:, : layer.inputs, : layer.outputs].mT
            yield weight, flat[:, at:end].view_as(weight)
            at = end + self._workload.bias * layer.outputs
            yield matrix[:, height, : at - end], flat[:, end:at]


def cdiv(count: int, size: int) -> int:
    """How many pieces of this size hold so many."""
    return -(-count // size)
