"""Which rows train, validate and test. Rows are given and returned as ascending indexes."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b
from typing import Protocol

import numpy as np

from fitd.columns import Array, Coded
from fitd.specs.split import Part


@dataclass(frozen=True)
class Parts:
    train: Array
    validation: Array
    test: Array

    def filled(self) -> dict[Part, Array]:
        """The parts that have rows; the last is the one to report."""
        parts: dict[Part, Array] = {"train": self.train, "validation": self.validation, "test": self.test}
        return {name: rows for name, rows in parts.items() if len(rows)}


class Splitter(Protocol):
    def hold_out(self, rows: Array, share: float, of: int) -> Array:
        """A mask over `rows` that holds out about `share` of `of` rows."""

    def folds(self, rows: Array, count: int) -> Iterator[tuple[Array, Array]]:
        """The rows that each fold fits on, and those that score it."""


def _count(share: float, of: int, available: int) -> int:
    """At least one row if any are asked for, but never the last two."""
    return max(0, min(max(round(share * of), int(share > 0)), available - 2))


def _by_number(rows: Array, fold: Array, count: int) -> Iterator[tuple[Array, Array]]:
    return ((rows[fold != number], rows[fold == number]) for number in range(count))


class AtRandom:
    """Each stratum is held out in proportion, and always keeps a row to train on."""

    def __init__(self, strata: Array, seed: int) -> None:
        random = np.random.default_rng(seed)
        self.strata, self.luck = strata, random.permutation(len(strata))
        self.phases = random.random(strata.max() + 1)

    def _ranked(self, rows: Array) -> Array:
        """Indexes into `rows`: stratum after stratum, each shuffled."""
        return np.argsort(self.strata[rows].astype(np.int64) * len(self.luck) + self.luck[rows])

    def hold_out(self, rows: Array, share: float, of: int) -> Array:
        held = np.zeros(len(rows), bool)
        if not (count := _count(share, of, len(rows))):
            return held
        order = self._ranked(rows)
        strata = self.strata[rows[order]]
        sizes = np.bincount(strata)
        rank = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[strata]
        # Spreading each stratum evenly over [0, 1) makes any first stretch a proportional sample.
        place = np.where(rank < sizes[strata] - 1, (rank + self.phases[strata]) / sizes[strata], np.inf)
        first = np.argpartition(place, count)[:count]
        held[order[first[np.isfinite(place[first])]]] = True
        return held

    def folds(self, rows: Array, count: int) -> Iterator[tuple[Array, Array]]:
        fold = np.empty(len(rows), np.intp)
        fold[self._ranked(rows)] = np.arange(len(rows)) % count
        return _by_number(rows, fold, count)


def key_places(keys: Coded) -> Array:
    """Each key's place in [0, 1), whatever the seed, the dataset or the release. Missing keys are at 1."""
    digests = b"".join(blake2b(str(level).encode(), digest_size=4).digest() for level in keys.levels)
    places: Array = np.append(np.frombuffer(digests, "<u4") / 2**32, 1.0)[keys.codes]
    return places


class ByKey:
    """The test part is the keys placed below its share; validation takes the stretch that follows."""

    def __init__(self, places: Array, floor: float = 0.0, *, needed: bool = False) -> None:
        """`needed`: the job cannot do without held-out rows, so few keys are parted even if the stretch misses."""
        self.places, self.floor, self.needed = places, floor, needed

    def hold_out(self, rows: Array, share: float, of: int) -> Array:
        places = self.places[rows]
        held: Array = places < self.floor + share
        if self.needed and len(rows):
            held = (held | (places == places.min())) & (places < places.max())
        return held

    def folds(self, rows: Array, count: int) -> Iterator[tuple[Array, Array]]:
        # Dealt in turn, so that no fold is empty while there are enough keys.
        return _by_number(rows, np.unique(self.places[rows], return_inverse=True)[1] % count, count)


class ByOrder:
    """The latest rows are held out. Rows of the same moment stay together."""

    def __init__(self, moments: Array) -> None:
        self.moments = moments

    def hold_out(self, rows: Array, share: float, of: int) -> Array:
        moments, count = self.moments[rows], _count(share, of, len(rows))
        if not count:
            return np.zeros(len(rows), bool)
        held: Array = (moments >= np.partition(moments, -count)[-count]) & (moments > moments.min())
        return held

    def folds(self, rows: Array, count: int) -> Iterator[tuple[Array, Array]]:
        moments = self.moments[rows]
        window = np.searchsorted(np.sort(moments), moments) * (count + 1) // len(rows)
        return ((rows[window <= number], rows[window == number + 1]) for number in range(count))
