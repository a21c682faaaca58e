"""The warnings that a job can carry. Their codes are stable, as `fail_on` names them."""

from collections.abc import Collection, Iterable
from typing import Literal

from fitd.errors import JobFailure
from fitd.specs.base import Notice

# Notes of a dataset that a job repeats, since they mean that something was skipped, lost or misread on the way in.
DataLoss = Literal[
    "stray_values",
    "no_data_code",
    "mixed_values",
    "short_rows",
    "damaged_pictures",
    "title_rows",
    "units_row",
    "empty_rows",
    "repeated_header",
    "footer",
    "cells_beside",
    "skipped_files",
    "skipped_arrays",
]
WarningCode = Literal[
    DataLoss,
    "task_guessed",
    "identifier_left_out",
    "text_left_out",
    "constant_left_out",
    "rows_without_target",
    "rows_dropped",
    "extreme_target",
    "categories_pooled",
    "no_pretrained_encoder",
    "target_leak",
    "class_not_in_training",
    "class_never_predicted",
    "few_held_out_rows",
    "split_in_doubt",
    "class_weight_shifts_probabilities",
    "bfloat16_on_cpu",
    "no_better_than_baseline",
    "dominant_row",
    "collinear",
    "nearly_collinear",
    "separation",
    "no_inference",
    "not_converged",
    "parent_may_have_seen_rows",
    "incumbent_may_have_seen_rows",
    "not_comparable",
    "alias_changes_contract",
]

_ROUTINE = ("identifier_left_out", "constant_left_out")

# What a summary says of a warning, the gravest first. Those that are not here do not put the scores in doubt.
DANGERS: dict[str, str] = {
    "target_leak": "{column} gives the target away, so these figures are probably too good",
    "no_better_than_baseline": "it does no better than a constant guess",
    "class_not_in_training": "a class had no rows to learn from",
    "class_never_predicted": "there is a class that it never predicts",
    "parent_may_have_seen_rows": "the model that it continues may have learned from those rows",
    "split_in_doubt": "these figures may be too good unless the rows are split by {column}",
    "not_converged": "the fit stopped before it had converged",
    "dominant_row": "the fit hangs on very few rows, which may hold a typo",
    "extreme_target": "a few values of {column}, far from all others, were left out as typos",
    "mixed_values": "{column} mixes numbers and words, and was read as categories",
    "stray_values": "some values of {column} could not be read, and were taken as missing",
    "no_data_code": "a far-off value in {column} was taken for a code that means no data",
    "short_rows": "some rows of the file had too few cells",
    "damaged_pictures": "some pictures could not be read",
    "few_held_out_rows": "too few rows were held out for steady figures",
    "task_guessed": "the numbers in {column} were taken as classes",
    "separation": "some inputs separate the classes perfectly, so their coefficients mean little",
    "class_weight_shifts_probabilities": "its probabilities are not the true rates",
    "text_left_out": "it does not use the free text in {column}",
}


def warning(code: WarningCode, message: str, column: str | None = None) -> Notice:
    return Notice(code=code, message=message, column=column, routine=code in _ROUTINE)


def raise_if_named(fail_on: Collection[str] | None, warnings: Iterable[Notice]) -> None:
    for notice in warnings:
        if notice.code in (fail_on or ()):
            raise JobFailure(f"fail_on names this warning: {notice.message}", code=notice.code)
