"""A job's `split`: which rows train, validate and test. Rows are given and returned as ascending indexes."""

from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b
from typing import Protocol

import numpy as np

from fitd.columns import Array, Coded, coded, numbers
from fitd.sampling.copies import copy_groups
from fitd.sampling.rows import FeatureReader, Labelled
from fitd.specs.job import JobSpec
from fitd.specs.split import DEFAULT_SHARE, Part, part_named

FOLDS = 9  # so that the validation rows of a default split, a tenth of all and a ninth of these, are one of them
_PERIODS = 20  # Errors run in streaks over time, so held-out rows count as this many consecutive periods.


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
        self.strata, self.shuffle = strata, random.permutation(len(strata))
        self.phases = random.random(strata.max() + 1)

    def _ranked(self, rows: Array) -> Array:
        """Indexes into `rows`: stratum after stratum, each shuffled."""
        return np.argsort(self.strata[rows].astype(np.int64) * len(self.shuffle) + self.shuffle[rows])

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


class WithCopies:
    """At random, and each copy goes with the first row that it equals."""

    def __init__(self, originals: Array, at_random: AtRandom) -> None:
        self.originals, self.at_random = originals, at_random

    def hold_out(self, rows: Array, share: float, of: int) -> Array:
        originals, index = np.unique(self.originals[rows], return_inverse=True)
        held: Array = self.at_random.hold_out(originals, share, round(of * len(originals) / len(rows)))[index]
        return held

    def folds(self, rows: Array, count: int) -> Iterator[tuple[Array, Array]]:
        for _, scoring in self.at_random.folds(np.unique(self.originals[rows]), count):
            held = np.isin(self.originals[rows], scoring)
            yield rows[~held], rows[held]


def key_hashes(keys: Coded) -> Array:
    """Each key's hash in [0, 1), whatever the seed, the dataset or the release. Missing keys are at 1."""
    digests = b"".join(blake2b(str(level).encode(), digest_size=4).digest() for level in keys.levels)
    hashes: Array = np.append(np.frombuffer(digests, "<u4") / 2**32, 1.0)[keys.codes]
    return hashes


class ByKey:
    """The test part is the keys whose hashes lie below its share; validation takes the range that follows."""

    def __init__(self, hashes: Array, floor: float = 0.0, *, needed: bool = False) -> None:
        """`needed`: the job cannot do without held-out rows, so it gets a key even if none lies in the range."""
        self.hashes, self.floor, self.needed = hashes, floor, needed

    def hold_out(self, rows: Array, share: float, of: int) -> Array:
        hashes = self.hashes[rows]
        held: Array = hashes < self.floor + share
        if self.needed and len(rows):
            held = (held | (hashes == hashes.min())) & (hashes < hashes.max())
        return held

    def folds(self, rows: Array, count: int) -> Iterator[tuple[Array, Array]]:
        # Dealt in turn, so that no fold is empty while there are enough keys.
        return _by_number(rows, np.unique(self.hashes[rows], return_inverse=True)[1] % count, count)


class ByOrder:
    """The latest rows are held out. Rows with the same time stay together."""

    def __init__(self, times: Array) -> None:
        self.times = times

    def hold_out(self, rows: Array, share: float, of: int) -> Array:
        times, count = self.times[rows], _count(share, of, len(rows))
        if not count:
            return np.zeros(len(rows), bool)
        held: Array = (times >= np.partition(times, -count)[-count]) & (times > times.min())
        return held

    def folds(self, rows: Array, count: int) -> Iterator[tuple[Array, Array]]:
        times = self.times[rows]
        window = np.searchsorted(np.sort(times), times) * (count + 1) // len(rows)
        return ((rows[window <= number], rows[window == number + 1]) for number in range(count))


class Holdout:
    """Its parts are indexes into the labelled rows."""

    def __init__(self, spec: JobSpec, reader: FeatureReader, labelled: Labelled) -> None:
        self.spec, split, rows = spec, spec.split, np.arange(len(labelled))
        self.hashes: Array | None = None  # with `key`
        self.times: Array | None = None  # with `order_by`
        self.originals: Array | None = None  # with `group_copies`, if there are any: see `copy_groups`
        testing: Splitter
        self._validating: Splitter
        strata = labelled.actual if labelled.levels else np.zeros(len(rows), np.int32)
        self._at_random = at_random = AtRandom(strata, spec.seed)
        if split.key is not None:
            self.hashes = key_hashes(coded(reader.column(split.key)[labelled.positions]))
            testing = ByKey(self.hashes)
            self._validating = ByKey(self.hashes, floor=split.test, needed=bool(spec.validation_needs))
        elif split.order_by is not None:
            times = numbers(reader.column(split.order_by))[labelled.positions]
            self.times = np.nan_to_num(times, nan=np.finfo(float).min)  # A row without a date is never the latest.
            testing = ByOrder(self.times)
            self._validating = testing if split.validation_rows == "latest" else at_random
        else:
            testing = self._validating = at_random
            if split.group_copies and (originals := copy_groups(reader, labelled)) is not None:
                self.originals = originals
                testing = self._validating = WithCopies(originals, at_random)
        self._testing = testing

        if split.column is None:
            test = testing.hold_out(rows, split.test, len(rows))
            self.parts = self._with_validation(rows[~test], rows[test], split.validation, len(rows))
        else:
            column = coded(reader.column(split.column)[labelled.positions])
            named = [part_named(level) for level in column.levels]
            train, validation, test = (
                rows[np.array([name == part for name in named])[column.codes]]
                for part in ("train", "validation", "test")
            )
            self.parts = Parts(train, validation, test)
            if split.validation:
                self.parts = self._with_validation(train, test, split.validation, len(train))

    def groups(self, rows: Array) -> Array | None:
        """A label for each of these rows, shared by those that are not independent of each other; None if all are."""
        if self.times is None:
            labels = self.originals if self.hashes is None else self.hashes
            return None if labels is None else labels[rows]
        times = self.times[rows]
        return np.searchsorted(np.sort(times), times) * _PERIODS // len(rows)

    def folds(self) -> Iterator[Parts]:
        """Each fold's `test` rows score it. The job's own test rows are in no fold."""
        share = (self.spec.split.validation or DEFAULT_SHARE) if self.spec.validation_needs else 0.0
        rows = np.union1d(self.parts.train, self.parts.validation)
        for fitting, scoring in self._testing.folds(rows, self.spec.split.folds or 0):
            yield self._with_validation(fitting, scoring, share, len(fitting))

    def fold_numbers(self, rows: Array, count: int, *, mixes_groups: bool = False) -> Array:
        """A fold for each of these rows. Keys and copies stay together; moments do not, as a model needs the latest."""
        splitter = self._at_random if mixes_groups or self.times is not None else self._testing
        fold = np.zeros(len(rows), np.intp)
        for number, (_, held) in enumerate(splitter.folds(rows, count)):
            fold[np.searchsorted(rows, held)] = number
        return fold

    def _with_validation(self, rows: Array, test: Array, share: float, of: int) -> Parts:
        held = self._validating.hold_out(rows, share, of)
        return Parts(rows[~held], rows[held], test)
