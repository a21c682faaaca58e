"""From what a user wrote to what will run: a pure function of the spec and the dataset's profile.

Each step takes a spec and returns one with more options set, so resolving a resolved spec changes nothing.
"""

from typing import get_args

from fitd.errors import quoted, suggestion
from fitd.planning.auto import choose_recipe
from fitd.planning.continuation import about_seen_rows, inherit
from fitd.planning.features import resolve_features
from fitd.planning.holdout import resolve_holdout, resolve_promotion
from fitd.planning.network import check_given_weights, resolve_network, resolve_preprocessing
from fitd.planning.solver import resolve_descent, resolve_solver
from fitd.planning.target import resolve_target
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.refusals import refusal
from fitd.specs.warnings import DataLoss, WarningCode


def resolve(spec: JobSpec, dataset: Dataset, parent: JobSpec | None = None) -> tuple[JobSpec, list[Notice]]:
    """The spec with every option that applies set, and its warnings. `parent` is a continued model's spec."""
    warnings: list[Notice] = []
    spec = spec.changed(dataset=dataset.id).filled("device", "priority")
    if parent is not None:
        spec = inherit(spec, parent, dataset)
    spec = resolve_target(spec.filled("seed"), dataset, warnings)
    spec = resolve_features(spec, dataset, warnings)
    spec = choose_recipe(spec, dataset)
    spec = resolve_network(spec)
    spec = resolve_solver(spec, warnings)
    spec = resolve_preprocessing(spec, dataset)
    spec = resolve_holdout(spec, dataset)
    spec = resolve_descent(spec, dataset)
    spec = resolve_promotion(spec, dataset)
    check_given_weights(spec, dataset)
    _check_fail_on(spec)
    if parent is not None:
        warnings += about_seen_rows(spec, parent)
    used = {None, *spec.targets, *(spec.features or [])}
    warnings += [note for note in dataset.notes if note.code in get_args(DataLoss) and note.column in used]
    return spec, warnings


def _check_fail_on(spec: JobSpec) -> None:
    known = get_args(WarningCode)
    for code in spec.fail_on or []:
        if code not in known:
            raise refusal("fail_on", f"no warning has the code {quoted(code)}; {suggestion(code, known)}")
