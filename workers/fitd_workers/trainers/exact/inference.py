"""The standard errors of an unpenalised fit, and which coefficients the data do not identify."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Input
from fitd_workers.trainers.exact.design import Design

_MIN_SHARE = 1e-7  # of a collinear column, for another to count as a part of it


@dataclass(frozen=True, slots=True)
class Uncertainty:
    # [outputs, 1 + inputs]: for the inputs in their own units and the outputs as the network has them.
    # NaN where the data do not identify the coefficient.
    std_errors: Array
    dropped: Array  # bool [1 + inputs]: columns left out of the fit
    degrees_of_freedom: int | None  # of the t distribution; None for the normal one


def in_own_units(values: Array, inputs: Sequence[Input]) -> Array:
    """Coefficients [1 + inputs, any] of the scaled inputs, as coefficients of the unscaled ones."""
    slopes = values[1:] / np.array([one.scale for one in inputs]).reshape(-1, 1)
    return np.vstack([values[0] - np.array([one.centre for one in inputs]) @ slopes, slopes])


def aliased(design: Design, inputs: Sequence[Input]) -> Array:
    """Bool [1 + inputs]: the dropped columns, and those whose coefficients also carry a dropped one's effect."""
    found = ~design.kept
    dropped = np.flatnonzero(found[1:]) + 1
    if not len(dropped):
        return found
    combinations = design.basis @ design.root[:, dropped]
    combinations[np.abs(combinations) * design.lengths[:, None] <= _MIN_SHARE * design.lengths[dropped]] = 0
    # A constant column is made of the intercept alone, and takes nothing from the intercept's meaning.
    varying = combinations[1:].any(axis=0)
    combinations[dropped, np.arange(len(dropped))] = -1
    combinations = combinations[:, varying]
    found |= combinations.any(axis=1)
    if design.kept[0]:
        offsets = np.array([-1.0, *(one.centre / one.scale for one in inputs)])
        found[0] = np.any(np.abs(offsets @ combinations) > _MIN_SHARE * (1 + np.abs(offsets) @ np.abs(combinations)))
    return found
