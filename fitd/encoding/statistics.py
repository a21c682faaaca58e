"""Fit a column's encoding on the training rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from fitd.columns import Array, Coded, median
from fitd.encoding.calendar import DatePart, date_part, useful_parts
from fitd.encoding.features import Category, Elements, Number
from fitd.specs.preprocessing import Preprocessing

_NORMAL_QUARTILE_RANGE = 1.349  # so that `robust` and `standard` agree on normal data
_BLOCK_CELLS = 2**21
BYTE_ROWS = 256  # the most in a chunk of bytes, so that their sums fit 16 bits.


@dataclass(frozen=True)
class Coding:
    preprocessing: Preprocessing
    intercept: bool  # Without one, centring would change the model, so numbers are only divided.


def fit_number(name: str, values: Array, coding: Coding, part: DatePart | None = None) -> Number:
    options = coding.preprocessing
    known = values[~np.isnan(values)]
    has_gaps = len(known) < len(values)
    if not len(known):
        return Number(name=name, part=part, fill=0, centre=0, scale=1, low=0, high=0)
    is_cycle = part not in (None, "days")
    fill = float(known.mean() if is_cycle else median(known))
    method = "none" if is_cycle else "standard" if part and options.scale == "pixel" else options.scale
    centre, scale = location_and_spread(np.nan_to_num(values, nan=fill) if has_gaps else values, method, coding)
    return Number(
        name=name,
        part=part,
        fill=fill,
        centre=float(centre),
        scale=float(scale),
        low=known.min(),
        high=known.max(),
        edges=[] if is_cycle else bin_edges(known, options.bins),
        flag=has_gaps and options.missing == "indicate" and not is_cycle,
    )


def fit_date(name: str, seconds: Array, coding: Coding) -> list[Number]:
    return [fit_number(name, date_part(seconds, part), coding, part) for part in useful_parts(seconds)]


def fit_category(name: str, column: Coded, most: int, *, reference: bool) -> Category:
    missing, *counts = np.bincount(column.codes + 1, minlength=len(column.levels) + 1).tolist()
    # Ties go by value, so that the order of rows in the file does not matter.
    ranked = sorted((-count, level) for count, level in zip(counts, column.levels, strict=True) if count)
    kept = sorted((level, -negated) for negated, level in ranked[:most])
    pooled = -sum(negated for negated, _ in ranked[most:])
    reference = reference and bool(kept)
    input_counts = [count for _, count in kept[reference:]] + [count for count in (pooled, missing) if count]
    return Category(
        name=name,
        levels=[level for level, _ in kept],
        commonest=ranked[0][1] if ranked else None,
        reference=reference,
        pooled=pooled > 0,
        missing=missing > 0,
        shares=[count / len(column) for count in input_counts],
    )


def fit_elements(name: str, column: Array, rows: Array, coding: Coding) -> Elements:
    """`column` is the whole column, as a copy of its training `rows` would double the memory."""
    flat = column.reshape(len(column), -1)
    method = coding.preprocessing.scale
    step = max(1, _BLOCK_CELLS // len(rows))
    blocks = [_element_block(flat[rows, at : at + step], method, coding) for at in range(0, flat.shape[1], step)]
    return _elements(name, column, method, *(np.concatenate(figures) for figures in zip(*blocks, strict=True)))


def fit_bytes(name: str, chunks: Iterable[Array], coding: Coding) -> Elements | None:
    """As `fit_elements`, from chunks of the training rows. None unless they are bytes, whose sums are exact."""
    method = coding.preprocessing.scale
    is_scaled = method not in ("none", "pixel")
    rows, (sums, squares, high, low) = 0, np.array([[0.0], [0], [0], [255]])
    for chunk in chunks:
        if chunk.dtype != np.uint8 or method == "robust":
            return None
        block, rows = chunk.reshape(len(chunk), -1), rows + len(chunk)
        low, high = np.minimum(low, block.min(axis=0)), np.maximum(high, block.max(axis=0))
        sums = sums + block.sum(axis=0, dtype=np.uint16)
        if is_scaled:
            squares = squares + np.square(block, dtype=np.uint16).sum(axis=0, dtype=np.uint32)
    mean = sums / rows
    if not is_scaled:
        return _elements(name, chunk, method, mean, *location_and_spread(block, method, coding), low, high)
    centre = mean * coding.intercept
    whole = np.rint(centre)  # The squares about it are exact too, and little cancels in the variance.
    spread = np.sqrt((squares - whole * (2 * sums - whole * rows)) / rows - (centre - whole) ** 2)
    return _elements(name, chunk, method, mean, centre, np.where(spread > 0, spread, 1), low, high)


def _elements(
    name: str, like: Array, method: str, fill: Array, centre: Array, scale: Array, low: Array, high: Array
) -> Elements:
    if method == "auto" and (like.ndim > 2 or like.dtype == np.uint8):
        # Scaled one by one, pixels that are nearly always blank would be amplified into noise.
        variance = np.mean(np.where(low < high, scale, 0) ** 2) + centre.var()
        centre, scale = centre.mean(keepdims=True), np.array([np.sqrt(variance) or 1.0])
    return Elements(
        name=name,
        shape=list(like.shape[1:]),
        fill=_shortened(fill),
        centre=_shortened(centre),
        scale=_shortened(scale),
        low=low.min(),
        high=high.max(),
    )


def _element_block(block: Array, method: str, coding: Coding) -> tuple[Array, ...]:
    if block.dtype.kind == "f" and np.isnan(block).any():
        block[:, np.isnan(block).all(axis=0)] = 0
        fill = np.nanmedian(block, axis=0)
        block = np.where(np.isnan(block), fill, block)
    else:
        fill = block.mean(axis=0, dtype=np.float64)  # Only requests can have gaps, and a median is slow.
    low, high = block.min(axis=0).astype(np.float64), block.max(axis=0).astype(np.float64)
    return fill, *location_and_spread(block, method, coding), low, high


def location_and_spread(values: Array, method: str, coding: Coding) -> tuple[Array, Array]:
    """The centre and the positive scale of each column of `values`, which has no gaps."""
    zeros = np.zeros(values.shape[1:])
    if method in ("none", "pixel"):
        return zeros, zeros + (255 if method == "pixel" else 1)
    values = values.astype(np.float64, copy=False)
    if not coding.intercept:
        spread = np.sqrt(np.mean(np.square(values), axis=0))
        return zeros, np.where(spread > 0, spread, 1)
    # Rounding leaves a constant column a tiny deviation, which must not become its scale.
    varies = values.min(axis=0) < values.max(axis=0)
    centre, spread = np.where(varies, values.mean(axis=0), values[0]), values.std(axis=0)
    if method == "robust":
        lower, centre, upper = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
        spread = np.where(upper > lower, (upper - lower) / _NORMAL_QUARTILE_RANGE, spread)
    return centre, np.where(varies & (spread > 0), spread, 1)


def bin_edges(known: Array, bins: int, also: Sequence[float] = ()) -> list[float]:
    if not bins:
        return []
    values, counts = np.unique(known, return_counts=True)
    # A value that fills most rows, often 0, takes one bin's worth and leaves the others for the rest.
    for _ in range(8):
        counts = np.minimum(counts, max(1, counts.sum() / bins))
    middles = np.cumsum(counts) - counts / 2
    places = np.interp(np.linspace(middles[0], middles[-1], bins + 1), middles, np.arange(len(values)))
    edges = np.union1d(values[places.round().astype(int)], also)
    return edges.tolist() if len(edges) > 2 else []  # One bin would repeat the value.


def _shortened(values: Array) -> list[float]:
    shortened: list[float] = (values[:1] if values.min() == values.max() else values).tolist()
    return shortened
