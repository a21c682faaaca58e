"""The trainer of the three regressions, and their table of coefficients in the data's own units."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from fitd.columns import Array, missing_rows
from fitd.encoding.base import Input
from fitd.encoding.target import ClassTarget, RegressionTarget
from fitd.errors import listed
from fitd.families.dense.network import DenseNetworks, Network
from fitd.families.linear import is_exact
from fitd.metrics.loss import Head
from fitd.specs.model import Coefficient, Coefficients
from fitd.specs.warnings import warning
from fitd_workers.trainers import dense
from fitd_workers.trainers.base import Fit, FitTask
from fitd_workers.trainers.exact.design import Uncertainty, in_own_units
from fitd_workers.trainers.exact.fit import fit_exact
from fitd_workers.training.monitor import Monitor

_FIGURES = ("estimate", "std_error", "statistic", "p_value", "ci_low", "ci_high")


def fit(task: FitTask, monitor: Monitor) -> Fit:
    fitted, inference = _solve(task, monitor) if is_exact(task.spec) else (dense.fit(task, monitor), None)
    if not task.is_served or task.spec.preprocessing.clip is not None:
        return fitted
    return replace(fitted, coefficients=_coefficients(task, fitted.predictor.as_networks() or [], inference))


def _solve(task: FitTask, monitor: Monitor) -> tuple[Fit, Uncertainty | None]:
    examples, target = task.data.scaled_parts["train"], task.data.target
    examples.hold_if_small(monitor)
    began = time.perf_counter()
    exact = fit_exact(
        task.spec,
        target.head,
        lambda: examples.blocks(monitor),
        task.data.encoder.inputs(),
        len(target.outputs()),
        monitor,
        reference=target.reference if isinstance(target, ClassTarget) else 0,
    )
    seconds, warnings = time.perf_counter() - began, list(exact.warnings)
    if exact.dominant_rows:
        rows = listed((examples.labelled.positions[exact.dominant_rows] + 1).tolist())
        message = f"The fit hangs on very few rows, which may hold a typo; counted from 1 below the header: {rows}."
        warnings.append(warning("dominant_row", message))
    predictor, inference = DenseNetworks([exact.network]), exact.inference
    if inference is not None and task.spec.hyperparameters.loss == "poisson":
        inference = replace(inference, std_errors=inference.std_errors / np.sqrt(_counts_per_unit(task)))
    return Fit(predictor, task.spec.model, "exact", exact.stopped_by, seconds, warnings=warnings), inference


def _counts_per_unit(task: FitTask) -> Array:
    """[targets, 1]: how many events a target of 1 stood for in the fit, whose targets and weights were rescaled."""
    rows, target = task.data.parts["train"].labelled, task.data.target
    assert isinstance(target, RegressionTarget)
    weight = 1.0 if rows.sample_weight is None else rows.sample_weight[:, None]
    return np.outer(target.scale, np.mean(weight * (1.0 if rows.exposure is None else rows.exposure)))


def _coefficients(task: FitTask, networks: list[Network], inference: Uncertainty | None) -> Coefficients:
    data, target, features = task.data, task.data.target, task.data.encoder.features
    references = {name: one.reference_level for name, one in features.items() if one.reference_level is not None}
    reference = 0
    if isinstance(target, ClassTarget):
        reference = target.reference
        references[target.name] = target.labels[reference]
    positions = data.parts["train"].labelled.positions
    imputed = np.zeros(len(positions), bool)
    incomplete = {column.name for column in data.reader.profile.columns if column.missing}
    if filled := {name for name, one in features.items() if one.imputes and name in incomplete}:
        for schema, values in data.reader.features():
            if schema.name in filled:
                imputed |= missing_rows(values)[positions]
    inputs, bias = data.encoder.inputs(), task.spec.model.bias
    table = coefficient_table(
        networks, target.head, inputs, target.outputs(), bias=bias, reference=reference, inference=inference
    )
    return Coefficients(
        coefficients=table, rows_used=len(positions), rows_imputed=int(imputed.sum()), references=dict(references)
    )


def coefficient_table(
    networks: list[Network],
    head: Head,
    inputs: Sequence[Input],
    outputs: Sequence[Input],
    *,
    bias: bool,
    reference: int,
    inference: Uncertainty | None = None,
) -> list[Coefficient]:
    """An ensemble's weights are averaged. Softmax's classes are measured against `reference`, which has no rows."""
    members = np.array([np.vstack([layer.bias, layer.weight.T]) for (layer,) in networks], dtype=np.float64)
    scaled: Array = members.mean(axis=0)
    if head == "softmax":
        scaled = scaled - scaled[:, [reference]]
    units = np.array([[one.scale] for one in outputs])
    estimates = in_own_units(scaled, inputs).T * units
    estimates[:, 0] += [one.centre for one in outputs]
    if inference is None:
        figures = estimates[None]
    else:
        estimates[:, inference.dropped] = np.nan
        figures = _with_inference(estimates, inference.std_errors * units, inference.degrees_of_freedom)
    terms = [("intercept", None, None), *((one.name, one.feature, one.level) for one in inputs)]
    return [
        Coefficient.model_validate(
            {
                "name": name,
                "feature": feature,
                "level": level,
                "class": output.level,
                "target": output.name if head in ("values", "exp") and len(outputs) > 1 else None,
                **{key: value if math.isfinite(value) else None for key, value in zip(_FIGURES, row, strict=False)},
            }
        )
        for at, (output, rows) in enumerate(zip(outputs, np.moveaxis(figures, 0, 2).tolist(), strict=True))
        if head != "softmax" or at != reference
        for (name, feature, level), row in zip(terms, rows, strict=True)
        if bias or feature is not None
    ]


def _with_inference(estimates: Array, std_errors: Array, dof: int | None) -> Array:
    """The arrays of `_FIGURES`, stacked."""
    statistics = estimates / np.where(std_errors > 0, std_errors, np.nan)  # A perfect fit has nothing to test against.
    if dof is None:
        tails, reach = ndtr(-np.abs(statistics)), float(ndtri(0.975))
    else:
        tails, reach = stdtr(dof, -np.abs(statistics)), float(stdtrit(dof, 0.975))
    margins = reach * std_errors
    return np.array([estimates, std_errors, statistics, 2 * tails, estimates - margins, estimates + margins])
