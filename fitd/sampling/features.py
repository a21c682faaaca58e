"""A stored dataset's feature columns, handed out in pieces of bounded size."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from fitd.columns import Array, Columns, Values, row_count, take
from fitd.data.table import Table
from fitd.specs.dataset import ColumnSchema, Profile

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
