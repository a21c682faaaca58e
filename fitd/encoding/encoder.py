"""The kinds of column, and the one encoder of training, prediction and export."""

from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

import numpy as np
from numpy.typing import DTypeLike

from fitd.columns import Array, Columns
from fitd.encoding.array import FlatArray
from fitd.encoding.base import Encoding, Input, UnusualInputs
from fitd.encoding.category import Category
from fitd.encoding.date import DatePart
from fitd.encoding.effects import LevelEffects
from fitd.encoding.number import Number
from fitd.encoding.onnx_graph import Graph, OnnxValue
from fitd.encoding.picture.encoding import Picture
from fitd.encoding.text.encoding import Text
from fitd.specs.dataset import ColumnSchema
from fitd.specs.job import JobSpec

AnyEncoding = Text | Picture | Category | FlatArray | DatePart | Number | LevelEffects  # A new kind is registered here.
ENCODINGS: tuple[type[Encoding], ...] = get_args(AnyEncoding)

_CHUNK_CELLS = 2**19


def encoding_of(schema: ColumnSchema, spec: JobSpec) -> type[Encoding]:
    return next(kind for kind in ENCODINGS if kind.takes(schema, spec))


def chunk_rows(width: int) -> int:
    """How many rows of this width to work on at once: enough to hide Python's overhead, few enough for the cache."""
    return max(256, _CHUNK_CELLS // width)


class Encoder:
    def __init__(self, encodings: Sequence[Encoding], clip: float | None) -> None:
        self.encodings, self.clip, self.width = encodings, clip, 0
        self.spans: dict[str, slice] = {}  # each feature's inputs
        self.features: dict[str, Encoding] = {}  # each feature's first encoding, which speaks for the column
        by_writer = defaultdict(list)
        for one in encodings:
            by_writer[one.writer].append((start := self.width, one))
            self.width += one.width
            self.spans[one.name] = slice(self.spans.get(one.name, slice(start, None)).start, self.width)
            self.features.setdefault(one.name, one)
        self.networks = [network for one in encodings for network in one.networks]
        self.attachments = {held.sha256: held for one in encodings for held in one.attachments}
        self._writers = [writer(placed, clip) for writer, placed in by_writer.items()]

    def inputs(self) -> list[Input]:
        return [one for encoding in self.encodings for one in encoding.inputs()]

    def encode(self, columns: Columns, dtype: DTypeLike, unusual: UnusualInputs | None = None) -> Array:
        """[rows, width]. Scaling is done in float64 whatever the dtype, so large offsets survive."""
        x = np.zeros((len(columns[self.encodings[0].name]), self.width), dtype)
        for writer in self._writers:
            writer.write(columns, x, unusual)
        return x

    def to_onnx(self, graph: Graph, schemas: Sequence[ColumnSchema]) -> OnnxValue:
        """float64 [rows, width], from one input of the graph for each feature."""
        by_name = {schema.name: schema for schema in schemas}
        blocks = [block for writer in self._writers for block in writer.to_onnx(graph, by_name)]
        order = np.argsort([position for _, positions in blocks for position in positions])
        return graph.side_by_side([block for block, _ in blocks]).columns(order)
