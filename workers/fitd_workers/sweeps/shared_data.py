"""A sweep's trials on one worker share the data: it is read, split, encoded and checked for leaks once."""

from collections.abc import Collection
from hashlib import blake2b

from fitd.families.registry import family_of
from fitd.sampling.splits import Parts
from fitd.specs.base import Notice
from fitd.specs.job import JobSpec
from fitd_workers.training.data import Assignment, EncodedData, TrainingData

_SPARE_BYTES = 2**28  # beyond the one encoded copy that a job needs anyway
_MOST_CACHED = 8


class SharedData(TrainingData):
    def __init__(self, assignment: Assignment) -> None:
        super().__init__(assignment)
        self._fits = 1 + (assignment.spec.split.folds or 0) + assignment.spec.refit
        self._encoded: dict[bytes, EncodedData] = {}  # by the rows of the parts
        self._warnings: list[Notice] | None = None

    def encode(self, parts: Parts) -> EncodedData:
        key = b"".join(blake2b(rows.tobytes()).digest() for rows in (parts.train, parts.validation, parts.test))
        if (encoded := self._encoded.get(key)) is None:
            encoded = super().encode(parts)
            # Folds and a refit each have their own copy, so many of them are cached only if all are small.
            if self._fits == 1 or self._fits * _encoded_bytes(encoded) <= _SPARE_BYTES:
                self._encoded[key] = encoded
                for examples in encoded.parts.values():
                    examples.caches_blocks = True
        return encoded

    def warnings(self, encoded: EncodedData) -> list[Notice]:
        if self._warnings is None:
            self._warnings = super().warnings(encoded)
        return self._warnings

    @property
    def nbytes(self) -> int:
        return self.reader.cached_bytes + sum(map(_encoded_bytes, self._encoded.values()))


class DataCache:
    def __init__(self) -> None:
        self._cached: dict[tuple[str, str], SharedData] = {}  # by sweep and `_data_key`, the most recently used last

    def read(self, sweep: str, assignment: Assignment) -> SharedData:
        key, cached = (sweep, _data_key(assignment.spec)), self._cached
        found = cached.pop(key, None)
        while len(cached) >= _MOST_CACHED or sum(one.nbytes for one in cached.values()) > _SPARE_BYTES:
            del cached[next(iter(cached))]
        return cached.setdefault(key, found or SharedData(assignment))

    def keep_only(self, sweeps: Collection[str]) -> None:
        self._cached = {key: data for key, data in self._cached.items() if key[0] in sweeps}


def _data_key(spec: JobSpec) -> str:
    """All of a spec that reading and encoding may depend on."""
    model, dtype = spec.model, family_of(spec).dtype(spec)
    of_loss = spec.hyperparameters.class_weight, spec.hyperparameters.variance_power
    rest = spec.model_dump_json(exclude={"model", "hyperparameters", "engine", "max_seconds", "effort"})
    of_bag = family_of(spec).bags and model.ensemble, model.monotone
    return repr((rest, of_bag, model.type, model.bias, spec.parent, dtype, of_loss, spec.validation_needs))


def _encoded_bytes(encoded: EncodedData) -> int:
    return sum(examples.nbytes + 32 * len(examples.labelled) for examples in encoded.parts.values())  # 32: the labels
