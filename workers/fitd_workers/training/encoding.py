"""Fit the encoder and the target's encoding on a job's training rows."""

import numpy as np

from fitd.columns import Array, coded, numbers
from fitd.data.parsing.values import as_label
from fitd.encoding.features import Elements, Encoding
from fitd.encoding.statistics import (
    BYTE_ROWS,
    Coding,
    fit_bytes,
    fit_category,
    fit_date,
    fit_elements,
    fit_number,
    location_and_spread,
)
from fitd.encoding.target import Amounts, Classes, transformed
from fitd.errors import JobFailure, listed, quoted
from fitd.families.sizes import is_categorical
from fitd.model.description import Description
from fitd.model.labelled import Labelled
from fitd.model.source import Source
from fitd.specs.dataset import ColumnSchema
from fitd.specs.job import JobSpec


def fit_encodings(spec: JobSpec, source: Source, positions: Array) -> list[Encoding]:
    coding = Coding(spec.preprocessing, spec.model.bias)
    encodings: list[Encoding] = []
    plain = source.features(arrays=False)
    for schema in source.schemas:
        if schema.type == "array":
            encodings.append(_fit_array(schema, source, positions, coding))
            continue
        _, values = next(plain)
        if is_categorical(schema, spec):
            # Without an intercept, the first category column stands in for it, as in R.
            has_intercept = spec.model.bias or any(one.kind == "category" for one in encodings)
            reference = spec.model.type != "mlp" and has_intercept
            most = spec.preprocessing.max_categories
            encodings.append(fit_category(schema.name, coded(values[positions]), most, reference=reference))
        elif schema.type == "datetime":
            encodings += fit_date(schema.name, numbers(values)[positions], coding)
        else:
            encodings.append(fit_number(schema.name, numbers(values)[positions], coding))
    return encodings


def _fit_array(schema: ColumnSchema, source: Source, positions: Array, coding: Coding) -> Elements:
    """Pictures are never read whole."""
    source.pulse()
    name = schema.name
    chunks = (numbers(chunk[name]) for chunk in source.chunks(positions, BYTE_ROWS, schema))
    return fit_bytes(name, chunks, coding) or fit_elements(name, numbers(source.column(name)), positions, coding)


def fit_target(spec: JobSpec, targets: list[ColumnSchema], train: Labelled) -> Amounts | Classes:
    options = spec.preprocessing
    if spec.task == "regression":
        centre, scale = location_and_spread(
            transformed(train.actual, options.target_transform),
            "standard" if options.scale_target else "none",
            Coding(options, spec.model.bias),
        )
        return Amounts(
            names=spec.targets, transform=options.target_transform, centre=centre.tolist(), scale=scale.tolist()
        )
    labels = [as_label(targets[0], level) for level in train.levels]
    if np.ptp(train.actual) == 0:
        raise JobFailure(
            f"All the training rows are of class {quoted(labels[train.actual[0]])}; change the split.", code="one_class"
        )
    return Classes(
        head="sigmoid" if spec.model.type == "logistic_regression" else "softmax",
        name=targets[0].name,
        levels=train.levels,
        labels=labels,
        positive=None if spec.positive_class is None else labels.index(spec.positive_class),
        threshold=_threshold(spec),
    )


def inherit_target(spec: JobSpec, parent: Description, train: Labelled) -> Amounts | Classes:
    target = parent.target
    if isinstance(target, Amounts):
        return target
    if strangers := train.levels[len(target.levels) :]:
        raise JobFailure(
            f"{quoted(target.name)} has classes that the continued model lacks ({listed(strangers)}); train a new one.",
            code="new_class",
        )
    return target.model_copy(update={"threshold": _threshold(spec)})


def _threshold(spec: JobSpec) -> float | None:
    if spec.positive_class is None:
        return None
    return 0.5 if spec.threshold == "best_f1" else spec.threshold
