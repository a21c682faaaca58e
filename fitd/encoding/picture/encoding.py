"""The `Encoding` of pictures that are not taken as raw pixels."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from safetensors import numpy as safetensors

from fitd.columns import Array, Columns, missing_rows, numbers
from fitd.data import limits
from fitd.data.parsing.pictures import Layout, layout_of
from fitd.encoding.base import FitOptions, OnnxBlock, TrainingColumn, UnusualInputs, Writer
from fitd.encoding.onnx_graph import Graph
from fitd.encoding.picture import features, learning
from fitd.encoding.supervised.folds import labels_of
from fitd.encoding.supervised.scores import Scores
from fitd.errors import InvalidInput, JobFailure, quoted
from fitd.pretrained.attachment import Attachment
from fitd.pretrained.network import Network
from fitd.specs.dataset import ColumnSchema
from fitd.specs.job import JobSpec

LEAST_SIDE = 8
MOST_LEARNED_ROWS = 25_000  # Their features are held in memory, so the head learns from a sample of more.
_ROWS_AT_ONCE = 256
_GREY_DOT = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGM4AAAAwgDBUl5XUQAAAABJRU5ErkJggg=="
)


class _PictureWriter:
    def __init__(self, placed: Sequence[tuple[int, "Picture"]], clip: float | None) -> None:
        self.placed = placed

    def write(self, columns: Columns, x: Array, unusual: UnusualInputs | None) -> None:
        for start, one in self.placed:
            pictures = numbers(columns[one.name])
            for at in range(0, len(x), _ROWS_AT_ONCE):
                x[at : at + _ROWS_AT_ONCE, start : start + one.width] = one.scores(pictures[at : at + _ROWS_AT_ONCE])
            if unusual is not None and not _are_whole(pictures).all():
                unusual.missing.add(one.name)

    def to_onnx(self, graph: Graph, schemas: Mapping[str, ColumnSchema]) -> Iterator[OnnxBlock]:
        message = (
            f"This model resizes and summarises each picture of {quoted(self.placed[0][1].name)} in ways that one ONNX "
            'graph would not match; export it with format=fitd, or train with model.type "cnn" or '
            'preprocessing.pictures "pixels".'
        )
        raise InvalidInput(message, code="not_exportable", loc=["format"])


def _are_whole(pictures: Array) -> Array:
    return ~missing_rows(pictures) if pictures.dtype.kind == "f" else np.ones(len(pictures), bool)


def _features(pictures: Array, layout: Layout, white: float, network: Network | None) -> Array:
    """Of the pictures that have no gap."""

    def as_bytes(picture: Array) -> Array:
        if picture.dtype != np.uint8 or white != 255:
            picture = np.rint(picture * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
        if layout.is_grey:
            return picture.reshape(layout.height, layout.width)
        return picture.transpose(1, 2, 0) if layout.channels_first else picture

    return features.features([as_bytes(pictures[row]) for row in np.flatnonzero(_are_whole(pictures))], network)


class Picture(Scores):
    writer: ClassVar[type[Writer]] = _PictureWriter
    work_per_row = 5_000_000_000

    kind: Literal["picture"] = "picture"
    layout: Layout
    white: float = Field(gt=0, le=255)
    head: Attachment  # safetensors: "weight", [features, outputs]; "bias"; and "missing", the scores of a gap

    @staticmethod
    def suits(schema: ColumnSchema) -> bool:
        layout = layout_of(schema)
        return layout is not None and min(layout.height, layout.width) >= LEAST_SIDE

    @classmethod
    def takes(cls, schema: ColumnSchema, spec: JobSpec) -> bool:
        return spec.preprocessing.embeds_pictures and cls.suits(schema)

    @classmethod
    def fit(cls, column: TrainingColumn, options: FitOptions) -> list[Self]:
        assert column.schema is not None
        assert options.encoders is not None
        layout, white, rows = layout_of(column.schema), column.schema.reading.white or 255, len(column.rows)
        assert layout is not None
        network = options.encoders.get("picture", required=options.preprocessing.pictures == "pretrained")
        learns = np.random.default_rng(0).permutation(rows) < MOST_LEARNED_ROWS
        x, done, filled = np.empty((learns.sum(), features.width(network)), np.float32), 0, 0
        for pictures in map(numbers, column.chunks(_ROWS_AT_ONCE)):
            options.cores.poll()
            taken = learns[done : (done := done + len(pictures))]
            taken &= _are_whole(pictures)
            x[filled : (filled := filled + taken.sum())] = _features(pictures[taken], layout, white, network)
        if not filled:
            raise JobFailure(f"No training row has a whole picture in {quoted(column.name)}.", code="no_inputs")
        labels, fold = labels_of(column.target)[learns], column.target.fold[learns]
        head, scores = learning.learn(x[:filled], features.spans(network), labels, fold, options.cores)
        tensors = {"weight": head.weight, "bias": head.bias, "missing": scores.mean(axis=0)}
        stored = safetensors.save({name: np.ascontiguousarray(one, np.float32) for name, one in tensors.items()})
        encoding = cls(
            name=column.name,
            layout=layout,
            white=white,
            outputs=labels.outputs,
            head=Attachment.of(stored),
            network=network,
        )
        inputs = np.empty((rows, labels.outputs), np.float32)
        if not learns.all():
            inputs = np.concatenate([encoding.scores(numbers(one)) for one in column.chunks(_ROWS_AT_ONCE)])
        inputs[learns] = scores
        column.held_out(encoding, inputs)
        return [encoding]

    @cached_property
    def _tensors(self) -> dict[str, Array]:
        return safetensors.load(self.head.content)

    def scores(self, pictures: Array) -> Array:
        """[pictures, outputs]. No bit of a picture's scores depends on the other pictures."""
        tensors, x = self._tensors, _features(pictures, self.layout, self.white, self.network)
        scores = np.tile(tensors["missing"], (len(pictures), 1))
        scores[_are_whole(pictures)] = (x[:, None] @ tensors["weight"])[:, 0] + tensors["bias"]
        return scores

    @property
    def attachments(self) -> list[Attachment]:
        return [self.head, *super().attachments]

    @property
    def nonlinearity(self) -> str:
        return f"does not take {quoted(self.name)} as raw pixels"

    def example(self, schema: ColumnSchema) -> str:
        return _GREY_DOT

    def check(self, schema: ColumnSchema) -> bool:
        scores = (self.outputs,)
        shapes = {"weight": (features.width(self.network), self.outputs), "bias": scores, "missing": scores}
        return (
            self.suits(schema)
            and math.prod(schema.shape or ()) <= limits.ROW_BYTES
            and (self.layout, self.white) == (layout_of(schema), schema.reading.white)
            and shapes == {name: one.shape for name, one in self._tensors.items()}
            and all(np.isfinite(one).all() for one in self._tensors.values())
            and all(one.check(features.as_seen(np.zeros(self.layout[:2], np.uint8))) for one in self.networks)
        )

    def missing_inputs(self) -> list[float]:
        return [float(score) for score in self._tensors["missing"]]
