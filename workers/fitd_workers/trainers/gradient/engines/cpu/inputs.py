"""Bringing rows of the data into the workspace, and finding the inputs that are not zero."""

from typing import Any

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
from fitd_workers.trainers.gradient.engines.cpu.records import SOFTMAX, layer_at
from fitd_workers.trainers.gradient.engines.cpu.threads import ThreadGroup, input_space, part_of, split_range
from fitd_workers.trainers.gradient.engines.cpu.vectors import LANES, lane_numbers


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
