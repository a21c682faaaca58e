"""Columns to a matrix of inputs: the one encoder of training, prediction and export."""

from itertools import accumulate

import numpy as np
from numpy.typing import DTypeLike

from fitd.columns import Array, Coded, Columns, coded, numbers
from fitd.encoding.calendar import date_part
from fitd.encoding.features import Category, Elements, Encoding, Number, width
from fitd.encoding.rows import Input
from fitd.specs.base import Label

MOST_UNSEEN = 6  # noted for each column
_REFERENCE, _UNKNOWN = -1, -2  # in place of an input's position


class Surprises:
    """Values unlike any in the training rows, by column."""

    def __init__(self) -> None:
        self.unseen: dict[str, dict[Label, None]] = {}  # ordered sets
        self.far_out: dict[str, float] = {}  # the first such number


class Encoder:
    """Works on all the number columns at once, since a request of one row pays for each NumPy call."""

    def __init__(self, encodings: list[Encoding], clip: float | None) -> None:
        self.encodings, self.clip = encodings, clip
        *starts, self.width = accumulate(map(width, encodings), initial=0)
        placed = list(zip(starts, encodings, strict=True))
        self.spans: dict[str, slice] = {}  # each feature's inputs
        for start, one in placed:
            self.spans[one.name] = slice(self.spans.get(one.name, slice(start, None)).start, start + width(one))
        self._numbers = _Numbers([(start, one) for start, one in placed if isinstance(one, Number)], clip)
        self._categories = [_OneHot(start, one) for start, one in placed if isinstance(one, Category)]
        self._arrays = [_Flattened(start, one, clip) for start, one in placed if isinstance(one, Elements)]

    def inputs(self) -> list[Input]:
        return [one for encoding in self.encodings for one in encoding.inputs()]

    def encode(self, columns: Columns, dtype: DTypeLike, surprises: Surprises | None = None) -> Array:
        """[rows, width]. Scaling is done in float64 whatever the dtype, so large offsets survive."""
        x = np.zeros((len(columns[self.encodings[0].name]), self.width), dtype)
        self._numbers.write(columns, x, surprises)
        if self._categories:
            _write_categories(self._categories, columns, x, surprises)
        for array in self._arrays:
            array.write(columns, x, surprises)
        return x


def _soften(scaled: Array, clip: float | None) -> Array:
    if clip is None:
        return scaled
    softened: Array = scaled * clip / np.hypot(scaled, clip)
    return softened


def _positions(indexes: list[int]) -> slice | Array:
    """A slice where one will do, as it is written several times faster."""
    if indexes and indexes[-1] - indexes[0] == len(indexes) - 1:
        return slice(indexes[0], indexes[-1] + 1)
    return np.array(indexes, dtype=np.intp)


def _usual_range(encoding: Number | Elements) -> tuple[float, float]:
    """The training range, widened by itself on both sides."""
    span = encoding.high - encoding.low
    if isinstance(encoding, Number) and encoding.part not in (None, "days"):
        span = np.inf
    return encoding.low - span, encoding.high + span


class _Numbers:
    def __init__(self, placed: list[tuple[int, Number]], clip: float | None) -> None:
        self.sources, self.clip = [(one.name, one.part) for _, one in placed], clip
        figures = [(one.fill, one.centre, one.scale, *_usual_range(one)) for _, one in placed]
        self.fill, self.centre, self.scale, self.low, self.high = np.reshape(figures, (-1, 5)).T.copy()
        self.positions = _positions([start for start, _ in placed])

        self.bin_sources = np.repeat(np.arange(len(placed)), [one.bins for _, one in placed])
        self.bin_positions = _positions([start + 1 + index for start, one in placed for index in range(one.bins)])
        self.bin_starts = np.array([edge for _, one in placed for edge in one.edges[:-1]])
        self.bin_widths = np.array([edge for _, one in placed for edge in one.edges[1:]]) - self.bin_starts

        self.flag_sources = np.flatnonzero([one.flag for _, one in placed])
        self.flag_positions = _positions([start + 1 + one.bins for start, one in placed if one.flag])

    def write(self, columns: Columns, x: Array, surprises: Surprises | None) -> None:
        if not self.sources:
            return
        raw = np.array(  # [rows, numbers]
            [date_part(numbers(columns[name]), part) if part else columns[name] for name, part in self.sources]
        ).T
        missing = np.isnan(raw)
        if np.count_nonzero(missing):
            raw = np.where(missing, self.fill, raw)
            x[:, self.flag_positions] = missing[:, self.flag_sources]
        if surprises is not None and np.count_nonzero(far := (raw < self.low) | (raw > self.high)):
            for index in np.flatnonzero(far.any(axis=0)):
                name = self.sources[index][0]
                surprises.far_out.setdefault(name, float(numbers(columns[name])[far[:, index].argmax()]))
        scaled = raw - self.centre
        scaled /= self.scale
        x[:, self.positions] = _soften(scaled, self.clip)
        if len(self.bin_sources):
            climbed = raw[:, self.bin_sources]
            climbed -= self.bin_starts
            climbed /= self.bin_widths
            x[:, self.bin_positions] = np.minimum(np.maximum(climbed, 0, out=climbed), 1, out=climbed)


class _Flattened:
    def __init__(self, start: int, encoding: Elements, clip: float | None) -> None:
        self.name, self.clip, self.span = encoding.name, clip, slice(start, start + width(encoding))
        self.fill, self.centre, self.scale = map(np.array, (encoding.fill, encoding.centre, encoding.scale))
        self.low, self.high = _usual_range(encoding)

    def write(self, columns: Columns, x: Array, surprises: Surprises | None) -> None:
        raw = numbers(columns[self.name]).reshape(len(x), self.span.stop - self.span.start)
        if raw.dtype.kind == "f" and (missing := np.isnan(raw)).any():
            raw = np.where(missing, self.fill, raw)
        if surprises is not None and (far := (raw < self.low) | (raw > self.high)).any():
            surprises.far_out.setdefault(self.name, float(raw[far][0]))
        scaled = raw - self.centre
        scaled /= self.scale
        x[:, self.span] = _soften(scaled, self.clip)


class _OneHot:
    def __init__(self, start: int, encoding: Category) -> None:
        self.name, self.shares = encoding.name, np.array(encoding.shares)
        self.span = slice(start, start + width(encoding))
        first = start - encoding.reference
        self.positions = {level: first + index for index, level in enumerate(encoding.levels)}
        if encoding.reference:
            self.positions[encoding.levels[0]] = _REFERENCE
        self.other = first + len(encoding.levels) if encoding.pooled else _UNKNOWN
        self.missing = self.span.stop - 1 if encoding.missing else _UNKNOWN

    def locate(self, column: Coded, surprises: Surprises | None) -> Array:
        """Each row's input."""
        found = [self.positions.get(level, self.other) for level in column.levels]
        if surprises is not None and self.other in found:
            present = (column.levels[code] for code in np.unique(column.codes) if code >= 0)
            if unseen := [level for level in present if level not in self.positions]:
                noted = surprises.unseen.setdefault(self.name, {})
                noted.update(dict.fromkeys(unseen[: MOST_UNSEEN - len(noted)]))
        found.append(self.missing)  # where code -1 lands
        located: Array = np.array(found).take(column.codes)
        return located


def _write_categories(categories: list[_OneHot], columns: Columns, x: Array, surprises: Surprises | None) -> None:
    positions = np.array([one.locate(coded(columns[one.name]), surprises) for one in categories])  # [columns, rows]
    known = positions >= 0
    x[known.nonzero()[1], positions[known]] = 1
    if (unknown := positions == _UNKNOWN).any():
        for category, rows in zip(categories, unknown, strict=True):
            x[rows, category.span] = category.shares
