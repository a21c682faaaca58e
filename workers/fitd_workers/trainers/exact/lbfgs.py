"""One round of L-BFGS on the coefficients, in a preconditioner's coordinates."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, minimize

from fitd.columns import Array
from fitd_workers.trainers.exact.preconditioning import Preconditioner

_WINDOW = 10  # steps

Objective = Callable[[Array], tuple[float, Array]]


class LbfgsRun:
    """A run that has converged once a window of steps gains less than `least_gain`."""

    def __init__(self, steps: int, least_gain: float, out_of_time: Callable[[], bool]) -> None:
        self._steps, self._least_gain, self._out_of_time = steps, least_gain, out_of_time
        self.losses: list[float] = []
        self.converged = False

    def __call__(self, objective: Objective, start: Array, bounds: Bounds | None = None) -> Array:
        found = minimize(
            objective,
            start,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            callback=self._after_step,
            options={"maxiter": self._steps, "ftol": 0, "gtol": 0},
        )
        if not np.isfinite(found.fun):
            raise FloatingPointError("the loss is not finite")
        # With both tolerances at zero, SciPy stops unasked only when rounding hides any further gain.
        self.converged |= len(self.losses) < self._steps and not self._out_of_time()
        return np.asarray(found.x)

    def _after_step(self, intermediate_result: OptimizeResult) -> None:
        self.losses.append(intermediate_result.fun)
        self.converged = len(self.losses) > _WINDOW and self.losses[-1 - _WINDOW] - self.losses[-1] < self._least_gain
        if self.converged or self._out_of_time():
            raise StopIteration


def minimise_smooth(objective: Objective, start: Array, preconditioner: Preconditioner, run: LbfgsRun) -> Array:
    def moved(point: Array) -> tuple[float, Array]:
        loss, gradient = objective(start + preconditioner.change(point))
        return loss, preconditioner.gradient(gradient)

    return np.asarray(start + preconditioner.change(run(moved, np.zeros(start.size))))


def minimise_with_l1(
    objective: Objective, start: Array, preconditioner: Preconditioner, run: LbfgsRun, l1: float
) -> Array:
    """Each coordinate is a positive part less a negative part. Their bounds at zero make the zeros exact."""
    scales = preconditioner.scales
    costs = np.append(np.zeros(start.shape[1]), l1 * scales[1:])
    centred = np.vstack([start[0] + preconditioner.stats.means @ start[1:], start[1:]])
    point = np.divide(centred, scales, out=np.zeros_like(start), where=scales > 0).ravel()

    def split(parts: Array) -> tuple[float, Array]:
        positive, negative = parts.reshape(2, -1)
        loss, gradient = objective(preconditioner.change(positive - negative))
        gradient = preconditioner.gradient(gradient)
        return loss + float(costs @ (positive + negative)), np.append(costs + gradient, costs - gradient)

    positive, negative = run(split, np.append(point, -point).clip(0), Bounds(0, np.inf)).reshape(2, -1)
    return preconditioner.change(positive - negative)
