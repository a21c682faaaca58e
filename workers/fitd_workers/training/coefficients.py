"""A linear model's weights as a table of coefficients in the data's own units."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from fitd.columns import Array
from fitd.encoding.rows import Input
from fitd.families.dense.network import Head, Network
from fitd.specs.model import Coefficient
from fitd_workers.trainers.exact.inference import Uncertainty, in_own_units

_FIGURES = ("estimate", "std_error", "statistic", "p_value", "ci_low", "ci_high")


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
                "class": None if head == "values" else output.level,
                "target": output.name if head == "values" and len(outputs) > 1 else None,
                **{key: value if math.isfinite(value) else None for key, value in zip(_FIGURES, row, strict=False)},
            }
        )
        for at, (output, rows) in enumerate(zip(outputs, np.moveaxis(figures, 0, 2).tolist(), strict=True))
        if head != "softmax" or at != reference
        for (name, feature, level), row in zip(terms, rows, strict=True)
        if bias or feature is not None
    ]


def _with_inference(estimates: Array, std_errors: Array, freedom: int | None) -> Array:
    """The arrays of `_FIGURES`, stacked."""
    statistics = estimates / np.where(std_errors > 0, std_errors, np.nan)  # A perfect fit has nothing to test against.
    if freedom is None:
        tails, reach = ndtr(-np.abs(statistics)), float(ndtri(0.975))
    else:
        tails, reach = stdtr(freedom, -np.abs(statistics)), float(stdtrit(freedom, 0.975))
    margins = reach * std_errors
    return np.array([estimates, std_errors, statistics, 2 * tails, estimates - margins, estimates + margins])
