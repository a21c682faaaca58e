"""A column of many levels as what each level does to the target. It stands beside the column's own encoding."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np

from fitd.columns import Array, Coded, Columns, coded
from fitd.data.parsing.values import CODED_TYPES
from fitd.encoding.base import Encoding, FitOptions, Input, OnnxBlock, TrainingColumn, UnusualInputs, Writer
from fitd.encoding.category import Category, Lookup
from fitd.encoding.number import number_onnx
from fitd.encoding.onnx_graph import ML, Graph
from fitd.encoding.scaling import all_finite
from fitd.errors import quoted
from fitd.specs.base import Label
from fitd.specs.dataset import Column, ColumnSchema
from fitd.specs.job import JobSpec, Preprocessing


class _Table:
    """One column's effects, and then a row of zeros each for unseen and for missing values."""

    def __init__(self, start: int, encoding: "LevelEffects") -> None:
        self.encoding, self.span = encoding, slice(start, start + encoding.width)
        self.effects = np.pad(np.array(encoding.effects, np.float64).T, [(0, 2), (0, 0)])
        shares = [0.0] * len(self.effects)
        known = Category(
            name=encoding.name,
            levels=encoding.levels,
            commonest=None,
            reference=False,
            pooled=True,
            missing=True,
            shares=shares,
            any_spelling=encoding.any_spelling,
        )
        self.lookup = Lookup(0, known)
        self.numbers = np.array([] if encoding.is_category else encoding.levels, np.float64)

    def rows(self, columns: Columns, unusual: UnusualInputs | None) -> Array:
        values = columns[self.encoding.name]
        if self.encoding.is_category or isinstance(values, Coded):
            return self.lookup.locate(coded(values), unusual)
        at = self.numbers.searchsorted(values)
        return np.where(self.numbers.take(at, mode="clip") == values, at, self.lookup.other)


class _EffectsWriter:
    def __init__(self, placed: Sequence[tuple[int, "LevelEffects"]], clip: float | None) -> None:
        self.tables = [_Table(start, one) for start, one in placed]

    def write(self, columns: Columns, x: Array, unusual: UnusualInputs | None) -> None:
        for table in self.tables:
            x[:, table.span] = table.effects[table.rows(columns, unusual)]

    def to_onnx(self, graph: Graph, schemas: Mapping[str, ColumnSchema]) -> Iterator[OnnxBlock]:
        for table in self.tables:
            schema, other = schemas[table.encoding.name], table.lookup.other
            if table.encoding.is_category:
                row = graph.input(schema.name, object).look_up(table.lookup.by_text(schema), other)
            else:
                number, keys = number_onnx(graph, schema), table.numbers.astype(np.int64).tolist()
                row = number.cast(np.int64).apply(
                    "LabelEncoder", domain=ML, keys_int64s=keys, values_int64s=list(range(other)), default_int64=other
                )
                row = number.apply("Floor").apply("Equal", number).choose(row, other)  # neither a fraction nor a gap
            yield graph.node("Gather", table.effects, row), range(table.span.start, table.span.stop)


class LevelEffects(Encoding):
    """One input for each output: how far the level's rows lie above what the other columns predict, shrunk towards 0.

    `fitd_workers.training.levels` finds the columns that need it, as that takes all columns at once.
    """

    writer: ClassVar[type[Writer]] = _EffectsWriter
    supplements = True

    kind: Literal["effects"] = "effects"
    levels: list[Label]  # sorted
    effects: list[list[float]]  # [outputs, levels], in standard deviations of the target
    is_category: bool  # Else the column is also used as a number, and a new value is nothing to warn of.
    any_spelling: bool = False

    @classmethod
    def takes(cls, schema: ColumnSchema, spec: JobSpec) -> bool:
        return False

    @classmethod
    def estimate_width(cls, column: Column, preprocessing: Preprocessing) -> int:
        return 1

    @classmethod
    def fit(cls, column: TrainingColumn, options: FitOptions) -> list[Self]:
        return []

    @property
    def width(self) -> int:
        return len(self.effects)

    @property
    def nonlinearity(self) -> str:
        return f"looks up the effect of each {quoted(self.name)}"

    def inputs(self) -> list[Input]:
        return [Input(f"{self.name}:effect {output + 1}", self.name) for output in range(self.width)]

    def example(self, schema: ColumnSchema) -> Any:
        return None

    def check(self, schema: ColumnSchema) -> bool:
        if schema.type in CODED_TYPES:
            typed = self.is_category and all(isinstance(level, str) for level in self.levels)
        else:
            is_valid = math.isfinite if self.is_category else lambda level: abs(level) <= 2**53 and level % 1 == 0
            typed = schema.type == "number" and all(is_valid(level) for level in self.levels)  # type: ignore[arg-type]
        counted = bool(self.levels) and {len(one) for one in self.effects} == {len(self.levels)}
        return (
            typed
            and counted
            and self.levels == sorted(set(self.levels))
            and all(all_finite(*one) for one in self.effects)
        )

    def missing_inputs(self) -> list[float]:
        return [0.0] * self.width

    def sample_inputs(self, random: np.random.Generator, reach: Array) -> Array:
        return np.array(self.effects).T[random.integers(0, len(self.levels), len(reach))]
