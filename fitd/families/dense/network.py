"""Trained dense networks: their forward pass, their stored form and their ONNX graph."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, assert_never

import numpy as np
from scipy.special import erf, expit

from fitd.columns import Array
from fitd.encoding.onnx_graph import OnnxValue
from fitd.families.base import Outputs, Predictor
from fitd.specs.network import LEAKY_SLOPE, Activation

ACTIVATIONS: dict[Activation, Callable[[Array], Array]] = {
    "identity": lambda z: z,
    "relu": lambda z: np.maximum(z, 0),
    "leaky_relu": lambda z: np.maximum(z, LEAKY_SLOPE * z),
    "sigmoid": expit,
    "tanh": np.tanh,
    "gelu": lambda z: 0.5 * z * (1 + erf(z * math.sqrt(0.5))),
    "silu": lambda z: z * expit(z),
}
_MANY_CELLS = 4096  # from which `clip`, slow to start but vectorized, beats `maximum` with a scalar


@dataclass(frozen=True, slots=True)
class Layer:
    weight: Array  # [outputs, inputs]; float32 from gradient training, float64 from an exact fit
    bias: Array  # [outputs]; zeros in a model without intercept
    activation: Activation


Network = list[Layer]


def stacked(networks: list[Network]) -> Network:
    """All of them as one, whose `forward` takes [rows, 1, inputs] to [networks, rows, 1, outputs].

    Each row is then multiplied by itself, so no bit of its answer depends on the rows that come with it.
    """

    def joined(arrays: list[Array]) -> Array:
        return (np.array(arrays) if len(arrays) > 1 else arrays[0][None])[:, None]

    return [
        Layer(joined([one.weight for one in peers]), joined([one.bias[None] for one in peers]), peers[0].activation)
        for peers in zip(*networks, strict=True)
    ]


def forward(network: Network, x: Array) -> Array:
    """The last layer's outputs, [rows, outputs], for inputs [rows, inputs]."""
    for layer in network:
        x = x @ layer.weight.mT
        x += layer.bias
        if layer.activation == "relu" and x.size >= _MANY_CELLS:
            x.clip(0, np.inf, out=x)
        else:
            x = ACTIVATIONS[layer.activation](x)
    return x


class DenseNetworks(Predictor):
    """An ensemble of networks of one shape. A linear model is one network of one layer."""

    kind = "dense"

    def __init__(self, networks: list[Network]) -> None:
        self.networks, weights = networks, [layer.weight for network in networks for layer in network]
        self.dtype = np.float64 if weights[0].dtype == np.float64 else np.float32
        self.work_per_row = sum(weight.size for weight in weights)
        self.nbytes = min(len(networks), 2) * sum(weight.nbytes for weight in weights)  # with the stacked copy
        self.widest = max(max(weight.shape) for weight in weights)

    @cached_property
    def _stacked(self) -> Network:
        return stacked(self.networks)

    def outputs(self, x: Array, *, apart: bool = False) -> Outputs:
        if apart:
            return forward(self._stacked, x[:, None])[:, :, 0]
        return [forward(network, x) for network in self.networks]

    def permuted_outputs(self, x: Array, permutations: Iterable[tuple[slice, list[Array]]]) -> Iterator[Outputs]:
        """Few inputs change, so only their share of the first layer, usually the widest by far, is computed again."""
        sums = [x @ first.weight.T + first.bias for first, *_ in self.networks]
        for span, orders in permutations:
            shares = [x[:, span] @ first.weight[:, span].T for first, *_ in self.networks]
            for order in orders:
                yield [
                    forward(rest, ACTIVATIONS[first.activation](total + (share[order] - share)))
                    for (first, *rest), total, share in zip(self.networks, sums, shares, strict=True)
                ]

    @property
    def work_per_permuted_row(self) -> int:
        return self.work_per_row - sum(first.weight.size for first, *_ in self.networks)

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        tensors = {}
        for member, network in enumerate(self.networks):
            for depth, layer in enumerate(network):
                tensors[f"{member}.{depth}.weight"], tensors[f"{member}.{depth}.bias"] = layer.weight, layer.bias
        return {"kind": self.kind, "activations": [layer.activation for layer in self.networks[0]]}, tensors

    @classmethod
    def load(cls, structure: Mapping[str, Any], tensors: Mapping[str, Array]) -> Self:
        def network(member: int) -> Network:
            return [
                Layer(tensors[f"{member}.{depth}.weight"], tensors[f"{member}.{depth}.bias"], activation)
                for depth, activation in enumerate(structure["activations"])
            ]

        return cls([network(member) for member in range(sum(name.endswith(".0.weight") for name in tensors))])

    def check(self, inputs: int, outputs: int) -> bool:
        widths = [inputs, *(len(layer.bias) for layer in self.networks[0])]
        activations = [layer.activation for layer in self.networks[0]]
        layers_meet = all(
            (layer.weight.shape, layer.bias.shape) == ((after, before), (after,))
            for network in self.networks
            for layer, (before, after) in zip(network, pairwise(widths), strict=True)
        )
        return (
            layers_meet
            and widths[-1] == outputs
            and all(widths[1:])
            and all(activation in ACTIVATIONS for activation in activations)
            and (self.dtype is np.float32 or activations == ["identity"])  # Only exact fits are float64.
            and all(array.dtype == self.dtype and np.isfinite(array).all() for array in self.dump()[1].values())
        )

    def to_onnx(self, x: OnnxValue) -> list[OnnxValue]:
        inputs, members = x.cast(self.dtype), []
        for network in self.networks:
            z = inputs
            for layer in network:
                z = _activation_onnx(z.apply("Gemm", layer.weight, layer.bias, transB=1), layer.activation)
            members.append(z.cast(np.float64))
        return members

    def as_networks(self) -> list[Network]:
        return self.networks


def _activation_onnx(z: OnnxValue, activation: Activation) -> OnnxValue:
    """Only float32 networks have activations."""
    match activation:
        case "identity":
            return z
        case "relu" | "sigmoid" | "tanh":
            return z.apply(activation.capitalize())
        case "leaky_relu":
            return z.apply("LeakyRelu", alpha=LEAKY_SLOPE)
        case "gelu":
            return z * ((z / np.float32(math.sqrt(2))).apply("Erf") + np.float32(1)) * np.float32(0.5)
        case "silu":
            return z * z.apply("Sigmoid")
        case _:
            assert_never(activation)
