"""The `Encoding` seam: all that the rest of fitd asks about one kind of feature column."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np

from fitd.columns import Array, Columns, Values, numbers, peaks
from fitd.encoding.onnx_graph import Graph, OnnxValue
from fitd.metrics.loss import Head
from fitd.pretrained.attachment import Attachment
from fitd.pretrained.network import Encoders, Network
from fitd.specs.base import Label, Notice, Schema
from fitd.specs.dataset import Column, ColumnSchema, ColumnType
from fitd.specs.job import JobSpec, Preprocessing

Piece = TypeVar("Piece")
Result = TypeVar("Result")
OnnxBlock = tuple[OnnxValue, Sequence[int]]  # float64 [rows, inputs], and the positions of those inputs


@dataclass(frozen=True, slots=True)
class Input:
    """One input or output of a predictor, which holds `(value - centre) / scale`."""

    name: str
    feature: str
    level: Label | None = None
    centre: float = 0.0
    scale: float = 1.0
    is_bin: bool = False  # It restates part of another input's range.


@dataclass(frozen=True)
class Supervision:
    """The training rows' target, for an encoding that learns from it."""

    head: Head
    outputs: int
    y: Array  # as in `Rows`, in float64
    weight: Array | None
    fold: Array  # [rows], from 0 to 8. Rows that the split keeps together share one, so some may be empty.


@dataclass(frozen=True)
class TrainingColumn:
    """A column, and which of its rows train. Nothing is read until it is asked for, as pictures can fill the memory."""

    name: str
    rows: Array  # ascending positions in the dataset
    read: Callable[[], Values]  # all rows of the dataset
    chunks: Callable[[int], Iterator[Values]]  # the training rows, so many at a time
    supervise: Callable[[], Supervision]
    # An encoding that has learned from a row's target would give it away. So it hands over, for trainers to see in
    # place of its own, inputs [training rows, width] that were each computed without their row's fold.
    held_out: Callable[["Encoding", Array], None]
    schema: ColumnSchema | None = None  # A job always gives it.

    @property
    def target(self) -> Supervision:
        return self.supervise()

    def values(self) -> Values:
        return self.read()[self.rows]


class Cores:
    """For an encoding whose fit takes long. A job's own are parallel, and raise when it must stop."""

    def poll(self) -> None:
        pass

    def map(self, work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
        return map(work, pieces)


@dataclass(frozen=True)
class FitOptions:
    preprocessing: Preprocessing
    intercept: bool = True  # Without one, centring would change the model, so numbers are only divided.
    reference_level: bool = False  # A category's first level is all zeros, so that coefficients are identified.
    encoders: Encoders | None = None  # A job always has them.
    cores: Cores = field(default_factory=Cores)


class RowSample:
    """Evenly spaced rows of a request, in order, and the same ones however the request is cut into batches."""

    MOST_ROWS, MOST_CELLS = 4096, 2**20

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._seen, self._step = names, 0, 1
        self.values = np.empty((len(names), 0))  # [columns, rows]; of an array, its peak

    def add(self, columns: Columns) -> None:
        first, self._seen = self._seen, self._seen + len(columns[self._names[0]])
        while self._seen > self._step * min(self.MOST_ROWS, self.MOST_CELLS // len(self._names)):
            self._step, self.values = 2 * self._step, self.values[:, ::2]
        taken = [numbers(columns[name])[-first % self._step :: self._step] for name in self._names]
        if len(taken[0]):
            self.values = np.hstack([self.values, [one if one.ndim == 1 else peaks(one) for one in taken]])


class UnusualInputs:
    """What a request holds that is unlike the training rows, by column. One instance can follow many batches."""

    MOST_UNSEEN = 6  # noted for each column

    def __init__(self) -> None:
        self.unseen: dict[str, dict[Label, None]] = {}  # ordered sets of categories
        self.out_of_range: dict[str, float] = {}  # the first such number
        self.missing: set[str] = set()  # all that have a gap, whether or not training had one
        self.shifted: dict[str, tuple[float, float]] = {}  # the median magnitude here, and in training
        self.sample: RowSample | None = None  # of the columns whose units can change


class Writer(Protocol):
    """Encodes all of a model's columns of one kind at once, since a request of one row pays for each NumPy call."""

    def __init__(self, placed: Sequence[tuple[int, Any]], clip: float | None) -> None:
        """`placed` holds the encodings, each with the position of its first input."""

    def write(self, columns: Columns, x: Array, unusual: UnusualInputs | None) -> None:
        """Fill in their inputs in `x`, [rows, inputs], which starts as zeros."""

    def to_onnx(self, graph: Graph, schemas: Mapping[str, ColumnSchema]) -> Iterator[OnnxBlock]:
        """The same, as nodes of a graph."""


class Encoding(Schema, ABC):
    """How one column becomes inputs. Its fields are stored in every model, so a change to them needs a new format."""

    writer: ClassVar[type[Writer]]
    options: ClassVar[tuple[str, ...]] = ()  # those of `preprocessing` that only some kinds use
    fixed_width: ClassVar[bool] = True  # False if the training rows decide how many inputs the bare values get
    derived: ClassVar[bool] = False  # It is one of several that are computed from the same column.
    supplements: ClassVar[bool] = False  # It follows the encoding of its column's own kind.
    EXAMPLE_ROWS: ClassVar[int] = 5  # A value that fewer rows had could be somebody's, and is never shown.
    work_per_row: ClassVar[int] = 0  # of encoding it, in multiplications that take as long, if that is much
    imputes: ClassVar[bool] = True  # It replaces a missing value by a typical one.

    name: str  # the column's

    @classmethod
    @abstractmethod
    def takes(cls, schema: ColumnSchema, spec: JobSpec) -> bool:
        """Whether this is the column's kind. The kinds are asked in the order of their registration."""

    @classmethod
    @abstractmethod
    def estimate_width(cls, column: Column, preprocessing: Preprocessing) -> int:
        """About the most inputs that a column with this profile can get."""

    @classmethod
    @abstractmethod
    def fit(cls, column: TrainingColumn, options: FitOptions) -> Sequence[Self]:
        """One encoding for the column, or one for each number that is derived from it."""

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def inputs(self) -> list[Input]: ...

    @abstractmethod
    def example(self, schema: ColumnSchema) -> Any:
        """A typical cell for a request, as JSON. Whoever may predict can read it."""

    @abstractmethod
    def check(self, schema: ColumnSchema) -> bool:
        """Whether an encoding from an uploaded model could have been fitted on such a column."""

    @abstractmethod
    def missing_inputs(self) -> list[float]:
        """The unscaled inputs that stand for a missing value."""

    @abstractmethod
    def sample_inputs(self, random: np.random.Generator, reach: Array) -> Array:
        """Unscaled inputs, [rows, width]. `reach`, [rows, 1], runs from 0 for a typical value to 1 for an extreme."""

    def scalars(self, values: Values) -> Values | None:
        """One number or category for each row, as a tree would split on; None if a row has many."""
        return None

    def is_quantity(self, schema: ColumnSchema) -> bool:
        """Whether its scalars could be a term of a total."""
        return False

    def rebinned(self, scalars: Array, bins: int, edges: Sequence[float]) -> Self:
        """If it has bins: with about this many, and with these edges too."""
        return self

    def feature_type(self, schema: ColumnSchema) -> ColumnType:
        """What users are told that the model takes the column for."""
        return schema.type

    def warnings(self) -> list[Notice]:
        """What a job should say about it."""
        return []

    @property
    def networks(self) -> Sequence[Network]:
        """The pretrained networks among its fields."""
        return ()

    @property
    def attachments(self) -> Sequence[Attachment]:
        """All the attachments among its fields, for the model's archive."""
        return [one for network in self.networks for one in network.attachments]

    @property
    def reference_level(self) -> Label | None:
        """The level that coefficients are measured against."""
        return None

    @property
    def replaces_intercept(self) -> bool:
        """Whether its inputs always add up to 1."""
        return False

    @property
    def nonlinearity(self) -> str | None:
        """Why it cannot be folded into a first layer's weights, to follow the words "this model"."""
        return None

    @property
    def byte_scaling(self) -> tuple[float, float] | None:
        """The centre and the factor, if all inputs share them, so that a trainer can keep bytes as bytes."""
        return None


@dataclass(frozen=True, slots=True)
class Rows:
    x: Array  # [rows, inputs], C order; float32 for gradient training, float64 for an exact fit
    # By head. values, exp: [rows, outputs]. sigmoid: [rows, 1] of 0 and 1. Both in x's dtype. softmax: int32 [rows].
    y: Array
    # [rows] in x's dtype, positive, with a mean of 1 over the whole part. A batch's loss is mean(weight * loss).
    weight: Array | None = None
    # Only the kernel takes pictures as they are stored. Then x is uint8, and an input is (x - centre) * factor.
    scaling: tuple[float, float] | None = None

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: slice | Array) -> "Rows":
        return Rows(self.x[rows], self.y[rows], None if self.weight is None else self.weight[rows], self.scaling)

    def inputs(self, which: slice | Array) -> Array:
        x = self.x[which]
        return x if self.scaling is None else ((x - self.scaling[0]) * self.scaling[1]).astype(np.float32)
