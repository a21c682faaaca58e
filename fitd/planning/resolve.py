"""From what a user wrote to what will run: a pure function of the spec and the dataset's profile.

Each step takes a spec and returns one with more options set, so resolving a resolved spec changes nothing.
"""

from typing import get_args

from fitd.encoding.encoder import encoding_of
from fitd.errors import quoted, suggestion
from fitd.families.registry import FAMILIES, family_of
from fitd.families.sizes import columns_of
from fitd.planning.auto import resolve_auto
from fitd.planning.continuation import about_seen_rows, inherit
from fitd.planning.features import resolve_features
from fitd.planning.loss import resolve_loss
from fitd.planning.split import resolve_promotion, resolve_split, resolve_validation_rows
from fitd.planning.target import resolve_target
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.refusals import refusal, refuse_given
from fitd.specs.warnings import DataLoss, WarningCode, warning


def resolve(spec: JobSpec, dataset: Dataset, parent: JobSpec | None = None) -> tuple[JobSpec, list[Notice]]:
    """The spec with every option that applies set, and its warnings. `parent` is a continued model's spec."""
    spec = spec.changed(dataset=dataset.id).filled("device", "priority")
    if parent is not None:
        spec = inherit(spec, parent, dataset)
    spec, about_target = resolve_target(spec.filled("seed"), dataset)
    spec, about_features = resolve_features(spec, dataset)
    spec = resolve_loss(resolve_auto(spec, dataset), dataset)
    _check_options_apply(spec)
    spec, about_model = family_of(spec).resolve(spec, dataset)
    spec = _resolve_preprocessing(spec, dataset)
    spec = resolve_split(spec, dataset)
    spec = family_of(spec).resolve_training(spec, dataset)
    spec = resolve_promotion(resolve_validation_rows(spec), dataset)
    _check_fail_on(spec)

    warnings = [*about_target, *about_features, *_about_class_weight(spec), *about_model]
    if parent is not None:
        warnings += about_seen_rows(spec, parent)
    used = {None, spec.exposure, *spec.targets, *(spec.features or [])}
    warnings += [note for note in dataset.notes if note.code in get_args(DataLoss) and note.column in used]
    return spec, warnings


def _check_options_apply(spec: JobSpec) -> None:
    for name, family in FAMILIES.items():
        if name != spec.model.type:
            refuse_given(spec.model, "model.", family.options, f'it applies to model.type "{name}".')
    if spec.model.monotone and spec.model.type != "trees":  # A sweep must not leave it out either.
        raise refusal("model.monotone", 'only model.type "trees" can promise it; `auto` chooses that.')
    if not family_of(spec).grows_trees:
        refuse_given(spec.model, "model.", ["trees"], 'it applies to model.type "trees" and "blend".')
    if spec.model.type != "blend":
        refuse_given(spec, "", ["effort"], "it applies to `auto`, while that chooses the recipe.")


def _resolve_preprocessing(spec: JobSpec, dataset: Dataset) -> JobSpec:
    kinds = {encoding_of(column, spec) for column in columns_of(dataset, spec.features)}
    options = ["scale", "bins", "missing", *(option for kind in kinds for option in kind.options)]
    if spec.task == "regression":
        options += ["scale_target", "target_transform"]
    return spec.changed(preprocessing=spec.preprocessing.filled(*options))


def _about_class_weight(spec: JobSpec) -> list[Notice]:
    if not spec.hyperparameters.class_weight:
        return []
    message = (
        "Balanced class weights raise the probabilities of rare classes above their true rates; "
        "to keep probabilities true and still find more of a rare class, lower the threshold instead."
    )
    return [warning("class_weight_shifts_probabilities", message, spec.targets[0])]


def _check_fail_on(spec: JobSpec) -> None:
    known = get_args(WarningCode)
    for code in spec.fail_on or []:
        if code not in known:
            raise refusal("fail_on", f"no warning has the code {quoted(code)}; {suggestion(code, known)}")
