"""How large a job is, judged from its spec and the dataset's profile."""

from collections import Counter
from itertools import pairwise

from fitd.data.parsing.pictures import at_small_size
from fitd.encoding.encoder import encoding_of
from fitd.specs.dataset import Column, Dataset
from fitd.specs.job import JobSpec
from fitd.specs.split import Part, Split, part_named

HELD_BYTES = 384 * 2**20  # Encoded rows beyond this are encoded anew for each pass, where a trainer allows.
_PROCESS_BYTES = 500 * 2**20


def columns_of(dataset: Dataset, names: list[str] | None) -> list[Column]:
    by_name = {column.name: column for column in dataset.columns}
    return [by_name[name] for name in names or []]


def features_of(spec: JobSpec, dataset: Dataset) -> list[Column]:
    """The feature columns as the model takes them: large pictures are small unless a pretrained network sees them."""
    features = columns_of(dataset, spec.features)
    return features if spec.preprocessing.embeds_pictures else list(map(at_small_size, features))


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
    features = features_of(spec, dataset)
    return sum(encoding_of(column, spec).estimate_width(column, spec.preprocessing) for column in features)


def base_bytes(rows: int, outputs: int) -> int:
    """What a worker needs for any job: its process, the labels, and the answers that are scored."""
    return _PROCESS_BYTES + 8 * rows * (3 * outputs + 6)


def parameter_count(widths: list[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(widths))


def batch_rows(spec: JobSpec, dataset: Dataset) -> int:
    rows, size = training_rows(spec, dataset), spec.hyperparameters.batch_size
    return rows if size == "full" else min(size, rows)
