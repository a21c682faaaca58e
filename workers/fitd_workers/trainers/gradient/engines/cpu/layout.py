"""Decides where everything lies in the kernel's memory, and fills in the records.

A row is padded with zeros to whole vectors. Padding has zero gradients, so it stays zero under every optimizer.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fitd.columns import Array
from fitd_workers.trainers.gradient import dropout
from fitd_workers.trainers.gradient.dense import DenseWorkload, LayerShape
from fitd_workers.trainers.gradient.engines.cpu import records
from fitd_workers.trainers.gradient.engines.cpu.memory import LINE, address_of
from fitd_workers.trainers.gradient.engines.cpu.products import PANEL
from fitd_workers.trainers.gradient.engines.cpu.vectors import LANES

CHUNK_ROWS = 256  # the most rows of a chunk; smaller chunks are no faster
CHUNK_INPUTS = 2**17  # fewer go, down to a quarter, to keep their inputs within this
SHARDS = (1, 2, 4, 8, 16)
SHARD_ROWS = 64  # With fewer, adding up the shards would slow a lone thread, and more threads gain nothing.
SHARD_FLOATS = 2**24  # the most in all gradients together
ROW_PRODUCTS, INPUT_PRODUCTS = 512, 12  # Fetching and scoring a row, and each input, takes as long as these would.
THREAD_PRODUCTS = 2**16  # the fewest in a chunk that make another thread worth its two barriers
PIPELINE_OUTPUTS = 8  # for each row of a chunk; with fewer, the sums would be more to move than the weights
SPARSE_TERM_COST = 3  # what a product that skips zeros spends on a term, against a dense one
LISTING_CYCLES = 1 if LANES == 16 else 8  # for each input of a row; only AVX-512 packs lanes in one instruction

Fields = dict[str, Any]


class _Allocator:
    def __init__(self) -> None:
        self.used = 0

    def allocate(self, floats: int) -> int:
        offset, self.used = self.used, self.used + _padded(floats, LINE)
        return offset


class KernelLayout:
    def __init__(self, workload: DenseWorkload) -> None:
        self._workload, settings, shapes = workload, workload.settings, workload.layers
        self.shards, self.chunk = shards_and_chunk(workload)
        one_neuron = len(shapes) == shapes[0].outputs == 1 and workload.head != "softmax"
        self.per_sample = one_neuron and workload.batch == 1 and settings.clip_norm is None
        # Prediction wants a few tiles of rows whatever the batch, and transposing reads whole squares past the last.
        self._rows = _padded(max(self.chunk, 48), LINE) + LINE

        self._network, self._workspace = _Allocator(), _Allocator()
        self.barrier, self.ones = self._workspace.allocate(LINE), self._workspace.allocate(1)
        self._layers: list[Fields] = []
        for shape in shapes:
            self._layers.append(self._next_layer(shape))
        self._pieces = [piece for index in range(len(shapes)) for piece in self._pieces_of(index)]
        self._buffers = self._other_buffers()

        self._keeps_gradient = workload.batch > self.chunk or settings.clip_norm is not None or settings.trace_steps > 0
        # A member holds its parameters, each moment, perhaps their average, and perhaps each shard's gradient.
        self.copies = 1 + workload.moments + workload.averaged + self._keeps_gradient * self.shards
        self.size, self.workspace_size = _stride(self._network.used), self._workspace.used

    def plan(self, **data: Array | None) -> Array:
        """The record that compiled code starts from. It is valid while this layout and the data live."""
        workload, settings = self._workload, self._workload.settings
        self._tables = {
            "layers": _table(self._layers, records.LAYER),
            "pieces": np.array(self._pieces, records.PIECE),
            "keys": dropout.layer_keys(workload) if any(layer.dropout for layer in workload.layers) else None,
        }
        blocks = sum(-(-rows // records.BLOCK_ROWS) for _, rows, *_ in self._pieces)
        fields = {
            **{name: 0 if array is None else address_of(array) for name, array in (self._tables | data).items()},
            **{name: getattr(settings, name) for name in ("momentum", "nesterov", "weight_decay", "l1", "l2")},
            **{name: getattr(settings, name) for name in ("tweedie_power", "quantile")},
            **self._buffers,
            "depth": len(self._layers),
            "piece_count": len(self._pieces),
            "row_count": len(workload.rows),
            "inputs": workload.layers[0].inputs,
            "row_bytes": workload.layers[0].inputs * (1 if workload.rows.scaling else 4),
            **dict(zip(("centre", "factor"), workload.rows.scaling or (0, 1), strict=True)),
            "head": records.HEADS.index(workload.head),
            "loss": records.CROSS_ENTROPY if workload.cross_entropy else records.LOSSES.index(settings.loss),
            "optimizer": records.OPTIMIZERS.index(settings.optimizer),
            "clip_norm": settings.clip_norm or 0,
            "bias": workload.bias,
            "batch": workload.batch,
            "chunk": self.chunk,
            "per_sample": self.per_sample,
            "shards": self.shards,
            "fetches_per_block": -(-self.chunk // max(blocks, 1)),
            "size": self.size,
            "member_size": self.size * self.copies,
            "keeps_gradient": self._keeps_gradient,
            "gradient": self.size * (self.copies - 1),
        }
        return _table([fields], records.PLAN)

    def views(self, stored: Array, flat: Array) -> Iterator[tuple[Array, Array]]:
        """Pairs of views that hold the same numbers: in one of the kernel's networks, and in the workload's order."""
        for layer, plain in zip(self._layers, self._workload.network(flat), strict=True):
            weight, depth = stored[layer["weight"] : layer["bias"]], layer["padded_inputs"]
            outputs, inputs = plain.weight.shape
            yield stored[layer["bias"] :][:outputs], plain.bias
            if layer["narrow"]:
                yield weight[: outputs * depth].reshape(outputs, depth)[:, :inputs], plain.weight
                continue
            for column, width in _panels(layer["padded_outputs"]):
                panel = weight[column * depth :][: width * depth].reshape(depth, width)
                yield panel[:inputs, : outputs - column], plain.weight[column : column + width].T

    def _next_layer(self, shape: LayerShape) -> Fields:
        inputs, outputs, allocate = _padded(shape.inputs), _padded(shape.outputs), self._workspace.allocate
        # Few outputs would leave most lanes idle. This compares the cycles that one row takes either way.
        few = shape.outputs < LANES and shape.outputs * (inputs // LANES + 4) < shape.inputs / 2
        narrow = few or self.per_sample
        pipelined = self._layers and shape.outputs >= PIPELINE_OUTPUTS * self.chunk
        return {
            "inputs": shape.inputs,
            "outputs": shape.outputs,
            "padded_inputs": inputs,
            "padded_outputs": outputs,
            "activation": records.ACTIVATIONS.index(shape.activation),
            "threshold": dropout.threshold(shape.dropout),
            "kept_scale": 1 / (1 - shape.dropout),
            "narrow": narrow,
            "sparse": not self._layers and self._skipping_zeros_pays(shape),
            "weight": self._network.allocate(inputs * (shape.outputs if narrow else outputs)),
            "bias": self._network.allocate(outputs),
            "source": self._layers[-1]["values"] if self._layers else allocate(self._rows * _stride(inputs)),
            "source_stride": _stride(inputs),
            "values": allocate(self._rows * _stride(outputs)),
            "deltas": allocate(self._rows * _stride(outputs)),
            "stride": _stride(outputs),
            "partial_sums": allocate(self.chunk * _padded(inputs, PANEL)) if pipelined else 0,
        }

    def _skipping_zeros_pays(self, shape: LayerShape) -> bool:
        """As it does for one-hot inputs and pictures on a black background, if each list of nonzeros is used enough."""
        if shape.outputs <= LANES or min(self.chunk, shape.inputs) < 32:
            return False
        rows = self._workload.rows
        sample = rows.inputs(slice(None, None, len(rows) // 64 + 1))
        saved_cycles = shape.outputs / LANES * (1 - SPARSE_TERM_COST * np.count_nonzero(sample) / sample.size)
        return bool(saved_cycles > LISTING_CYCLES)

    def _pieces_of(self, index: int) -> Iterator[tuple[int, ...]]:
        """In the order of PIECE's fields."""
        layer = self._layers[index]
        source, source_stride = layer["source"], layer["source_stride"]
        deltas, stride, depth = layer["deltas"], layer["stride"], layer["padded_inputs"]
        for output in range(layer["outputs"] if layer["narrow"] else 0):
            for column, width in _panels(depth):
                where = layer["weight"] + output * depth + column, 1, width, index - 1, column
                yield *where, True, False, deltas + output, 0, stride, source + column, source_stride
        for column, width in _panels(layer["padded_outputs"]):
            if not layer["narrow"]:
                where = layer["weight"] + column * depth, layer["inputs"], width, index, column
                yield *where, True, layer["sparse"], source, 1, source_stride, deltas + column, stride
            if self._workload.bias:
                where = layer["bias"] + column, 1, width, index, column
                yield *where, False, False, self.ones, 0, 0, deltas + column, stride

    def _other_buffers(self) -> Fields:
        allocate, rows, bottom = self._workspace.allocate, self._rows, self._layers[0]
        inputs, sparse = bottom["padded_inputs"], bottom["sparse"]
        targets = 1 if self._workload.head == "softmax" else self._layers[-1]["outputs"]
        row_list, input_list = _stride(inputs + LINE), _stride(rows)
        scratch_uses = [
            records.BLOCK_ROWS * PANEL,  # a block's gradient
            *(layer["padded_outputs"] * PANEL for layer in self._layers),  # transposed weights or logits
            LANES * input_list,  # transposed inputs
            inputs + 2 * LINE,  # one neuron's gradient
        ]
        return {
            "barrier": self.barrier,
            "ones": self.ones,
            "zeros": allocate(PANEL),
            "scratch": allocate(max(scratch_uses)),
            "row_weights": allocate(rows),
            "row_losses": allocate(rows),
            "targets": allocate(targets * rows),
            "target_count": targets,
            "target_stride": rows,
            "row_lists": allocate(sparse * rows * row_list),
            "row_list_stride": row_list,
            "input_lists": allocate(sparse * inputs * input_list),
            "input_list_stride": input_list,
        }


def _table(entries: list[Fields], dtype: np.dtype[Any]) -> Array:
    return np.array([tuple(entry[name] for name in dtype.names or ()) for entry in entries], dtype)


def _padded(count: int, unit: int = LANES) -> int:
    return -(-count // unit) * unit


def _stride(width: int) -> int:
    """An odd number of lines, since rows a power of two apart compete for the same few places in the cache."""
    return width if width <= 4 * LINE else _padded(width, LINE) | LINE


def _panels(columns: int) -> list[tuple[int, int]]:
    """The first column and the width of each."""
    return [(column, min(PANEL, columns - column)) for column in range(0, columns, PANEL)]


def shards_and_chunk(workload: DenseWorkload) -> tuple[int, int]:
    """How a batch is cut: the shards that each sum some chunks, and the rows that go through the network together.

    Results depend on both, so they follow from the workload alone, and never from the machine.
    """
    batch, shards = workload.batch, _shards(workload)
    max_chunk = min(CHUNK_ROWS, max(CHUNK_ROWS // 4, CHUNK_INPUTS // (workload.layers[0].inputs + 1) // LINE * LINE))
    if shards == 1:
        return 1, batch if batch <= CHUNK_ROWS else max_chunk
    rounds = -(-batch // (shards * max_chunk))
    return shards, -(-batch // (shards * rounds))


def _shards(workload: DenseWorkload) -> int:
    """Shards pass gradients between the cores, and a thread group passes activations: the smaller should travel."""
    batch, size = workload.batch, workload.size
    work = batch * (size + ROW_PRODUCTS + INPUT_PRODUCTS * workload.layers[0].inputs)
    wanted = max(count for count in SHARDS if count == 1 or work >= THREAD_PRODUCTS * count**3)
    rows = max(SHARD_ROWS, 1.5 * size / sum(layer.inputs + layer.outputs for layer in workload.layers))
    max_shards = min(batch / rows, SHARD_FLOATS / (workload.members * size))
    # Fewer than half would leave cores idle that a thread group could use.
    return next((count for count in (wanted, wanted // 2) if 1 <= count <= max_shards), 1)
