"""The ways in which a spec is refused."""

from collections.abc import Iterable
from typing import TypeVar

from fitd.errors import InvalidInput, quoted, suggestion
from fitd.specs.base import Options
from fitd.specs.dataset import Column, Dataset

Section = TypeVar("Section", bound=Options)


class Inapplicable(InvalidInput):
    """The option would be ignored. A sweep leaves it out of that trial instead."""


def refusal(path: str, reason: str, kind: type[InvalidInput] = InvalidInput) -> InvalidInput:
    return kind(f"{path}: {reason}", code="invalid_spec", loc=path.split("."))


def refuse_given(options: Options, prefix: str, names: Iterable[str], reason: str) -> None:
    """Refuse the first of these options that was given, as it would be ignored."""
    given = options.given
    for name in names:
        if name in given:
            raise refusal(prefix + name, reason, Inapplicable)


def columns_named(dataset: Dataset, path: str, names: Iterable[str]) -> list[Column]:
    known = {column.name: column for column in dataset.columns}
    found: dict[str, Column] = {}
    for name in names:
        if name not in known:
            raise refusal(path, f"the dataset has no column {quoted(name)}; {suggestion(name, known)}")
        if name in found:
            raise refusal(path, f"{quoted(name)} is named twice.")
        found[name] = known[name]
    return list(found.values())


def column_named(dataset: Dataset, path: str, name: str) -> Column:
    return columns_named(dataset, path, [name])[0]


def check_magnitude(column: Column, path: str) -> None:
    largest = 1e150  # Its square, summed over the rows, still fits in a float64.
    if any(isinstance(end, float) and abs(end) > largest for end in (column.min, column.max)):
        raise refusal(path, f"{quoted(column.name)} holds numbers beyond ±{largest:g}, too large to train on.")


def inherited(mine: Section, parents: Section, prefix: str, *names: str) -> Section:
    """With these options taken from the spec of a continued model; any that would change is refused."""
    for name in mine.given.intersection(names):
        if getattr(mine, name) != (value := getattr(parents, name)):
            raise refusal(prefix + name, f"the continued model has {quoted(value)}, and keeps it.")
    return mine.filled(**{name: getattr(parents, name) for name in parents.given.intersection(names)})
