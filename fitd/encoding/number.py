"""Numbers and booleans."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, pairwise
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field

from fitd.columns import Array, Columns, Values, median, numbers
from fitd.data.parsing.values import CellReader, as_value
from fitd.encoding import scaling
from fitd.encoding.base import Encoding, FitOptions, Input, OnnxBlock, TrainingColumn, UnusualInputs, Writer
from fitd.encoding.onnx_graph import Graph, OnnxValue
from fitd.errors import quoted
from fitd.specs.dataset import Column, ColumnSchema
from fitd.specs.job import JobSpec, Preprocessing


class _Bins:
    """Computes a bin for each of the numbers' inputs, as slices are written several times faster than scattered places.

    Those that stand in the place of a value or a flag start at infinity, and so are 0.
    """

    def __init__(self, placed: Sequence[tuple[int, "Scalar"]]) -> None:
        self.counts = np.array([one.width for _, one in placed])
        self.starts, self.widths = np.full(self.counts.sum(), np.inf), np.ones(self.counts.sum())
        self.runs: dict[int, slice] = {}  # of adjacent inputs, by how many other inputs lie before them
        at = 0
        for start, one in placed:
            bins = slice(at + 1, at + 1 + one.bins)
            self.starts[bins], self.widths[bins] = one.edges[:-1], np.diff(one.edges)
            self.runs[start - at] = slice(self.runs.get(start - at, slice(at, None)).start, at + one.width)
            at += one.width

    def write(self, raw: Array, x: Array) -> None:
        filled = raw.repeat(self.counts, axis=1)
        filled -= self.starts
        filled /= self.widths
        filled.clip(0, 1, out=filled)
        for others, run in self.runs.items():
            x[:, others + run.start : others + run.stop] = filled[:, run]


class _NumberWriter:
    def __init__(self, placed: Sequence[tuple[int, "Scalar"]], clip: float | None) -> None:
        self.encodings, self.clip = [one for _, one in placed], clip
        self.names = [one.name for one in self.encodings]
        self.sources = [(one.name, one.scalars if one.derived else None) for one in self.encodings]
        figures = [(one.fill, one.centre, one.scale, *one.usual_range) for one in self.encodings]
        self.fill, self.centre, self.scale, self.low, self.high = np.array(figures).T.copy()
        self.bins = _Bins(placed) if any(one.bins for one in self.encodings) else None
        self.flag_sources = np.flatnonzero([one.flag for one in self.encodings])
        self.positions = (
            [start for start, _ in placed],
            [start + 1 + index for start, one in placed for index in range(one.bins)],
            [start + 1 + one.bins for start, one in placed if one.flag],
        )
        self.value_index, self.flag_index = _as_index(self.positions[0]), _as_index(self.positions[2])

    def write(self, columns: Columns, x: Array, unusual: UnusualInputs | None) -> None:
        raw = np.array([derive(columns[name]) if derive else columns[name] for name, derive in self.sources]).T
        missing = np.isnan(raw)  # [rows, numbers]
        if gaps := np.count_nonzero(missing):
            raw = np.where(missing, self.fill, raw)
        if self.bins:
            self.bins.write(raw, x)
        if gaps:
            x[:, self.flag_index] = missing[:, self.flag_sources]
            if unusual is not None:
                unusual.missing.update(compress(self.names, (missing[0] if len(x) == 1 else missing.any(0)).tolist()))
        if unusual is not None and np.count_nonzero(far := (raw < self.low) | (raw > self.high)):
            for index in np.flatnonzero(far.any(axis=0)):
                name = self.names[index]
                unusual.out_of_range.setdefault(name, float(numbers(columns[name])[far[:, index].argmax()]))
        scaled = raw - self.centre
        scaled /= self.scale
        x[:, self.value_index] = scaling.soft_clip(scaled, self.clip)

    def to_onnx(self, graph: Graph, schemas: Mapping[str, ColumnSchema]) -> Iterator[OnnxBlock]:
        raw = graph.side_by_side([one.scalars_onnx(graph, schemas[one.name]).reshape(1) for one in self.encodings])
        values, bins, flags = self.positions
        missing = raw.apply("IsNaN")
        raw = missing.choose(self.fill, raw)
        yield scaling.soft_clip_onnx((raw - self.centre) / self.scale, self.clip), values
        if bins:
            sources = np.repeat(np.arange(len(self.encodings)), [one.bins for one in self.encodings])
            starts, ends = np.array([pair for one in self.encodings for pair in pairwise(one.edges)]).T
            yield ((raw.columns(sources) - starts) / (ends - starts)).apply("Clip", 0.0, 1.0), bins
        if flags:
            yield missing.columns(self.flag_sources).cast(np.float64), flags


def _as_index(positions: list[int]) -> slice | Array:
    """A slice where one will do, as it is written several times faster."""
    if positions and positions[-1] - positions[0] == len(positions) - 1:
        return slice(positions[0], positions[-1] + 1)
    return np.array(positions, dtype=np.intp)


class Scalar(Encoding):
    """One number for each row. Inputs: the scaled value, then one for each bin, then the flag."""

    writer: ClassVar[type[Writer]] = _NumberWriter
    options = ("bins",)

    fill: float  # in place of a missing value
    centre: float
    scale: float
    low: float  # the range in the training rows
    high: float
    edges: list[float] = Field(default_factory=list)  # A bin's input rises from 0 at one edge to 1 at the next.
    flag: bool = False  # an input that is 1 where the value is missing

    @classmethod
    def estimate_width(cls, column: Column, preprocessing: Preprocessing) -> int:
        flag = preprocessing.missing == "indicate" and column.missing > 0
        return 1 + min(preprocessing.bins, column.distinct or 0) + flag

    @property
    def bins(self) -> int:
        return max(0, len(self.edges) - 1)

    @property
    def width(self) -> int:
        return 1 + self.bins + self.flag

    @property
    def input_name(self) -> str:
        return self.name

    @property
    def usual_range(self) -> tuple[float, float]:
        return scaling.usual_range(self.low, self.high)

    @property
    def nonlinearity(self) -> str | None:
        return f"encodes {quoted(self.name)} in bins" if self.bins else None

    def inputs(self) -> list[Input]:
        name = self.input_name
        bins = [Input(f"{name}:bin {index + 1}", self.name, is_bin=True) for index in range(self.bins)]
        flags = [Input(f"{name}:missing", self.name)] * self.flag
        return [Input(name, self.name, centre=self.centre, scale=self.scale), *bins, *flags]

    def scalars(self, values: Values) -> Array:
        return numbers(values)

    def scalars_onnx(self, graph: Graph, schema: ColumnSchema) -> OnnxValue:
        return graph.input(self.name, np.float64)

    def rebinned(self, scalars: Array, bins: int, edges: Sequence[float]) -> Self:
        if not self.bins:
            return self
        known = np.append(scalars[~np.isnan(scalars)], [self.low, self.high])
        return self.model_copy(update={"edges": _bin_edges(known, bins, edges)})

    def check(self, schema: ColumnSchema) -> bool:
        rising = scaling.all_positive(self.scale, *(high - low for low, high in pairwise(self.edges)))
        finite = scaling.all_finite(self.fill, self.centre, self.low, self.high, *self.edges)
        return schema.shape is None and rising and finite

    def missing_inputs(self) -> list[float]:
        return [self.fill] + [1.0] * self.flag

    def sample_inputs(self, random: np.random.Generator, reach: Array) -> Array:
        sampled = scaling.sample_range(self.missing_inputs(), self.low, self.high, random, reach)
        sampled[:, 1:] = 0  # No value is missing.
        return sampled


class Number(Scalar):
    kind: Literal["number"] = "number"

    @classmethod
    def takes(cls, schema: ColumnSchema, spec: JobSpec) -> bool:
        return schema.type in ("number", "boolean")

    @classmethod
    def fit(cls, column: TrainingColumn, options: FitOptions) -> list[Self]:
        return [cls(name=column.name, **fit_scalar(numbers(column.values()), options))]

    def example(self, schema: ColumnSchema) -> Any:
        return as_value(schema, self.fill)

    def is_quantity(self, schema: ColumnSchema) -> bool:
        return schema.type == "number"

    def check(self, schema: ColumnSchema) -> bool:
        return schema.type in ("number", "boolean") and super().check(schema)

    def scalars_onnx(self, graph: Graph, schema: ColumnSchema) -> OnnxValue:
        return number_onnx(graph, schema)


def number_onnx(graph: Graph, schema: ColumnSchema) -> OnnxValue:
    """The graph's input for this column, with NaN for the numbers that stand for a missing value."""
    column = graph.input(schema.name, np.float64)
    for code in CellReader(schema).missing_numbers if schema.type == "number" else ():
        column = column.apply("Equal", float(code)).choose(np.nan, column)
    return column


def fit_scalar(values: Array, options: FitOptions, *, fill_with_mean: bool = False) -> dict[str, Any]:
    """The fields of a `Scalar`."""
    preprocessing, known = options.preprocessing, values[~np.isnan(values)]
    if not len(known):
        return {"fill": 0, "centre": 0, "scale": 1, "low": 0, "high": 0}
    has_missing, fill = len(known) < len(values), float(known.mean() if fill_with_mean else median(known))
    filled = np.nan_to_num(values, nan=fill) if has_missing else values
    centre, scale = scaling.centre_and_scale(filled, preprocessing.scale, options.intercept)
    return {
        "fill": fill,
        "centre": float(centre),
        "scale": float(scale),
        "low": known.min(),
        "high": known.max(),
        "edges": _bin_edges(known, preprocessing.bins),
        "flag": has_missing and preprocessing.missing == "indicate",
    }


def _bin_edges(known: Array, bins: int, also: Sequence[float] = ()) -> list[float]:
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
