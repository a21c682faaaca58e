"""Rows that dominate a fit, as a value typed a hundred times too large does.

The most extreme rows are deleted one after another, so that two typos cannot hide each other. They dominate if the last
of them stands far above the next. A long tail has no such gap.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from fitd.columns import Array
from fitd.encoding.rows import Rows
from fitd_workers.trainers.exact.design import Design
from fitd_workers.trainers.exact.passes import affine, root_weighted, some_rows, weights

MOST_DOMINANT = 10
_CANDIDATES = 2 * MOST_DOMINANT
_GAP = 5.0
_LEAST_ERROR = 10.0  # in standard deviations
_LEAST_ODDS = 2.0  # leverage / (1 - leverage): how much more a row says of its own prediction than all the others do
_SLIGHT_LEVERAGE = 0.02
_ALONE = 1e-9  # 1 - leverage below this is rounding
_FAR = 1000.0  # in interquartile ranges


@dataclass(frozen=True, slots=True)
class Suspects:
    """The rows of a chunk, or of several, with the highest leverages and the largest residuals."""

    rows: int  # of which these were picked
    positions: Array  # [suspects]
    q: Array  # [suspects, rank]: their rows of Q
    residuals: Array  # [suspects, targets], root-weighted
    alone: bool  # whether any row's leverage rounds to 1; such rows are not among them
    far: Array  # the positions of those that owe it to an absurd number

    @classmethod
    def of(cls, chunk: Rows, design: Design, residuals: Array) -> "Suspects":
        # A bound on the leverages costs a fraction of them, and among many rows it is enough to choose by.
        leverage = (1 + np.einsum("ij,ij->i", chunk.x, chunk.x)) * np.vdot(design.basis, design.basis) * weights(chunk)
        if leverage.max() > _SLIGHT_LEVERAGE:
            q = root_weighted(affine(chunk.x, design.basis), chunk)
            leverage = np.einsum("ij,ij->i", q, q)
        at, alone = _extremes(leverage, residuals), np.flatnonzero(leverage > 1 - _ALONE)
        picked = some_rows(chunk, at)
        q = root_weighted(affine(picked.x, design.basis), picked)
        return cls(len(chunk), at, q, residuals[at], len(alone) > 0, _far(chunk.x, alone) if len(alone) else alone)

    @property
    def leverages(self) -> Array:
        return np.asarray(np.einsum("ij,ij->i", self.q, self.q))

    def joined(self, later: "Suspects") -> "Suspects":
        q, residuals = np.vstack([self.q, later.q]), np.vstack([self.residuals, later.residuals])
        at = _extremes(np.append(self.leverages, later.leverages), residuals)
        positions = np.append(self.positions, later.positions + self.rows)
        far = np.append(self.far, later.far + self.rows)
        return Suspects(self.rows + later.rows, positions[at], q[at], residuals[at], self.alone or later.alone, far)


def dominant_rows(suspects: Suspects, squared_errors: Array) -> list[int]:
    """`squared_errors` holds each target's residual sum of squares; 0 where the fit is perfect."""
    rank = suspects.q.shape[1]
    freedom = suspects.rows - rank
    if freedom < 4:
        return []
    steps = max(min(MOST_DOMINANT, freedom // 5), 1) + 1
    remainder = np.eye(len(suspects.q)) - suspects.q @ suspects.q.T  # I - the hat matrix
    found = _by_leverage(remainder, steps)
    for target in np.flatnonzero(squared_errors):
        found += _by_residual(
            remainder, suspects.residuals[:, target], float(squared_errors[target]), freedom, rank, steps
        )
    return sorted({*suspects.positions[found].tolist(), *suspects.far.tolist()})[:MOST_DOMINANT]


def _by_leverage(remainder: Array, steps: int) -> list[int]:
    deleted, odds, rest = [], [], remainder
    for _ in range(steps):
        left = np.where(rest.diagonal() > _ALONE, rest.diagonal(), np.inf)
        row = int(left.argmin())
        if np.isinf(left[row]):
            break
        deleted.append(row)
        odds.append(1 / left[row] - 1)
        rest = rest - np.outer(rest[row], rest[row] / left[row])
    bars = [max(_LEAST_ODDS, _GAP**2 * later) for later in odds[1:]]
    count = max((at + 1 for at, bar in enumerate(bars) if odds[at] > bar), default=0)
    if not count:
        return []
    group = np.array(deleted[:count])
    # Against the fit without the whole group, a row that was only deleted on the way looks ordinary again.
    return list(group[np.linalg.pinv(remainder[np.ix_(group, group)]).diagonal() - 1 > bars[count - 1]])


def _by_residual(remainder: Array, residuals: Array, total: float, freedom: int, rank: int, steps: int) -> list[int]:
    deleted, errors, deviations, weighty = [], [], [], []
    rounding, rest, misses = 1e-9 * total, remainder, residuals
    for _ in range(steps):
        left = np.where(rest.diagonal() > _ALONE, rest.diagonal(), np.inf)
        row = int((misses * misses / left).argmax())
        gain = float(misses[row] ** 2 / left[row])
        total, freedom = total - gain, freedom - 1
        deviation = (max(total, rounding) / freedom) ** 0.5
        error = gain**0.5 / deviation  # against the fit without the row
        cook = error**2 * (1 / left[row] - 1) / max(rank, 1)
        deleted.append(row)
        errors.append(error)
        deviations.append(deviation)
        weighty.append(
            error > _LEAST_ERROR and error > -stdtrit(freedom, 1e-5 / freedom) and (4 * gain > total or cook > 1)
        )
        misses = misses - rest[row] * (misses[row] / left[row])
        rest = rest - np.outer(rest[row], rest[row] / left[row])
    count = max((at + 1 for at in range(steps - 1) if weighty[at] and errors[at] > _GAP * errors[at + 1]), default=0)
    if not count:
        return []
    group = np.array(deleted[:count])
    inverse = np.linalg.pinv(remainder[np.ix_(group, group)])
    together = np.abs(inverse @ residuals[group]) / np.sqrt(inverse.diagonal()) / deviations[count - 1]
    return list(group[together > max(_LEAST_ERROR, _GAP * errors[count])])


def _extremes(leverage: Array, residuals: Array) -> Array:
    if len(leverage) <= _CANDIDATES:
        return np.arange(len(leverage))
    left = np.where(leverage < 1 - _ALONE, 1 - leverage, np.inf)
    sizes = np.vstack([1 / left, residuals.T**2 / left])
    return np.unique(np.argpartition(sizes, -_CANDIDATES, axis=1)[:, -_CANDIDATES:])


def _far(x: Array, alone: Array) -> Array:
    """Of rows that alone settle a coefficient, those with an absurd number, not the only one of some category."""
    low, middle, high = np.percentile(x[:128], [25, 50, 75], axis=0)
    far: Array = alone[((np.abs(x[alone] - middle) > _FAR * (high - low)) & (high > low)).any(axis=1)]
    return far
