"""The second phase of a step: each thread sums the gradient of its parameters over the rows, and updates them."""

import math
from typing import Any

from fitd_workers.gradient.kernel.compiling import compiled, inlined
from fitd_workers.gradient.kernel.inputs import list_by_input, prefetch_row
from fitd_workers.gradient.kernel.memory import LINE, get_int, load, store
from fitd_workers.gradient.kernel.optimizers import Rule, penalise, update
from fitd_workers.gradient.kernel.processor import Team, meet, share
from fitd_workers.gradient.kernel.products import DENSE, dot, product
from fitd_workers.gradient.kernel.records import BLOCK_ROWS, piece_at
from fitd_workers.gradient.kernel.vectors import LANES

NORM_BLOCK = 1024  # squares are summed in float32 within a block, and in float64 across blocks


@inlined
def learn(
    plan: Any, network: int, team: Team, rows: int, add: bool, complete: bool, rule: Rule, coming: tuple[int, int]
) -> None:
    """`add` continues the sums of earlier chunks. Once they are `complete`, update, unless they need clipping first.

    `coming` bounds the part of the row order that this thread takes next. Those rows are fetched between the products.
    """
    space, own_space, rank, size = team
    fetched, listed = coming[0], False
    for index in range(plan.piece_count):
        piece = piece_at(plan.pieces, index)
        width, right = piece.width, (space + piece.right, piece.right_stride)
        # Threads take turns at a piece's odd block. Sparse pieces do not, so that they can share one set of lists.
        turn = rank if piece.sparse or size == 1 else (rank + index) % size
        first, last = share((piece.rows + BLOCK_ROWS - 1) // BLOCK_ROWS, turn, size)
        first, last = first * BLOCK_ROWS, min(last * BLOCK_ROWS, piece.rows)
        if piece.sparse and not listed:
            list_by_input(plan, space, own_space, first, last, rows)
            listed = True
        for row in range(first, last, BLOCK_ROWS):
            for _ in range(min(plan.fetches_per_block, coming[1] - fetched)):
                prefetch_row(plan, get_int(fetched))
                fetched += 1
            offset, height = piece.offset + row * width, min(BLOCK_ROWS, last - row)
            gradient = network + plan.gradient + offset if plan.keeps_gradient else own_space + plan.scratch
            start = (gradient, width) if add else (own_space + plan.zeros, 0)
            left = (space + piece.left + row * piece.left_row, piece.left_row, piece.left_step)
            lists = (own_space + plan.input_lists + row * plan.input_list_stride, plan.input_list_stride)
            product((gradient, width), start, left, right, (height, width, rows), lists if piece.sparse else DENSE, 0)
            if complete and piece.penalised:
                penalise(plan, network + offset, gradient, height * width)
            if complete and not plan.clip_norm:
                update(plan, rule, network + offset, gradient, height * width)


@compiled
def clip_and_update(plan: Any, network: int, team: Team, rule: Rule) -> None:
    gradient, squares = network + plan.gradient, 0.0
    for at in range(0, plan.size, NORM_BLOCK):
        squares += dot(gradient + at, gradient + at, min(NORM_BLOCK, plan.size - at))
    scale = plan.clip_norm / (math.sqrt(squares) + 1e-6)
    meet(plan, team)
    begin, end = share(plan.size // LINE, team[2], team[3])
    if scale < 1:
        for at in range(gradient + begin * LINE, gradient + end * LINE, LANES):
            store(at, load(at) * scale)
    update(plan, rule, network + begin * LINE, gradient + begin * LINE, (end - begin) * LINE)
    meet(plan, team)
