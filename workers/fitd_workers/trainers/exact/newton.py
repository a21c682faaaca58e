"""Newton's method with a line search, and with an L1 penalty where there is one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitd.columns import Array
from fitd_workers.trainers.exact.lasso import minimise_lasso, solve_positive

Objective = Callable[[Array], tuple[float, Array, Array]]
"""A summed loss, its gradient and its Hessian."""

# Barely separated classes leave a direction whose curvature is below rounding, along which the steps stall.
_STEPS_BEFORE_STALL = 50
_LONG_STEP = 8.0  # times Newton's step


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
