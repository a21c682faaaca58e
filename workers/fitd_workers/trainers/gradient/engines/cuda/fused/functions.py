"""Activations, losses and optimizers in Triton. Each is chosen by a number at run time, so no spec needs compiling."""

from types import FunctionType

import triton
import triton.language as tl

from fitd.specs.network import LEAKY_SLOPE
from fitd_workers.trainers.gradient import dropout

# What the fused step covers. A name's position is its number, and a job with any other name trains on torch.
ACTIVATIONS = ("identity", "relu", "leaky_relu", "sigmoid", "tanh", "gelu", "silu")
HEADS = ("values", "exp", "sigmoid", "softmax")
LOSSES = ("mse", "mae", "huber", "quantile", "poisson", "gamma", "tweedie", "cross_entropy", "nll")
OPTIMIZERS = ("sgd", "adam", "adamw", "adagrad", "rmsprop")
IDENTITY, RELU, LEAKY_RELU, SIGMOID, TANH, GELU, SILU = map(tl.constexpr, range(len(ACTIVATIONS)))
VALUES_HEAD, EXP_HEAD, SIGMOID_HEAD, SOFTMAX_HEAD = map(tl.constexpr, range(len(HEADS)))
MSE, MAE, HUBER, QUANTILE, POISSON, GAMMA, TWEEDIE, CROSS_ENTROPY, NLL = map(tl.constexpr, range(len(LOSSES)))
SGD, ADAM, ADAMW, ADAGRAD, RMSPROP = map(tl.constexpr, range(len(OPTIMIZERS)))

# A kernel can read only those globals that are Triton's own, so the engines' shared hash is given such ones.
LEAK = tl.constexpr(LEAKY_SLOPE)
_HASH_GLOBALS = {"__name__": __name__, "tl": tl, "Any": tl.tensor, "DRAWS": tl.constexpr(dropout.DRAWS)}
draw = triton.jit(FunctionType(dropout.draw.__code__, _HASH_GLOBALS))


@triton.jit
def activate(z, activation):
    """The activation and its slope."""
    value, slope = z, tl.full(z.shape, 1.0, tl.float32)
    if activation == RELU:
        value, slope = tl.where(z <= 0, 0.0, z), tl.where(z <= 0, 0.0, 1.0)  # A NaN goes through, as in torch.
    elif activation == LEAKY_RELU:
        slope = tl.where(z > 0, 1.0, LEAK)
        value = z * slope
    elif activation == SIGMOID:
        value = _sigmoid(z)
        slope = value * (1 - value)
    elif activation == TANH:
        # Near 0 the difference would lose its digits, and the series is exact to float32.
        square = z * z
        series = z * (1 + square * (-1 / 3 + square * (2 / 15 + square * (-17 / 315 + square * (62 / 2835)))))
        value = tl.where(square < 0.09, series, 2 * _sigmoid(2 * z) - 1)
        slope = 1 - value * value
    elif activation == GELU:
        share = 0.5 + 0.5 * tl.erf(z * 0.7071067811865476)
        value, slope = z * share, share + z * tl.exp(-0.5 * z * z) * 0.3989422804014327
    elif activation == SILU:
        share = _sigmoid(z)
        value, slope = z * share, share * (1 + z * (1 - share))
    return value, slope


@triton.jit
def output_loss(z, y, head, loss, option):
    """Each output's loss and its slope, for all heads but softmax. `option` is the quantile or the variance's power."""
    if loss == QUANTILE:
        slope = tl.where(z > y, 1 - option, tl.where(z < y, -option, 0.0))
        value = (z - y) * slope
    elif head == EXP_HEAD:
        value, slope = _deviance(z, y, loss, option)
    elif head == VALUES_HEAD:
        value, slope = distance(z - y, loss)
    elif loss >= CROSS_ENTROPY:
        value, slope = tl.maximum(z, 0.0) - z * y + tl.log(1 + tl.exp(-tl.abs(z))), _sigmoid(z) - y
    else:
        probability = _sigmoid(z)
        value, slope = distance(probability - y, loss)
        slope *= probability * (1 - probability)
    return value, slope


@triton.jit
def distance(error, loss):
    """The loss and its slope."""
    value, slope = error * error, 2 * error
    if loss == MAE:
        value, slope = tl.abs(error), sign(error)
    elif loss == HUBER:
        near = tl.abs(error) < 1
        value, slope = tl.where(near, 0.5 * value, tl.abs(error) - 0.5), tl.where(near, error, sign(error))
    return value, slope


@triton.jit
def _deviance(z, y, loss, power):
    """For a mean of exp(z), and its slope."""
    of_mean, crossed = tl.exp(z * (2 - power)), y * tl.exp(z * (1 - power))
    log_y = tl.log(tl.where(y > 0, y, 1.0))
    if loss == POISSON:
        half = y * (log_y - z) + of_mean - y
    elif loss == GAMMA:
        half = z - log_y + crossed - 1
    else:
        of_y = tl.where(y > 0, tl.exp(log_y * (2 - power)), 0.0)
        half = (of_y - crossed) / (1 - power) + (of_mean - of_y) / (2 - power)
    return 2 * half, 2 * (of_mean - crossed)


@triton.jit
def descend(weight, gradient, first, second, optimizer, momentum, nesterov, decay, first_scale, second_scale):
    """What is subtracted at the rate 1, and the new moments. The rules and constants are those of `torch.optim`."""
    if optimizer != ADAMW:
        gradient += decay * weight
    if optimizer == SGD:
        first = momentum * first + gradient
        move = tl.where(nesterov != 0, gradient + momentum * first, first)
    elif optimizer == ADAGRAD:
        first += gradient * gradient
        move = gradient / (tl.sqrt(first) + 1e-10)
    elif optimizer == RMSPROP:
        first = 0.99 * first + 0.01 * gradient * gradient
        move = gradient / (tl.sqrt(first) + 1e-8)
    else:
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient * gradient
        move = first * first_scale / (tl.sqrt(second) * second_scale + 1e-8)
        if optimizer == ADAMW:
            move += decay * weight
    return move, first, second


@triton.jit
def sign(x):
    return tl.where(x > 0, 1.0, tl.where(x < 0, -1.0, 0.0))


@triton.jit
def _sigmoid(z):
    return 1 / (1 + tl.exp(-z))
