"""Rows that dominate a fit, as a value typed a hundred times too large does.

The most extreme rows are deleted one after another, so that two typos cannot hide each other. They dominate if the last
of them stands far above the next. A long tail has no such gap.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd_workers.trainers.exact.design import Design
from fitd_workers.trainers.exact.passes import affine, root_weighted, some_rows, weights

MAX_DOMINANT = 10
_CANDIDATES = 2 * MAX_DOMINANT
_GAP = 5.0
_MIN_ERROR = 10.0  # in standard deviations
_MIN_ODDS = 2.0  # leverage / (1 - leverage): how much more a row says of its own prediction than all the others do
_SLIGHT_LEVERAGE = 0.02
_ROUNDING = 1e-9  # 1 - leverage below this is rounding
_FAR = 1000.0  # in interquartile ranges


@dataclass(frozen=True, slots=True)
class ExtremeRows:
    """The rows of a chunk, or of several, with the highest leverages and the largest residuals."""

    rows: int  # of which these were picked
    positions: Array  # [picked]
    q: Array  # [picked, rank]: their rows of Q
    residuals: Array  # [picked, targets], root-weighted
    unit_leverage: bool  # whether any row's leverage rounds to 1; such rows are not among them
    far: Array  # the positions of those of them that hold an extreme value

    @classmethod
    def of(cls, chunk: Rows, design: Design, residuals: Array) -> "ExtremeRows":
        # A bound on the leverages costs a fraction of them, and among many rows it is enough to choose by.
        leverage = (1 + np.einsum("ij,ij->i", chunk.x, chunk.x)) * np.vdot(design.basis, design.basis) * weights(chunk)
        if leverage.max() > _SLIGHT_LEVERAGE:
            q = root_weighted(affine(chunk.x, design.basis), chunk)
            leverage = np.einsum("ij,ij->i", q, q)
        at, unit_leverage = _extremes(leverage, residuals), np.flatnonzero(leverage > 1 - _ROUNDING)
        picked = some_rows(chunk, at)
        q = root_weighted(affine(picked.x, design.basis), picked)
        far = _far(chunk.x, unit_leverage) if len(unit_leverage) else unit_leverage
        return cls(len(chunk), at, q, residuals[at], len(unit_leverage) > 0, far)

    @property
    def leverages(self) -> Array:
        return np.asarray(np.einsum("ij,ij->i", self.q, self.q))

    def joined(self, later: "ExtremeRows") -> "ExtremeRows":
        q, residuals = np.vstack([self.q, later.q]), np.vstack([self.residuals, later.residuals])
        at = _extremes(np.append(self.leverages, later.leverages), residuals)
        positions = np.append(self.positions, later.positions + self.rows)
        far = np.append(self.far, later.far + self.rows)
        unit_leverage = self.unit_leverage or later.unit_leverage
        return ExtremeRows(self.rows + later.rows, positions[at], q[at], residuals[at], unit_leverage, far)


def dominant_rows(extremes: ExtremeRows, squared_errors: Array) -> list[int]:
    """`squared_errors` holds each target's residual sum of squares; 0 where the fit is perfect."""
    rank = extremes.q.shape[1]
    dof = extremes.rows - rank
    if dof < 4:
        return []
    steps = max(min(MAX_DOMINANT, dof // 5), 1) + 1
    remainder = np.eye(len(extremes.q)) - extremes.q @ extremes.q.T  # I - the hat matrix
    found = _by_leverage(remainder, steps)
    for target in np.flatnonzero(squared_errors):
        found += _by_residual(remainder, extremes.residuals[:, target], float(squared_errors[target]), dof, rank, steps)
    return sorted({*extremes.positions[found].tolist(), *extremes.far.tolist()})[:MAX_DOMINANT]


def _by_leverage(remainder: Array, steps: int) -> list[int]:
    deleted, odds, rest = [], [], remainder
    for _ in range(steps):
        left = np.where(rest.diagonal() > _ROUNDING, rest.diagonal(), np.inf)
        row = int(left.argmin())
        if np.isinf(left[row]):
            break
        deleted.append(row)
        odds.append(1 / left[row] - 1)
        rest = rest - np.outer(rest[row], rest[row] / left[row])
    thresholds = [max(_MIN_ODDS, _GAP**2 * later) for later in odds[1:]]
    count = max((at + 1 for at, threshold in enumerate(thresholds) if odds[at] > threshold), default=0)
    if not count:
        return []
    group = np.array(deleted[:count])
    # Against the fit without the whole group, a row that was only deleted on the way looks ordinary again.
    return list(group[np.linalg.pinv(remainder[np.ix_(group, group)]).diagonal() - 1 > thresholds[count - 1]])


def _by_residual(remainder: Array, residuals: Array, total: float, dof: int, rank: int, steps: int) -> list[int]:
    deleted, errors, deviations, influential = [], [], [], []
    rounding, rest, rest_residuals = 1e-9 * total, remainder, residuals
    for _ in range(steps):
        left = np.where(rest.diagonal() > _ROUNDING, rest.diagonal(), np.inf)
        row = int((rest_residuals * rest_residuals / left).argmax())
        gain = float(rest_residuals[row] ** 2 / left[row])
        total, dof = total - gain, dof - 1
        deviation = (max(total, rounding) / dof) ** 0.5
        error = gain**0.5 / deviation  # against the fit without the row
        cook = error**2 * (1 / left[row] - 1) / max(rank, 1)
        deleted.append(row)
        errors.append(error)
        deviations.append(deviation)
        influential.append(error > _MIN_ERROR and error > -stdtrit(dof, 1e-5 / dof) and (4 * gain > total or cook > 1))
        rest_residuals = rest_residuals - rest[row] * (rest_residuals[row] / left[row])
        rest = rest - np.outer(rest[row], rest[row] / left[row])
    before_gaps = (at + 1 for at in range(steps - 1) if influential[at] and errors[at] > _GAP * errors[at + 1])
    count = max(before_gaps, default=0)
    if not count:
        return []
    group = np.array(deleted[:count])
    inverse = np.linalg.pinv(remainder[np.ix_(group, group)])
    grouped = np.abs(inverse @ residuals[group]) / np.sqrt(inverse.diagonal()) / deviations[count - 1]
    return list(group[grouped > max(_MIN_ERROR, _GAP * errors[count])])


def _extremes(leverage: Array, residuals: Array) -> Array:
    if len(leverage) <= _CANDIDATES:
        return np.arange(len(leverage))
    left = np.where(leverage < 1 - _ROUNDING, 1 - leverage, np.inf)
    sizes = np.vstack([1 / left, residuals.T**2 / left])
    return np.unique(np.argpartition(sizes, -_CANDIDATES, axis=1)[:, -_CANDIDATES:])


def _far(x: Array, unit_leverage: Array) -> Array:
    """Of rows with a leverage of 1, those with an extreme value, as against the only row of some category."""
    low, middle, high = np.percentile(x[:128], [25, 50, 75], axis=0)
    far: Array = unit_leverage[((np.abs(x[unit_leverage] - middle) > _FAR * (high - low)) & (high > low)).any(axis=1)]
    return far
