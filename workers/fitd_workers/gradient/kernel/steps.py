"""Training steps and predictions: the functions that Python calls.

A team of threads shares a step in two phases. First each takes some rows forward and back; then each takes some
parameters, sums their gradient over all rows and updates them. No sum is split, so the team's size changes no bit.
"""

import math
from typing import Any

from fitd_workers.gradient.kernel.compiling import inlined
from fitd_workers.gradient.kernel.layout import BLOCK_ROWS, layer_at, piece_at, plan_at
from fitd_workers.gradient.kernel.losses import SOFTMAX, score
from fitd_workers.gradient.kernel.memory import LINE, get, get_double, get_int, load, prefetch, put, put_double, store
from fitd_workers.gradient.kernel.optimizers import Rule, penalty_slope, rule_of, update
from fitd_workers.gradient.kernel.passes import backward, copy_row, forward
from fitd_workers.gradient.kernel.processor import FLUSH_DENORMALS, meet, swap_float_mode
from fitd_workers.gradient.kernel.products import dot, product
from fitd_workers.gradient.kernel.vectors import LANES

PREFETCH_FLOATS = 1024  # how far the fetching of shuffled rows runs ahead of their use
NORM_BLOCK = 1024  # squares are summed in float32 within a block, and in float64 across blocks


def descend(
    plan_place: int,
    networks: int,
    step: int,
    rates: int,
    losses: int,
    begin: int,
    end: int,
    first_member: int,
    last_member: int,
    space: int,
    own_space: int,
    rank: int,
    team: int,
) -> None:
    """Train these members on the epoch's rows from `begin` to `end`, which bound chunks. `step` is begin's."""
    plan, mode = plan_at(plan_place, 0), swap_float_mode(FLUSH_DENORMALS)
    scratch, barrier = own_space + plan.scratch, space + plan.barrier
    for member in range(first_member, last_member):
        network, order = networks + member * plan.member_size, plan.order + member * plan.row_count
        position, batch_begin, made, loss = begin, begin - begin % plan.batch, 0, get_double(losses + 2 * member)
        while position < end:
            batch, before = min(plan.batch, plan.row_count - batch_begin), position - batch_begin
            rows = min(plan.chunk, batch - before)
            first, last = _share(rows, rank, team)
            _gather(plan, space, first, last, order + position, plan.row_count - position)
            forward(plan, network, space, first, last, (plan.keys + member * plan.depth, step + made, before))
            score(plan, space, first, last, scratch, batch)
            backward(plan, network, space, first, last, scratch)
            meet(barrier, team)

            if rank == 0:
                for row in range(rows):
                    loss += get(space + plan.row_losses + row)
            rule, complete = rule_of(plan, get_double(rates + 2 * made), step + made), before + rows == batch
            _gradients(plan, network, space, scratch, rows, before > 0, complete, rule, rank, team)
            meet(barrier, team)
            if complete and plan.clip_norm:
                _clip_and_update(plan, network, barrier, rule, rank, team)
            position += rows
            if complete:
                batch_begin, made = position, made + 1
        if rank == 0:
            put_double(losses + 2 * member, loss)
    swap_float_mode(mode)


def predict(
    plan_place: int,
    networks: int,
    x: int,
    rows: int,
    outputs: int,
    first_member: int,
    last_member: int,
    space: int,
    own_space: int,
    rank: int,
    team: int,
) -> None:
    """Write these members' part of `outputs`, [members, rows, outputs]."""
    plan, mode = plan_at(plan_place, 0), swap_float_mode(FLUSH_DENORMALS)
    bottom, top = layer_at(plan.layers, 0), layer_at(plan.layers, plan.depth - 1)
    (first, last), chunk = _share(rows, rank, team), plan.target_stride - LINE
    for member in range(first_member, last_member):
        for position in range(first, last, chunk):
            count = min(chunk, last - position)
            for row in range(count):
                source = x + (position + row) * bottom.inputs
                copy_row(own_space + bottom.source + row * bottom.source_stride, source, bottom.inputs)
            forward(plan, networks + member * plan.member_size, own_space, 0, count, (0, 0, 0))
            for row in range(count):
                for output in range(top.outputs):
                    value = get(own_space + top.values + row * top.stride + output)
                    put(outputs + (member * rows + position + row) * top.outputs + output, value)
    swap_float_mode(mode)


@inlined
def _share(count: int, rank: int, team: int) -> tuple[int, int]:
    return (0, count) if team == 1 else (count * rank // team, count * (rank + 1) // team)


@inlined
def _gather(plan: Any, space: int, first: int, last: int, order: int, rows_left: int) -> None:
    """Copy the rows that `order` names into the workspace, with their targets and weights."""
    bottom = layer_at(plan.layers, 0)
    inputs, targets = bottom.inputs, 1 if plan.head == SOFTMAX else layer_at(plan.layers, plan.depth - 1).outputs
    ahead = 1 + PREFETCH_FLOATS // (inputs + 2 * LINE)
    for row in range(first, last):
        coming = get_int(order + min(row + ahead, rows_left - 1))
        for at in range(0, inputs + LINE - 1, LINE):
            prefetch(plan.x + coming * inputs + at)
        prefetch(plan.y + coming * targets)
        index = get_int(order + row)
        copy_row(space + bottom.source + row * bottom.source_stride, plan.x + index * inputs, inputs)
        if plan.head == SOFTMAX:
            put(space + plan.targets + row, get_int(plan.y + index))
        else:
            for target in range(targets):
                put(space + plan.targets + target * plan.target_stride + row, get(plan.y + index * targets + target))
        if plan.weight:
            prefetch(plan.weight + coming)
            put(space + plan.row_weights + row, get(plan.weight + index))


@inlined
def _gradients(
    plan: Any,
    network: int,
    space: int,
    scratch: int,
    rows: int,
    add: bool,
    complete: bool,
    rule: Rule,
    rank: int,
    team: int,
) -> None:
    """Sum this thread's part of the gradient over the chunk. Once it is complete, update, unless it needs clipping."""
    begin, end = _share(plan.size, rank, team)
    for index in range(plan.piece_count):
        piece = piece_at(plan.pieces, index)
        width, right = piece.width, (space + piece.right, piece.right_stride)
        for row in range(0, piece.rows, BLOCK_ROWS):
            offset, height = piece.offset + row * width, min(BLOCK_ROWS, piece.rows - row)
            if not begin <= offset < end:
                continue
            gradient = network + plan.gradient + offset if plan.keeps_gradient else scratch
            start = (gradient, width) if add else (space + plan.zeros, 0)
            left = (space + piece.left + row * piece.left_row, piece.left_row, piece.left_step)
            product((gradient, width), start, left, right, height, width, rows, 0)
            if complete and piece.penalised and (plan.l1 or plan.l2):
                for at in range(0, height * width, LANES):
                    store(gradient + at, load(gradient + at) + penalty_slope(plan, load(network + offset + at)))
            if complete and not plan.clip_norm:
                update(plan, rule, network + offset, gradient, height * width)


@inlined
def _clip_and_update(plan: Any, network: int, barrier: int, rule: Rule, rank: int, team: int) -> None:
    gradient, squares = network + plan.gradient, 0.0
    for at in range(0, plan.size, NORM_BLOCK):
        squares += dot(gradient + at, gradient + at, min(NORM_BLOCK, plan.size - at))
    scale = plan.clip_norm / (math.sqrt(squares) + 1e-6)
    meet(barrier, team)
    begin, end = _share(plan.size // LINE, rank, team)
    if scale < 1:
        for at in range(gradient + begin * LINE, gradient + end * LINE, LANES):
            store(at, load(at) * scale)
    update(plan, rule, network + begin * LINE, gradient + begin * LINE, (end - begin) * LINE)
    meet(barrier, team)
