"""Rows through the network and back. Each row is independent of the others, so threads take separate rows.

`space` is the place of the workspace that a team shares, and `rows` bounds one thread's rows in it.
"""

from typing import Any

from fitd_workers.gradient import dropout
from fitd_workers.gradient.kernel.compiling import compiled, inlined
from fitd_workers.gradient.kernel.functions import activation
from fitd_workers.gradient.kernel.inputs import list_by_row
from fitd_workers.gradient.kernel.memory import get, get_int, load, put, store, transpose
from fitd_workers.gradient.kernel.products import DENSE, PANEL, dot, product
from fitd_workers.gradient.kernel.records import layer_at
from fitd_workers.gradient.kernel.vectors import LANES, ints, lane_numbers, where

draw = inlined(dropout.draw)

Masks = tuple[int, int, int]  # the place of the dropout keys, the step, and the batch's rows before this chunk


@compiled
def forward(plan: Any, network: int, space: int, rows: tuple[int, int], training: bool, masks: Masks) -> None:
    """In training, the last layer's activation is left to the loss."""
    first, last = rows
    lists = (space + plan.row_lists + first * plan.row_list_stride, plan.row_list_stride)
    if layer_at(plan.layers, 0).sparse:
        list_by_row(plan, space, first, last)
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
                shape, nonzeros = (last - first, width, layer.inputs), lists if layer.sparse else DENSE
                product((values + column, stride), (bias + column, 0), inputs, panel, shape, nonzeros, 0)
            if not training or index < plan.depth - 1:
                threshold, layer_masks = layer.threshold if training else 0, (masks[0] + index, masks[1], masks[2])
                _activate(layer, space, rows, (column, column + width), threshold, layer_masks)


@inlined
def _activate(
    layer: Any, space: int, rows: tuple[int, int], columns: tuple[int, int], threshold: int, masks: Masks
) -> None:
    """Also leaves each unit's slope among the deltas, where the backward pass multiplies into it."""
    keys, step, before = masks
    kind, outputs, stride, kept_scale = layer.activation, layer.outputs, layer.stride, layer.kept_scale
    values, deltas = space + layer.values, space + layer.deltas
    key = draw(ints(get_int(keys) if threshold else 0), ints(step))
    for unit in range(columns[0], columns[1], LANES):
        units = lane_numbers() + unit
        scale = where(units < outputs, kept_scale if threshold else 1, 0)
        for row in range(rows[0], rows[1]):
            value, slope = activation(kind, load(values + row * stride + unit))
            kept = scale
            if threshold:
                kept = where(draw(key, units + (before + row) * outputs) < threshold, 0, scale)
            store(values + row * stride + unit, value * kept)
            store(deltas + row * stride + unit, slope * kept)


@inlined
def backward(plan: Any, network: int, space: int, rows: tuple[int, int], scratch: int) -> None:
    """From the last layer's deltas to every other layer's."""
    (first, last), zeros = rows, (space + plan.zeros, 0)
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
            product(result, zeros, deltas, by_output, (last - first, width, layer.outputs), DENSE, 1)
