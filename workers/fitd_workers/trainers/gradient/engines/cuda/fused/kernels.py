"""The kernels of a step: `forward` and `backward` for each hidden layer, `head` for the last, and `update` for all.

A program owns a tile of its result and sums it in a fixed order, so a step is deterministic and no program waits for
another. The grid's last axis is the member. Sizes and addresses come from a record for each member and layer.

Every matrix lies in `memory`, by rows, with its width padded to a multiple of PAD so that loads are 16 bytes wide. The
weights' padding is zero. They are kept there both ways round, since `tl.dot` in float32 is fast only if its right side
lies by rows.
"""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from fitd_workers.trainers.gradient.engines.cuda.fused.functions import (
    CROSS_ENTROPY,
    SOFTMAX_HEAD,
    activate,
    descend,
    distance,
    draw,
    output_loss,
    sign,
)

PAD = tl.constexpr(16)

# The int32 fields of a record.
FIELDS = tl.constexpr(16)
(
    INPUTS,
    OUTPUTS,
    ACTIVATION,
    # Addresses in `memory`, in units of PAD.
    SOURCE,  # [rows, inputs]
    SOURCE_STRIDE,  # from one step's source to the next; 0 but in the first layer
    RESULT,  # [rows, outputs]
    DELTA,  # [rows, outputs]: first the activation's slope, and then the loss's gradient before the activation
    WEIGHT,  # [inputs + 1, outputs], whose last row is the bias. Each moment follows, and a gradient to be clipped.
    TRANSPOSED,  # [outputs, inputs]; the first layer has none
    DROPOUT_KEY,
    DROPOUT_THRESHOLD,
    # The bits of float32 values.
    DROPOUT_SCALE,
    L1,
    L2,
    DECAY,
    MOMENTUM,
) = map(tl.constexpr, range(FIELDS.value))

# The float64 columns of `schedule`, which has a row for each step of a graph. Each member's rate follows from RATES on.
STEP, FIRST_SCALE, SECOND_SCALE, RATES = map(tl.constexpr, range(4))

# What `update` does. Clipping needs the whole gradient's length, and so two launches.
WHOLE, MEASURE, CLIP = map(tl.constexpr, range(3))


@triton.jit(do_not_specialize=["depth", "layer", "slot", "rows"])
def forward(
    memory, records, schedule, depth, layer, slot, rows,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PARTS: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    record = records + (tl.program_id(2) * depth + layer) * FIELDS
    first_row, first_unit = tl.program_id(0) * M, tl.program_id(1) * N
    _forward(memory, record, schedule, slot, rows, first_row, first_unit, M, N, K, PARTS, OVERLAP)


@triton.jit(do_not_specialize=["depth", "layer", "rows"])
def backward(
    memory, records, depth, layer, rows,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PARTS: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """From this layer's delta to that of the layer before."""
    record = records + (tl.program_id(2) * depth + layer) * FIELDS
    _backward(memory, record, rows, tl.program_id(0) * M, tl.program_id(1) * N, M, N, K, PARTS, OVERLAP)


@triton.jit(do_not_specialize=["depth", "slot", "rows", "batch", "slots", "kind", "loss", "products"])
def head(
    memory, records, schedule, targets, weights, row_losses,
    depth, slot, rows, batch, slots, kind, loss, option, products,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PARTS: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """The loss of M rows and the last layer's delta. With `products`, also that layer's `forward` and `backward`.

    `targets` is [members, slots * batch, 1 or outputs], `weights` [members, slots * batch], and `row_losses`
    [members, batch].
    """
    member, first_row = tl.program_id(2), tl.program_id(0) * M
    record = records + (member * depth + depth - 1) * FIELDS
    inputs, outputs = tl.load(record + INPUTS), tl.load(record + OUTPUTS)
    row = first_row + tl.arange(0, M)[:, None]
    result = _address(memory, record, RESULT) + row * _padded(outputs)
    delta = _address(memory, record, DELTA) + row * _padded(outputs)
    example, present = (member * slots + slot) * batch + row, row < rows
    _wait(OVERLAP)
    weight = tl.load(weights + example, present, 0.0)
    label = tl.load(targets + example, present, 0.0)
    if products != 0:
        _forward(memory, record, schedule, slot, rows, first_row, 0, M, N, K, PARTS, False)
        tl.debug_barrier()
    if kind == SOFTMAX_HEAD:
        total = _softmax_loss(result, delta, label, present, outputs, weight / rows, loss, N)
    else:
        total = tl.zeros((M, 1), tl.float32)
        for first in range(0, outputs, N):
            unit = first + tl.arange(0, N)[None, :]
            inside = present & (unit < outputs)
            y = tl.load(targets + example * outputs + unit, inside, 0.0)
            value, slope = output_loss(tl.load(result + unit, inside, 0.0), y, kind, loss, option)
            total += _sum(tl.where(inside, value, 0.0)) / outputs
            tl.store(delta + unit, tl.load(delta + unit, inside) * slope * (weight / rows / outputs), inside)
    tl.store(row_losses + member * batch + row, total * weight, present)
    if products != 0 and depth > 1:
        tl.debug_barrier()
        for first in range(0, inputs, 128):
            _backward(memory, record, rows, first_row, first, M, 128, N, 1, False)


@triton.jit(do_not_specialize=["depth", "slot", "rows", "batch", "phase", "optimizer", "moments", "nesterov"])
def update(
    memory, records, schedule, tiles, squares, row_losses, losses,
    depth, slot, rows, batch, phase, optimizer, moments, nesterov, clip_norm,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PARTS: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """The gradient and the update of a tile of a weight, or of N numbers of a bias. One more program sums the loss.

    A row of `tiles` is a layer, and a tile's place down and across its weight. A bias is -1 down.
    """
    member, tile, count = tl.program_id(2), tl.program_id(0), tl.num_programs(0) - 1
    if tile == count:
        _wait(OVERLAP)
        if phase != CLIP:
            tl.store(losses + member, tl.load(losses + member) + _total(row_losses + member * batch, rows))
        return
    layer, down, across = tl.load(tiles + 3 * tile), tl.load(tiles + 3 * tile + 1), tl.load(tiles + 3 * tile + 2)
    record = records + (member * depth + layer) * FIELDS
    height, width = _padded(tl.load(record + INPUTS)), _padded(tl.load(record + OUTPUTS))
    source, delta = _source(memory, record, slot), _address(memory, record, DELTA)
    weights, transposed = _address(memory, record, WEIGHT), _address(memory, record, TRANSPOSED)
    l1, l2, decay, momentum = _float(record, L1), _float(record, L2), _float(record, DECAY), _float(record, MOMENTUM)
    first_row, end = tl.where(down < 0, height, down * M), tl.where(down < 0, height + 1, height)
    row, column = first_row + tl.arange(0, M)[:, None], across * N + tl.arange(0, N)[None, :]
    weights, inside, plane = weights + (row * width + column), (row < end) & (column < width), (height + 1) * width

    _wait(OVERLAP)
    now = _now(schedule, slot)
    rate = tl.load(now + RATES + member).to(tl.float32)
    first_scale, second_scale = tl.load(now + FIRST_SCALE).to(tl.float32), tl.load(now + SECOND_SCALE).to(tl.float32)
    if phase == CLIP:
        length = tl.sqrt(_total(squares + member * count, count).to(tl.float32))
        gradient = tl.load(weights + (1 + moments) * plane, inside, 0.0) * tl.minimum(clip_norm / (length + 1e-6), 1.0)
    elif down < 0:
        sums = tl.zeros((2048 // N, N), tl.float32)
        for first in range(0, rows, 2048 // N):
            example = first + tl.arange(0, 2048 // N)[:, None]
            sums += tl.load(delta + example * width + column, (example < rows) & (column < width), 0.0)
        gradient = tl.where(inside, tl.sum(sums, 0, keep_dims=True), 0.0)
    else:
        gradient = _product(source, 1, height, delta, height, width, rows, first_row, across * N, M, N, K, PARTS)
    has_first, has_second = inside * moments > 0, inside * moments > 1
    weight = tl.load(weights, inside, 0.0)
    one, two = tl.load(weights + plane, has_first, 0.0), tl.load(weights + 2 * plane, has_second, 0.0)
    if phase != CLIP and down >= 0:
        gradient += l2 * weight + l1 * sign(weight)
    if phase == MEASURE:
        tl.store(weights + (1 + moments) * plane, gradient, inside)
        tl.store(squares + member * count + tile, tl.sum(gradient * gradient))
        return

    move, one, two = descend(
        weight, gradient, one, two, optimizer, momentum, nesterov, decay, first_scale, second_scale
    )
    weight -= rate * move
    tl.store(weights, weight, inside)
    tl.store(weights + plane, one, has_first)
    tl.store(weights + 2 * plane, two, has_second)
    if layer > 0 and down >= 0:
        tl.store(transposed + column * height + row, weight, (row < height) & (column < width))


@triton.jit
def _forward(
    memory, record, schedule, slot, rows, first_row, first_unit,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PARTS: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    outputs, activation = tl.load(record + OUTPUTS), tl.load(record + ACTIVATION)
    inner, width = _padded(tl.load(record + INPUTS)), _padded(outputs)
    source, weight = _source(memory, record, slot), _address(memory, record, WEIGHT)
    result, delta = _address(memory, record, RESULT), _address(memory, record, DELTA)
    key, threshold = tl.load(record + DROPOUT_KEY), tl.load(record + DROPOUT_THRESHOLD)
    scale = _float(record, DROPOUT_SCALE)
    row, unit = first_row + tl.arange(0, M)[:, None], first_unit + tl.arange(0, N)[None, :]
    _wait(OVERLAP)
    step = tl.load(_now(schedule, slot) + STEP).to(tl.int32)
    bias = tl.load(weight + inner * width + unit, unit < width, 0.0)
    z = _product(source, inner, 1, weight, rows, width, inner, first_row, first_unit, M, N, K, PARTS) + bias
    value, slope = activate(z, activation)
    # The padding gets a slope of 0, and so a delta of 0.
    factor = tl.where((draw(draw(key, step), row * outputs + unit) >= threshold) & (unit < outputs), scale, 0.0)
    inside = (row < rows) & (unit < width)
    tl.store(result + row * width + unit, value * factor, inside)
    tl.store(delta + row * width + unit, slope * factor, inside)


@triton.jit
def _backward(
    memory, record, rows, first_row, first_unit,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PARTS: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    inner, width = _padded(tl.load(record + OUTPUTS)), _padded(tl.load(record + INPUTS))
    delta, weight = _address(memory, record, DELTA), _address(memory, record, TRANSPOSED)
    row, unit = first_row + tl.arange(0, M)[:, None], first_unit + tl.arange(0, N)[None, :]
    earlier, inside = _address(memory, record - FIELDS, DELTA) + row * width + unit, (row < rows) & (unit < width)
    _wait(OVERLAP)
    slope = tl.load(earlier, inside)
    gradient = _product(delta, inner, 1, weight, rows, width, inner, first_row, first_unit, M, N, K, PARTS)
    tl.store(earlier, gradient * slope, inside)


@triton.jit
def _product(
    left, row_stride, inner_stride, right, height, width, inner, first_row, first_column,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PARTS: tl.constexpr,
):  # fmt: skip
    """An M x N tile of [height, inner] @ [inner, width].

    A small tile has too few numbers for all threads, so PARTS groups of them each sum a share of the inner axis.
    """
    row, column = first_row + tl.arange(0, M)[:, None], first_column + tl.arange(0, N)[None, :]
    across, down = tl.arange(0, K)[None, :], tl.arange(0, K)[:, None]
    if PARTS == 1:
        total = tl.zeros((M, N), tl.float32)
    else:
        part = tl.arange(0, PARTS)[:, None, None] * K
        row, column, across, down = (
            row[None, :, :],
            column[None, :, :],
            across[None, :, :] + part,
            down[None, :, :] + part,
        )
        total = tl.zeros((PARTS, M, N), tl.float32)
    lefts, rights = left + row * row_stride + across * inner_stride, right + down * width + column
    for done in range(0, inner, PARTS * K):
        a = tl.load(lefts + done * inner_stride, (row < height) & (done + across < inner), 0.0)
        b = tl.load(rights + done * width, (column < width) & (done + down < inner), 0.0)
        total = tl.dot(a, b, total, input_precision="ieee")
    if PARTS > 1:
        total = tl.sum(total, 0)
    return total


@triton.jit
def _softmax_loss(result, delta, label, present, outputs, share, loss, N: tl.constexpr):
    """Each row's loss. Multiplies `delta` by its slope and by `share`."""
    units, label = tl.arange(0, N)[None, :], label.to(tl.int32)
    largest, norm, chosen = tl.full(label.shape, -3e38, tl.float32), share * 0, share * 0
    for first in range(0, outputs, N):
        z = _logits(result, first + units, present, outputs)
        larger = tl.maximum(largest, tl.max(z, 1, keep_dims=True))
        largest, norm = larger, norm * tl.exp(largest - larger) + _sum(tl.exp(z - larger))
        chosen += _sum(tl.where(first + units == label, z, 0.0))
    total, mean_slope = tl.log(norm) + (largest - chosen), share * 0
    if loss < CROSS_ENTROPY:
        total = share * 0
        for first in range(0, outputs, N):
            probability = tl.exp(_logits(result, first + units, present, outputs) - largest) / norm
            value, slope = distance(probability - (first + units == label), loss)
            total += _sum(value) / outputs
            mean_slope += _sum(slope * probability)
    for first in range(0, outputs, N):
        probability = tl.exp(_logits(result, first + units, present, outputs) - largest) / norm
        slope = probability - (first + units == label)
        if loss < CROSS_ENTROPY:
            slope = probability * (distance(slope, loss)[1] - mean_slope) / outputs
        inside = present & (first + units < outputs)
        tl.store(delta + first + units, tl.load(delta + first + units, inside) * slope * share, inside)
    return total


@triton.jit
def _logits(result, unit, present, outputs):
    return tl.where(unit < outputs, tl.load(result + unit, present & (unit < outputs), 0.0), float("-inf"))


@triton.jit
def _wait(OVERLAP: tl.constexpr):
    """With OVERLAP a kernel starts while the one before still runs. Until this call it may read only the records."""
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()


@triton.jit
def _total(values, count):
    sums = tl.zeros((512,), tl.float64)
    for first in range(0, count, 512):
        at = first + tl.arange(0, 512)
        sums += tl.load(values + at, at < count, 0.0)
    return tl.sum(sums)


@triton.jit
def _sum(block):
    return tl.sum(block, 1, keep_dims=True)


@triton.jit
def _now(schedule, slot):
    return schedule + slot * (RATES + tl.num_programs(2))


@triton.jit
def _source(memory, record, slot):
    return _address(memory, record, SOURCE) + slot * tl.load(record + SOURCE_STRIDE) * PAD


@triton.jit
def _address(memory, record, field):
    return memory + tl.load(record + field) * PAD


@triton.jit
def _float(record, field):
    return tl.load(record + field).to(tl.float32, bitcast=True)


@triton.jit
def _padded(width):
    return (width + PAD - 1) // PAD * PAD
