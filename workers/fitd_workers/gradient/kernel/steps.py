"""Training steps and predictions: the functions that Python calls.

A team of threads shares a step in two phases. First each takes some rows forward and back; then each takes some
parameters, sums their gradient over all rows and updates them. No sum is split, so the team's size changes no bit.
"""

from fitd_workers.gradient.kernel.gradients import clip_and_update, learn
from fitd_workers.gradient.kernel.inputs import copy_row, gather
from fitd_workers.gradient.kernel.losses import score
from fitd_workers.gradient.kernel.memory import LINE, get, get_double, put, put_double
from fitd_workers.gradient.kernel.optimizers import rule_of
from fitd_workers.gradient.kernel.passes import backward, forward
from fitd_workers.gradient.kernel.per_sample import descend_by_rows
from fitd_workers.gradient.kernel.processor import FLUSH_DENORMALS, meet, share, swap_float_mode
from fitd_workers.gradient.kernel.records import layer_at, plan_at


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
    size: int,
) -> None:
    """Train these members on the epoch's rows from `begin` to `end`, which bound chunks. `step` is begin's."""
    plan, mode = plan_at(plan_place, 0), swap_float_mode(FLUSH_DENORMALS)
    team, scratch = (space, own_space, rank, size), own_space + plan.scratch
    for member in range(first_member, last_member):
        network, order = networks + member * plan.member_size, plan.order + member * plan.row_count
        position, batch_begin, made, loss = begin, begin - begin % plan.batch, 0, get_double(losses + 2 * member)
        if plan.per_sample:
            position, loss = end, descend_by_rows(plan, network, space, order, begin, end, step, rates, loss)
        while position < end:
            batch, before = min(plan.batch, plan.row_count - batch_begin), position - batch_begin
            rows = min(plan.chunk, batch - before)
            first, last = share(rows, rank, size)
            gather(plan, space, first, last, order + position)
            forward(plan, network, space, (first, last), True, (plan.keys + member * plan.depth, step + made, before))
            score(plan, space, first, last, scratch, batch)
            backward(plan, network, space, (first, last), scratch)
            meet(plan, team)

            position += rows
            if rank == 0:
                for row in range(rows):
                    loss += get(space + plan.row_losses + row)
            rule, complete = rule_of(plan, get_double(rates + 2 * made), step + made), before + rows == batch
            coming = (order + position + first, order + min(position + last, plan.row_count))
            learn(plan, network, team, rows, before > 0, complete, rule, coming)
            meet(plan, team)
            if complete and plan.clip_norm:
                clip_and_update(plan, network, team, rule)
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
    size: int,
) -> None:
    """Write these members' part of `outputs`, [members, rows, outputs]."""
    plan, mode = plan_at(plan_place, 0), swap_float_mode(FLUSH_DENORMALS)
    bottom, top = layer_at(plan.layers, 0), layer_at(plan.layers, plan.depth - 1)
    (first, last), chunk = share(rows, rank, size), plan.target_stride - LINE
    for member in range(first_member, last_member):
        for position in range(first, last, chunk):
            count = min(chunk, last - position)
            for row in range(count):
                source = x + (position + row) * bottom.inputs
                copy_row(own_space + bottom.source + row * bottom.source_stride, source, bottom.inputs)
            forward(plan, networks + member * plan.member_size, own_space, (0, count), False, (0, 0, 0))
            for row in range(count):
                for output in range(top.outputs):
                    value = get(own_space + top.values + row * top.stride + output)
                    put(outputs + (member * rows + position + row) * top.outputs + output, value)
    swap_float_mode(mode)
