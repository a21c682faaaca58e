"""A trained network and its forward pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np
from scipy.special import erf, expit

from fitd.columns import Array
from fitd.specs.network import LEAKY_SLOPE, Activation

Head = Literal["values", "sigmoid", "softmax"]
"""What the last layer's outputs are: predictions, the logit of the positive class, or a logit for each class."""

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


def answer(networks: list[Network], head: Head, x: Array) -> Array:
    """The networks' mean prediction or probabilities, as float64 [rows, outputs]."""
    return combine([forward(network, x) for network in networks], head)


def combine(outputs: list[Array] | Array, head: Head) -> Array:
    """One answer from the last layers' outputs of all the networks."""
    z = np.array(outputs, dtype=np.float64)
    if head == "sigmoid":
        z = expit(z)
    elif head == "softmax":
        z = _softmax(z)
    # Added in order: `mean` chooses an order by the array's shape.
    mean: Array = z[0] if len(z) == 1 else reduce(np.add, z) / len(z)
    return mean


def _softmax(z: Array) -> Array:
    """Over the last axis, and it may overwrite `z`. NumPy is slow along a short axis, so a few classes go first."""
    by_class = np.ascontiguousarray(z.T) if z.shape[-1] < 8 else z.T
    by_class -= np.maximum.reduce(by_class)
    np.exp(by_class, out=by_class)
    by_class /= np.add.reduce(by_class)
    return np.ascontiguousarray(by_class.T)
