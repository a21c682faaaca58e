"""Training steps and predictions: the functions that Python calls.

A team of threads shares a chunk of rows in two phases. First they take it forward and back; then each takes some
parameters, sums their gradient over all rows and updates them. Where a batch is large and the network small, the
chunks are instead dealt to *shards*, each with a gradient of its own and one thread. The spec alone sets the number of
shards, and no other sum is split, so the team's size changes no bit.
"""

from typing import Any

from fitd_workers.trainers.gradient.engines.cpu.compiling import inlined
from fitd_workers.trainers.gradient.engines.cpu.gradients import finish, learn
from fitd_workers.trainers.gradient.engines.cpu.inputs import copy_row, gather
from fitd_workers.trainers.gradient.engines.cpu.losses import score
from fitd_workers.trainers.gradient.engines.cpu.memory import LINE, get, get_double, put, put_double
from fitd_workers.trainers.gradient.engines.cpu.optimizers import rule_of
from fitd_workers.trainers.gradient.engines.cpu.passes import Masks, backward, forward
from fitd_workers.trainers.gradient.engines.cpu.per_sample import descend_by_rows
from fitd_workers.trainers.gradient.engines.cpu.processor import FLUSH_DENORMALS, Team, meet, share, swap_float_mode
from fitd_workers.trainers.gradient.engines.cpu.records import layer_at, plan_at
from fitd_workers.trainers.gradient.engines.cpu.teams import part_of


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
    team, shards = (space, own_space, rank, size), plan.shards
    crew = team if shards == 1 else (own_space, own_space, 0, 1)  # those who share a chunk
    at_once = shards == 1 and not plan.clip_norm
    for member in range(first_member, last_member):
        network, order = networks + member * plan.member_size, plan.order + member * plan.row_count
        position, batch_begin, made, loss = begin, begin - begin % plan.batch, 0, get_double(losses + 2 * member)
        shard_losses = plan.shard_losses + member * shards * LINE
        if plan.per_sample:
            position, loss = end, descend_by_rows(plan, network, space, order, begin, end, step, rates, loss)
        while position < end:
            batch, before = min(plan.batch, plan.row_count - batch_begin), position - batch_begin
            rows, shard = min(plan.chunk, batch - before), before // plan.chunk % shards if shards > 1 else 0
            rule, complete = rule_of(plan, get_double(rates + 2 * made), step + made), before + rows == batch
            if shards == 1 or shard % size == rank:
                masks, add = (plan.keys + member * plan.depth, step + made, before), before >= shards * plan.chunk
                _differentiate(plan, network, crew, order + position, rows, batch, masks)
                if crew[2] == 0:
                    _sum_losses(shard_losses + shard * LINE, crew[0] + plan.row_losses, rows, add)
                (first, last), ahead = part_of(plan, 0, crew, rows)[0], position + rows * (1 if shards == 1 else size)
                coming = (order + ahead + first, order + min(ahead + last, plan.row_count))
                sums = network + plan.gradient - shard * plan.size
                learn(plan, network, sums, crew, rows, add, complete and at_once, rule, coming)
                meet(plan, crew)
            position += rows
            if complete:
                used = 1
                if shards > 1:
                    used = min(shards, -(-batch // plan.chunk))
                    meet(plan, team)
                for shard in range(used if rank == 0 else 0):
                    loss += get_double(shard_losses + shard * LINE)
                if not at_once:
                    finish(plan, network, team, used, rule)
                    meet(plan, team)
                batch_begin, made = position, made + 1
        if rank == 0:
            put_double(losses + 2 * member, loss)
    swap_float_mode(mode)


@inlined
def _differentiate(plan: Any, network: int, team: Team, order: int, rows: int, batch: int, masks: Masks) -> None:
    """Leaves every layer's values and deltas, and the losses of the rows, in the team's workspace."""
    gather(plan, team, rows, order)
    forward(plan, network, team, rows, True, masks)
    first, last = share(rows, team[2], team[3])
    score(plan, team[0], first, last, team[1] + plan.scratch, batch)
    backward(plan, network, team, rows)
    meet(plan, team)


@inlined
def _sum_losses(to: int, losses: int, rows: int, add: bool) -> None:
    total = get_double(to) if add else 0.0
    for row in range(rows):
        total += get(losses + row)
    put_double(to, total)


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
            forward(plan, networks + member * plan.member_size, (own_space, own_space, 0, 1), count, False, (0, 0, 0))
            for row in range(count):
                for output in range(top.outputs):
                    value = get(own_space + top.values + row * top.stride + output)
                    put(outputs + (member * rows + position + row) * top.outputs + output, value)
    swap_float_mode(mode)
