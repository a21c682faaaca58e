"""What the callers of an alias rely on: a retrain keeps it where it can, and a move that changes it is named."""

from collections.abc import Iterator
from contextlib import suppress

from fitd.errors import InvalidInput, listed, quoted
from fitd.planning.target import resolve_target
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.model import Feature, ModelInfo
from fitd.specs.warnings import warning


def keep_contract(spec: JobSpec, dataset: Dataset, aliased: ModelInfo) -> JobSpec:
    """The spec with the aliased model's task, positive class and threshold, as far as it and the data allow them."""
    if spec.targets != _targets(aliased) or spec.parent is not None:  # A continued model brings its own.
        return spec
    task = spec.filled(task=aliased.task)
    attempts = [task]
    if aliased.positive_class is not None:
        attempts.insert(0, task.filled(positive_class=aliased.positive_class))
    for attempt in attempts:
        with suppress(InvalidInput):
            positive = resolve_target(attempt, dataset)[0].positive_class
            # A threshold is that of one class.
            is_same = positive is not None and positive == aliased.positive_class
            return attempt.filled(threshold=aliased.threshold) if is_same else attempt
    return spec


def about_move(alias: str, old: ModelInfo, new: ModelInfo) -> list[Notice]:
    if not (changes := list(_changes(old, new))):
        return []
    message = f"The callers of {quoted(alias)} may need to change, as its new model {'; and '.join(changes)}."
    return [warning("alias_changes_contract", message)]


def _changes(old: ModelInfo, new: ModelInfo) -> Iterator[str]:
    if _targets(new) != _targets(old):
        yield f"predicts {listed(_targets(new))}, not {listed(_targets(old))}"
    elif new.task != old.task:
        yield f"is a {new.task}, not a {old.task}"
    elif new.target != old.target:
        yield f"answers with {'a number' if isinstance(new.target, str) else 'a list'} for each row"
    elif new.classes != old.classes:
        yield f"has the classes {listed(new.classes or [])}, not {listed(old.classes or [])}"
    elif new.positive_class != old.positive_class:
        yield f"takes {quoted(new.positive_class)} as the positive class"
    before = {one.name: one for one in old.features}
    if added := [one.name for one in new.features if one.name not in before]:
        yield f"also needs {listed(added)}"
    if retyped := [one.name for one in new.features if one.name in before and not _accepts(one, before[one.name])]:
        yield f"needs another type or shape in {listed(retyped)}"


def _targets(model: ModelInfo) -> list[str]:
    return [model.target] if isinstance(model.target, str) else model.target


def _accepts(new: Feature, old: Feature) -> bool:
    """Whether a value that was sent for the old feature can be read for the new one."""
    return new.shape == old.shape and (
        new.type in (old.type, "category", "text") or (old.type, new.type) == ("boolean", "number")
    )
