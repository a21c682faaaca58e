"""What each feature was like in training, and whether a batch of rows has plainly come in other units.

Columns are compared by their magnitudes: the absolute values that are not zero, since a change of unit multiplies
these and leaves zeros alone. An array's magnitude is that of its largest element.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import ConfigDict, Field

from fitd.columns import Array, Columns, missing_rows, numbers, peaks
from fitd.encoding.base import Encoding, RowSample, UnusualInputs
from fitd.model.distribution import Distribution, RowChoice, measured, of_column, of_numbers
from fitd.sampling.rows import FeatureReader, Labelled
from fitd.specs.base import Schema
from fitd.specs.dataset import ColumnSchema
from fitd.specs.watching import Measure

FEWEST_ROWS = 10  # Fewer numbers say nothing of their unit.
_OF_ARRAYS: tuple[Measure, ...] = ("mean", "deviation")
_DECILES = np.arange(1, 10) / 10


class Magnitudes(Schema):
    model_config = ConfigDict(allow_inf_nan=False)

    least: float
    deciles: list[float] = Field(min_length=9, max_length=9)
    greatest: float
    whole: bool
    zeros: float  # their share of the values


class TrainedColumn(Schema):
    """A feature in the rows that a job used. It is stored in the model."""

    model_config = ConfigDict(allow_inf_nan=False)

    has_gaps: bool
    is_mostly_empty: bool
    typical: float | None = None  # of numbers and dates: the median, rounded unless many rows have it
    magnitudes: Magnitudes | None = None  # of quantities and arrays
    distributions: list[Distribution] = Field(default_factory=list)  # for drift


def describe(
    reader: FeatureReader, rows: Labelled, encodings: Mapping[str, Encoding], choice: RowChoice
) -> dict[str, TrainedColumn]:
    described, chosen = {}, rows.positions[choice.wanted]
    for schema, values in reader.features(arrays=False):
        encoding, missing = encodings[schema.name], missing_rows(values)[rows.positions]
        described[schema.name] = column = TrainedColumn(has_gaps=missing.any(), is_mostly_empty=missing.mean() > 0.5)
        column.distributions = of_column(values[chosen], encoding.feature_type(schema), choice)
        if encoding.feature_type(schema) in ("number", "datetime") and not missing.all():
            known = np.sort(numbers(values)[rows.positions[~missing]])
            column.typical = _typical(known, 86_400 if schema.type == "datetime" else 1)
            column.magnitudes = _magnitudes(known) if encoding.is_quantity(schema) else None
    for schema in filter(lambda one: one.shape, reader.schemas):
        parts, measures, has_gaps, done = [], [], False, 0
        for chunk in reader.chunks(rows.positions, 256, schema):
            parts.append(peaks(arrays := numbers(chunk[schema.name])))
            has_gaps = has_gaps or (arrays.dtype.kind == "f" and bool(np.isnan(arrays).any()))
            start, stop = choice.wanted.searchsorted([done, done + len(arrays)])
            measures.append([measured(one, arrays[choice.wanted[start:stop] - done]) for one in _OF_ARRAYS])
            done += len(arrays)
        found = np.concatenate(parts)
        described[schema.name] = TrainedColumn(
            has_gaps=has_gaps,
            is_mostly_empty=np.isnan(found).mean() > 0.5,
            magnitudes=_magnitudes(found),
            distributions=[of_numbers(*pair, choice) for pair in zip(_OF_ARRAYS, np.hstack(measures), strict=True)],
        )
    return described


def _typical(ascending: Array, unit: int) -> float:
    """The median is one row's value, so unless it is common it is rounded to about a tenth of the spread."""
    low, middle, high = (float(ascending[len(ascending) * tenths // 10]) for tenths in (1, 5, 9))
    spread = high / 10 - low / 10 or abs(middle) / 10
    if np.count_nonzero(ascending == middle) >= Encoding.EXAMPLE_ROWS or not spread / unit:
        return middle
    digits = -math.floor(math.log10(spread / unit))
    return float(round(middle / unit, digits if unit == 1 else min(digits, 0)) * unit)


def _magnitudes(values: Array) -> Magnitudes | None:
    sizes = np.sort(np.abs(values))
    sizes = sizes[sizes > 0]
    if len(sizes) < FEWEST_ROWS:
        return None
    return Magnitudes(
        least=sizes[0],
        deciles=sizes[(_DECILES * len(sizes)).astype(int)].tolist(),
        greatest=sizes[-1],
        whole=bool((sizes == np.floor(sizes)).all()),
        zeros=float(np.mean(values == 0)),
    )


class ShiftCheck:
    def __init__(self, schemas: Sequence[ColumnSchema], trained: Mapping[str, TrainedColumn]) -> None:
        self._trained = {name: one.magnitudes for name, one in trained.items() if one.magnitudes}
        self._names = list(self._trained)
        self._medians = np.array([one.deciles[4] for one in self._trained.values()])
        self._whites = {one.name: one.reading.white for one in schemas if one.reading.white and one.name in self._names}

    def in_batch(self, columns: Columns, unusual: UnusualInputs) -> None:
        """Judges these rows together with all that `unusual` has seen."""
        if not self._names:
            return
        sample = unusual.sample = unusual.sample or RowSample(self._names)
        sample.add(columns)
        if sample.values.shape[1] < FEWEST_ROWS:
            self.in_each_row(columns, unusual)
            return
        sizes = np.sort(np.where(sample.values == 0, np.nan, np.abs(sample.values)))  # NaN sorts last.
        counts = np.count_nonzero(~np.isnan(sizes), axis=1)
        medians = np.nan_to_num(sizes[np.arange(len(sizes)), counts // 2])
        moved = np.flatnonzero((medians > self._medians * 1.5) | (medians < self._medians / 1.5)).tolist()
        found = {
            at: _compare(self._trained[self._names[at]], sample.values[at], sizes[at, : counts[at]]) for at in moved
        }
        # A unit changes in one column, whereas the smallest or largest cases are extreme in several.
        named = ("new values",) if "tail" in found.values() else ("new values", "same shape")
        unusual.shifted = {self._names[at]: (medians[at], self._medians[at]) for at in moved if found[at] in named}

    def in_each_row(self, columns: Columns, unusual: UnusualInputs) -> None:
        """One picture has enough pixels to show whether they run to 1 or to 255."""
        for name, white in self._whites.items():
            pictures = numbers(columns[name])
            for row in range(len(pictures)):
                peak = (pixels := pictures[row]).item(pixels.argmax())  # faster than `max`
                if 0 < peak <= 1 if white == 255 else peak > 16:
                    unusual.shifted[name] = peak, self._trained[name].deciles[4]


def _compare(trained: Magnitudes, values: Array, sizes: Array) -> Literal["new values", "same shape", "tail"] | None:
    """For a column whose median has moved. `values` are in the request's order, and `sizes` are their magnitudes.

    "new values": training had none like these. "same shape": it had, at one end of its range, and these look like
    all of its values on another scale. "tail": they lie at one end and look like just that.
    """
    if len(sizes) < FEWEST_ROWS:
        stayed_off_zero = not trained.zeros and trained.least > trained.deciles[4] / 10
        return "new values" if stayed_off_zero and np.count_nonzero(values == 0) >= FEWEST_ROWS else None
    now, then = sizes[(_DECILES * len(sizes)).astype(int)], np.array(trained.deciles)
    ratio = then.sum() / now.sum()
    rescaled, factor = now * ratio, max(ratio, 1 / ratio)
    if not trained.least / 2 <= now[4] <= trained.greatest * 2:
        return "new values"
    if not trained.least <= now[4] <= trained.greatest:
        # A count of days that has only moved on is narrow for its size.
        return "new values" if np.ptp(rescaled) >= np.ptp(then) / 2 else None
    are_new = (sizes < trained.least) | (sizes > trained.greatest) | (trained.whole & (sizes != np.floor(sizes)))
    if factor >= 4 and are_new.mean() > 0.2:
        return "new values"
    if now[-1] >= then[2] and now[0] <= then[-3]:
        return None
    steps = np.diff(values[~np.isnan(values)])
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    misfit = np.abs(rescaled - then).sum() / max(np.abs(then - then[4]).sum(), then.sum() / 10)
    return "same shape" if factor >= 6 and misfit < 0.5 and not is_sorted else "tail"
