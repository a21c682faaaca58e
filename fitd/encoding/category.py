"""Categories, one-hot."""

import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar, Literal, Self

import numpy as np

from fitd.columns import Array, Coded, Columns, Values, coded, missing_rows
from fitd.data.parsing.spellings import Vocabulary
from fitd.data.parsing.values import CODED_TYPES, CellReader, as_text, as_value, as_written
from fitd.data.parsing.words import MISSING_CATEGORIES, Unreadable
from fitd.encoding.base import Encoding, FitOptions, Input, OnnxBlock, TrainingColumn, UnusualInputs, Writer
from fitd.encoding.onnx_graph import Graph
from fitd.encoding.scaling import all_finite
from fitd.errors import quoted
from fitd.specs.base import Label, Notice
from fitd.specs.dataset import Column, ColumnSchema, ColumnType
from fitd.specs.job import JobSpec, Preprocessing
from fitd.specs.warnings import warning

_REFERENCE, _UNKNOWN = -1, -2  # in place of an input's position


class Lookup:
    """From one column's values to the positions of their inputs."""

    def __init__(self, start: int, encoding: "Category") -> None:
        self.name, self.shares = encoding.name, np.array(encoding.shares, np.float64)
        self.span = slice(start, start + encoding.width)
        first = start - encoding.reference
        self.positions = {level: first + index for index, level in enumerate(encoding.levels)}
        if encoding.reference:
            self.positions[encoding.levels[0]] = _REFERENCE
        self.other = first + len(encoding.levels) if encoding.pooled else _UNKNOWN
        self.vocabulary = Vocabulary(encoding.levels) if encoding.any_spelling else None
        self.missing = self.span.stop - 1 if encoding.missing else _UNKNOWN
        self.knows_all = not encoding.has_effects

    def locate(self, column: Coded, unusual: UnusualInputs | None) -> Array:
        found = [self.positions.get(level, self.other) for level in column.levels]
        if self.other in found:
            present = {code for code in set(column.codes.tolist()) if code >= 0 and found[code] == self.other}
            for code in present:
                found[code] = self.positions.get(self._known(column.levels[code]), self.other)
            unseen = [column.levels[code] for code in sorted(present) if found[code] == self.other]
            if unusual is not None and unseen and self.knows_all:
                noted = unusual.unseen.setdefault(self.name, {})
                noted.update(dict.fromkeys(unseen[: UnusualInputs.MOST_UNSEEN - len(noted)]))
        found.append(self.missing)  # where code -1 lands
        located: Array = np.array(found).take(column.codes)
        return located

    def _known(self, level: Label) -> Label:
        return level if level in self.positions or not self.vocabulary else self.vocabulary.find(level)

    def by_text(self, schema: ColumnSchema) -> dict[str, int]:
        """An ONNX graph can look text up but not parse it, so the likely spellings are parsed beforehand."""
        reader, known = CellReader(schema), {}
        positions: dict[Label | None, int] = {None: self.missing}
        positions.update(self.positions.items())
        texts = [text for level in self.positions for text in _spellings(schema, level)]
        texts += [
            *(schema.reading.missing or ()),
            *map(as_text, reader.missing_numbers),
            *(schema.reading.variants or ()),
        ]
        for text in dict.fromkeys(["", *MISSING_CATEGORIES, *texts]):
            for padded in (text, f" {text}", f"{text} "):
                with suppress(Unreadable, KeyError):
                    if schema.type in CODED_TYPES:
                        known[padded] = positions[(level := reader.level(padded)) and self._known(level)]
                    else:
                        known[padded] = positions[None if math.isnan(number := reader.number(padded)) else number]
        known.setdefault("None", self.missing)  # what ONNX Runtime makes of Python's None
        return known


def _spellings(schema: ColumnSchema, level: Label) -> list[str]:
    if isinstance(level, str):
        cases = [level, level.lower(), level.upper(), level.title(), level.capitalize()]
        return [*cases, *(f"{one}." for one in cases), unicodedata.normalize("NFD", level), level.lstrip("0") or "0"]
    value = as_value(schema, level)
    return [as_text(value), str(value), str(level), str(float(level)), as_written(schema, value)]


class _CategoryWriter:
    def __init__(self, placed: Sequence[tuple[int, "Category"]], clip: float | None) -> None:
        self.lookups = [Lookup(start, one) for start, one in placed]

    def write(self, columns: Columns, x: Array, unusual: UnusualInputs | None) -> None:
        positions = np.array([one.locate(coded(columns[one.name]), unusual) for one in self.lookups])
        known = positions >= 0  # [columns, rows]
        x[known.nonzero()[1], positions[known]] = 1
        if (unknown := positions == _UNKNOWN).any():
            for index in np.flatnonzero(unknown.any(axis=1)).tolist():
                lookup = self.lookups[index]
                x[unknown[index], lookup.span] = lookup.shares
                if unusual is not None and missing_rows(columns[lookup.name]).any():
                    unusual.missing.add(lookup.name)

    def to_onnx(self, graph: Graph, schemas: Mapping[str, ColumnSchema]) -> Iterator[OnnxBlock]:
        for one in self.lookups:
            inputs = range(one.span.start, one.span.stop)
            position = graph.input(one.name, object).look_up(one.by_text(schemas[one.name]), one.other).reshape(1)
            hot = position.apply("Equal", np.array(inputs, np.int64)).cast(np.float64)
            yield hot + position.apply("Equal", _UNKNOWN).cast(np.float64) * one.shares, inputs


class Category(Encoding):
    """Inputs: one for each level but the reference, then one for the pooled levels, then one for missing.

    A value that has no input of its own and is not the reference is encoded as `shares`, the average row.
    """

    writer: ClassVar[type[Writer]] = _CategoryWriter
    options = ("max_categories",)
    fixed_width = False
    imputes = False

    kind: Literal["category"] = "category"
    levels: list[Label]  # sorted
    commonest: Label | None  # None if even that one is rare
    reference: bool  # The first level is all zeros.
    pooled: bool  # The training rows held rarer levels too; unseen ones join them.
    missing: bool
    shares: list[float]  # the mean of each input over the training rows
    any_spelling: bool = False  # A level is also found by another spelling, such as `YES.` for `Yes`.
    has_effects: bool = False  # `LevelEffects` follow, which know the pooled levels too.

    @classmethod
    def takes(cls, schema: ColumnSchema, spec: JobSpec) -> bool:
        return schema.type in CODED_TYPES or schema.name in (spec.types or {})

    @classmethod
    def estimate_width(cls, column: Column, preprocessing: Preprocessing) -> int:
        return min(column.distinct or 0, preprocessing.max_categories + 1) + (column.missing > 0)

    @classmethod
    def fit(cls, column: TrainingColumn, options: FitOptions) -> list[Self]:
        values, most = coded(column.values()), options.preprocessing.max_categories
        missing, *counts = np.bincount(values.codes + 1, minlength=len(values.levels) + 1).tolist()
        # Ties go by value, so that the order of rows in the file does not matter.
        ranked = sorted((-count, level) for count, level in zip(counts, values.levels, strict=True) if count)
        common = sorted((level, -negated) for negated, level in ranked[:most])
        pooled = -sum(negated for negated, _ in ranked[most:])
        reference = options.reference_level and bool(common)
        input_counts = [count for _, count in common[reference:]] + [count for count in (pooled, missing) if count]
        encoding = cls(
            name=column.name,
            levels=[level for level, _ in common],
            commonest=ranked[0][1] if ranked and -ranked[0][0] >= cls.EXAMPLE_ROWS else None,
            reference=reference,
            pooled=pooled > 0,
            missing=missing > 0,
            any_spelling=not Vocabulary(level for level, _ in common).has_variants,
            shares=[count / len(values) for count in input_counts],
        )
        return [encoding]

    def with_rarer_pooled(self, least_share: float) -> Self:
        """For a column that gets `LevelEffects`."""
        first = int(self.reference)
        own = dict(zip(self.levels[first:], self.shares, strict=False))
        kept = {level: share for level, share in own.items() if share >= least_share}
        rest = self.shares[len(own) :]
        if pooled := self.pooled or len(kept) < len(own):
            rest = [
                sum(own[level] for level in own if level not in kept) + self.pooled * sum(rest[:1]),
                *rest[self.pooled :],
            ]
        changes = {"levels": [*self.levels[:first], *kept], "shares": [*kept.values(), *rest], "pooled": pooled}
        return self.model_copy(update=changes | {"has_effects": True})

    @property
    def width(self) -> int:
        return len(self.shares)

    @property
    def reference_level(self) -> Label | None:
        return self.levels[0] if self.reference else None

    @property
    def replaces_intercept(self) -> bool:
        return not self.reference

    def inputs(self) -> list[Input]:
        inputs = [Input(f"{self.name}={level}", self.name, level) for level in self.levels[self.reference :]]
        extras = ["other"] * self.pooled + ["missing"] * self.missing
        return inputs + [Input(f"{self.name}:{extra}", self.name) for extra in extras]

    def example(self, schema: ColumnSchema) -> Any:
        return None if self.commonest is None else as_value(schema, self.commonest)

    def check(self, schema: ColumnSchema) -> bool:
        is_text = schema.type in CODED_TYPES
        typed = schema.shape is None and (is_text or schema.type in ("number", "boolean"))
        levels = all(isinstance(level, str) if is_text else math.isfinite(float(level)) for level in self.levels)
        counted = self.width == len(set(self.levels)) - self.reference + self.pooled + self.missing
        return typed and levels and counted and len(self.inputs()) == self.width and all_finite(*self.shares)

    def missing_inputs(self) -> list[float]:
        return [0.0] * (self.width - 1) + [1.0] if self.missing else self.shares

    def sample_inputs(self, random: np.random.Generator, reach: Array) -> Array:
        hot: Array = random.integers(0, self.width + 1, reach.shape) == np.arange(self.width)
        return hot

    def scalars(self, values: Values) -> Coded:
        return coded(values)

    def feature_type(self, schema: ColumnSchema) -> ColumnType:
        return "category"

    def warnings(self) -> list[Notice]:
        message = (
            f"{quoted(self.name)} has over {len(self.levels):,} categories, so the rarer ones share one input; "
            "preprocessing.max_categories raises the limit."
        )
        return [warning("categories_pooled", message, self.name)] if self.pooled and not self.has_effects else []
