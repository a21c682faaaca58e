"""Networks blended with a linear fit, as plain networks: outputs are `network * its own + linear * the fit's`."""

import math
from typing import NamedTuple

import numpy as np

from fitd.columns import Array
from fitd.encoding.rows import Rows
from fitd.families.dense.network import Head, Layer, Network, combine, forward
from fitd.metrics.scores import mean_loss
from fitd.specs.hyperparameters import Loss

# Priors, in nats, that keep a few dozen validation rows from pulling the blend far.
_USUAL_LINEAR, _HOLD_LINEAR, _HOLD_TOTAL = 0.2, 2.0, 10.0
_NEGLIGIBLE = 0.02


class Blend(NamedTuple):
    """For a regression they add up to 1. For classes their sum is free, which calibrates the probabilities."""

    network: float
    linear: float


def best_blend(networks: list[Network], linear: Layer | None, head: Head, loss: Loss, rows: Rows) -> Blend:
    from scipy.optimize import minimize  # slow to import

    own = np.array([forward(network, rows.x) for network in networks], np.float64)
    fitted = 0.0 if linear is None else forward([linear], rows.x).astype(np.float64)

    def cost(point: Array) -> float:
        total, share = point
        error = mean_loss(loss, head, combine((total - share) * own + share * fitted, head), rows.y, rows.weight)
        surprise = error if loss == "cross_entropy" else math.log(error + 1e-300) / 2
        return float(
            len(rows) * surprise + _HOLD_TOTAL * (total - 1) ** 2 + _HOLD_LINEAR * (share - _USUAL_LINEAR) ** 2
        )

    bounds = [(1.0, 1.0) if head == "values" else (0.3, 3.0), (0.0, 0.0 if linear is None else 1.0)]
    total, share = minimize(cost, [1.0, min(_USUAL_LINEAR, bounds[1][1])], bounds=bounds).x.tolist()
    return Blend(total, 0.0) if share < _NEGLIGIBLE else Blend(total - share, share)


def blended(network: Network, linear: Layer | None, blend: Blend) -> Network:
    """The linear fit rides through the ReLU layers in two more units an output, since relu(z) - relu(-z) = z."""
    *hidden, last = network
    weight, bias = last.weight * blend.network, last.bias * blend.network
    if linear is None or not blend.linear:
        return [*hidden, _layer(weight, bias, last)]
    first, *middle = hidden
    outputs = len(bias)
    layers = [
        _layer(
            np.vstack([first.weight, linear.weight, -linear.weight]),
            np.concatenate([first.bias, linear.bias, -linear.bias]),
            first,
        )
    ]
    for layer in middle:
        wider = np.pad(layer.weight, (0, 2 * outputs))
        wider[-2 * outputs :, -2 * outputs :] = np.eye(2 * outputs)
        layers.append(_layer(wider, np.pad(layer.bias, (0, 2 * outputs)), layer))
    carried = blend.linear * np.eye(outputs)
    return [*layers, _layer(np.hstack([weight, carried, -carried]), bias, last)]


def _layer(weight: Array, bias: Array, like: Layer) -> Layer:
    return Layer(weight.astype(np.float32), bias.astype(np.float32), like.activation)
