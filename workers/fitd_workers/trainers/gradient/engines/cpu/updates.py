"""A step's second phase: each thread sums its parameters' gradient and updates them as `torch.optim` does."""

import math
from typing import Any

from fitd_workers.trainers.gradient.engines.cpu.activations import sign
from fitd_workers.trainers.gradient.engines.cpu.compiling import compiled, inlined
from fitd_workers.trainers.gradient.engines.cpu.memory import LINE, get_int, load, store
from fitd_workers.trainers.gradient.engines.cpu.passes import list_by_input, prefetch_row
from fitd_workers.trainers.gradient.engines.cpu.products import DENSE, dot, product
from fitd_workers.trainers.gradient.engines.cpu.records import ADAGRAD, ADAM, ADAMW, BLOCK_ROWS, RMSPROP, SGD, piece_at
from fitd_workers.trainers.gradient.engines.cpu.threads import (
    Bounds,
    ThreadGroup,
    input_space,
    part_of,
    split_range,
    splits_columns,
    sync,
)
from fitd_workers.trainers.gradient.engines.cpu.vectors import LANES, floats, sqrt

BETA_1, BETA_2, ALPHA = 0.9, 0.999, 0.99
EPSILON, ADAGRAD_EPSILON = 1e-8, 1e-10
UNBIASED_AFTER = 25_000  # steps, by when BETA_2's power is far below float32's resolution
NORM_BLOCK = 1024  # squares are summed in float32 within a block, and in float64 across blocks

UpdateScalars = tuple[float, float, float, float]


@inlined
def update_scalars(plan: Any, rate: float, step: int) -> UpdateScalars:
    """For the update that follows `step` others: its size, its epsilon, and weight decay in both its forms."""
    size, epsilon = rate, ADAGRAD_EPSILON if plan.optimizer == ADAGRAD else EPSILON
    if (plan.optimizer == ADAM or plan.optimizer == ADAMW) and step < UNBIASED_AFTER:
        root = math.sqrt(1 - BETA_2 ** (step + 1))
        size, epsilon = rate * root / (1 - BETA_1 ** (step + 1)), epsilon * root
    if plan.optimizer == ADAMW:
        return size, epsilon, 0.0, 1 - rate * plan.weight_decay
    return size, epsilon, plan.weight_decay, 1.0


@inlined
def penalise(plan: Any, weights: int, gradient: int, count: int) -> None:
    l1, l2 = plan.l1, plan.l2
    if l1 or l2:
        for at in range(0, count, LANES):
            weight = load(weights + at)
            store(gradient + at, load(gradient + at) + sign(weight) * l1 + weight * l2)


@inlined
def update(plan: Any, scalars: UpdateScalars, parameters: int, gradient: int, count: int) -> None:
    """Prefetching the moments gains nothing here."""
    size, epsilon, decay, shrink = floats(scalars[0]), floats(scalars[1]), floats(scalars[2]), floats(scalars[3])
    kind, momentum, nesterov, moment_stride = plan.optimizer, plan.momentum, plan.nesterov, plan.size
    for offset in range(0, count, LANES):
        at = parameters + offset
        value = load(at)
        change = load(gradient + offset) + decay * value
        if kind == SGD:
            if momentum:
                velocity = load(at + moment_stride) * momentum + change
                store(at + moment_stride, velocity)
                change = change + velocity * momentum if nesterov else velocity
        else:
            if kind == ADAGRAD:
                squares = load(at + moment_stride) + change * change
                store(at + moment_stride, squares)
            elif kind == RMSPROP:
                squares = load(at + moment_stride) * ALPHA + change * change * (1 - ALPHA)
                store(at + moment_stride, squares)
            else:
                squares = load(at + 2 * moment_stride) * BETA_2 + change * change * (1 - BETA_2)
                change = load(at + moment_stride) * BETA_1 + change * (1 - BETA_1)
                store(at + moment_stride, change)
                store(at + 2 * moment_stride, squares)
            change = change / (sqrt(squares) + epsilon)
        store(at, value * shrink - size * change)


@inlined
def _rows_of(plan: Any, piece: Any, index: int, group: ThreadGroup) -> Bounds:
    """This thread's part of a piece."""
    rank, size, blocks = group[2], group[3], -(-piece.rows // BLOCK_ROWS)
    if size == 1:
        return 0, piece.rows
    if splits_columns(plan, piece.layer, size):
        first, last = part_of(plan, piece.layer, group, 0)[1]
        return 0, piece.rows if first <= piece.column < last else 0
    # Threads take turns at a short piece's odd block. Sparse pieces do not, so that they can share one set of lists.
    first, last = split_range(blocks, rank if piece.sparse or blocks > 8 * size else (rank + index) % size, size)
    return first * BLOCK_ROWS, min(last * BLOCK_ROWS, piece.rows)


@inlined
def sum_gradient(
    plan: Any,
    network: int,
    sums: int,
    group: ThreadGroup,
    rows: int,
    add: bool,
    apply: bool,
    scalars: UpdateScalars,
    upcoming: Bounds,
) -> None:
    """`add` continues the `sums` of earlier chunks, and `apply` updates each block as soon as it is summed.

    `upcoming` bounds the part of the row order that this thread takes next, which is prefetched between the products.
    """
    space, own_space, inputs = group[0], group[1], input_space(plan, group)
    fetched, listed = upcoming[0], False
    fetches = plan.fetches_per_block * (group[3] if splits_columns(plan, 0, group[3]) else 1)
    for index in range(plan.piece_count):
        piece = piece_at(plan.pieces, index)
        width, right = piece.width, (space + piece.right, piece.right_stride)
        lefts = (inputs if piece.layer == 0 and piece.left_row else space) + piece.left  # A bias has no left rows.
        first, last = _rows_of(plan, piece, index, group)
        if piece.sparse and first < last and not listed:
            list_by_input(plan, inputs, own_space, first, last, rows)
            listed = True
        for row in range(first, last, BLOCK_ROWS):
            for _ in range(min(fetches, upcoming[1] - fetched)):
                prefetch_row(plan, get_int(fetched))
                fetched += 1
            offset, height = piece.offset + row * width, min(BLOCK_ROWS, last - row)
            gradient = sums + offset if plan.keeps_gradient else own_space + plan.scratch
            start = (gradient, width) if add else (own_space + plan.zeros, 0)
            left = (lefts + row * piece.left_row, piece.left_row, piece.left_step)
            lists = (own_space + plan.input_lists + row * plan.input_list_stride, plan.input_list_stride)
            product((gradient, width), start, left, right, (height, width, rows), lists if piece.sparse else DENSE, 0)
            if apply:
                if piece.penalised:
                    penalise(plan, network + offset, gradient, height * width)
                update(plan, scalars, network + offset, gradient, height * width)


@compiled
def reduce_and_update(plan: Any, network: int, group: ThreadGroup, shards: int, scalars: UpdateScalars) -> None:
    """The update of a step whose gradient lies in shards or needs clipping, which `sum_gradient` cannot apply."""
    gradient, (begin, end) = network + plan.gradient, split_range(plan.size // LINE, group[2], group[3])
    begin, end = begin * LINE, end * LINE
    for shard in range(1, shards):
        for at in range(gradient + begin, gradient + end, LANES):
            store(at, load(at) + load(at - shard * plan.size))
    for index in range(plan.piece_count):
        piece = piece_at(plan.pieces, index)
        first, last = max(begin, piece.offset), min(end, piece.offset + piece.rows * piece.width)
        if piece.penalised:
            penalise(plan, network + first, gradient + first, last - first)
    if plan.clip_norm:
        sync(plan, group)
        squares = 0.0
        for at in range(0, plan.size, NORM_BLOCK):
            squares += dot(gradient + at, gradient + at, min(NORM_BLOCK, plan.size - at))
        scale = plan.clip_norm / (math.sqrt(squares) + 1e-6)
        sync(plan, group)
        if scale < 1:
            for at in range(gradient + begin, gradient + end, LANES):
                store(at, load(at) * scale)
    update(plan, scalars, network + begin, gradient + begin, end - begin)
