"""One neuron learning from one row at a time, where the general step takes seven times as long."""

from typing import Any

from fitd_workers.trainers.gradient.engines.cpu.compiling import compiled
from fitd_workers.trainers.gradient.engines.cpu.inputs import fetch_row, prefetch_row
from fitd_workers.trainers.gradient.engines.cpu.losses import output_loss
from fitd_workers.trainers.gradient.engines.cpu.memory import get, get_double, get_int, load, store
from fitd_workers.trainers.gradient.engines.cpu.optimizers import penalise, update, update_scalars
from fitd_workers.trainers.gradient.engines.cpu.products import dot
from fitd_workers.trainers.gradient.engines.cpu.records import layer_at
from fitd_workers.trainers.gradient.engines.cpu.vectors import LANES, first_lane, floats, lane_numbers, where

ROWS_AHEAD = 12  # enough steps to cover a read from main memory


@compiled
def train_per_sample(
    plan: Any, network: int, space: int, order: int, begin: int, end: int, step: int, rates: int, loss: float
) -> float:
    """Returns `loss` plus that of the rows."""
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
