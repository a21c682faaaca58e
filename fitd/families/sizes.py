"""How large a job is, judged from its spec and the dataset's profile."""

import math
from collections import Counter
from itertools import pairwise

from fitd.specs.dataset import Column, ColumnSchema, Dataset
from fitd.specs.job import JobSpec
from fitd.specs.split import Part, Split, part_named

_MOST_DATE_INPUTS = 13


def columns_of(dataset: Dataset, names: list[str] | None) -> list[Column]:
    by_name = {column.name: column for column in dataset.columns}
    return [by_name[name] for name in names or []]


def is_categorical(column: ColumnSchema, spec: JobSpec) -> bool:
    return column.type in ("category", "text") or column.name in (spec.types or {})


def labelled_rows(spec: JobSpec, dataset: Dataset) -> int:
    return dataset.rows - max(column.missing for column in columns_of(dataset, spec.targets))


def held_out_by_column(split: Split, dataset: Dataset) -> Counter[Part | None]:
    counts: Counter[Part | None] = Counter()
    for column in dataset.columns:
        if column.name == split.column:
            for one in column.values or []:
                counts[part_named(one.value)] += one.count
    del counts["train"]
    return counts


def training_rows(spec: JobSpec, dataset: Dataset) -> int:
    rows = labelled_rows(spec, dataset) - held_out_by_column(spec.split, dataset).total()
    return max(1, round(rows * (1 - spec.split.validation - spec.split.test)))


def input_width(spec: JobSpec, dataset: Dataset) -> int:
    """About the most inputs that encoding can give, and exactly that for plain numbers and arrays."""
    preprocessing, width = spec.preprocessing, 0
    for column in columns_of(dataset, spec.features):
        if column.type == "array":
            width += math.prod(column.shape or [])
        elif is_categorical(column, spec):
            width += min(column.distinct or 0, preprocessing.max_categories + 1) + (column.missing > 0)
        else:
            width += _MOST_DATE_INPUTS if column.type == "datetime" else 1
            width += min(preprocessing.bins, column.distinct or 0)
            width += preprocessing.missing == "indicate" and column.missing > 0
    return width


def output_width(spec: JobSpec, dataset: Dataset) -> int:
    if spec.task == "regression" or spec.model.type == "logistic_regression":
        return len(spec.targets)
    return columns_of(dataset, spec.targets)[0].distinct or 0


def layer_widths(spec: JobSpec, dataset: Dataset) -> list[int]:
    """From the inputs to the outputs."""
    return [input_width(spec, dataset), *(layer.units for layer in spec.model.layers), output_width(spec, dataset)]


def parameter_count(widths: list[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))


def batch_rows(spec: JobSpec, dataset: Dataset) -> int:
    rows, size = training_rows(spec, dataset), spec.hyperparameters.batch_size
    return rows if size == "full" else min(size, rows)
