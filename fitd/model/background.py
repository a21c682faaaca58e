"""A few made-up rows that stand for the training rows when a prediction is explained. None of them is anybody's.

Each feature is sorted and cut into equally large groups, which give one value each. The values of different features
are paired so that they correlate about as they did in training. Pictures and other arrays get their mean encoding.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy.special import betaincinv

from fitd.columns import Array, take
from fitd.encoding.base import Encoding
from fitd.encoding.category import Category
from fitd.encoding.date import DatePart
from fitd.encoding.encoder import Encoder
from fitd.encoding.number import Scalar
from fitd.specs.dataset import ColumnSchema

if TYPE_CHECKING:
    from fitd.model.trained import TrainedModel

MOST_ROWS = 32
_FEWEST_ROWS = 4
_MOST_CELLS = 640  # rows × features, to which the work of an explanation is proportional
_MOST_INPUTS = 2**21  # rows × inputs
GROUPED_ROWS = 2_048
_PAIRINGS = 16
_TENSORS = ("mean", "inputs", "varied")


def row_count_for(encoder: Encoder) -> int:
    """How many rows a background has at most. A very wide table gets its mean alone."""
    features = len(encoder.spans)
    if features > _MOST_CELLS:
        return 1
    affordable = min(_MOST_CELLS // features, _MOST_INPUTS // (features * encoder.width))
    return max(_FEWEST_ROWS, min(MOST_ROWS, affordable))


@dataclass(frozen=True)
class Background:
    mean: Array  # float64 [inputs], over the training rows
    inputs: Array  # the positions of the inputs that vary; the others stay at their mean
    varied: Array  # [rows, those inputs]

    def rows(self, dtype: type[np.floating]) -> Array:
        """[rows, inputs]"""
        rows = np.tile(self.mean.astype(dtype), (len(self.varied), 1))
        rows[:, self.inputs] = self.varied
        return rows

    @property
    def nbytes(self) -> int:
        """Once its rows are spelled out."""
        return self.mean.nbytes * (1 + len(self.varied))

    def tensors(self) -> dict[str, Array]:
        return {f"background.{name}": getattr(self, name) for name in _TENSORS}

    @classmethod
    def pop_from(cls, tensors: dict[str, Array]) -> Self | None:
        if "background.mean" not in tensors:
            return None
        return cls(*(tensors.pop(f"background.{name}") for name in _TENSORS))

    def check(self, encoder: Encoder) -> bool:
        """Whether one from an uploaded model fits its encoder."""
        return (
            self.mean.shape == (encoder.width,)
            and self.inputs.ndim == 1
            and self.inputs.dtype == np.int64
            and bool(((self.inputs >= 0) & (self.inputs < encoder.width)).all())
            and self.varied.shape[1:] == self.inputs.shape
            and 1 <= len(self.varied) <= MOST_ROWS
            and self.mean.dtype.kind == self.varied.dtype.kind == "f"
        )


class Candidates:
    """Backgrounds that differ only in how the features' values are paired."""

    def __init__(self, encoder: Encoder, schemas: Sequence[ColumnSchema], blocks: Iterable[Array], rows: int) -> None:
        """`blocks` are encoded training rows, `rows` in all."""
        count = row_count_for(encoder)
        spans = [encoder.spans[one.name] for one in schemas if count > 1 and not one.shape]
        spans = [span for span in spans if span.stop > span.start]
        inputs = np.array([at for span in spans for at in range(span.start, span.stop)], np.int64)
        groups = max(1, min(count, rows // Encoding.EXAMPLE_ROWS))
        wanted = np.linspace(0, rows - 1, min(rows, GROUPED_ROWS) // groups * groups).round().astype(int)
        total, taken, done = np.zeros(encoder.width), [], 0
        for x in blocks:
            total += x.sum(axis=0, dtype=np.float64)
            first, last = np.searchsorted(wanted, [done, done + len(x)])
            taken.append(x[wanted[first:last] - done][:, inputs])
            done += len(x)
        self._real = Background(total / rows, inputs, np.concatenate(taken))  # only to compare with
        self.each = [Background(self._real.mean, inputs[:0], np.empty((1, 0)))]
        if spans and groups > 1:
            made_up = _made_up_rows(self._real.varied, [span.stop - span.start for span in spans], groups)
            self.each = [Background(self._real.mean, inputs, varied) for varied in made_up]

    @np.errstate(all="ignore")
    def nearest(self, outputs: Callable[[Array], Array], dtype: type[np.floating]) -> Background:
        """The one whose mean prediction is nearest to that of the real rows, which a few rows only hit by chance."""
        if len(self.each) == 1:
            return self.each[0]
        real = outputs(self._real.rows(dtype))
        means = np.array([outputs(one.rows(dtype)).mean(axis=0) for one in self.each])
        misses = np.nan_to_num(np.abs(means - real.mean(axis=0)) / real.std(axis=0))
        return self.each[int(misses.sum(axis=1).argmin())]


def _made_up_rows(x: Array, widths: list[int], groups: int) -> list[Array]:
    """Each [groups, inputs], from a whole number of groups of rows. `widths` count each feature's inputs."""
    feature_of = np.repeat(np.arange(len(widths)), widths)
    # A feature's first input leads the order, as it is a number's or date's value. The others keep a category together.
    weights = np.concatenate([[1000 * width, *range(width - 1, 0, -1)] for width in widths])
    keys = np.add.reduceat(x * weights, np.cumsum(widths) - widths, axis=1)
    order = np.argsort(keys, axis=0, kind="stable")
    grouped = np.take_along_axis(x, order[:, feature_of], axis=0).reshape(groups, -1, x.shape[1])
    # A real value suits a tree better than a mean, but only one that many rows share may be kept.
    middle = grouped[:, grouped.shape[1] // 2]
    is_common = (grouped == middle[:, None]).sum(axis=1) >= Encoding.EXAMPLE_ROWS
    values = np.where(is_common, middle, grouped.mean(axis=1))
    return [np.take_along_axis(values, one[:, feature_of], axis=0) for one in _correlated_ranks(keys, order, groups)]


def _correlated_ranks(keys: Array, order: Array, count: int) -> Array:
    """[pairings, count, features]: orders that correlate about as the keys' ranks do (Iman and Conover's method)."""
    ascending = np.take_along_axis(keys, order, axis=0)
    pairs = zip(ascending.T, keys.T, strict=True)
    ranks = np.array([known.searchsorted(own) + known.searchsorted(own, "right") for known, own in pairs]) - len(keys)
    ranks = ranks / np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1)
    sizes, directions = np.linalg.eigh(ranks @ ranks.T)
    noise = np.random.default_rng(0).normal(size=(_PAIRINGS if len(ranks) > 1 else 1, count, len(ranks)))
    left, _, right = np.linalg.svd(noise - noise.mean(axis=1, keepdims=True), full_matrices=False)
    scores = left @ right @ (directions * np.sqrt(np.maximum(sizes, 0))) @ directions.T
    found: Array = scores.argsort(axis=1).argsort(axis=1)
    return found


def estimated(model: "TrainedModel") -> Background:
    """For a model that stores none, as in format 1: from what its encodings know of each column by itself."""
    encoder, count = model.encoder, MOST_ROWS * Encoding.EXAMPLE_ROWS
    random, shares = np.random.default_rng(0), (np.arange(count) + 0.5) / count
    blank = model.parser.parse([dict.fromkeys(one.name for one in model.schemas)])
    columns = take(blank, np.zeros(count, int))
    is_standard = model.spec.preprocessing.scale in ("auto", "standard") and model.spec.model.bias
    for name, one in encoder.features.items():
        if isinstance(one, Scalar):
            seconds = 86_400 if isinstance(one, DatePart) else 1
            columns[name] = random.permutation(_quantiles(one, shares, is_standard)) * seconds
    x = encoder.encode(columns, np.float64)
    categories = {
        encoder.spans[name].start: one.shares for name, one in encoder.features.items() if isinstance(one, Category)
    }
    for start, own in categories.items():
        levels = np.cumsum(own).searchsorted(random.permutation(shares))
        x[:, start : start + len(own)] = levels[:, None] == np.arange(len(own))
    background = Candidates(encoder, model.description.features, [x], count).each[0]
    for start, own in categories.items():
        background.mean[start : start + len(own)] = own
    return background


def _quantiles(number: Scalar, shares: Array, is_standard: bool) -> Array:
    """Of the beta distribution with the column's range, mean and variance. Only standard scaling stores those two."""
    if not (width := number.high - number.low):
        return np.full(len(shares), number.fill)
    mean, deviation = (number.centre, number.scale) if is_standard else (number.fill, width / 4)
    place = min(max((mean - number.low) / width, 1e-3), 1 - 1e-3)
    size = max(place * (1 - place) / max(deviation / width, 1e-4) ** 2 - 1, 0.01)
    values: Array = number.low + width * betaincinv(place * size, (1 - place) * size, shares)
    values += mean - values.mean()
    return values
