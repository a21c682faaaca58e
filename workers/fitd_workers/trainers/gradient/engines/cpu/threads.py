"""How a group of threads shares one network: its barrier, and which rows or columns of a layer each thread takes.

With rows, every thread reads all the weights, most of them fresh from another core's cache. So a layer that is wide
enough is split by columns: a thread keeps the same ones through the forward pass, the gradient and the update.
"""

import platform
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from fitd_workers.trainers.gradient.engines.cpu.compiling import inlined
from fitd_workers.trainers.gradient.engines.cpu.memory import ADDRESS, pointer
from fitd_workers.trainers.gradient.engines.cpu.products import PANEL
from fitd_workers.trainers.gradient.engines.cpu.records import layer_at
from fitd_workers.trainers.gradient.engines.cpu.vectors import INT32, Code, call, instruction

X86 = platform.machine() == "x86_64"
FLUSH_DENORMALS = 0x9FC0  # MXCSR: the default, plus flush-to-zero and denormals-are-zero
SPINS = 200  # a few microseconds, after which a waiting thread offers its core to others
FETCH_ROWS = 32  # Fetching weights from another core takes about as long as using them on this many rows.

Bounds = tuple[int, int]
ThreadGroup = tuple[int, int, int, int]
"""The addresses of the group's workspace and of this thread's own, the thread's rank, and the group's size."""


@instruction(types.int32, types.int32)
def swap_float_mode(builder: Code, mode: Code) -> Code:
    """Sets this thread's mode and returns the old one. Moments decay into denormals, which are slow on x86."""
    if not X86:
        return mode
    before, after = cgutils.alloca_once(builder, INT32), cgutils.alloca_once_value(builder, mode)
    call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), before)
    call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), after)
    return builder.load(before)


@instruction(types.int32, ADDRESS)
def _arrive(builder: Code, counter: Code) -> Code:
    return builder.atomic_rmw("add", pointer(builder, counter, INT32), INT32(1), "acq_rel")


@instruction(types.int32, ADDRESS)
def _peek(builder: Code, address: Code) -> Code:
    if X86:
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    return builder.load_atomic(pointer(builder, address, INT32), "acquire", 4)


@instruction(types.int32)
def _yield_core(builder: Code) -> Code:
    return call(builder, "sched_yield", INT32)


@inlined
def split_range(count: int, rank: int, size: int) -> tuple[int, int]:
    """The bounds of one thread's part."""
    return (0, count) if size == 1 else (count * rank // size, count * (rank + 1) // size)


@inlined
def sync(plan: Any, group: ThreadGroup) -> None:
    """Wait for the whole group. The barrier is a count of arrivals, from 0, and a flag that ends all waiting."""
    barrier, size = group[0] + plan.barrier, group[3]
    if size > 1:
        everyone, spins = (_arrive(barrier) // size + 1) * size, 0
        while _peek(barrier) < everyone:
            spins += 1
            if spins > SPINS:
                if _peek(barrier + 1):
                    return
                _yield_core()


@inlined
def splits_columns(plan: Any, index: int, size: int) -> bool:
    """It does unless the busiest thread's extra columns would cost more than the fetching."""
    if size == 1 or index < 0:
        return False
    columns = layer_at(plan.layers, index).padded_outputs
    busiest = -(-columns // (PANEL * size)) * PANEL
    return bool(columns > PANEL and busiest * size * plan.chunk <= columns * (plan.chunk + FETCH_ROWS))


@inlined
def is_pipelined(plan: Any, index: int, size: int) -> bool:
    """Whether the backward pass moves partial sums between the threads, to leave a split layer's weights in place."""
    layer = layer_at(plan.layers, index)
    return bool(layer.partial_sums and layer.inputs >= 2 * size * PANEL and splits_columns(plan, index, size))


@inlined
def part_of(plan: Any, index: int, group: ThreadGroup, rows: int) -> tuple[Bounds, Bounds]:
    """This thread's rows and columns of a layer's values and deltas."""
    columns, rank, size = layer_at(plan.layers, index).padded_outputs, group[2], group[3]
    if not splits_columns(plan, index, size):
        return split_range(rows, rank, size), (0, columns)
    first, last = split_range(-(-columns // PANEL), rank, size)
    return (0, rows), (first * PANEL, min(last * PANEL, columns))


@inlined
def needs_sync(plan: Any, index: int, group: ThreadGroup) -> bool:
    """Whether the threads need each other's results between a layer and the one below it."""
    return splits_columns(plan, index, group[3]) or splits_columns(plan, index - 1, group[3])


@inlined
def input_space(plan: Any, group: ThreadGroup) -> int:
    """The workspace that holds the inputs. Where a thread needs all of them, it gathers its own copy."""
    return group[1] if splits_columns(plan, 0, group[3]) else group[0]
