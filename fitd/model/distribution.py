"""How a column's values, or a model's answers, fall into bins: as a model stores it, and as later rows are counted."""

import math
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise, repeat

import numpy as np
from pydantic import ConfigDict, Field

from fitd.columns import Array, Coded, Columns, Values, coded, numbers, row_count
from fitd.data.parsing.spellings import Vocabulary
from fitd.data.parsing.values import CODED_TYPES
from fitd.encoding.base import Encoding
from fitd.encoding.target import ClassTarget, Target
from fitd.specs.base import Label, Schema
from fitd.specs.dataset import ColumnSchema
from fitd.specs.watching import Measure

FEWEST_ROWS = 20  # that are judged, and the shortest of the runs behind `Distribution.swings`
RUN_GROWTH = 4
_SAMPLED_ROWS, _RUNS, _RUN_ROWS = 5_000, 48, 640
_MOST_LEVELS, _MOST_WORDS, _MOST_TARGETS = 100, 200, 20
_TEXT_START, _ARRAY_ELEMENTS = 300, 4096  # as much of a cell is measured
_DECILES = np.arange(1, 10) / 10
_QUANTILES = np.array([0.01, 0.05, *_DECILES, 0.95, 0.99])
_FINE_QUANTILES = np.arange(1, 100, 2) / 100
# Where rare categories are common, one that is new would be lost among them, so they are dealt into this many bins.
_RARE_BINS, _COMMONLY_RARE = 16, 0.02
_LARGEST = float(np.finfo(float).max)


class Distribution(Schema):
    """It is stored in the model. The bins are one for each level, or one more than the edges; then the `others`, for
    rare or new categories by their hashes, or for fractions among whole numbers; then one for missing values."""

    model_config = ConfigDict(allow_inf_nan=False)

    measure: Measure
    edges: list[float] = Field(default_factory=list)
    levels: list[Label] = Field(default_factory=list)  # the common categories, or the common words
    others: int = Field(1, ge=1, le=_RARE_BINS)
    whole: bool = False
    rows: int = Field(1, ge=1, le=_SAMPLED_ROWS)
    counts: list[int] = Field(default_factory=list)
    # Where neighbouring rows are alike: the largest distance that runs of 20, 80, 320, … of them had from all rows,
    # among familiar values and among the others.
    swings: list[tuple[float, float]] = Field(default_factory=list)

    @property
    def bins(self) -> int:
        return 1 + self.others + (len(self.levels) if self.measure == "category" else len(self.edges) + 1)

    def is_well_formed(self) -> bool:
        counted = len(self.counts) == self.bins and all(0 <= count <= self.rows for count in self.counts)
        rising = all(low < high for low, high in pairwise(self.edges))
        fits_measure = not self.edges if self.measure == "category" else bool(self.edges) and self.others == 1
        return counted and rising and fits_measure

    def check(self, schema: ColumnSchema) -> bool:
        """Whether one from an uploaded model could describe such a column."""
        fitting: tuple[Measure, ...] = ("value", "category")
        if schema.shape:
            fitting = "mean", "deviation"
        elif schema.type in CODED_TYPES:
            fitting = "category", "length", "common_words"
        return self.measure in fitting and self.is_well_formed()

    def ranges(self) -> tuple[Array, Array, Array]:
        """The runs of bins whose shares are compared: each one's start and stop, and whether its values are unfamiliar.

        They are each bin alone; the rare categories together; and among numbers, all that lie below or above an edge.
        """
        each, known = np.arange(self.bins), self.bins - 1 - self.others
        if self.measure == "category":
            starts, stops = np.append(each, known), np.append(each + 1, self.bins - 1)
            return starts, stops, (starts == self.bins - 1) | ((starts == known) & (stops == self.bins - 1))
        starts = np.concatenate([each, np.zeros_like(each[2:known]), each[1 : known - 1]])
        stops = np.concatenate([each + 1, each[2:known], np.full(known - 2, known)])
        return starts, stops, (stops == 1) | (starts >= known - 1)


def shares(counts: Array, rows: int, starts: Array, stops: Array) -> Array:
    """From [..., bins] to [..., ranges]."""
    through = np.cumsum(counts, axis=-1)
    found: Array = np.minimum((through[..., stops - 1] - (through - counts)[..., starts]) / rows, 1)
    return found


def distance(share: Array, other: Array) -> Array:
    """Cohen's h, from 0 to π. Chance moves it equally far whatever the share, so one scale fits common and rare."""
    found: Array = 2 * np.abs(np.arcsin(np.sqrt(share)) - np.arcsin(np.sqrt(other)))
    return found


class RowChoice:
    """The rows from which distributions are made. `wanted` indexes the job's rows, and the rest index `wanted`."""

    def __init__(self, count: int, times: Array | None = None, groups: Array | None = None) -> None:
        random = np.random.default_rng(0)
        sample = np.sort(random.choice(count, min(count, _SAMPLED_ROWS), replace=False, shuffle=False))
        if groups is not None and len(_distinct(np.sort(groups))) > 0.9 * count:
            groups = None
        runs, size = [], FEWEST_ROWS
        if (ordering := groups if times is None else times) is not None:
            order = np.argsort(ordering, kind="stable")
            while 2 * size <= count:
                within = np.arange(size) if size <= _RUN_ROWS else random.choice(size, _RUN_ROWS, replace=False)
                runs.append(order[np.linspace(0, count - size, _RUNS).astype(int)[:, None] + within])
                size *= RUN_GROWTH
        self.wanted = _distinct(np.sort(np.concatenate([sample, *(one.ravel() for one in runs)])))
        self.sample = self.wanted.searchsorted(sample)
        self.runs = [self.wanted.searchsorted(one) for one in runs]  # each [runs, rows]
        self.in_time = None if times is None else np.argsort(times[self.wanted], kind="stable")


def of_column(values: Values, kind: str, choice: RowChoice) -> list[Distribution]:
    """`values` are those of the wanted rows, and `kind` is what the model takes the column for."""
    if kind in ("category", "boolean"):
        return [_of_categories(coded(values), choice)]
    if not isinstance(values, Coded):
        moves_on = kind == "datetime" or (choice.in_time is not None and _only_rises(values[choice.in_time]))
        return [of_numbers("value", values, choice, moves_on=moves_on, may_be_whole=not moves_on)]
    # Words look commoner in the texts that they were chosen from, so the other half is counted.
    counted, others = np.array_split(np.random.default_rng(0).permutation(choice.sample), 2)
    codes = values.codes[others]
    uses = Counter(word for code in codes[codes >= 0].tolist() for word in dict.fromkeys(_words(values.levels[code])))
    words: list[Label] = [word for word, count in uses.most_common(_MOST_WORDS) if count >= Encoding.EXAMPLE_ROWS]
    common = of_numbers("common_words", measured("common_words", values, words), choice, sample=counted)
    return [of_numbers("length", measured("length", values), choice), common.model_copy(update={"levels": words})]


def of_answers(target: Target, decoded: Array, choice: RowChoice) -> dict[str, Distribution]:
    """Their bins are fine, as drift gives an answer's edges leeway, and any bin within it may fall on either side."""
    return {
        name: _of_categories(one, choice) if isinstance(one, Coded) else of_numbers("value", one, choice, fine=True)
        for name, one in answer_columns(target, decoded[choice.wanted]).items()
    }


def answer_columns(target: Target, decoded: Array) -> Columns:
    """What is watched of the answers. Of two classes it is the probability, which no threshold changes."""
    if not isinstance(target, ClassTarget):
        return dict(zip(target.names[:_MOST_TARGETS], decoded.T, strict=False))
    if target.positive is None:
        return {target.name: Coded(decoded.argmax(axis=1).astype(np.int32), target.labels)}
    return {target.name: decoded[:, target.positive]}


def answers_agree(target: Target, answered: Mapping[str, Distribution]) -> bool:
    """Whether those of an uploaded model could describe its answers."""
    watched = answer_columns(target, np.zeros((1, max(2, len(target.outputs())))))
    measures = {name: "category" if isinstance(values, Coded) else "value" for name, values in watched.items()}
    return measures == {name: one.is_well_formed() and one.measure for name, one in answered.items()}


def measured(measure: Measure, values: Values, words: Sequence[Label] = ()) -> Array:
    """float64 [rows]: one number for each text or array, and NaN for a missing one."""
    if not isinstance(values, Coded):
        flat = values.reshape(len(values), math.prod(values.shape[1:]))
        flat = flat[:, :: 1 + flat.shape[1] // _ARRAY_ELEMENTS].astype(np.float64)
        found: Array = flat.mean(axis=1) if measure == "mean" else flat.std(axis=1)
        return found
    common = frozenset(words)

    def of_text(text: Label) -> float:
        if measure == "length":
            return len(str(text))
        own = _words(text)
        return sum(map(common.__contains__, own)) / max(len(own), 1)

    used, codes = np.unique(values.codes, return_inverse=True)
    return np.array([np.nan if code < 0 else of_text(values.levels[code]) for code in used.tolist()], float)[codes]


def _words(text: Label) -> list[str]:
    return str(text)[:_TEXT_START].lower().split()


def _only_rises(values: Array) -> bool:
    known = values[~np.isnan(values)]
    return len(known) > 1 and known[0] < known[-1] and bool((known[1:] >= known[:-1]).all())


@np.errstate(all="ignore")
def of_numbers(
    measure: Measure,
    values: Array,
    choice: RowChoice,
    *,
    sample: Array | None = None,
    fine: bool = False,
    moves_on: bool = False,
    may_be_whole: bool = False,
) -> Distribution:
    """A column that `moves_on`, as a date does, has one edge, well before its first value."""
    chosen = values[choice.sample if sample is None else sample]
    ascending = np.sort(chosen[np.isfinite(chosen)])
    if not len(ascending):
        edges = np.zeros(1)
    elif moves_on:
        edges = np.array([max(ascending[0] - (ascending[-1] - ascending[0]), -_LARGEST)])
    else:
        edges = _fine_edges(ascending) if fine else _edges(ascending, _QUANTILES)
    whole = may_be_whole and bool((ascending == np.floor(ascending)).all())
    found = Distribution(measure=measure, edges=edges.tolist(), whole=whole, rows=len(chosen))
    found.counts = _NumberBins([found]).count(chosen[None]).tolist()
    return _with_swings(found, [(_NumberBins([found] * len(one)).count(values[one]), one) for one in choice.runs])


def _distinct(ascending: Array) -> Array:
    found: Array = ascending[np.append(True, ascending[1:] != ascending[:-1])]
    return found


def _edges(ascending: Array, quantiles: Array) -> Array:
    """At the quantiles, at those of the distinct values, as most rows may hold one value, and around them all.

    Each lies halfway between two values, so that a value which was rounded on its way stays in its bin.
    """
    distinct = _distinct(ascending)
    if len(distinct) == 1:
        margin = 1e-6 * (abs(distinct[0]) or 1)
        return np.unique(np.clip(distinct + np.array([-margin, margin]), -_LARGEST, _LARGEST))
    halves = distinct / 2
    by_rows = distinct.searchsorted(ascending[(quantiles * len(ascending)).astype(int)])
    by_values = (_DECILES * len(distinct)).astype(int) if len(distinct) < 0.9 * len(ascending) else by_rows
    below = np.minimum(np.append(by_rows, by_values), len(distinct) - 2)
    outer = [distinct[0] - (halves[1] - halves[0]), distinct[-1] + (halves[-1] - halves[-2])]
    return np.unique(np.clip(np.append(halves[below] + halves[below + 1], outer), -_LARGEST, _LARGEST))


def _fine_edges(ascending: Array) -> Array:
    """A value that many rows share has a bin that holds nothing else."""
    at_quantiles = ascending[(_FINE_QUANTILES * len(ascending)).astype(int)]
    shared = at_quantiles[1:][at_quantiles[1:] == at_quantiles[:-1]]
    return np.unique(np.concatenate([_edges(ascending, _FINE_QUANTILES), shared, np.nextafter(shared, _LARGEST)]))


def _of_categories(values: Coded, choice: RowChoice) -> Distribution:
    uses = np.bincount(values.codes[choice.sample] + 1, minlength=len(values.levels) + 1)[1:]
    too_rare = np.sort(uses)[-_MOST_LEVELS - 1] if len(uses) > _MOST_LEVELS else 0
    least = max(Encoding.EXAMPLE_ROWS, too_rare + 1)
    levels = [values.levels[code] for code in np.flatnonzero(uses >= least).tolist()]
    others = _RARE_BINS if uses[uses <= least].sum() > _COMMONLY_RARE * len(choice.sample) else 1
    found = Distribution(measure="category", levels=levels, others=others, rows=len(choice.sample))
    bins = _CategoryBins(found).locate(values)
    counts = np.bincount(bins[choice.sample], minlength=found.bins)
    # New rows hold other values as often as a row would if it were left out of this count (Good and Turing).
    for code in np.flatnonzero(uses == least).tolist():
        counts[_rare_bin(found, values.levels[code])] += least
    found.counts = counts.tolist()
    offsets = found.bins * np.arange(_RUNS)[:, None]
    runs = [(np.bincount((bins[one] + offsets).ravel(), minlength=_RUNS * found.bins), one) for one in choice.runs]
    return _with_swings(found, runs)


def _rare_bin(described: Distribution, level: Label) -> int:
    return len(described.levels) + zlib.crc32(ascii(level).encode()) % described.others


def _with_swings(found: Distribution, runs: Sequence[tuple[Array, Array]]) -> Distribution:
    """`runs` holds, for each length, the runs' counts side by side, and their rows."""
    for counts, rows in runs:
        starts, stops, unfamiliar = found.ranges()
        usual = shares(np.array(found.counts), found.rows, starts, stops)
        moved = distance(shares(counts.reshape(len(rows), -1), rows.shape[1], starts, stops), usual).max(axis=0)
        familiar, other = (round(float(moved[which].max(initial=0)), 3) for which in (~unfamiliar, unfamiliar))
        found.swings.append((familiar, other))
    return found


class _NumberBins:
    """Counts many columns at once. Sorting a column and finding the edges in it beats finding each value's bin."""

    def __init__(self, described: Sequence[Distribution]) -> None:
        self._edges = [np.array([*one.edges, np.nan, np.nan, np.nan]) for one in described]  # NaN sorts last.
        sizes = [len(edges) for edges in self._edges]
        self._ends, self._column = np.cumsum(sizes), np.repeat(np.arange(len(sizes)), sizes)
        self._whole = np.array([[one.whole] for one in described])

    def count(self, values: Array) -> Array:
        """From [columns, rows], which is changed, to their bins side by side."""
        fractions = 0
        if self._whole.any():
            is_fraction = (values > np.floor(values)) & self._whole
            values[is_fraction], fractions = np.nan, is_fraction.sum(axis=1)
        values.sort(axis=1)
        through = np.concatenate(list(map(np.ndarray.searchsorted, values, self._edges)))
        through[self._ends - 2] += fractions
        through[self._ends - 1] = values.shape[1]
        counts: Array = np.diff(through + self._column * values.shape[1], prepend=0)
        return counts


class _CategoryBins:
    def __init__(self, described: Distribution) -> None:
        self._bins = {level: at for at, level in enumerate(described.levels)}
        self._described, self._vocabulary = described, Vocabulary(described.levels)

    def locate(self, values: Coded) -> Array:
        """Each row's bin. The levels need not be distinct."""
        found = np.fromiter(chain(map(self._bins.get, values.levels, repeat(-1)), [self._described.bins - 1]), np.intp)
        for code in set(values.codes[found[values.codes] < 0].tolist()):
            known = self._bins.get(self._vocabulary.find(level := values.levels[code]))
            found[code] = _rare_bin(self._described, level) if known is None else known
        located: Array = found[values.codes]
        return located


class Binning:
    """Counts rows into the bins of all of a model's distributions: side by side, the features' and then the answers'.

    Live traffic is stored in this order.
    """

    def __init__(
        self, features: Mapping[str, Sequence[Distribution]], answers: Mapping[str, Distribution], target: Target
    ) -> None:
        self._target = target
        self.watched = [(name, False, one) for name, described in features.items() for one in described]
        self.watched += [(name, True, one) for name, one in answers.items()]  # name, whether an answer, distribution
        stops = np.cumsum([0, *(one.bins for *_, one in self.watched)]).tolist()
        self.size, self.spans = stops[-1], [slice(*pair) for pair in pairwise(stops)]
        self._numbers = [one for one in self.watched if one[2].measure != "category"]
        self._number_bins = _NumberBins([one for *_, one in self._numbers])
        self._is_number = np.repeat([one.measure != "category" for *_, one in self.watched], np.diff(stops))
        self._categories = [
            (name, is_answer, span, _CategoryBins(one))
            for (name, is_answer, one), span in zip(self.watched, self.spans, strict=True)
            if one.measure == "category"
        ]

    @np.errstate(all="ignore")
    def count(self, batches: Sequence[Columns], decoded: Array) -> Array:
        """`decoded` holds the answers for the rows of all the batches."""
        counts, answers = np.zeros(self.size, np.int64), [answer_columns(self._target, decoded)]
        parts: list[Array] = []
        for name, is_answer, one in self._numbers:
            own = [columns[name] for columns in (answers if is_answer else batches)]
            parts += own if one.measure == "value" else [measured(one.measure, _joined(own), one.levels)]  # type: ignore[arg-type]
        if parts:
            values = np.concatenate(parts, dtype=np.float64).reshape(-1, row_count(answers[0]))
            counts[self._is_number] = self._number_bins.count(values)
        for name, is_answer, span, bins in self._categories:
            column = coded(_joined([columns[name] for columns in (answers if is_answer else batches)]))
            counts[span] = np.bincount(bins.locate(column), minlength=span.stop - span.start)
        return counts


def _joined(parts: Sequence[Values]) -> Values:
    """One column of several. A level that several hold is repeated."""
    if len(parts) == 1:
        return parts[0]
    if not (words := [one for one in parts if isinstance(one, Coded)]):
        return np.concatenate(list(map(numbers, parts)))
    codes, levels = [one.codes for one in words], [one.levels for one in words]
    sizes, joined = np.fromiter(map(len, levels), np.int32), np.concatenate(codes)
    shifted = joined + np.repeat(np.cumsum(sizes) - sizes, list(map(len, codes)))
    return Coded(np.where(joined < 0, -1, shifted), list(chain.from_iterable(levels)))
