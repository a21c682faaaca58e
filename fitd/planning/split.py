"""Which rows are held out, and what is done with them."""

from fitd.errors import listed, quoted, suggestion
from fitd.families.registry import family_of
from fitd.families.sizes import held_out_by_column, labelled_rows
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.refusals import column_named, refusal, refuse_given
from fitd.specs.split import DEFAULT_SHARE, METHODS, Split, part_named

MOST_UNDATED = 0.1  # the share of rows without a value for `order_by`, which always train
_LEAST_TO_HOLD_OUT, _LEAST_TO_SPARE = 10, 100  # rows


def own_split_column(spec: JobSpec, dataset: Dataset) -> str | None:
    for column in dataset.columns:
        names_parts = column.values and all(part_named(one.value) for one in column.values)
        if column.name.casefold() == "split" and names_parts and column.name not in spec.targets:
            return column.name
    return None


def resolve_split(spec: JobSpec, dataset: Dataset) -> JobSpec:
    hyperparameters, needing = spec.hyperparameters, spec.validation_needs
    if len(methods := [name for name in METHODS if getattr(spec.split, name)]) > 1:
        raise refusal(f"split.{methods[1]}", f"rows are held out by {methods[0]} or by {methods[1]}, not both.")
    is_specified = spec.split.method or "test" in spec.split.given
    column = spec.split.column if is_specified else own_split_column(spec, dataset)
    # Rows that the user or the dataset itself sets aside are never trained on unasked.
    keeps_rows_out = spec.split.given - {"group_copies", "random"} or column is not None
    rows, validates = labelled_rows(spec, dataset), bool(needing) or family_of(spec).wants_validation(spec)
    if rows < _LEAST_TO_HOLD_OUT and not (keeps_rows_out or needing):
        split = spec.split.changed(validation=0.0, test=0.0)
    elif column is None:
        split = _by_shares(spec.split, dataset, validates)
    else:
        split = _by_column(spec.split.changed(column=column), dataset, validates)
    if needing and not split.validation and not held_out_by_column(split, dataset)["validation"]:
        raise refusal(needing[0], "it needs validation rows, and split.validation is 0.")
    _check_enough(split, dataset, bool(needing) or family_of(spec).bags)
    can_refit = hyperparameters.schedule.type != "plateau"
    if spec.refit and not can_refit:
        raise refusal("refit", "a plateau schedule needs validation rows, and a refit trains on all rows.")
    wants_all = family_of(spec).refits(spec) or rows < _LEAST_TO_SPARE
    refits = split.order_by is not None or (wants_all and not keeps_rows_out)
    return spec.changed(split=split).filled(refit=refits and can_refit)


def resolve_validation_rows(spec: JobSpec) -> JobSpec:
    """A model that stops early on the latest rows stops at whichever epoch happens to guess their level."""
    split = spec.split
    if split.order_by is None:
        refuse_given(split, "split.", ["validation_rows"], "it applies to split.order_by.")
        return spec
    if not split.validation:
        return spec
    guides = spec.validation_needs or family_of(spec).bags
    return spec.changed(split=split.filled(validation_rows="random" if guides and split.test else "latest"))


def _check_enough(split: Split, dataset: Dataset, needs_validation: bool) -> None:
    if split.folds and split.folds >= dataset.rows:
        raise refusal("split.folds", f"{split.folds} folds need more than the dataset's {dataset.rows} rows.")
    if split.key is not None:  # A key's hash may leave the test part empty, and rows without a key are one group.
        path, column = "split.key", column_named(dataset, "split.key", split.key)
        needed = max(split.folds or 0, 1 + needs_validation) - bool(column.missing)
    elif split.order_by is not None:
        path, column = "split.order_by", column_named(dataset, "split.order_by", split.order_by)
        needed = 1 + needs_validation + bool(split.test) + (split.folds or 0)
    else:
        return
    if (found := column.distinct or 0) < needed:
        raise refusal(
            path, f"these parts and folds need {needed} different values, and {quoted(column.name)} has {found}."
        )


def _by_shares(split: Split, dataset: Dataset, needs_validation: bool) -> Split:
    if split.key is not None and column_named(dataset, "split.key", split.key).type == "array":
        raise refusal("split.key", f"{quoted(split.key)} is an array, which cannot be a key.")
    if split.order_by is not None:
        column = column_named(dataset, "split.order_by", split.order_by)
        if column.type not in ("number", "datetime") or column.missing > MOST_UNDATED * dataset.rows:
            raise refusal("split.order_by", f"{quoted(column.name)} must hold a date or a number in nine rows of ten.")
    other = 0.0 if split.given & {"validation", "test"} else DEFAULT_SHARE
    split = split.filled(validation=DEFAULT_SHARE if needs_validation else other, test=other)
    if split.validation + split.test >= 1:
        raise refusal("split", f"validation {split.validation} and test {split.test} leave no rows to train on.")
    return split


def _by_column(split: Split, dataset: Dataset, needs_validation: bool) -> Split:
    refuse_given(split, "split.", ["test"], "split.column already gives each row's part.")
    column = column_named(dataset, "split.column", split.column or "")
    values = [one.value for one in column.values or []]
    if (strays := [value for value in values if not part_named(value)]) or column.missing or not values:
        found = listed(strays) if strays else "blanks" if column.missing else "other values"
        raise refusal(
            "split.column",
            f"{quoted(column.name)} must hold train, validation or test, but has {found}; "
            "to split at random, give split.test instead.",
        )
    if "train" not in map(part_named, values):
        raise refusal("split.column", f"{quoted(column.name)} marks no row as train.")
    if held_out_by_column(split, dataset)["validation"]:
        refuse_given(split, "split.", ["validation"], f"{quoted(column.name)} already marks the validation rows.")
        return split
    return split.filled(validation=DEFAULT_SHARE if needs_validation else 0.0)


def resolve_promotion(spec: JobSpec, dataset: Dataset) -> JobSpec:
    if spec.promote_if is None:
        return spec
    metric, known = spec.promote_if.metric, spec.metric_names[1:]
    if metric not in known:
        raise refusal(
            "promote_if.metric", f"{quoted(metric)} does not compare such models; {suggestion(metric, known)}"
        )
    split = spec.split
    if not split.carries_over:
        raise refusal(
            "promote_if", "it needs test rows that neither model trained on: give split.key, order_by or column."
        )
    if not split.test and not held_out_by_column(split, dataset)["test"]:
        raise refusal("promote_if", "it compares models on test rows, and this split has none.")
    return spec.changed(promote_if=spec.promote_if.filled("min_delta"))
