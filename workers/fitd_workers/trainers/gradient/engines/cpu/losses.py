"""Each row's loss and its gradient. The outputs are transposed, so that every lane works on a row of its own."""

from typing import Any

from fitd_workers.trainers.gradient.engines.cpu.activations import activation, exp, log, sign
from fitd_workers.trainers.gradient.engines.cpu.compiling import compiled, inlined
from fitd_workers.trainers.gradient.engines.cpu.memory import load, store, store_some, transpose
from fitd_workers.trainers.gradient.engines.cpu.records import (
    CROSS_ENTROPY,
    EXP,
    GAMMA,
    MAE,
    MSE,
    POISSON,
    QUANTILE,
    SIGMOID,
    SOFTMAX,
    VALUES,
    layer_at,
)
from fitd_workers.trainers.gradient.engines.cpu.vectors import LANES, Vector, floats, lane_numbers, where


@compiled
def compute_loss(plan: Any, space: int, first: int, last: int, scratch: int, batch: int) -> None:
    """Fills in the row losses and the last layer's deltas. `batch` is the rows of the whole step."""
    layer = layer_at(plan.layers, plan.depth - 1)
    outputs, stride = layer.outputs, layer.stride
    for row in range(first, last, LANES):
        count, targets = min(LANES, last - row), space + plan.targets + row
        values, deltas = space + layer.values + row * stride, space + layer.deltas + row * stride
        for output in range(0, outputs, LANES):
            transpose(scratch + output * LANES, LANES, values + output, stride, outputs - output)
        weight = load(space + plan.row_weights + row) if plan.weight else floats(1)
        if plan.head == SOFTMAX:
            loss = _softmax(plan.loss, scratch, outputs, load(targets), weight * (1 / batch))
        else:
            loss, scale = floats(0), weight * (1 / (batch * outputs))
            for output in range(outputs):
                z, y = load(scratch + output * LANES), load(targets + output * plan.target_stride)
                one, slope = output_loss(plan, layer.activation, z, y)
                loss += one * (1 / outputs)
                store(scratch + output * LANES, slope * scale)
        store_some(space + plan.row_losses + row, lane_numbers() < count, loss * weight)
        for output in range(outputs, layer.padded_outputs):
            store(scratch + output * LANES, 0)
        for output in range(0, outputs, LANES):
            transpose(deltas + output, stride, scratch + output * LANES, LANES, count)


@inlined
def output_loss(plan: Any, kind: int, z: Vector, y: Vector) -> tuple[Vector, Vector]:
    """The loss of one output of any head but softmax, and its slope by z."""
    if plan.head == EXP:
        return _deviance(plan.loss, plan.tweedie_power, z, y)
    value, slope = activation(kind if plan.head == VALUES else SIGMOID, z)
    if plan.loss == CROSS_ENTROPY:
        return where(z < 0, 0, z) - z * y + log(1 + exp(-abs(z))), value - y
    if plan.loss == QUANTILE:
        by_value = sign(value - y) * where(value > y, 1 - plan.quantile, plan.quantile)
        return (value - y) * by_value, by_value * slope
    loss, by_value = _distance(plan.loss, value - y)
    return loss, by_value * slope


@inlined
def _deviance(kind: int, power: float, z: Vector, y: Vector) -> tuple[Vector, Vector]:
    """For a mean of exp(z)."""
    log_y = log(where(y > 0, y, 1))
    if kind == POISSON:
        excess = exp(z) - y
        return (y * (log_y - z) + excess) * 2, excess * 2
    if kind == GAMMA:
        excess = 1 - y * exp(-z)
        return (z - log_y - excess) * 2, excess * 2
    of_mean, crossed = exp(z * (2 - power)), y * exp(z * (1 - power))
    of_y = where(y > 0, exp(log_y * (2 - power)), 0)
    return (of_y - crossed) * (2 / (1 - power)) + (of_mean - of_y) * (2 / (2 - power)), (of_mean - crossed) * 2


@inlined
def _distance(kind: int, error: Vector) -> tuple[Vector, Vector]:
    if kind == MSE:
        return error * error, error + error
    if kind == MAE:
        return abs(error), sign(error)
    clipped = where(abs(error) < 1, error, sign(error))
    return clipped * (error - clipped * 0.5), clipped


@inlined
def _softmax(kind: int, logits: int, classes: int, label: Vector, scale: Vector) -> Vector:
    """Returns the loss, and replaces the logits with `scale` times its gradient."""
    highest, total, of_label = load(logits), floats(0), floats(0)
    for index in range(1, classes):
        z = load(logits + index * LANES)
        highest = where(z > highest, z, highest)
    for index in range(classes):
        z = load(logits + index * LANES) - highest
        of_label = where(label == index, z, of_label)
        store(logits + index * LANES, exp(z))
        total += load(logits + index * LANES)
    loss, mean_slope, inverse = log(total) - of_label, floats(0), 1 / total
    if kind != CROSS_ENTROPY:
        loss = floats(0)
        for index in range(classes):
            probability = load(logits + index * LANES) * inverse
            one, slope = _distance(kind, probability - where(label == index, 1, 0))
            loss += one * (1 / classes)
            mean_slope += slope * probability
    for index in range(classes):
        probability = load(logits + index * LANES) * inverse
        delta = probability - where(label == index, 1, 0)
        if kind != CROSS_ENTROPY:
            delta = (_distance(kind, delta)[1] - mean_slope) * probability * (1 / classes)
        store(logits + index * LANES, delta * scale)
    return loss
