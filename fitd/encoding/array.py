"""Arrays and pictures, flattened."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from fitd.columns import Array, Columns, numbers
from fitd.encoding import scaling
from fitd.encoding.base import Encoding, FitOptions, Input, OnnxBlock, TrainingColumn, UnusualInputs, Writer
from fitd.encoding.onnx_graph import Graph
from fitd.specs.dataset import Column, ColumnSchema
from fitd.specs.job import JobSpec, Preprocessing

_BLOCK_CELLS = 2**21
_BYTE_ROWS = 256  # the most in a chunk of bytes, so that their sums fit 16 bits


class _ArrayWriter:
    def __init__(self, placed: Sequence[tuple[int, "FlatArray"]], clip: float | None) -> None:
        self.clip = clip
        self.arrays = [(at, one, np.array(one.fill), np.array(one.centre), np.array(one.scale)) for at, one in placed]

    def write(self, columns: Columns, x: Array, unusual: UnusualInputs | None) -> None:
        for start, one, fill, centre, scale in self.arrays:
            raw = numbers(columns[one.name]).reshape(len(x), one.width)
            if raw.dtype.kind == "f" and np.count_nonzero(missing := np.isnan(raw)):
                raw = np.where(missing, fill, raw)
                if unusual is not None:
                    unusual.missing.add(one.name)
            low, high = scaling.usual_range(one.low, one.high)
            if unusual is not None and np.count_nonzero(far := (raw < low) | (raw > high)):
                unusual.out_of_range.setdefault(one.name, float(raw[far][0]))
            scaled = raw - centre
            scaled /= scale
            x[:, start : start + one.width] = scaling.soft_clip(scaled, self.clip)

    def to_onnx(self, graph: Graph, schemas: Mapping[str, ColumnSchema]) -> Iterator[OnnxBlock]:
        for start, one, fill, centre, scale in self.arrays:
            raw = graph.input(one.name, np.float64, one.shape).reshape(one.width)
            scaled = (raw.apply("IsNaN").choose(fill, raw) - centre) / scale
            yield scaling.soft_clip_onnx(scaled, self.clip), range(start, start + one.width)


class FlatArray(Encoding):
    """Inputs: an array's scaled elements in C order. Each list holds one number for all of them, or one for each."""

    writer: ClassVar[type[Writer]] = _ArrayWriter

    kind: Literal["array"] = "array"
    shape: list[int]
    fill: list[float]
    centre: list[float]
    scale: list[float]
    low: float
    high: float

    @classmethod
    def takes(cls, schema: ColumnSchema, spec: JobSpec) -> bool:
        return schema.type == "array"

    @classmethod
    def estimate_width(cls, column: Column, preprocessing: Preprocessing) -> int:
        return math.prod(column.shape or [])

    @classmethod
    def fit(cls, column: TrainingColumn, options: FitOptions) -> list[Self]:
        found = _of_bytes(map(numbers, column.chunks(_BYTE_ROWS)), options) or _of_numbers(column, options)
        centre, scale = found.centre, found.scale
        if options.preprocessing.scale == "auto" and (found.some_rows.ndim > 2 or found.some_rows.dtype == np.uint8):
            # Scaled one by one, pixels that are nearly always blank would be amplified into noise.
            variance = np.mean(np.where(found.low < found.high, scale, 0) ** 2) + centre.var()
            centre, scale = centre.mean(keepdims=True), np.array([np.sqrt(variance) or 1.0])
        encoding = cls(
            name=column.name,
            shape=list(found.some_rows.shape[1:]),
            fill=_shortened(found.fill),
            centre=_shortened(centre),
            scale=_shortened(scale),
            low=found.low.min(),
            high=found.high.max(),
        )
        return [encoding]

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def byte_scaling(self) -> tuple[float, float] | None:
        return (self.centre[0], 1 / self.scale[0]) if len(self.centre) == len(self.scale) == 1 else None

    def inputs(self) -> list[Input]:
        figures = zip(*(np.resize(one, self.width).tolist() for one in (self.centre, self.scale)), strict=True)
        return [Input(f"{self.name}[{index}]", self.name, None, *pair) for index, pair in enumerate(figures)]

    def example(self, schema: ColumnSchema) -> Any:
        fill = np.resize(self.fill, self.shape)
        return (fill.round().astype(int) if schema.reading.white == 255 else fill.round(4)).tolist()

    def check(self, schema: ColumnSchema) -> bool:
        sized = min(self.shape) > 0 and {len(self.fill), len(self.centre), len(self.scale)} <= {1, self.width}
        finite = scaling.all_positive(*self.scale) and scaling.all_finite(*self.fill, *self.centre, self.low, self.high)
        return schema.type == "array" and schema.shape == self.shape and sized and finite

    def missing_inputs(self) -> list[float]:
        fill: list[float] = np.resize(self.fill, self.width).tolist()
        return fill

    def sample_inputs(self, random: np.random.Generator, reach: Array) -> Array:
        return scaling.sample_range(self.missing_inputs(), self.low, self.high, random, reach)


class _Statistics(NamedTuple):
    some_rows: Array  # for their shape and dtype
    fill: Array  # [elements], as are the rest
    centre: Array
    scale: Array
    low: Array
    high: Array


def _of_bytes(chunks: Iterable[Array], options: FitOptions) -> _Statistics | None:
    """From running sums, so that pictures are never read whole. None unless they are bytes, whose sums are exact."""
    method = options.preprocessing.scale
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
        return _Statistics(chunk, mean, *scaling.centre_and_scale(block, method, options.intercept), low, high)
    centre = mean * options.intercept
    whole = np.rint(centre)  # The squares about it are exact too, and little cancels in the variance.
    spread = np.sqrt((squares - whole * (2 * sums - whole * rows)) / rows - (centre - whole) ** 2)
    return _Statistics(chunk, mean, centre, np.where(spread > 0, spread, 1), low, high)


def _of_numbers(column: TrainingColumn, options: FitOptions) -> _Statistics:
    """A few elements at a time, as a copy of all the training rows would double the memory."""
    values = numbers(column.read())
    flat, step = values.reshape(len(values), -1), max(1, _BLOCK_CELLS // len(column.rows))
    blocks = [_of_block(flat[column.rows, at : at + step], options) for at in range(0, flat.shape[1], step)]
    return _Statistics(values, *(np.concatenate(figures) for figures in zip(*blocks, strict=True)))


def _of_block(block: Array, options: FitOptions) -> tuple[Array, ...]:
    if block.dtype.kind == "f" and np.isnan(block).any():
        block[:, np.isnan(block).all(axis=0)] = 0
        fill = np.nanmedian(block, axis=0)
        block = np.where(np.isnan(block), fill, block)
    else:
        fill = block.mean(axis=0, dtype=np.float64)  # Only requests can lack values, and a median is slow.
    low, high = block.min(axis=0).astype(np.float64), block.max(axis=0).astype(np.float64)
    return fill, *scaling.centre_and_scale(block, options.preprocessing.scale, options.intercept), low, high


def _shortened(values: Array) -> list[float]:
    shortened: list[float] = (values[:1] if values.min() == values.max() else values).tolist()
    return shortened
