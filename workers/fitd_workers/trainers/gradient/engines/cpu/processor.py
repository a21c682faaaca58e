"""What the kernel asks of the processor besides arithmetic: meeting other threads, and dropping denormals."""

import platform
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from fitd_workers.trainers.gradient.engines.cpu.compiling import inlined
from fitd_workers.trainers.gradient.engines.cpu.memory import PLACE, pointer
from fitd_workers.trainers.gradient.engines.cpu.vectors import INT32, Code, call, instruction

X86 = platform.machine() == "x86_64"
FLUSH_DENORMALS = 0x9FC0  # MXCSR: the default, plus flush-to-zero and denormals-are-zero
SPINS = 200  # a few microseconds, after which a waiting thread offers its core to others

Team = tuple[int, int, int, int]
"""The place of the workspace that a team shares, that of this thread's own, the thread's rank, and the team's size."""


@instruction(types.int32, types.int32)
def swap_float_mode(builder: Code, mode: Code) -> Code:
    """Returns the mode before. Optimizers' moments decay into denormals, which x86 computes very slowly."""
    if not X86:
        return mode
    before, after = cgutils.alloca_once(builder, INT32), cgutils.alloca_once_value(builder, mode)
    call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), before)
    call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), after)
    return builder.load(before)


@instruction(types.int32, PLACE)
def _arrive(builder: Code, counter: Code) -> Code:
    return builder.atomic_rmw("add", pointer(builder, counter, INT32), INT32(1), "acq_rel")


@instruction(types.int32, PLACE)
def _peek(builder: Code, place: Code) -> Code:
    if X86:
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    return builder.load_atomic(pointer(builder, place, INT32), "acquire", 4)


@instruction(types.int32)
def _yield_core(builder: Code) -> Code:
    return call(builder, "sched_yield", INT32)


@inlined
def share(count: int, rank: int, size: int) -> tuple[int, int]:
    """The bounds of one thread's part."""
    return (0, count) if size == 1 else (count * rank // size, count * (rank + 1) // size)


@inlined
def meet(plan: Any, team: Team) -> None:
    """Wait for the whole team. The barrier is a count of arrivals, from 0, and a flag that ends all waiting."""
    barrier, size = team[0] + plan.barrier, team[3]
    if size > 1:
        everyone, spins = (_arrive(barrier) // size + 1) * size, 0
        while _peek(barrier) < everyone:
            spins += 1
            if spins > SPINS:
                if _peek(barrier + 1):
                    return
                _yield_core()
