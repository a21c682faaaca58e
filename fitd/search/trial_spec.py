"""A base spec with one trial's values put in, resolved as any job is."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import ValidationError

from fitd.errors import InvalidInput, quoted
from fitd.planning.resolve import resolve
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.hyperparameters import Schedule
from fitd.specs.job import JobSpec
from fitd.specs.refusals import Inapplicable, refusal
from fitd.specs.sweep import Params

Document = dict[str, Any]
_SCHEDULE_FIELDS = {
    get_args(kind.model_fields["type"].annotation)[0]: kind.model_fields.keys()
    for kind in get_args(get_args(Schedule)[0])
}


@dataclass(frozen=True)
class TrialSpec:
    spec: JobSpec  # resolved
    warnings: list[Notice]
    params: Params  # those that apply
    left_out: dict[str, InvalidInput]  # the paths that do not apply, the base's included, and why


@dataclass(frozen=True)
class BaseSpec:
    """The part of a job spec that all trials of a sweep share."""

    document: Document
    dataset: Dataset
    parent: JobSpec | None  # a continued model's spec

    def trial_spec(self, params: Params) -> TrialSpec:
        """Raises InvalidInput if these values cannot run together."""
        document, left_out = self._filled(params)
        while True:
            try:
                spec, warnings = resolve(JobSpec.model_validate(document), self.dataset, self.parent)
            except ValidationError as error:
                raise _reworded(error, params) from None
            except Inapplicable as error:
                path = ".".join(map(str, error.loc))
                if path in left_out or path.startswith("split.") or not _remove(document, path):
                    raise
                left_out[path] = error
            else:
                gone = tuple(f"{path}." for path in left_out)
                applied = {path: value for path, value in params.items() if not f"{path}.".startswith(gone)}
                return TrialSpec(spec, warnings, applied, left_out)

    def takes_whole_numbers(self, path: str, others: Params) -> bool:
        """Found by putting a fraction at `path` and seeing whether validation asks for an integer."""
        fraction = 1.5 + 2**-30  # No other value of the spec is this one.
        try:
            JobSpec.model_validate(self._filled({**others, path: fraction})[0])
        except ValidationError as error:
            return any(one["type"] == "int_from_float" and one["input"] == fraction for one in error.errors())
        return False

    def _filled(self, params: Params) -> tuple[Document, dict[str, InvalidInput]]:
        document = deepcopy(self.document)
        left_out: dict[str, InvalidInput] = {}
        for path in sorted(params, key=len):  # `model.layers` before `model.layers.0.units`
            try:
                _put(document, path, deepcopy(params[path]))
            except Inapplicable as error:
                left_out[path] = error
        foreign = _other_schedule_options(document)
        for path in foreign:
            _remove(document, path)
        return document, left_out | foreign


def _put(document: Document, path: str, value: object) -> None:
    steps = path.split(".")
    holder: Any = document
    for depth, step in enumerate(steps):
        key: Any = step
        if step.isdecimal() and isinstance(holder, list) and int(step) < len(holder):
            key = int(step)
        elif step.isdecimal() or not isinstance(holder, dict):
            raise refusal(path, f"the base has no {'.'.join(steps[: depth + 1])} to vary.", Inapplicable)
        if depth == len(steps) - 1:
            holder[key] = value
        else:
            holder = holder[key] if isinstance(holder, list) else holder.setdefault(key, {})


def _remove(document: Document, path: str) -> bool:
    *steps, last = path.split(".")
    for step in steps:
        document = document.get(step, {})
    return document.pop(last, None) is not None


def _other_schedule_options(document: Document) -> dict[str, InvalidInput]:
    """The options of other schedules than the one chosen."""
    match document:
        case {"hyperparameters": {"schedule": {"type": str(kind), **given}}} if kind in _SCHEDULE_FIELDS:
            foreign = {name for fields in _SCHEDULE_FIELDS.values() for name in fields - _SCHEDULE_FIELDS[kind]}
            paths = [f"hyperparameters.schedule.{name}" for name in given if name in foreign]
            return {path: refusal(path, f"a {kind} schedule has no such option.") for path in paths}
    return {}


def _reworded(error: ValidationError, params: Params) -> InvalidInput:
    """The base alone is valid, so a swept value is to blame: the one nearest to where pydantic points."""
    problem = max(error.errors(), key=lambda one: len(one["loc"]))
    where = [str(step) for step in problem["loc"]]
    message = problem["msg"].removeprefix("Value error, ").removesuffix(".")
    if problem["type"] == "missing":
        message = f"{where[-1]} is required too"
    message = message[0].lower() + message[1:] + ("" if message.endswith("?") else ".")

    def nearness(path: str) -> tuple[int, bool]:
        named = sum(step in where or message.startswith(f"unknown field {quoted(step)}") for step in path.split("."))
        return named, params[path] == problem["input"]

    path = max(params, key=nearness)
    refused = "" if message.startswith("unknown field") else f"{quoted(params[path])} is refused: "
    return refusal(path, refused + message)
