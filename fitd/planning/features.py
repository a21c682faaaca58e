"""Which columns are inputs."""

from collections import defaultdict

from fitd.errors import listed, quoted
from fitd.planning.auto import follows_recipe
from fitd.planning.split import own_split_column
from fitd.specs.base import Notice
from fitd.specs.dataset import Column, Dataset
from fitd.specs.job import JobSpec
from fitd.specs.refusals import check_magnitude, columns_named, refusal
from fitd.specs.warnings import WarningCode, warning

_REASONS: dict[WarningCode, str] = {
    "identifier_left_out": "an identifier or row counter",
    "text_left_out": "free text",
    "constant_left_out": "constant or empty",
}
_WARNED_ONE_BY_ONE = 20


def resolve_features(spec: JobSpec, dataset: Dataset) -> tuple[JobSpec, list[Notice]]:
    excluded = {column.name for column in columns_named(dataset, "exclude", spec.exclude or [])}
    for column in columns_named(dataset, "types", spec.types or {}):
        if column.type in ("array", "datetime"):
            raise refusal("types", f"{quoted(column.name)} is of type {column.type}, which cannot be a category.")
    barred = dict.fromkeys(spec.targets, "the target")
    barred |= {column.name: "the split" for column in dataset.columns if column.role == "split"}
    barred |= {name: "the split" for name in (spec.split.column, own_split_column(spec, dataset)) if name is not None}

    warnings: list[Notice] = []
    if spec.features is None:
        skipped = {*excluded, *barred, spec.sample_weight, spec.exposure}
        features, warnings = _useful([column for column in dataset.columns if column.name not in skipped], spec)
    else:
        features = [one for one in columns_named(dataset, "features", spec.features) if one.name not in excluded]
    for column in features:
        if column.name in barred:
            raise refusal("features", f"{quoted(column.name)} is {barred[column.name]}, so it cannot be a feature.")
        check_magnitude(column, "features")
    if not features:
        way_out = "identifiers and constants are used only if named here, and free text with preprocessing.text"
        raise refusal("features", f"no column is left to learn from; {way_out}.")
    if _reads_text(spec) and any(one.type == "text" and one.name not in (spec.types or {}) for one in features):
        spec = spec.changed(preprocessing=spec.preprocessing.filled("text"))
    return spec.without("exclude").changed(features=[column.name for column in features]), warnings


def _reads_text(spec: JobSpec) -> bool:
    if "text" in spec.preprocessing.given:
        return spec.preprocessing.reads_text
    return follows_recipe(spec) or spec.model.type == "text"


def _useful(candidates: list[Column], spec: JobSpec) -> tuple[list[Column], list[Notice]]:
    flaws = {column.name: flaw for column in candidates if (flaw := _flaw(column, spec))}
    if len(flaws) == len(candidates):
        # With nothing else to learn from, 1, 2, 3, … is the x of a line.
        for column in candidates:
            if column.role == "counter":
                del flaws[column.name]
    by_flaw, warnings = defaultdict(list), []
    for name, flaw in flaws.items():
        by_flaw[flaw].append(name)
    for flaw, names in by_flaw.items():
        for group in [names] if len(names) > _WARNED_ONE_BY_ONE else [[name] for name in names]:
            way_out = 'set preprocessing.text to "auto"' if flaw == "text_left_out" else "name it in features"
            message = f"Left out as {_REASONS[flaw]}: {listed(group)}; to use a column anyway, {way_out}."
            warnings.append(warning(flaw, message, group[0] if len(group) == 1 else None))
    return [column for column in candidates if column.name not in flaws], warnings


def _flaw(column: Column, spec: JobSpec) -> WarningCode | None:
    if column.name in (spec.types or {}):
        return None
    if column.role is not None or column.name == spec.split.key:
        return "identifier_left_out"
    if column.type == "text" and not _reads_text(spec):
        return "text_left_out"
    # A category that is either "x" or blank tells two kinds of row apart.
    blank_counts = column.type == "category" and column.missing > 0
    if column.distinct is not None and column.distinct + blank_counts < 2:
        return "constant_left_out"
    return None
