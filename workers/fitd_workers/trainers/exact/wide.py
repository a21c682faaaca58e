"""Fits too wide for a square matrix of their coefficients, by L-BFGS."""

import numpy as np

from fitd.columns import Array
from fitd.encoding.rows import Rows
from fitd_workers.trainers.exact import notices
from fitd_workers.trainers.exact.lbfgs import Descent, descend, descend_with_l1
from fitd_workers.trainers.exact.likelihood import loss_and_slopes
from fitd_workers.trainers.exact.passes import affine, pulled_back, weights
from fitd_workers.trainers.exact.preconditioning import Coordinates, Spread
from fitd_workers.trainers.exact.problem import Problem
from fitd_workers.trainers.exact.separation import PRIOR_SPREAD, mistakes, survey_classes
from fitd_workers.trainers.exact.solution import ExactFit
from fitd_workers.trainers.exact.sparse import sparse_passes

_MOST_INPUTS_TO_WHITEN = 4_000
_ROUNDS = (10, 20, 30, 40, 100, 200, 400, 800, 1600)  # steps; each round starts from the curvature where it stands
# Beside a weak prior the last digits take hundreds of steps, and chance alone gains 0.5 for each coefficient.
_LEAST_LIKELIHOOD_GAIN = 1e-3  # in the summed log likelihood, for each coefficient or for every ten rows


def fit_wide(problem: Problem, rows: int) -> ExactFit:
    spread = Spread.of(problem, rows)
    if problem.penalised or problem.head == "values":
        fit = _minimise(problem, rows, spread, np.full(len(problem.inputs), problem.l2))
    else:
        # Among so many inputs some nearly always separate the classes, and without a prior there would be no minimum.
        survey = survey_classes(problem)
        ranges, separating = survey.ranges, survey.separating
        spans = np.where(separating, ranges, np.minimum(ranges, 2 * np.sqrt(spread.variances)))
        fit = _minimise(problem, rows, spread, np.square(spans / PRIOR_SPREAD) / rows)
        complete = not mistakes(problem, fit.coefficients)
        if complete or separating.any():
            effects = np.abs(fit.coefficients[1:]).max(axis=1) * ranges
            involved = ranges > 0 if complete else separating
            fit.warnings.append(notices.separation(problem.inputs, involved, effects, complete=complete))
    if not problem.penalised:
        fit.warnings.append(notices.too_wide(len(fit.coefficients) * len(problem.free_outputs), rows))
    return fit


def _minimise(problem: Problem, rows: int, spread: Spread, l2: Array) -> ExactFit:
    sparse = sparse_passes(problem.passes)
    total = sparse or problem.passes.total
    if sparse is None and not problem.l1 and len(l2) <= min(_MOST_INPUTS_TO_WHITEN, rows):
        spread = spread.with_whitener(problem, rows, l2)

    def objective(coefficients: Array) -> tuple[float, Array]:
        def work(chunk: Rows) -> tuple[float, Array]:
            loss, slopes, _ = loss_and_slopes(problem.head, affine(chunk.x, coefficients), chunk)
            return loss, pulled_back(chunk.x, slopes * weights(chunk)[:, None])

        loss, gradient = total(work)
        pull = l2[:, None] * coefficients[1:]
        gradient /= rows
        gradient[1:] += pull
        return loss / rows + float(np.vdot(pull, coefficients[1:])) / 2, gradient

    coefficients = np.zeros((1 + len(l2), problem.outputs))
    if problem.penalised or problem.head == "values":
        least_gain = problem.least_gain * objective(coefficients)[0]
    else:
        least_gain = _LEAST_LIKELIHOOD_GAIN * min(coefficients.size / rows, 0.1)
    for steps in _ROUNDS:
        if problem.passes.out_of_time():
            break
        coordinates = Coordinates.around(coefficients, problem, total, rows, spread, l2)
        descent = Descent(steps, least_gain, problem.passes.out_of_time)
        if problem.l1:
            coefficients = descend_with_l1(objective, coefficients, coordinates, descent, problem.l1)
        else:
            coefficients = descend(objective, coefficients, coordinates, descent)
        if descent.converged:
            return ExactFit(coefficients)
    fit = ExactFit(coefficients)
    fit.stop_short(problem.passes)
    return fit
