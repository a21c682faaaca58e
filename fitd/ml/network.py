"""A trained network and its forward pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass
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


def forward(network: Network, x: Array) -> Array:
    """The last layer's outputs, [rows, outputs], for inputs [rows, inputs]."""
    for layer in network:
        x = x @ layer.weight.T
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
    mean: Array = z[0] if len(outputs) == 1 else z.mean(axis=0)
    return mean


def _softmax(z: Array) -> Array:
    """Over the last axis, and it may overwrite `z`. NumPy is slow along a short axis, so a few classes go first."""
    by_class = np.ascontiguousarray(z.T) if z.shape[-1] < 8 else z.T
    by_class -= np.maximum.reduce(by_class)
    np.exp(by_class, out=by_class)
    by_class /= np.add.reduce(by_class)
    return np.ascontiguousarray(by_class.T)
