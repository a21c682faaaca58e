"""A stored dataset's rows that can train or test a model: their features, in bounded memory, and their targets."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from fitd.columns import Array, Columns, Values, coded, missing_rows, numbers, row_count, take
from fitd.data.parsing.spellings import Vocabulary
from fitd.data.parsing.values import recoded
from fitd.data.table import Table
from fitd.errors import InvalidInput, listed, quoted
from fitd.sampling.extremes import are_explained, extreme_rows
from fitd.specs.base import Label, Notice
from fitd.specs.dataset import ColumnSchema, Profile
from fitd.specs.job import JobSpec, Task
from fitd.specs.warnings import warning

_CACHED_CELLS = 2**22


class FeatureReader:
    def __init__(self, path: Path, profile: Profile, schemas: Sequence[ColumnSchema]) -> None:
        self.table, self.profile, self.schemas = Table(path, profile), profile, schemas
        self.poll: Callable[[], None] = lambda: None  # called for each feature, so that a job can be stopped
        cells = profile.rows * sum(math.prod(schema.shape or ()) for schema in schemas)
        self._cached = self.table.read(schemas) if cells <= _CACHED_CELLS else None
        self.cached_bytes = 8 * cells if self._cached else 0

    def column(self, name: str) -> Values:
        """Any column of the dataset, in its own type."""
        return self.table.read([column for column in self.profile.columns if column.name == name])[name]

    def features(self, *, arrays: bool = True) -> Iterator[tuple[ColumnSchema, Values]]:
        """Each feature with all its rows. `arrays` are the features with more than one value in a cell."""
        step = len(self.schemas) if self._cached else max(1, _CACHED_CELLS // self.profile.rows)
        wanted = [schema for schema in self.schemas if arrays or schema.shape is None]
        for start in range(0, len(wanted), step):
            schemas = wanted[start : start + step]
            columns = self._cached or self.table.read(schemas)
            for schema in schemas:
                self.poll()
                yield schema, columns[schema.name]

    def chunks(self, positions: Array, most: int, only: ColumnSchema | None = None) -> Iterator[Columns]:
        """The features of the rows at these ascending positions, up to `most` rows at a time."""
        first, schemas = 0, [only] if only else self.schemas
        cached = self._cached and {schema.name: self._cached[schema.name] for schema in schemas}
        for batch in [cached] if cached else self.table.batches(schemas):
            start, stop = np.searchsorted(positions, [first, first + row_count(batch)])
            for at in range(start, stop, most):
                yield take(batch, positions[at : min(at + most, stop)] - first)
            first += row_count(batch)


@dataclass(frozen=True)
class Labelled:
    positions: Array  # [rows], ascending, in the dataset
    actual: Array  # float64 [rows, targets], or int32 [rows] of indexes into `levels`
    levels: list[Label] = field(default_factory=list)
    weight: Array | None = None  # in the loss, which class weights enter too
    sample_weight: Array | None = None  # in the metrics
    exposure: Array | None = None  # [rows, 1], positive

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Array) -> "Labelled":
        optional = (None if one is None else one[rows] for one in (self.weight, self.sample_weight, self.exposure))
        return Labelled(self.positions[rows], self.actual[rows], self.levels, *optional)

    @cached_property
    def per_exposure(self) -> Array:
        """The actual values that a predictor learns."""
        return self.actual if self.exposure is None else self.actual / self.exposure

    def with_exposure(self, column: Array, power: float) -> "Labelled":
        """Those rows that have one. A Tweedie deviance of `actual` against exposure × rate is that of `per_exposure`
        against the rate, times exposure^(2 - power), so trainers need nothing but weights."""
        rows = self[column[self.positions] > 0]
        exposure = column[rows.positions]
        weight = exposure ** (2 - power) * (1 if rows.weight is None else rows.weight)
        return replace(rows, weight=weight, exposure=exposure[:, None])

    def with_weights(self, column: Array) -> "Labelled":
        """`column` has a weight for every row of the dataset."""
        return replace(self, weight=column[self.positions], sample_weight=column[self.positions])

    def sample(self, most: int, seed: int) -> "Labelled":
        """Up to this many rows at random, still in order."""
        if len(self) <= most:
            return self
        return self[np.sort(np.random.default_rng(seed).choice(len(self), most, replace=False))]


def read_labelled(
    reader: FeatureReader, targets: Sequence[ColumnSchema], task: Task | None, known: Sequence[Label] = ()
) -> Labelled:
    """The rows that have a target. The levels are those `known` to a model, then any others by value."""
    columns = reader.table.read(targets)
    positions = np.flatnonzero(~np.any([missing_rows(values) for values in columns.values()], axis=0))
    if not len(positions):
        raise InvalidInput(f"No row has a value for {listed(columns)}.", code="no_rows")
    if task == "regression":
        return Labelled(positions, np.column_stack([numbers(values)[positions] for values in columns.values()]))
    classes = coded(columns[targets[0].name][positions])
    if strangers := known and set(classes.levels).difference(known):
        vocabulary = Vocabulary(known)
        spelled = [vocabulary.find(level) if level in strangers else level for level in classes.levels]
        classes = classes if spelled == list(classes.levels) else recoded(classes.codes, [*map(str, spelled)])
    present = {classes.levels[code] for code in np.flatnonzero(np.bincount(classes.codes)).tolist()}
    levels = [*known, *sorted(present.difference(known))]
    indexes = {level: index for index, level in enumerate(levels)}
    actual = np.array([indexes.get(level, -1) for level in classes.levels], np.int32)[classes.codes]
    return Labelled(positions, actual, levels)


def usable_rows(labelled: Labelled, reader: FeatureReader, spec: JobSpec) -> tuple[Labelled, list[Notice]]:
    """The labelled rows that a job uses, with their weights, and warnings about those left out."""
    warnings = []
    if lacking := reader.profile.rows - len(labelled):
        message = f"Left out {lacking:,} of {reader.profile.rows:,} rows that have no {listed(spec.targets)}."
        warnings.append(warning("rows_without_target", message, spec.targets[0]))
    dropped: dict[str, Array] = {}
    if spec.sample_weight is not None:
        weight = numbers(reader.column(spec.sample_weight))
        labelled, dropped["a weight of 0"] = labelled.with_weights(weight), weight == 0
    exposure = None if spec.exposure is None else numbers(reader.column(spec.exposure))
    if exposure is not None:
        dropped[f"no {quoted(spec.exposure)}, or one of 0"] = ~(exposure > 0)
    if spec.preprocessing.missing == "drop":
        dropped["a missing feature"] = incomplete_rows(reader)
    for reason, mask in dropped.items():
        if (leaving := mask[labelled.positions]).all():
            raise InvalidInput(f"Every row has {reason}, so none is left to train on.", code="no_rows")
        if leaving.any():
            warnings.append(warning("rows_dropped", f"Left out {leaving.sum():,} rows that have {reason}."))
            labelled = labelled[~leaving]
    if exposure is not None:
        labelled = labelled.with_exposure(exposure, spec.hyperparameters.variance_power or 1)
    if spec.preprocessing.extreme_targets == "drop":
        for at, name in enumerate(spec.targets):
            labelled = _without_extremes(labelled, reader, at, name, warnings)
    return labelled, warnings


def _without_extremes(
    labelled: Labelled, reader: FeatureReader, at: int, name: str, warnings: list[Notice]
) -> Labelled:
    rows = extreme_rows(labelled.actual[:, at])
    if len(rows) and labelled.exposure is not None:  # A large exposure explains a large target.
        rows = np.intersect1d(rows, extreme_rows(labelled.per_exposure[:, at]))
    features = (values[labelled.positions] for _, values in reader.features(arrays=False))
    if not len(rows) or are_explained(rows, features):
        return labelled
    message = (
        f"Left out of the fit and the scores, as {quoted(name)} lies far from all others and may be a typo: "
        f"{listed(labelled.actual[rows, at].tolist())}, in row{'s' * (len(rows) > 1)} "
        f"{listed((labelled.positions[rows] + 1).tolist())} counted from 1 below the header. If that is no mistake, "
        'set preprocessing.extreme_targets to "keep".'
    )
    warnings.append(warning("extreme_target", message, name))
    return labelled[np.delete(np.arange(len(labelled)), rows)]


def incomplete_rows(reader: FeatureReader) -> Array:
    incomplete = np.zeros(reader.profile.rows, bool)
    for _, values in reader.features():
        incomplete |= missing_rows(values)
    return incomplete
