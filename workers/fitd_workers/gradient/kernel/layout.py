"""Where everything lies in the kernel's memory, as tables that compiled code reads. Distances are in floats.

A row is padded with zeros to whole vectors. Padding has zero gradients, so it stays zero under every optimizer.
"""

from collections.abc import Iterator
from typing import Any, get_args

import numpy as np

from fitd.columns import Array
from fitd.ml.network import Head
from fitd.specs.hyperparameters import Loss, Optimizer
from fitd_workers.gradient import dropout
from fitd_workers.gradient.kernel.functions import ACTIVATIONS
from fitd_workers.gradient.kernel.memory import LINE, place_of, table
from fitd_workers.gradient.kernel.products import PANEL
from fitd_workers.gradient.kernel.vectors import LANES
from fitd_workers.gradient.problem import LayerShape, Problem

HEADS, LOSSES, OPTIMIZERS = get_args(Head), get_args(Loss), get_args(Optimizer)
BLOCK_ROWS = 24  # rows of a panel whose gradient is computed and applied at once, while it is in the nearest cache
CHUNK_ROWS = 256  # the most rows of a batch that go through the network together
CHUNK_INPUTS = 2**17  # and, down to a quarter of those rows, the most inputs


def _record(integers: str, floats: str = "") -> np.dtype[Any]:
    return np.dtype([(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()], align=True)


LAYER = _record(
    "inputs outputs padded_inputs padded_outputs activation threshold "
    "narrow "  # whether the weight is [outputs, inputs]; otherwise it is panels of [inputs, PANEL outputs]
    "weight bias "  # within a network
    "source source_stride values deltas stride",  # within a workspace: the inputs, the outputs, the loss's gradient
    "kept_scale",
)
# A piece of the parameters, [rows, width], whose gradient is the product of two matrices of the workspace.
PIECE = _record("offset rows width penalised left left_row left_step right right_stride")
PLAN = _record(
    "layers depth pieces piece_count head loss optimizer nesterov batch chunk keeps_gradient "
    "x y weight order row_count keys "  # places of the data; no weights is 0
    "size member_size gradient "  # a member holds `size` parameters, as many for each moment, then its gradient
    "barrier zeros ones targets target_stride row_weights row_losses scratch",  # within a workspace
    "momentum weight_decay l1 l2 clip_norm",
)
layer_at, piece_at, plan_at = table(LAYER), table(PIECE), table(PLAN)


def padded(count: int, unit: int = LANES) -> int:
    return -(-count // unit) * unit


def _stride(width: int) -> int:
    """An odd number of lines, since rows a power of two apart compete for the same few places in the cache."""
    return width if width <= 4 * LINE else padded(width, LINE) | LINE


class _Room:
    def __init__(self) -> None:
        self.used = 0

    def take(self, floats: int) -> int:
        self.used += padded(floats, LINE)
        return self.used - padded(floats, LINE)


class Layout:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        settings, shapes = problem.settings, problem.layers
        most = min(CHUNK_ROWS, max(CHUNK_ROWS // 4, CHUNK_INPUTS // max(shapes[0].inputs, 1)))
        self.chunk = problem.batch if problem.batch <= CHUNK_ROWS else most // LANES * LANES
        # Validation fills at least a few tiles, and transposing reads whole squares.
        self._rows = padded(max(self.chunk, 48), LINE) + LINE
        self._network, self._workspace = _Room(), _Room()
        take = self._workspace.take
        self.barrier, self.ones = take(LINE), take(1)
        self._source = take(self._rows * _stride(padded(shapes[0].inputs)))
        self._layers = [self._layer(shape) for shape in shapes]
        self._pieces = [piece for layer in self._layers for piece in self._pieces_of(layer)]
        self.size = _stride(self._network.used)
        keeps_gradient = problem.batch > self.chunk or settings.clip_norm is not None or settings.trace_steps > 0
        self.copies = 1 + problem.moments + keeps_gradient
        widest = max(BLOCK_ROWS, *(padded(shape.outputs) for shape in shapes))
        self._plan = {
            "depth": len(shapes),
            "piece_count": len(self._pieces),
            "head": HEADS.index(problem.head),
            "loss": LOSSES.index("cross_entropy" if problem.cross_entropy else settings.loss),
            "optimizer": OPTIMIZERS.index(settings.optimizer),
            "nesterov": settings.nesterov,
            "batch": problem.batch,
            "chunk": self.chunk,
            "keeps_gradient": keeps_gradient,
            "row_count": len(problem.rows),
            "size": self.size,
            "member_size": self.size * self.copies,
            "gradient": self.size * (self.copies - 1),
            "barrier": self.barrier,
            "zeros": take(PANEL),
            "ones": self.ones,
            "targets": take(self._rows * (shapes[-1].outputs if problem.head == "values" else 1)),
            "target_stride": self._rows,
            "row_weights": take(self._rows),
            "row_losses": take(self._rows),
            "scratch": take(widest * PANEL),
            "momentum": settings.momentum,
            "weight_decay": settings.weight_decay,
            "l1": settings.l1,
            "l2": settings.l2,
            "clip_norm": settings.clip_norm or 0,
        }
        self.workspace_size = self._workspace.used

    def plan(self, **data: Array | None) -> Array:
        """The record that compiled code starts from. It is valid while this layout and the data live."""
        self._tables = {
            "layers": np.array([tuple(layer[name] for name in LAYER.names or ()) for layer in self._layers], LAYER),
            "pieces": np.array(self._pieces, PIECE),
            "keys": dropout.layer_keys(self._problem),
        }
        places = {name: 0 if array is None else place_of(array) for name, array in (self._tables | data).items()}
        return np.array([tuple((self._plan | places)[name] for name in PLAN.names or ())], PLAN)

    def views(self, stored: Array, flat: Array) -> Iterator[tuple[Array, Array]]:
        """Pairs of views that hold the same numbers: in one of the kernel's networks, and in `Problem`'s order."""
        for layer, plain in zip(self._layers, self._problem.network(flat), strict=True):
            weight, depth = stored[layer["weight"] : layer["bias"]], layer["padded_inputs"]
            outputs, inputs = plain.weight.shape
            yield stored[layer["bias"] :][:outputs], plain.bias
            if layer["narrow"]:
                yield weight[: outputs * depth].reshape(outputs, depth)[:, :inputs], plain.weight
                continue
            for column, width in _panels(layer["padded_outputs"]):
                panel = weight[column * depth :][: width * depth].reshape(depth, width)
                yield panel[:inputs, : outputs - column], plain.weight[column : column + width].T

    def _layer(self, shape: LayerShape) -> dict[str, Any]:
        inputs, outputs, stride = padded(shape.inputs), padded(shape.outputs), _stride(padded(shape.outputs))
        # Few outputs would leave most lanes idle. This compares the two ways' cycles for one row.
        narrow = shape.outputs * (inputs // LANES + 4) < shape.inputs / 2 and shape.outputs < LANES
        source, self._source = self._source, self._workspace.take(self._rows * stride)
        return {
            "inputs": shape.inputs,
            "outputs": shape.outputs,
            "padded_inputs": inputs,
            "padded_outputs": outputs,
            "activation": ACTIVATIONS.index(shape.activation),
            "threshold": dropout.threshold(shape.dropout),
            "kept_scale": 1 / (1 - shape.dropout),
            "narrow": narrow,
            "weight": self._network.take(inputs * (shape.outputs if narrow else outputs)),
            "bias": self._network.take(outputs),
            "source": source,
            "source_stride": _stride(inputs),
            "values": self._source,
            "deltas": self._workspace.take(self._rows * stride),
            "stride": stride,
        }

    def _pieces_of(self, layer: dict[str, Any]) -> Iterator[tuple[int, ...]]:
        source, source_stride, deltas, stride = (
            layer[name] for name in ("source", "source_stride", "deltas", "stride")
        )
        depth = layer["padded_inputs"]
        if layer["narrow"]:
            for output in range(layer["outputs"]):
                for column, width in _panels(depth):
                    offset = layer["weight"] + output * depth + column
                    yield offset, 1, width, True, deltas + output, 0, stride, source + column, source_stride
        else:
            for column, width in _panels(layer["padded_outputs"]):
                offset = layer["weight"] + column * depth
                yield offset, layer["inputs"], width, True, source, 1, source_stride, deltas + column, stride
        for column, width in _panels(layer["padded_outputs"]) if self._problem.bias else ():
            yield layer["bias"] + column, 1, width, False, self.ones, 0, 0, deltas + column, stride


def _panels(columns: int) -> list[tuple[int, int]]:
    """The first column and the width of each."""
    return [(column, min(PANEL, columns - column)) for column in range(0, columns, PANEL)]
