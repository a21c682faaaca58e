"""Training steps and predictions: the functions that Python calls.

A group of threads shares a chunk of rows in two phases. First they take it forward and back; then each takes some
parameters, sums their gradient over all rows and updates them. Where a batch is large and the network small, the
chunks are instead put in *shards*, each with a gradient of its own and one thread. The spec alone sets the number of
shards, and no other sum is split, so the group's size changes no bit.
"""

from typing import Any

from fitd_workers.trainers.gradient.engines.cpu.compiling import compiled, inlined
from fitd_workers.trainers.gradient.engines.cpu.losses import compute_loss, output_loss
from fitd_workers.trainers.gradient.engines.cpu.memory import (
    LINE,
    get,
    get_double,
    get_int,
    load,
    put,
    put_double,
    store,
)
from fitd_workers.trainers.gradient.engines.cpu.passes import (
    Masks,
    backward,
    copy_row,
    fetch_row,
    forward,
    gather,
    prefetch_row,
)
from fitd_workers.trainers.gradient.engines.cpu.products import dot
from fitd_workers.trainers.gradient.engines.cpu.records import layer_at, plan_at
from fitd_workers.trainers.gradient.engines.cpu.threads import (
    FLUSH_DENORMALS,
    ThreadGroup,
    part_of,
    split_range,
    swap_float_mode,
    sync,
)
from fitd_workers.trainers.gradient.engines.cpu.updates import (
    penalise,
    reduce_and_update,
    sum_gradient,
    update,
    update_scalars,
)
from fitd_workers.trainers.gradient.engines.cpu.vectors import LANES, first_lane, floats, lane_numbers, where

ROWS_AHEAD = 12  # enough steps to cover a read from main memory


def train_steps(
    plan_address: int,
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
    """Train these members on the epoch's rows from `begin` to `end`, both chunk boundaries. `step` is the first."""
    plan, mode = plan_at(plan_address, 0), swap_float_mode(FLUSH_DENORMALS)
    group, shards = (space, own_space, rank, size), plan.shards
    chunk_group = group if shards == 1 else (own_space, own_space, 0, 1)  # the threads that share a chunk
    fused_update = shards == 1 and not plan.clip_norm
    for member in range(first_member, last_member):
        network, order = networks + member * plan.member_size, plan.order + member * plan.row_count
        position, batch_begin, made, loss = begin, begin - begin % plan.batch, 0, get_double(losses + 2 * member)
        shard_losses = plan.shard_losses + member * shards * LINE
        if plan.per_sample:
            position, loss = end, train_per_sample(plan, network, space, order, begin, end, step, rates, loss)
        while position < end:
            batch, before = min(plan.batch, plan.row_count - batch_begin), position - batch_begin
            rows, shard = min(plan.chunk, batch - before), before // plan.chunk % shards if shards > 1 else 0
            scalars, complete = update_scalars(plan, get_double(rates + 2 * made), step + made), before + rows == batch
            if shards == 1 or shard % size == rank:
                masks, add = (plan.keys + member * plan.depth, step + made, before), before >= shards * plan.chunk
                _forward_backward(plan, network, chunk_group, order + position, rows, batch, masks)
                if chunk_group[2] == 0:
                    _sum_losses(shard_losses + shard * LINE, chunk_group[0] + plan.row_losses, rows, add)
                first, last = part_of(plan, 0, chunk_group, rows)[0]
                ahead = position + rows * (1 if shards == 1 else size)
                upcoming = (order + ahead + first, order + min(ahead + last, plan.row_count))
                sums = network + plan.gradient - shard * plan.size
                sum_gradient(plan, network, sums, chunk_group, rows, add, complete and fused_update, scalars, upcoming)
                sync(plan, chunk_group)
            position += rows
            if complete:
                used = 1
                if shards > 1:
                    used = min(shards, -(-batch // plan.chunk))
                    sync(plan, group)
                for shard in range(used if rank == 0 else 0):
                    loss += get_double(shard_losses + shard * LINE)
                if not fused_update:
                    reduce_and_update(plan, network, group, used, scalars)
                    sync(plan, group)
                batch_begin, made = position, made + 1
        if rank == 0:
            put_double(losses + 2 * member, loss)
    swap_float_mode(mode)


@inlined
def _forward_backward(
    plan: Any, network: int, group: ThreadGroup, order: int, rows: int, batch: int, masks: Masks
) -> None:
    """Leaves every layer's values and deltas, and the losses of the rows, in the group's workspace."""
    gather(plan, group, rows, order)
    forward(plan, network, group, rows, True, masks)
    first, last = split_range(rows, group[2], group[3])
    compute_loss(plan, group[0], first, last, group[1] + plan.scratch, batch)
    backward(plan, network, group, rows)
    sync(plan, group)


@inlined
def _sum_losses(to: int, losses: int, rows: int, add: bool) -> None:
    total = get_double(to) if add else 0.0
    for row in range(rows):
        total += get(losses + row)
    put_double(to, total)


def predict(
    plan_address: int,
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
    plan, mode = plan_at(plan_address, 0), swap_float_mode(FLUSH_DENORMALS)
    bottom, top = layer_at(plan.layers, 0), layer_at(plan.layers, plan.depth - 1)
    (first, last), chunk = split_range(rows, rank, size), plan.target_stride - LINE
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


@compiled
def train_per_sample(
    plan: Any, network: int, space: int, order: int, begin: int, end: int, step: int, rates: int, loss: float
) -> float:
    """One neuron at a batch of 1, where the general step takes seven times as long. Returns `loss` plus the rows'."""
    layer = layer_at(plan.layers, 0)
    row, width, bias = space + layer.source, layer.padded_inputs, layer.bias
    gradient = network + plan.gradient if plan.keeps_gradient else space + plan.scratch
    for position in range(begin, end):
        prefetch_row(plan, get_int(order + min(position + ROWS_AHEAD, end - 1)))
        index, made = get_int(order + position), position - begin
        fetch_row(plan, row, index)
        z = floats(dot(row, network, width) + get(network + bias))
        one, slope = output_loss(plan, layer.activation, z, floats(get(plan.y + index)))
        if plan.weight:
            one, slope = one * get(plan.weight + index), slope * get(plan.weight + index)
        loss += first_lane(one)
        for at in range(0, width, LANES):
            store(gradient + at, load(row + at) * slope)
        store(gradient + bias, where(lane_numbers() < plan.bias, slope, 0))
        penalise(plan, network, gradient, width)
        update(plan, update_scalars(plan, get_double(rates + 2 * made), step + made), network, gradient, bias + LANES)
    return loss
