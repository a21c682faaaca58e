"""Trained convolutional networks. They predict by running their own ONNX graph, so the app needs no torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from fitd.columns import Array
from fitd.encoding.onnx_graph import Graph, OnnxValue
from fitd.families.base import Outputs, Predictor
from fitd.families.conv.architecture import EPSILON, KERNEL, MAX_NUMBERS, Architecture, Tensors
from fitd.families.dense.network import Layer
from fitd.runtime.onnx_session import open_session
from fitd.specs.network import Convolution

_CACHED_NUMBERS = 2**18  # in the widest layer, for the pictures that are run together


@dataclass(frozen=True, slots=True)
class ConvLayer(Layer):
    """A convolution with its weight as [outputs, inputs, height, width], its activation, and then any max pool."""

    padding: int = 0
    pool: bool = False


def folded(architecture: Architecture, tensors: Tensors) -> list[ConvLayer]:
    """Without batch norms, whose factors are positive and so pass through a max pool. The head is a convolution too."""
    layers = []
    for depth, layer in enumerate(architecture.layers):
        factor = 1 / np.sqrt(tensors[f"{depth}.variance"] + np.float32(EPSILON))
        weight = tensors[f"{depth}.weight"].transpose(0, 3, 1, 2) * factor[:, None, None, None]
        bias = tensors[f"{depth}.bias"] - tensors[f"{depth}.mean"] * factor
        layers.append(ConvLayer(weight, bias, "relu", KERNEL // 2, layer.pool))
    return [*layers, ConvLayer(tensors["head.weight"].transpose(0, 3, 1, 2), tensors["head.bias"], "identity")]


class ConvNetworks(Predictor):
    """An ensemble of one architecture. It stores the batch norms as they were trained, for a job that continues it."""

    kind = "conv"
    dtype = np.float32

    def __init__(self, architecture: Architecture, networks: list[Tensors]) -> None:
        self.architecture, self.networks = architecture, networks
        self.work_per_row = len(networks) * architecture.multiplications
        # `outputs` takes a few rows at a time through the layers, so only their inputs and outputs are many.
        self.widest = max(math.prod(architecture.shape), architecture.outputs)
        self._rows_at_once = max(1, _CACHED_NUMBERS // max(1, *architecture.activations))
        # The runtime has a copy of the weights, and keeps its memory for the activations.
        self.nbytes = 4 * (2 * len(networks) * architecture.size + self._rows_at_once * sum(architecture.activations))

    def layers(self) -> list[list[ConvLayer]]:
        return [folded(self.architecture, tensors) for tensors in self.networks]

    @cached_property
    def _session(self) -> Any:
        graph = Graph(["x"])
        x = graph.input("x", np.float32, [math.prod(self.architecture.shape)])
        for member, z in enumerate(self.to_onnx(x)):
            graph.output(f"member_{member}", z, np.float64, [self.architecture.outputs])
        return open_session(graph.serialized("", {}))

    def warm_up(self) -> None:
        _ = self._session

    def outputs(self, x: Array, *, apart: bool = False) -> Outputs:
        z = np.empty((len(self.networks), len(x), self.architecture.outputs))
        step = 1 if apart else self._rows_at_once
        for at in range(0, len(x), step):
            z[:, at : at + step] = self._session.run(None, {"x": x[at : at + step]})
        return z

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        structure = {
            "kind": self.kind,
            "shape": list(self.architecture.shape),
            "layers": [layer.model_dump() for layer in self.architecture.layers],
        }
        return structure, {f"{at}.{name}": array for at, one in enumerate(self.networks) for name, array in one.items()}

    @classmethod
    def load(cls, structure: Mapping[str, Any], tensors: Mapping[str, Array]) -> Self:
        layers = [Convolution.model_validate(layer) for layer in structure["layers"]]
        architecture = Architecture([int(side) for side in structure["shape"]], layers, len(tensors["0.head.bias"]))
        members = range(sum(name.endswith(".head.bias") for name in tensors))
        return cls(architecture, [{name: tensors[f"{at}.{name}"] for name in architecture.shapes} for at in members])

    def check(self, inputs: int, outputs: int) -> bool:
        architecture = self.architecture
        return (
            len(architecture.shape) in (2, 3)
            and min(architecture.shape) > 0
            and max(architecture.activations) <= MAX_NUMBERS
            and (math.prod(architecture.shape), architecture.outputs) == (inputs, outputs)
            and all(
                (array.shape, array.dtype) == (architecture.shapes[name], np.dtype(self.dtype))
                and np.isfinite(array).all()
                and not (name.endswith("variance") and array.min() < 0)
                for network in self.networks
                for name, array in network.items()
            )
        )

    def to_onnx(self, x: OnnxValue) -> list[OnnxValue]:
        architecture, members = self.architecture, []
        pictures = x.cast(np.float32).reshape(*architecture.shape)
        if not architecture.channels_first:
            pictures = pictures.reshape(*architecture.maps[0]).apply("Transpose", perm=[0, 3, 1, 2])
        for *hidden, head in self.layers():
            z = pictures
            for layer in hidden:
                z = z.apply("Conv", layer.weight, layer.bias, pads=[layer.padding] * 4).apply("Relu")
                if layer.pool:
                    z = z.apply("MaxPool", kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1)
            z = z.apply("Flatten").apply("Gemm", head.weight.reshape(len(head.bias), -1), head.bias, transB=1)
            members.append(z.cast(np.float64))
        return members
