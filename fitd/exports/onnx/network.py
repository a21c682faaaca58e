"""`fitd.families.dense.network` and `fitd.encoding.target` as a graph."""

import math
from typing import assert_never

import numpy as np

from fitd.encoding.target import Amounts, Classes
from fitd.exports.onnx.graph import Tensor
from fitd.exports.outputs import label_array
from fitd.families.dense.network import Head, Network
from fitd.specs.network import LEAKY_SLOPE, Activation


def answer(networks: list[Network], head: Head, x: Tensor) -> Tensor:
    """The networks' mean prediction or probabilities, as float64 [rows, outputs]."""
    answers = [_headed(_forward(network, x).cast(np.float64), head) for network in networks]
    return sum(answers[1:], answers[0]) / float(len(answers))


def decode(answer: Tensor, target: Amounts | Classes) -> dict[str, Tensor]:
    if isinstance(target, Classes):
        probabilities = _probabilities(answer, target)
        labels = answer.graph.node("Gather", label_array(target.labels), _decide(probabilities, target))
        return {"predictions": labels, "probabilities": probabilities}
    values = answer * target.scale + target.centre
    match target.transform:
        case "none":
            return {"predictions": values}
        case "log":
            return {"predictions": values.apply("Exp")}
        case "log1p":
            return {"predictions": values.apply("Exp") - 1.0}


def _forward(network: Network, x: Tensor) -> Tensor:
    for layer in network:
        x = _activated(x.apply("Gemm", layer.weight, layer.bias, transB=1), layer.activation)
    return x


def _activated(z: Tensor, activation: Activation) -> Tensor:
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


def _headed(z: Tensor, head: Head) -> Tensor:
    return z if head == "values" else z.apply("Sigmoid") if head == "sigmoid" else z.apply("Softmax", axis=1)


def _probabilities(answer: Tensor, target: Classes) -> Tensor:
    if target.head != "sigmoid":
        return answer
    rest = answer.graph.node("Sub", 1.0, answer)
    return answer.graph.side_by_side([rest, answer] if target.positive else [answer, rest])


def _decide(probabilities: Tensor, target: Classes) -> Tensor:
    if target.positive is None or target.threshold is None:
        return probabilities.apply("ArgMax", axis=1, keepdims=0)
    is_positive = probabilities.columns(target.positive).apply("GreaterOrEqual", target.threshold)
    return is_positive.choose(target.positive, target.reference)
