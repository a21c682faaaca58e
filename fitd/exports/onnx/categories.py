"""A column of strings to its one-hot inputs."""

import math
import unicodedata
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from fitd.data.parsing.values import CODED_TYPES, CellReader, as_text, as_value, as_written
from fitd.data.parsing.words import MISSING_CATEGORIES, Unreadable
from fitd.encoding.features import Category, width
from fitd.exports.onnx.graph import ML, Tensor
from fitd.specs.base import Label
from fitd.specs.dataset import ColumnSchema

_UNKNOWN = -2  # in place of an input's position, where the reference level has -1


def one_hot(column: Tensor, encoding: Category, schema: ColumnSchema) -> Tensor:
    """float64 [rows, inputs]."""
    inputs = width(encoding)
    other = len(encoding.levels) - encoding.reference if encoding.pooled else _UNKNOWN
    missing = inputs - 1 if encoding.missing else _UNKNOWN
    positions: dict[Label | None, int] = {level: at for at, level in enumerate(encoding.levels, -encoding.reference)}
    positions[None] = missing
    known = {text: positions[level] for text, level in _readings(encoding, schema) if level in positions}
    known.setdefault("None", missing)  # what ONNX Runtime makes of Python's None
    position = column.apply(
        "LabelEncoder", domain=ML, keys_strings=list(known), values_int64s=list(known.values()), default_int64=other
    ).reshape(1)
    hot = position.apply("Equal", np.arange(inputs, dtype=np.int64)).cast(np.float64)
    return hot + position.apply("Equal", _UNKNOWN).cast(np.float64) * np.array(encoding.shares, np.float64)


def _readings(encoding: Category, schema: ColumnSchema) -> Iterator[tuple[str, Label | None]]:
    """A graph can look text up but not parse it, so the service's parser reads the likely spellings beforehand."""
    reader = CellReader(schema)
    texts = [text for level in encoding.levels for text in _spellings(schema, level)]
    for text in dict.fromkeys(["", *MISSING_CATEGORIES, *(schema.reading.missing or ()), *texts]):
        for padded in (text, f" {text}", f"{text} "):
            with suppress(Unreadable):
                if schema.type in CODED_TYPES:
                    yield padded, reader.level(padded)
                else:
                    yield padded, None if math.isnan(number := reader.number(padded)) else number


def _spellings(schema: ColumnSchema, level: Label) -> list[str]:
    if isinstance(level, str):
        return [level, unicodedata.normalize("NFD", level), level.lstrip("0") or "0"]
    value = as_value(schema, level)
    return [as_text(value), str(value), str(level), str(float(level)), as_written(schema, value)]
