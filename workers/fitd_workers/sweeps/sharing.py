"""A sweep's trials on one worker share the data: it is read, split, encoded and checked for leaks once."""

from collections.abc import Collection
from copy import copy
from dataclasses import dataclass, field, replace
from hashlib import blake2b

from fitd.model.splits import Parts
from fitd.specs.base import Notice
from fitd.specs.job import JobSpec
from fitd.specs.network import ContinuedInit
from fitd_workers.training import cautions
from fitd_workers.training.assignment import Assignment
from fitd_workers.training.problem import Encoded, Problem

_SPARE_BYTES = 2**28  # beyond the one encoded copy that a job needs anyway
_MOST_KEPT = 8


@dataclass
class Prepared:
    """A job's data, and all that follows from it whatever network is trained."""

    problem: Problem
    _encoded: dict[bytes, Encoded] | None = None  # by the rows of the parts; None in a job that shares nothing
    _cautions: list[list[Notice]] = field(default_factory=list)  # empty until they are known

    def encode(self, parts: Parts, spec: JobSpec) -> Encoded:
        if self._encoded is None:
            return self.problem.encode(parts, spec)
        key = b"".join(blake2b(rows.tobytes()).digest() for rows in (parts.train, parts.validation, parts.test))
        if (encoded := self._encoded.get(key)) is None:
            encoded = self.problem.encode(parts, spec)
            # Folds and a refit each have their own copy, so many of them are kept only if all are small.
            copies = 1 + (spec.split.folds or 0) + spec.refit
            if copies == 1 or copies * _encoded_bytes(encoded) <= _SPARE_BYTES:
                self._encoded[key] = encoded
                for examples in encoded.parts.values():
                    examples.keeps_blocks = True
        return encoded

    def cautions(self, encoded: Encoded) -> list[Notice]:
        if not self._cautions:
            self._cautions.append(list(cautions.about_data(self.problem, encoded)))
        return self._cautions[0]

    @property
    def nbytes(self) -> int:
        return self.problem.source.held_bytes + sum(map(_encoded_bytes, (self._encoded or {}).values()))


_kept: dict[tuple[str, str], Prepared] = {}  # by sweep and recipe, the most recently used last


def prepare(assignment: Assignment) -> Prepared:
    if assignment.sweep is None:
        _kept.clear()
        return Prepared(Problem(assignment))
    key = assignment.sweep, _recipe(assignment.spec)
    kept = _kept.pop(key, None)
    while len(_kept) >= _MOST_KEPT or sum(one.nbytes for one in _kept.values()) > _SPARE_BYTES:
        del _kept[next(iter(_kept))]
    kept = _kept[key] = kept or Prepared(Problem(assignment), {})
    problem = copy(kept.problem)
    problem.spec = assignment.spec
    return replace(kept, problem=problem)


def keep_only(sweeps: Collection[str]) -> None:
    """Let go of the data of sweeps that have ended."""
    for key in [key for key in _kept if key[0] not in sweeps]:
        del _kept[key]


def _recipe(spec: JobSpec) -> str:
    """All of a spec that reading and encoding may depend on."""
    model, options = spec.model, spec.hyperparameters
    parent = model.init.model if isinstance(model.init, ContinuedInit) else None
    rest = spec.model_dump_json(exclude={"model", "hyperparameters", "engine", "max_seconds"})
    return repr((rest, model.type, model.bias, parent, options.solver, options.class_weight, spec.validation_needs))


def _encoded_bytes(encoded: Encoded) -> int:
    return sum(examples.nbytes + 32 * len(examples.labelled) for examples in encoded.parts.values())  # 32: the labels
