"""A step's first phase: a chunk into the workspace, through the network and back, split as in `threads.py`."""

from typing import Any

from fitd_workers.trainers.gradient import dropout
from fitd_workers.trainers.gradient.engines.cpu.activations import activation
from fitd_workers.trainers.gradient.engines.cpu.compiling import compiled, inlined
from fitd_workers.trainers.gradient.engines.cpu.memory import (
    LINE,
    get,
    get_int,
    load,
    load_bytes,
    load_some,
    prefetch,
    put,
    put_int,
    store,
    store_packed,
    transpose,
)
from fitd_workers.trainers.gradient.engines.cpu.products import DENSE, PANEL, Matrix, dot, product
from fitd_workers.trainers.gradient.engines.cpu.records import SOFTMAX, layer_at
from fitd_workers.trainers.gradient.engines.cpu.threads import (
    Bounds,
    ThreadGroup,
    input_space,
    is_pipelined,
    needs_sync,
    part_of,
    split_range,
    splits_columns,
    sync,
)
from fitd_workers.trainers.gradient.engines.cpu.vectors import LANES, ints, lane_numbers, where

draw = inlined(dropout.draw)

Masks = tuple[int, int, int]  # the address of the dropout keys, the step, and the batch's rows before this chunk


@compiled
def forward(plan: Any, network: int, group: ThreadGroup, count: int, training: bool, masks: Masks) -> None:
    """In training, the last layer's activation is left to the loss."""
    space = group[0]
    for index in range(plan.depth):
        layer, below = layer_at(plan.layers, index), space if index else input_space(plan, group)
        rows, columns = part_of(plan, index, group, count)
        first, last = rows
        if index and needs_sync(plan, index, group):
            sync(plan, group)
        lists = (below + plan.row_lists + first * plan.row_list_stride, plan.row_list_stride)
        if layer.sparse:
            list_by_row(plan, below, first, last)
        weight, bias, depth = network + layer.weight, network + layer.bias, layer.padded_inputs
        source, source_stride = below + layer.source + first * layer.source_stride, layer.source_stride
        values, stride = space + layer.values + first * layer.stride, layer.stride
        for column in range(columns[0], columns[1], PANEL):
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
    if splits_columns(plan, plan.depth - 1, group[3]):
        sync(plan, group)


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
def backward(plan: Any, network: int, group: ThreadGroup, rows: int) -> None:
    """From the last layer's deltas to every other layer's.

    In a pipeline, each thread adds the terms of its own weights to a panel's sums, and passes them to the next thread.
    """
    space, own_space, rank, size = group
    for index in range(plan.depth - 1, 0, -1):
        layer, below = layer_at(plan.layers, index), layer_at(plan.layers, index - 1)
        (first, last), columns = part_of(plan, index - 1, group, rows)
        outputs, before, after, pipelined = (0, layer.padded_outputs), 0, 0, is_pipelined(plan, index, size)
        if pipelined:
            (first, last), outputs = part_of(plan, index, group, rows)
            columns, before, after = (0, layer.padded_inputs), rank, size - 1 - rank
        if needs_sync(plan, index, group):
            sync(plan, group)
        deltas = (space + layer.deltas + first * layer.stride + outputs[0], layer.stride, 1)
        for column in range(columns[0] - before * PANEL, columns[1] + after * PANEL, PANEL):
            if columns[0] <= column < columns[1]:
                width = min(PANEL, columns[1] - column)
                partial_sums = (space + layer.partial_sums + column * rows, PANEL)
                weights = _by_output(layer, network + layer.weight, outputs, column, width, own_space + plan.scratch)
                result = (space + below.deltas + first * below.stride + column, below.stride)
                start = partial_sums if before else (own_space + plan.zeros, 0)
                shape = (last - first, width, min(outputs[1], layer.outputs) - outputs[0])
                product(partial_sums if after else result, start, deltas, weights, shape, DENSE, int(not after))
            if pipelined:
                sync(plan, group)


@inlined
def _by_output(layer: Any, weight: int, outputs: Bounds, column: int, width: int, scratch: int) -> Matrix:
    """The weights from `width` inputs to these outputs, with a row for each output."""
    depth = layer.padded_inputs
    if layer.narrow:
        return weight + column, depth
    for output in range(outputs[0], outputs[1], LANES):
        panel = output - output % PANEL
        panel_width = min(PANEL, layer.padded_outputs - panel)
        for at in range(0, width, LANES):
            square = weight + panel * depth + (column + at) * panel_width + output - panel
            transpose(scratch + (output - outputs[0]) * width + at, width, square, panel_width, LANES)
    return scratch, width


@inlined
def prefetch_row(plan: Any, index: int) -> None:
    row = plan.x + (index * plan.row_bytes >> 2)
    for at in range(row & -LINE, row + (plan.row_bytes >> 2) + 1, LINE):
        prefetch(at)
    prefetch(plan.y + index * plan.target_count)
    if plan.weight:
        prefetch(plan.weight + index)


@inlined
def copy_row(to: int, source: int, count: int) -> None:
    """Pads to whole vectors with zeros."""
    whole = count - count % LANES
    for at in range(0, whole, LANES):
        store(to + at, load(source + at))
    if whole < count:
        store(to + whole, load_some(source + whole, lane_numbers() < count - whole))


@inlined
def fetch_row(plan: Any, to: int, index: int) -> None:
    """One row of the data, as `copy_row` leaves it."""
    count, centre, factor = plan.inputs, plan.centre, plan.factor
    if plan.row_bytes > count:
        copy_row(to, plan.x + index * count, count)
        return
    whole, row = count - count % LANES, plan.x * 4 + index * count
    for at in range(0, whole, LANES):
        store(to + at, load_bytes(row + at, lane_numbers() < LANES, centre, factor))
    if whole < count:
        store(to + whole, load_bytes(row + whole, lane_numbers() < count - whole, centre, factor))


@compiled
def gather(plan: Any, group: ThreadGroup, rows: int, order: int) -> None:
    """Copy this thread's part of the rows that `order` names, with their targets and weights."""
    bottom, space = layer_at(plan.layers, 0), group[0]
    source, stride = input_space(plan, group) + bottom.source, bottom.source_stride
    first, last = part_of(plan, 0, group, rows)[0]
    for row in range(first, last):
        fetch_row(plan, source + row * stride, get_int(order + row))
    first, last = split_range(rows, group[2], group[3])
    labels, count = plan.head == SOFTMAX, plan.target_count
    for target in range(count):
        y, targets = plan.y + target, space + plan.targets + target * plan.target_stride
        for row in range(first, last):
            at = y + get_int(order + row) * count
            put(targets + row, get_int(at) if labels else get(at))
    if plan.weight:
        for row in range(first, last):
            put(space + plan.row_weights + row, get(plan.weight + get_int(order + row)))


@inlined
def _list_nonzeros(to: int, values: int, count: int) -> None:
    """Write how many there are, then their positions."""
    found = 0
    for at in range(0, count, LANES):
        positions = lane_numbers() + at
        found += store_packed(to + 1 + found, load_some(values + at, positions < count) != 0, positions)
    put_int(to, found)


@compiled
def list_by_row(plan: Any, space: int, first: int, last: int) -> None:
    bottom = layer_at(plan.layers, 0)
    for row in range(first, last):
        values = space + bottom.source + row * bottom.source_stride
        _list_nonzeros(space + plan.row_lists + row * plan.row_list_stride, values, bottom.inputs)


@compiled
def list_by_input(plan: Any, space: int, own_space: int, first: int, last: int, rows: int) -> None:
    """For the inputs from `first` to `last`, into a thread's own workspace."""
    bottom, scratch, stride = layer_at(plan.layers, 0), own_space + plan.scratch, plan.input_list_stride
    for column in range(first - first % LANES, last, LANES):
        for row in range(0, rows, LANES):
            square = space + bottom.source + row * bottom.source_stride + column
            transpose(scratch + row, stride, square, bottom.source_stride, LANES)
        for lane in range(LANES):
            _list_nonzeros(own_space + plan.input_lists + (column + lane) * stride, scratch + lane * stride, rows)
