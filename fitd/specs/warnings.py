"""The warnings that a job can carry. Their codes are stable, as `fail_on` names them."""

from typing import Literal

from fitd.specs.base import Notice

# Notes of a dataset that a job repeats, since they mean that values were lost or misread on the way in.
DataLoss = Literal["stray_values", "mixed_values", "short_rows", "damaged_pictures"]
WarningCode = Literal[
    DataLoss,
    "task_guessed",
    "identifier_left_out",
    "text_left_out",
    "constant_left_out",
    "rows_without_target",
    "rows_dropped",
    "categories_pooled",
    "target_leak",
    "class_not_in_training",
    "few_held_out_rows",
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
]


def warning(code: WarningCode, message: str, column: str | None = None) -> Notice:
    return Notice(code=code, message=message, column=column)
