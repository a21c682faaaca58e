"""Split conformal prediction: an interval as wide as the errors on unseen rows that got a similar prediction.

Errors are first divided by their typical size at their prediction, which a few hundred rows can show. Where there are
more, each stretch of the predictions also takes its quantile from its own rows, since errors differ in shape too.
"""

import math
from typing import Self

import numpy as np

from fitd.columns import Array
from fitd.errors import InvalidInput
from fitd.specs.base import Schema

_MOST_ERRORS = 5_000
_ROWS_FOR_SIZES = 1_500  # With fewer held-out rows, training rows help to show how errors vary, but not their size.
_KNOT_ROWS, _MOST_KNOTS = 100, 20
_NEIGHBOURS, _LEAST_BEYOND = 500, 10  # the rows that a quantile is taken from, and how many of them should exceed it


class Spread(Schema):
    """How one target's errors vary with the prediction: figures at some knots, with straight lines between."""

    knots: list[float]  # ascending predictions
    sizes: list[float]  # the mean absolute error
    zeros: list[float] | None  # the share of actual values that are 0; None if some are negative
    places: list[int]  # the rows of the calibration that have a lower prediction

    @classmethod
    def of(cls, predicted: Array, actual: Array, held_out: Array, *, is_amount: bool) -> Self:
        """`held_out` holds the predictions of the calibration's rows, ascending."""
        order = np.argsort(predicted, kind="stable")
        predicted, actual = predicted[order], actual[order]
        count = min(max(len(predicted) // _KNOT_ROWS, 1), _MOST_KNOTS)
        starts = np.arange(count) * len(predicted) // count
        starts = np.unique(predicted.searchsorted(predicted[starts]))  # Equal predictions stay together.
        sums = np.add.reduceat([predicted, abs(actual - predicted), actual == 0, np.ones(len(order))], starts, axis=1)
        knots, sizes, zeros = (sums[:3] / sums[3]).tolist()
        least = 1e-6 * max(sizes) or 1e-300
        sizes = [max(one, least) for one in sizes]
        if len(knots) > 1:  # Errors that grow with the prediction go on doing so beyond the outer knots.
            low, far, step = float(predicted[0]), 100 * (knots[-1] - knots[0]), min(2, len(knots) - 1)
            lowest = max(sizes[0] - _slope(knots, sizes, 0, step) * (knots[0] - low), sizes[0] / 4)
            highest = sizes[-1] + _slope(knots, sizes, -1, -1 - step) * far
            knots, sizes = [min(low, knots[0]), *knots, knots[-1] + far], [lowest, *sizes, highest]
            zeros = [zeros[0], *zeros, zeros[-1]]
        places = held_out.searchsorted(knots).tolist()
        return cls(knots=knots, sizes=sizes, zeros=zeros if is_amount else None, places=places)

    def check(self) -> bool:
        """Whether one from an uploaded model could have been fitted."""
        count, zeros = len(self.knots), self.knots if self.zeros is None else self.zeros
        return (
            0 < count == len(self.sizes) == len(self.places) == len(zeros) <= _MOST_KNOTS + 2
            and all(map(math.isfinite, [*self.knots, *self.sizes, *zeros]))
            and min(self.sizes) > 0
            and self.knots == sorted(self.knots)
            and all(0 <= place <= _MOST_ERRORS for place in self.places)
        )

    def half_widths(self, errors: Array, level: float) -> Array:
        """At each knot. `errors` is this target's column of the calibration."""
        _rank(len(errors), level)  # for its refusals
        rows = min(len(errors), max(_NEIGHBOURS, math.ceil(_LEAST_BEYOND / (1 - level))))
        starts = np.clip(np.array(self.places) - rows // 2, 0, len(errors) - rows)
        near = errors[starts[:, None] + np.arange(rows)]
        # An interval that starts at 0 can miss only what lies above it.
        misses = np.where(self._starts_at_zero(np.array(self.knots), level)[:, None], near.clip(0), np.abs(near))
        widths: Array = np.sort(misses)[:, _rank(rows, level) - 1] * self.sizes
        return widths

    def bounds(self, predicted: Array, half_widths: Array, level: float) -> tuple[Array, Array]:
        margin = np.interp(predicted, self.knots, half_widths)
        lower = predicted - margin
        if self.zeros is not None:
            reaches_zero = (lower < 0) | self._starts_at_zero(predicted, level)
            lower[reaches_zero & (predicted >= 0)] = 0
        return lower, predicted + margin

    def _starts_at_zero(self, predicted: Array, level: float) -> Array:
        """Where zeros are too common to be left out."""
        return np.interp(predicted, self.knots, self.zeros or np.zeros(len(self.knots))) > (1 - level) / 2


def _slope(knots: list[float], sizes: list[float], end: int, inner: int) -> float:
    """Of the sizes at one end: from level, up to proportional to the prediction."""
    slope = (sizes[end] - sizes[inner]) / (knots[end] - knots[inner] or math.inf)
    return max(0.0, min(slope, sizes[end] / knots[end] if knots[end] > 0 else math.inf))


def calibrate(held_out: tuple[Array, Array], train: tuple[Array, Array]) -> tuple[list[Spread] | None, Array]:
    """From (predicted, actual) pairs, all [rows, targets]: each target's spread, and the calibration.

    That holds the held-out errors, as multiples of their typical size and in the order of their predictions.
    """
    is_amount = np.minimum(train[1].min(axis=0), held_out[1].min(axis=0, initial=0)) >= 0
    held_out = _sample(held_out, _MOST_ERRORS)
    train = _sample(train, _MOST_ERRORS * (len(held_out[0]) < _ROWS_FOR_SIZES))
    if not len(held_out[0]):
        return None, held_out[0]
    spreads, calibration = [], np.empty(held_out[0].shape)
    for at in range(len(is_amount)):
        order = np.argsort(held_out[0][:, at], kind="stable")
        predicted, actual = held_out[0][order, at], held_out[1][order, at]
        pooled = np.append(predicted, train[0][:, at]), np.append(actual, train[1][:, at])
        spreads.append(spread := Spread.of(*pooled, predicted, is_amount=bool(is_amount[at])))
        calibration[:, at] = (actual - predicted) / np.interp(predicted, spread.knots, spread.sizes)
    return spreads, calibration


def _sample(pairs: tuple[Array, Array], most: int) -> tuple[Array, Array]:
    rows = np.flatnonzero((np.abs(pairs[0]) < 1e300).all(axis=1))  # Absurd inputs can overflow.
    if len(rows) > most:
        rows = np.random.default_rng(0).choice(rows, most, replace=False)
    return pairs[0][rows], pairs[1][rows]


def half_width(calibration: Array, level: float) -> Array:
    """For each target of a model without spreads, as in format 1. Its calibration holds sorted sizes of errors."""
    width: Array = calibration[_rank(len(calibration), level) - 1]
    return width


def _rank(rows: int, level: float) -> int:
    """Of the error, counted from 1, that a new row stays within with this probability."""
    if not 0 < level < 1:
        raise InvalidInput(f"interval must lie between 0 and 1, like 0.9, not {level}.", loc=["interval"])
    rank = max(1, math.ceil(round((rows + 1) * level, 9)))
    if rank > rows:
        raise InvalidInput(
            f"An interval of {level} needs {math.ceil(round(level / (1 - level), 9)):,} held-out rows and this model "
            f"has {rows:,}; ask for less, or train with a larger split.test.",
            loc=["interval"],
        )
    return rank
