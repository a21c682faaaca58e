"""A job's `split`, applied to a dataset's labelled rows."""

from collections.abc import Iterator

import numpy as np

from fitd.columns import Array, coded, numbers
from fitd.model.labelled import Labelled
from fitd.model.source import Source
from fitd.model.splits import AtRandom, ByKey, ByOrder, Parts, Splitter, key_places
from fitd.specs.job import JobSpec
from fitd.specs.split import DEFAULT_SHARE, part_named


class Holdout:
    """Its parts are indexes into the labelled rows."""

    def __init__(self, spec: JobSpec, source: Source, labelled: Labelled) -> None:
        self.spec, split, rows = spec, spec.split, np.arange(len(labelled))
        self.places: Array | None = None  # with `key`
        self.moments: Array | None = None  # with `order_by`
        testing: Splitter
        self._splitter: Splitter
        if split.key is not None:
            self.places = key_places(coded(source.column(split.key)[labelled.positions]))
            testing = ByKey(self.places)
            self._splitter = ByKey(self.places, floor=split.test, needed=bool(spec.validation_needs))
        elif split.order_by is not None:
            self.moments = numbers(source.column(split.order_by))[labelled.positions]
            testing = self._splitter = ByOrder(self.moments)
        else:
            strata = labelled.actual if labelled.levels else np.zeros(len(rows), np.int32)
            testing = self._splitter = AtRandom(strata, spec.seed)

        if split.column is None:
            test = testing.hold_out(rows, split.test, len(rows))
            self.parts = self._with_validation(rows[~test], rows[test], split.validation, len(rows))
        else:
            column = coded(source.column(split.column)[labelled.positions])
            named = [part_named(level) for level in column.levels]
            train, validation, test = (
                rows[np.array([name == part for name in named])[column.codes]]
                for part in ("train", "validation", "test")
            )
            self.parts = Parts(train, validation, test)
            if split.validation:
                self.parts = self._with_validation(train, test, split.validation, len(train))

    def folds(self) -> Iterator[Parts]:
        """Each fold's `test` rows score it. The job's own test rows are in no fold."""
        share = (self.spec.split.validation or DEFAULT_SHARE) if self.spec.validation_needs else 0.0
        rows = np.union1d(self.parts.train, self.parts.validation)
        for fitting, scoring in self._splitter.folds(rows, self.spec.split.folds or 0):
            yield self._with_validation(fitting, scoring, share, len(fitting))

    def _with_validation(self, rows: Array, test: Array, share: float, of: int) -> Parts:
        held = self._splitter.hold_out(rows, share, of)
        return Parts(rows[~held], rows[held], test)
