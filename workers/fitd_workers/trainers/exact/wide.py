"""Fits too wide for a square matrix of their coefficients, by L-BFGS preconditioned to even out the curvature."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import Bounds, OptimizeResult, minimize

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd_workers.trainers.exact import notices
from fitd_workers.trainers.exact.likelihood import loss_and_slopes
from fitd_workers.trainers.exact.passes import Total, affine, affine_gradient, gram, weights
from fitd_workers.trainers.exact.problem import ExactFit, LinearProblem
from fitd_workers.trainers.exact.separation import PRIOR_STD, class_ranges, misclassified

_MAX_INPUTS_TO_WHITEN = 4_000
_ROUNDS = (10, 20, 30, 40, 100, 200, 400, 800, 1600)  # steps; each round starts from the curvature where it stands
# Beside a weak prior the last digits take hundreds of steps, and chance alone gains 0.5 for each coefficient.
_MIN_LIKELIHOOD_GAIN = 1e-3  # in the summed log likelihood, for each coefficient or for every ten rows
_MIN_CURVATURE_SHARE = 1e-3  # of the output's mean curvature; a row's own may come back as the fit moves
_WINDOW = 10  # steps

Objective = Callable[[Array], tuple[float, Array]]


@dataclass(frozen=True, slots=True)
class InputStats:
    """What the preconditioner needs to know of the inputs."""

    means: Array  # [inputs]; zeros without an intercept
    variances: Array  # [inputs]
    whitener: Array | None = None  # [inputs, inputs]: turns the standardised inputs into uncorrelated ones

    @classmethod
    def of(cls, problem: LinearProblem, rows: int) -> "InputStats":
        total = problem.passes.total
        means = total(lambda chunk: (weights(chunk) @ chunk.x,))[0] * (problem.bias / rows)
        return cls(means, total(lambda chunk: (weights(chunk) @ (chunk.x - means) ** 2,))[0] / rows)

    def with_whitener(self, problem: LinearProblem, rows: int, l2: Array) -> "InputStats":
        (sums,) = problem.passes.total(lambda chunk: (gram(chunk.x - self.means, chunk.weight),), len(l2))
        squares = sums[1:, 1:] / rows
        typical_curvature = 0.02 if problem.is_classifier else 2
        squares.flat[:: len(l2) + 1] += 1e-6 * self.variances + l2 / typical_curvature
        lengths = np.sqrt(squares.diagonal())
        lengths[lengths == 0] = 1
        squares /= np.outer(lengths, lengths)
        np.fill_diagonal(squares, 1)
        triangle, failed = lapack.dpotrf(squares.T, overwrite_a=True)
        return self if failed else replace(self, whitener=lapack.dtrtri(triangle, overwrite_c=True)[0])


def fit_wide(problem: LinearProblem, rows: int) -> ExactFit:
    stats, warnings = InputStats.of(problem, rows), []
    if problem.penalised or not problem.is_classifier:
        fit = _minimise(problem, rows, stats, np.full(len(problem.inputs), problem.l2))
    else:
        # Among so many inputs some nearly always separate the classes, and without a prior there would be no minimum.
        classes = class_ranges(problem)
        ranges, separating = classes.ranges, classes.separating
        spans = np.where(separating, ranges, np.minimum(ranges, 2 * np.sqrt(stats.variances)))
        fit = _minimise(problem, rows, stats, np.square(spans / PRIOR_STD) / rows)
        complete = not misclassified(problem, fit.coefficients)
        if complete or separating.any():
            effects = np.abs(fit.coefficients[1:]).max(axis=1) * ranges
            involved = ranges > 0 if complete else separating
            warnings.append(notices.separation(problem.inputs, involved, effects, complete=complete))
    if not problem.penalised:
        warnings.append(notices.too_wide(len(fit.coefficients) * len(problem.free_outputs), rows))
    return replace(fit, warnings=fit.warnings + warnings)


def _minimise(problem: LinearProblem, rows: int, stats: InputStats, l2: Array) -> ExactFit:
    sparse = problem.passes.sparse_total()
    total = sparse or problem.passes.total
    if sparse is None and not problem.l1 and len(l2) <= min(_MAX_INPUTS_TO_WHITEN, rows):
        stats = stats.with_whitener(problem, rows, l2)

    def objective(coefficients: Array) -> tuple[float, Array]:
        def work(chunk: Rows) -> tuple[float, Array]:
            loss, slopes, _ = loss_and_slopes(problem, affine(chunk.x, coefficients), chunk)
            return loss, affine_gradient(chunk.x, slopes * weights(chunk)[:, None])

        loss, gradient = total(work)
        shrinkage = l2[:, None] * coefficients[1:]
        gradient /= rows
        gradient[1:] += shrinkage
        return loss / rows + float(np.vdot(shrinkage, coefficients[1:])) / 2, gradient

    coefficients = np.zeros((1 + len(l2), problem.outputs))
    if problem.penalised or not problem.is_classifier:
        least_gain = problem.least_gain * objective(coefficients)[0]
    else:
        least_gain = _MIN_LIKELIHOOD_GAIN * min(coefficients.size / rows, 0.1)
    for steps in _ROUNDS:
        if problem.passes.out_of_time():
            break
        preconditioner = Preconditioner.around(coefficients, problem, total, rows, stats, l2)
        run = LbfgsRun(steps, least_gain, problem.passes.out_of_time)
        if problem.l1:
            coefficients = minimise_with_l1(objective, coefficients, preconditioner, run, problem.l1)
        else:
            coefficients = minimise_smooth(objective, coefficients, preconditioner, run)
        if run.converged:
            return ExactFit(coefficients)
    return problem.result(coefficients, converged=False)


@dataclass(frozen=True, slots=True)
class Preconditioner:
    """A point is a change of the coefficients."""

    stats: InputStats
    scales: Array  # [1 + inputs, outputs]

    @classmethod
    def around(
        cls, coefficients: Array, problem: LinearProblem, total: Total, rows: int, stats: InputStats, l2: Array
    ) -> "Preconditioner":
        """Scaled by the Hessian's diagonal there."""

        def moments(chunk: Rows) -> tuple[Array, Array]:
            p = loss_and_slopes(problem, affine(chunk.x, coefficients), chunk)[2]
            if problem.head == "values":
                curvature = np.full_like(p, 2 / problem.outputs)
            else:
                curvature = p * (1 - p) if problem.is_classifier else p
            curvature *= weights(chunk)[:, None] / rows
            return affine_gradient(chunk.x, curvature), affine_gradient(chunk.x * chunk.x, curvature)

        first, second = total(moments)
        means, overall = stats.means[:, None], first[0] + 1e-12
        centred = second[1:] - 2 * means * first[1:] + means**2 * first[0]
        centred = np.maximum(centred, _MIN_CURVATURE_SHARE * np.outer(stats.variances, overall)) + l2[:, None]
        centred[stats.variances <= 1e-28 * stats.means**2] = np.inf  # A constant input stays at zero.
        return cls(stats, np.vstack([problem.bias / np.sqrt(overall), 1 / np.sqrt(centred)]))

    def change(self, point: Array) -> Array:
        point, whitener = point.reshape(self.scales.shape), self.stats.whitener
        slopes = self.scales[1:] * (point[1:] if whitener is None else whitener @ point[1:])
        return np.vstack([self.scales[0] * point[0] - self.stats.means @ slopes, slopes])

    def gradient(self, of_coefficients: Array) -> Array:
        whitener = self.stats.whitener
        slopes = self.scales[1:] * (of_coefficients[1:] - np.outer(self.stats.means, of_coefficients[0]))
        return np.append(self.scales[0] * of_coefficients[0], slopes if whitener is None else whitener.T @ slopes)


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
