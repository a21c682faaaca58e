"""Matrix products. BLAS would pack both matrices on every call, which costs more than it saves at a batch's sizes."""

from numba.core import cgutils, types

from fitd_workers.gradient.kernel.compiling import compiled, inlined
from fitd_workers.gradient.kernel.memory import PLACE, load, pointer
from fitd_workers.gradient.kernel.vectors import (
    FLOATS,
    INT64,
    LANES,
    REGISTERS,
    Code,
    call,
    floats,
    instruction,
    repeated,
    total,
)

VECTORS = REGISTERS // 8
PANEL = VECTORS * LANES  # the most columns of one product: six rows of them fill three quarters of the registers


@instruction(types.void, *[PLACE] * 13)
def _product(builder: Code, *arguments: Code) -> None:
    """Writes a loop for each shape of tile, a block of the result that stays in registers while it is summed."""
    c, c_row, start, start_row, gated, a, a_row, a_step, b, b_row, rows, width, depth = arguments
    done = cgutils.alloca_once_value(builder, INT64(0))  # rows

    def at(matrix: Code, row: Code, stride: Code, vector: int = 0) -> Code:
        return builder.gep(pointer(builder, matrix), [builder.add(builder.mul(row, stride), INT64(vector * LANES))])

    def vector_at(*position: Code) -> Code:
        return builder.bitcast(at(*position), FLOATS.code.as_pointer())

    def tile(height: int, vectors: int) -> None:
        tile_rows = [builder.add(builder.load(done), INT64(row)) for row in range(height)]
        sums = {
            (row, v): cgutils.alloca_once_value(builder, builder.load(vector_at(start, row, start_row, v), align=4))
            for row in tile_rows
            for v in range(vectors)
        }
        a_rows = [at(a, row, a_row) for row in tile_rows]
        with cgutils.for_range(builder, depth) as loop:
            right = [builder.load(vector_at(b, loop.index, b_row, v), align=4) for v in range(vectors)]
            for row, values in zip(tile_rows, a_rows, strict=True):
                left = repeated(builder, builder.load(builder.gep(values, [builder.mul(loop.index, a_step)])))
                for v in range(vectors):
                    terms = left, right[v], builder.load(sums[row, v])
                    builder.store(call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS.code, *terms), sums[row, v])
        with builder.if_then(builder.icmp_signed("!=", gated, INT64(0))):
            for (row, v), value in sums.items():
                gate = builder.load(vector_at(c, row, c_row, v), align=4)
                builder.store(builder.fmul(builder.load(value), gate), value)
        for (row, v), value in sums.items():
            builder.store(builder.load(value), vector_at(c, row, c_row, v), align=4)
        builder.store(builder.add(tile_rows[-1], INT64(1)), done)

    for vectors in range(1, VECTORS + 1):
        with builder.if_then(builder.icmp_signed("==", width, INT64(vectors * LANES))):
            for height in (6 if vectors == VECTORS else 8, 4, 2, 1):
                with cgutils.for_range(builder, builder.udiv(builder.sub(rows, builder.load(done)), INT64(height))):
                    tile(height, vectors)


@compiled
def product(
    c: tuple[int, int],
    start: tuple[int, int],
    a: tuple[int, int, int],
    b: tuple[int, int],
    rows: int,
    width: int,
    depth: int,
    gated: int,
) -> None:
    """c = start + a @ b, or if gated, c *= start + a @ b. The width is whole vectors, and PANEL at most.

    A matrix is its place and the distance between its rows; `a` also has the distance between its columns.
    Every sum runs in the order of `depth`, so a row's result does not depend on the rows computed with it.
    """
    _product(c[0], c[1], start[0], start[1], gated, a[0], a[1], a[2], b[0], b[1], rows, width, depth)


@inlined
def dot(a: int, b: int, count: int) -> float:
    """`count` is whole vectors."""
    even, odd, at = floats(0), floats(0), 0
    while at + LANES < count:
        even += load(a + at) * load(b + at)
        odd += load(a + at + LANES) * load(b + at + LANES)
        at += 2 * LANES
    if at < count:
        even += load(a + at) * load(b + at)
    result: float = total(even + odd)
    return result
