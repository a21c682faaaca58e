"""Newton's method with a line search. With an L1 penalty each step is an active-set lasso, whose zeros are exact."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.linalg import lapack

from fitd.columns import Array

Objective = Callable[[Array], tuple[float, Array, Array]]
"""A summed loss, its gradient and its Hessian."""

# Barely separated classes leave a direction whose curvature is below rounding, along which the steps stall.
_STEPS_BEFORE_STALL = 50
_LONG_STEP = 8.0  # times Newton's step
_SLACK = 1e-10  # of the gradient's terms, by which a zero may break its optimality condition
_MIN_ADDED = 8


@dataclass(frozen=True, slots=True)
class Minimum:
    point: Array
    hessian: Array  # before the last, negligible step
    # flat: the loss has stopped falling but the point has not stopped moving, so the minimum may be at infinity.
    state: Literal["solved", "flat", "unfinished"]


def minimise(
    objective: Objective,
    start: Array,
    out_of_time: Callable[[], bool],
    *,
    min_step: float = 0.0,
    least_gain: float = 1e-11,  # a step of some millionths of a standard error
    min_curvature: float = 0.0,
    l1: Array | None = None,
    max_steps: int = 200,
) -> Minimum:
    def penalty(point: Array) -> float:
        return 0.0 if l1 is None else float(l1 @ np.abs(point))

    point, last_gain = start, np.inf
    loss, gradient, hessian = objective(point)
    for taken in range(max_steps):
        if l1 is None:
            step, solved = -solve_positive(hessian, gradient, min_curvature), True
        else:
            goal, solved = minimise_lasso(hessian, gradient, point, l1, out_of_time)
            step = goal - point
        gain = penalty(point) - penalty(point + step) - float(gradient @ step)
        distance = float(np.linalg.norm(step))
        stalled = taken >= _STEPS_BEFORE_STALL and gain < 10 * min_curvature * distance**2
        if solved and (distance <= min_step or gain < least_gain or stalled):
            return Minimum(point + step, hessian, "solved" if distance <= max(min_step, 0.01) else "flat")
        # On the way to infinity each step gains a fixed share of the last one's gain, so take several at once.
        length = _LONG_STEP if l1 is None and 0.2 * last_gain < gain < min(0.6 * last_gain, 0.1) else 1.0
        last_gain = gain if length == 1 else 0.0
        allowed = (loss + penalty(point)) * (1 + 1e-13) + 1e-13  # rounding
        while True:
            if length < 1e-10 or out_of_time():
                return Minimum(point, hessian, "unfinished")
            trial = point + length * step
            loss, gradient, trial_hessian = objective(trial)
            if loss + penalty(trial) <= allowed - 1e-4 * length * gain:
                break
            length = min(1.0, length / 3)
        point, hessian = trial, trial_hessian
    return Minimum(point, hessian, "unfinished")


def solve_positive(matrix: Array, vector: Array, floor: float = 0.0) -> Array:
    """Solve a semidefinite system, with as little added to the diagonal as rounding allows, and at least `floor`."""
    if not len(vector):
        return vector.copy()
    diagonal = np.abs(matrix.diagonal())
    diagonal[diagonal == 0] = 1
    for share in (1e-14, 1e-11, 1e-8, 1e-5, 1e-2, 1e1):
        damped = matrix.copy()
        damped.flat[:: len(vector) + 1] += share * diagonal + floor * share / 1e-14
        _, solution, failed = lapack.dposv(damped.T, vector, overwrite_a=True)
        if not failed:
            return np.asarray(solution)
    raise FloatingPointError("the Hessian is not finite")


def minimise_lasso(
    hessian: Array, gradient: Array, start: Array, l1: Array, out_of_time: Callable[[], bool]
) -> tuple[Array, bool]:
    """The w that minimises `gradient·d + d·hessian·d/2 + l1·|w|` with d = w - start, and whether it was reached."""
    w, slope = start.copy(), gradient.copy()
    slack = _SLACK * (l1 + np.abs(gradient))
    settled = False  # whether w is the minimum over its nonzero entries
    for _ in range(100 + 50 * len(w)):
        if out_of_time():
            break
        active, sign = (w != 0) | (l1 == 0), np.sign(w)
        if settled:
            excess = np.where(active, 0, np.abs(slope) - l1 - slack)
            worst = np.argsort(-excess, kind="stable")[: max(_MIN_ADDED, active.sum() // 4)]
            added = worst[excess[worst] > 0]
            if not len(added):
                return w, True
            active[added], sign[added] = True, -np.sign(slope[added])
        sign[l1 == 0] = 0
        at, step = _newton_step(hessian, slope + l1 * sign, w, sign, active)
        if settled and not np.any((w[at] == 0) & (sign[at] != 0)):
            return w, True  # what broke the condition was rounding
        moved, settled = _advance(hessian[np.ix_(at, at)], slope[at] + (l1 * sign)[at], w[at], sign[at], step)
        w[at] = moved
        slope = gradient + hessian @ (w - start)
    return w, False


def _newton_step(hessian: Array, slope: Array, w: Array, sign: Array, active: Array) -> tuple[Array, Array]:
    """Over the active entries, less the new ones that would leave zero on the wrong side."""
    at = np.flatnonzero(active)
    while True:
        step = -solve_positive(hessian[np.ix_(at, at)], slope[at])
        wrong = (w[at] == 0) & (sign[at] != 0) & (step * sign[at] <= 0)
        if not wrong.any():
            return at, step
        at = at[~wrong]


def _advance(hessian: Array, slope: Array, w: Array, sign: Array, step: Array) -> tuple[Array, bool]:
    """Follow the step, holding at zero each entry that gets there; and whether none did."""
    crossing = np.flatnonzero((w + step) * sign < 0)
    if not len(crossing):
        return w + step, True
    arrivals = -w[crossing] / step[crossing]
    # Going to the first arrival always gains. Going further often gains more, and drops many entries at once.
    ordered = np.sort(arrivals)
    lengths = np.append(ordered[2 ** np.arange(len(ordered).bit_length()) - 1], 1.0)
    trials = w + lengths[:, None] * step
    trials[:, crossing] *= arrivals > lengths[:, None]
    changes = trials - w
    return trials[np.argmin(changes @ slope + np.einsum("ij,ij->i", changes @ hessian, changes) / 2)] + 0.0, False
