"""Reading and writing memory by address. Addresses are in units of 4 bytes, so that adding 1 steps over one float32.

Nothing checks bounds. `layout.py` alone decides where things lie, and the engine keeps the arrays alive.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import types

from fitd.columns import Array
from fitd_workers.trainers.gradient.engines.cpu.vectors import (
    FLOAT,
    FLOATS,
    INT32,
    INT64,
    INTS,
    LANES,
    MASK,
    Code,
    broadcast,
    call,
    instruction,
)

LINE = 16  # floats in a cache line
ADDRESS = types.int64


def address_of(array: Array) -> int:
    return array.ctypes.data // 4


def aligned_zeros(rows: int, floats: int) -> Array:
    """With a multiple of LINE floats, every row starts a cache line."""
    memory = np.zeros(rows * floats + LINE, np.float32)
    return memory[-address_of(memory) % LINE :][: rows * floats].reshape(rows, floats)


def pointer(builder: Code, address: Code, kind: Code = FLOAT) -> Code:
    return builder.inttoptr(builder.shl(address, INT64(2)), kind.as_pointer())


def table(dtype: np.dtype[Any]) -> Callable[[int, int], Any]:
    """A compiled `record(address, index)` for arrays of this structured type."""
    record = numba.from_dtype(dtype)

    @instruction(record, ADDRESS, types.int64)
    def record_at(builder: Code, address: Code, index: Code) -> Code:
        return builder.gep(pointer(builder, address, ir.ArrayType(ir.IntType(8), dtype.itemsize)), [index])

    return record_at


def _accessors(kind: Code, code: Code) -> tuple[Callable[[int], Any], Callable[[int, Any], None]]:
    def read(builder: Code, address: Code) -> Code:
        return builder.load(pointer(builder, address, code), align=4)

    def write(builder: Code, address: Code, value: Code) -> None:
        builder.store(value, pointer(builder, address, code), align=4)

    return instruction(kind, ADDRESS)(read), instruction(types.void, ADDRESS, kind)(write)


load, store = _accessors(FLOATS, FLOATS.code)
get, put = _accessors(types.float32, FLOAT)
get_int, put_int = _accessors(types.int32, INT32)
get_double, put_double = _accessors(types.float64, ir.DoubleType())


@instruction(FLOATS, ADDRESS, MASK)
def load_some(builder: Code, address: Code, lanes: Code) -> Code:
    """The other lanes are zero, and their memory is not touched."""
    values = pointer(builder, address, FLOATS.code), INT32(4), lanes, FLOATS.code(None)
    return call(builder, f"llvm.masked.load.v{LANES}f32.p0", FLOATS.code, *values)


@instruction(FLOATS, types.int64, MASK, types.float64, types.float64)
def load_bytes(builder: Code, byte_address: Code, lanes: Code, centre: Code, factor: Code) -> Code:
    """As `load_some`, but of (byte - centre) * factor, computed in float64 as the encoder does."""
    kind, doubles = ir.VectorType(ir.IntType(8), LANES), ir.VectorType(ir.DoubleType(), LANES)
    values = builder.inttoptr(byte_address, kind.as_pointer()), INT32(1), lanes, kind(None)
    loaded = builder.uitofp(call(builder, f"llvm.masked.load.v{LANES}i8.p0", kind, *values), doubles)
    scaled = builder.fmul(builder.fsub(loaded, broadcast(builder, centre)), broadcast(builder, factor))
    return builder.select(lanes, builder.fptrunc(scaled, FLOATS.code), FLOATS.code(None))


@instruction(types.void, ADDRESS, MASK, FLOATS)
def store_some(builder: Code, address: Code, lanes: Code, vector: Code) -> None:
    values = vector, pointer(builder, address, FLOATS.code), INT32(4), lanes
    call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *values)


@instruction(types.int64, ADDRESS, MASK, INTS)
def store_packed(builder: Code, address: Code, lanes: Code, vector: Code) -> Code:
    """Write the chosen lanes side by side, and return how many they are. It may overwrite a whole vector."""
    packed = call(builder, f"llvm.experimental.vector.compress.v{LANES}i32", INTS.code, vector, lanes, INTS.code(None))
    builder.store(packed, pointer(builder, address, INTS.code), align=4)
    return builder.ctpop(builder.zext(builder.bitcast(lanes, ir.IntType(LANES)), INT64))


@instruction(types.void, ADDRESS)
def prefetch(builder: Code, address: Code) -> None:
    """Start bringing a line into the cache. Any address will do, also one that holds nothing."""
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer(builder, address), INT32(0), INT32(2), INT32(1))


@instruction(types.void, ADDRESS, types.int64, ADDRESS, types.int64, types.int64)
def transpose(builder: Code, to: Code, to_stride: Code, source: Code, source_stride: Code, count: Code) -> None:
    """Write the first `count` columns of a square of LANES rows as rows."""

    def row(address: Code, stride: Code, index: int) -> Code:
        return pointer(builder, builder.add(address, builder.mul(stride, INT64(index))), FLOATS.code)

    rows = [builder.load(row(source, source_stride, index), align=4) for index in range(LANES)]
    half = LANES // 2
    zipped = [INTS.code([first + lane // 2 + lane % 2 * LANES for lane in range(LANES)]) for first in (0, half)]
    for _ in range(half.bit_length()):  # Interleaving the two halves log2(LANES) times transposes.
        rows = [builder.shuffle_vector(rows[i], rows[i + half], lanes) for i in range(half) for lanes in zipped]
    done = builder.append_basic_block()
    for index, values in enumerate(rows):
        builder.store(values, row(to, to_stride, index), align=4)
        more = builder.append_basic_block()
        builder.cbranch(builder.icmp_signed(">", count, INT64(index + 1)), more, done)
        builder.position_at_end(more)
    builder.branch(done)
    builder.position_at_end(done)
