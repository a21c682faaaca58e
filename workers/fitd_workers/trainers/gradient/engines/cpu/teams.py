"""Which part of a layer each thread of a team takes: some rows, or some columns.

With rows, every thread reads all the weights, most of them fresh from another core's cache. So a layer that is wide
enough is *divided*: a thread keeps the same panels of columns through the forward pass, the gradient and the update.
"""

from typing import Any

from fitd_workers.trainers.gradient.engines.cpu.compiling import inlined
from fitd_workers.trainers.gradient.engines.cpu.processor import Team, share
from fitd_workers.trainers.gradient.engines.cpu.products import PANEL
from fitd_workers.trainers.gradient.engines.cpu.records import layer_at

FETCH_ROWS = 32  # Fetching weights from another core takes about as long as using them on this many rows.

Bounds = tuple[int, int]


@inlined
def is_divided(plan: Any, index: int, size: int) -> bool:
    """It is unless the busiest thread's extra columns would cost more than the fetching."""
    if size == 1 or index < 0:
        return False
    columns = layer_at(plan.layers, index).padded_outputs
    busiest = -(-columns // (PANEL * size)) * PANEL
    return bool(columns > PANEL and busiest * size * plan.chunk <= columns * (plan.chunk + FETCH_ROWS))


@inlined
def is_relayed(plan: Any, index: int, size: int) -> bool:
    """Whether the backward pass moves a divided layer's sums between the threads, to leave its weights in place."""
    layer = layer_at(plan.layers, index)
    return bool(layer.relay and layer.inputs >= 2 * size * PANEL and is_divided(plan, index, size))


@inlined
def part_of(plan: Any, index: int, team: Team, rows: int) -> tuple[Bounds, Bounds]:
    """This thread's rows and columns of a layer's values and deltas."""
    columns, rank, size = layer_at(plan.layers, index).padded_outputs, team[2], team[3]
    if not is_divided(plan, index, size):
        return share(rows, rank, size), (0, columns)
    first, last = share(-(-columns // PANEL), rank, size)
    return (0, rows), (first * PANEL, min(last * PANEL, columns))


@inlined
def trades_below(plan: Any, index: int, team: Team) -> bool:
    """Whether the threads need each other's results between a layer and the one below it."""
    return is_divided(plan, index, team[3]) or is_divided(plan, index - 1, team[3])


@inlined
def input_space(plan: Any, team: Team) -> int:
    """The workspace that holds the inputs. Where a thread needs all of them, it gathers its own copy."""
    return team[1] if is_divided(plan, 0, team[3]) else team[0]
