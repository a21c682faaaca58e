"""From a predictor's raw outputs to its answer, and from that to the training loss."""

from functools import reduce
from typing import Literal

import numpy as np
from scipy.special import expit, xlogy

from fitd.columns import Array
from fitd.specs.hyperparameters import Hyperparameters

Head = Literal["values", "sigmoid", "softmax", "exp"]
"""What raw outputs are: predictions, the positive class's logit, a logit for each class, or predictions' logarithms."""

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


def combine(outputs: list[Array] | Array, head: Head) -> Array:
    """The mean prediction or probabilities, float64 [rows, outputs], from raw outputs [members, rows, outputs]."""
    z = np.array(outputs, dtype=np.float64)
    if head == "sigmoid":
        z = expit(z)
    elif head == "softmax":
        z = _softmax(z)
    elif head == "exp":
        z = np.exp(z)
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


def mean_loss(settings: Hyperparameters, head: Head, answer: Array, y: Array, weight: Array | None) -> float:
    """The training loss of `combine`'s result; `y` and `weight` are as in `Rows`."""
    each = row_losses(settings, head, answer, y)
    return float(np.mean(each if weight is None else each * weight))


def row_losses(settings: Hyperparameters, head: Head, answer: Array, y: Array) -> Array:
    rows, loss = np.arange(len(y)), settings.loss
    if loss in ("cross_entropy", "nll"):
        each = negative_log(answer[rows, y] if head == "softmax" else np.where(y == 1, answer, 1 - answer)[:, 0])
    elif (power := settings.variance_power) is not None:
        each = deviance(y, answer, power).mean(axis=1)
    elif loss == "quantile":
        each = pinball(y, answer, settings.quantile).mean(axis=1)
    else:
        if head == "softmax":
            error = answer.copy()
            error[rows, y] -= 1
        else:
            error = answer - y
        size = np.abs(error, out=error)
        with np.errstate(over="ignore"):
            if loss == "mse":
                size *= size
            elif loss == "huber":
                size = np.where(size < 1, size * size / 2, size - 0.5)
        each = size.mean(axis=1)
    return each


def deviance(actual: Array, mean: Array, power: float) -> Array:
    """Tweedie's, of each value: Poisson's at a power of 1, and the gamma distribution's at 2."""
    actual = actual.astype(np.float64, copy=False)
    if power == 1:
        half = xlogy(actual, actual) - xlogy(actual, mean) + mean - actual
    elif power == 2:
        half = actual / mean - np.log(actual / mean) - 1
    else:
        crossed = np.where(actual == 0, 0, actual * mean ** (1 - power))
        half = (actual ** (2 - power) / (2 - power) - crossed) / (1 - power) + mean ** (2 - power) / (2 - power)
    return np.asarray(2 * np.maximum(half, 0))


def pinball(actual: Array, predicted: Array, quantile: float) -> Array:
    excess = actual - predicted
    return np.asarray(np.maximum(quantile * excess, (quantile - 1) * excess))


def negative_log(probability: Array) -> Array:
    nats: Array = 0.0 - np.log(np.maximum(probability, _LEAST_PROBABILITY))
    return nats
