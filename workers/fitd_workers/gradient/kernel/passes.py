"""Rows through the network and back. Each row is independent of the others, so threads take separate rows.

`space` is the place of the workspace that a team shares, and `first` and `last` bound one thread's rows in it.
"""

from typing import Any

from fitd_workers.gradient import dropout
from fitd_workers.gradient.kernel.compiling import compiled, inlined
from fitd_workers.gradient.kernel.functions import activation
from fitd_workers.gradient.kernel.layout import layer_at
from fitd_workers.gradient.kernel.memory import get, get_int, load, load_some, put, store, transpose
from fitd_workers.gradient.kernel.products import PANEL, dot, product
from fitd_workers.gradient.kernel.vectors import LANES, ints, lane_numbers, where

draw = inlined(dropout.draw)


@inlined
def copy_row(to: int, source: int, count: int) -> None:
    """Pads to whole vectors with zeros."""
    whole = count - count % LANES
    for at in range(0, whole, LANES):
        store(to + at, load(source + at))
    if whole < count:
        store(to + whole, load_some(source + whole, lane_numbers() < count - whole))


@inlined
def forward(plan: Any, network: int, space: int, first: int, last: int, masks: tuple[int, int, int]) -> None:
    """`masks`: the place of the member's dropout keys, the step, and the rows of the batch before this chunk.

    Keys at 0 means prediction. In training, the last layer's activation is left to the loss.
    """
    keys, step, rows_before = masks
    for index in range(plan.depth):
        layer = layer_at(plan.layers, index)
        weight, bias, depth = network + layer.weight, network + layer.bias, layer.padded_inputs
        source, source_stride = space + layer.source + first * layer.source_stride, layer.source_stride
        values, stride = space + layer.values + first * layer.stride, layer.stride
        for column in range(0, layer.padded_outputs, PANEL):
            width = min(PANEL, layer.padded_outputs - column)
            if layer.narrow:
                for row in range(last - first):
                    for output in range(layer.outputs):
                        weighted = dot(source + row * source_stride, weight + output * depth, depth)
                        put(values + row * stride + output, weighted + get(bias + output))
            else:
                inputs, panel = (source, source_stride, 1), (weight + column * depth, width)
                product(
                    (values + column, stride), (bias + column, 0), inputs, panel, last - first, width, layer.inputs, 0
                )
            if not keys:
                _activate(layer, space, first, last, column, width, 0, 0, 0, 0)
            elif index < plan.depth - 1:
                _activate(layer, space, first, last, column, width, layer.threshold, keys + index, step, rows_before)


@compiled
def _activate(
    layer: Any,
    space: int,
    first: int,
    last: int,
    column: int,
    width: int,
    threshold: int,
    keys: int,
    step: int,
    before: int,
) -> None:
    """Also leaves each unit's slope among the deltas, where the backward pass multiplies into it."""
    kind, outputs, stride, kept_scale = layer.activation, layer.outputs, layer.stride, layer.kept_scale
    values, deltas = space + layer.values, space + layer.deltas
    key = draw(ints(get_int(keys) if threshold else 0), ints(step))
    for unit in range(column, column + width, LANES):
        units = lane_numbers() + unit
        scale = where(units < outputs, kept_scale if threshold else 1, 0)
        for row in range(first, last):
            value, slope = activation(kind, load(values + row * stride + unit))
            kept = scale
            if threshold:
                kept = where(draw(key, units + (before + row) * outputs) < threshold, 0, scale)
            store(values + row * stride + unit, value * kept)
            store(deltas + row * stride + unit, slope * kept)


@inlined
def backward(plan: Any, network: int, space: int, first: int, last: int, scratch: int) -> None:
    """From the last layer's deltas to every other layer's."""
    zeros = (space + plan.zeros, 0)
    for index in range(plan.depth - 1, 0, -1):
        layer, below = layer_at(plan.layers, index), layer_at(plan.layers, index - 1)
        weight, depth = network + layer.weight, layer.padded_inputs
        deltas = (space + layer.deltas + first * layer.stride, layer.stride, 1)
        for column in range(0, depth, PANEL):
            width = min(PANEL, depth - column)
            by_output = (weight + column, depth)
            if not layer.narrow:
                by_output = (scratch, width)
                for output in range(0, layer.padded_outputs, LANES):
                    panel = output - output % PANEL
                    panel_width = min(PANEL, layer.padded_outputs - panel)
                    for at in range(0, width, LANES):
                        square = weight + panel * depth + (column + at) * panel_width + output - panel
                        transpose(scratch + output * width + at, width, square, panel_width, LANES)
            result = (space + below.deltas + first * below.stride + column, below.stride)
            product(result, zeros, deltas, by_output, last - first, width, layer.outputs, 1)
