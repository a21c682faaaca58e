"""Matrix products. BLAS would pack both matrices on every call, which costs more than it saves at a batch's sizes.

They are blocked for the registers alone: blocking by depth as well gains nothing at these sizes.
"""

from numba.core import cgutils, types

from fitd_workers.trainers.gradient.engines.cpu.compiling import compiled, inlined
from fitd_workers.trainers.gradient.engines.cpu.memory import ADDRESS, load, pointer
from fitd_workers.trainers.gradient.engines.cpu.vectors import (
    FLOAT,
    FLOATS,
    INT32,
    INT64,
    LANES,
    REGISTERS,
    Code,
    broadcast,
    call,
    floats,
    instruction,
    total,
)

VECTORS = REGISTERS // 8
PANEL = VECTORS * LANES  # the most columns of one product: six rows of them fill three quarters of the registers
DENSE = (0, 0)  # in place of lists

Matrix = tuple[int, int]  # its address, and the distance between its rows


@instruction(types.void, *[ADDRESS] * 15)
def _product(builder: Code, *arguments: Code) -> None:
    """Writes a loop for each shape of tile, a block of the result that stays in registers while it is summed."""
    c, c_row, start, start_row, a, a_row, a_step, b, b_row, rows, width, depth, lists, list_row, multiply = arguments
    builder.function.attributes.add("noinline")  # Copies of so much code would only crowd the cache.
    done = cgutils.alloca_once_value(builder, INT64(0))  # rows

    def at(matrix: Code, row: Code, stride: Code, vector: int = 0, kind: Code = FLOATS.code) -> Code:
        offset = builder.add(builder.mul(row, stride), INT64(vector * LANES))
        return builder.bitcast(builder.gep(pointer(builder, matrix), [offset]), kind.as_pointer())

    def listed(row: Code, entry: Code) -> Code:
        return builder.zext(builder.load(builder.gep(at(lists, row, list_row, 0, INT32), [entry])), INT64)

    def tile(height: int, vectors: int, sparse: bool) -> None:
        tile_rows = [builder.add(builder.load(done), INT64(row)) for row in range(height)]
        sums = {
            (row, v): cgutils.alloca_once_value(builder, builder.load(at(start, row, start_row, v), align=4))
            for row in tile_rows
            for v in range(vectors)
        }
        a_rows = [at(a, row, a_row, 0, FLOAT) for row in tile_rows]
        with cgutils.for_range(builder, listed(tile_rows[0], INT64(0)) if sparse else depth) as loop:
            k = listed(tile_rows[0], builder.add(loop.index, INT64(1))) if sparse else loop.index
            right = [builder.load(at(b, k, b_row, v), align=4) for v in range(vectors)]
            for row, values in zip(tile_rows, a_rows, strict=True):
                left = broadcast(builder, builder.load(builder.gep(values, [builder.mul(k, a_step)])))
                for v in range(vectors):
                    terms = left, right[v], builder.load(sums[row, v])
                    builder.store(call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS.code, *terms), sums[row, v])
        with builder.if_then(builder.icmp_signed("!=", multiply, INT64(0))):
            for (row, v), value in sums.items():
                builder.store(builder.fmul(builder.load(value), builder.load(at(c, row, c_row, v), align=4)), value)
        for (row, v), value in sums.items():
            builder.store(builder.load(value), at(c, row, c_row, v), align=4)
        builder.store(builder.add(tile_rows[-1], INT64(1)), done)

    def tiles(height: int, vectors: int, sparse: bool = False) -> None:
        with cgutils.for_range(builder, builder.udiv(builder.sub(rows, builder.load(done)), INT64(height))):
            tile(height, vectors, sparse)

    for vectors in range(1, VECTORS + 1):
        with builder.if_then(builder.icmp_signed("==", width, INT64(vectors * LANES))):
            with builder.if_then(builder.icmp_signed("!=", lists, INT64(0))):
                tiles(1, vectors, sparse=True)
            for height in (6 if vectors == VECTORS else 8, 4, 2, 1):
                tiles(height, vectors)


@compiled
def product(
    c: Matrix,
    start: Matrix,
    a: tuple[int, int, int],
    b: Matrix,
    shape: tuple[int, int, int],
    lists: Matrix,
    multiply: int,
) -> None:
    """c = start + a @ b, or with `multiply`, c *= start + a @ b. `a` also has the distance between its columns.

    `shape` is rows, width and depth; the width is whole vectors, and PANEL at most. `lists` is DENSE, or holds for
    each row of `a` how many of its columns are not zero and then those columns, so that the others are skipped.
    Every sum runs in the order of the depth, so a row's result does not depend on the rows computed with it.
    """
    _product(*c, *start, *a, *b, *shape, *lists, multiply)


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
