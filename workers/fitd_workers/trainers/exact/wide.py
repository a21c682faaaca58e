"""Fits too wide for a square matrix of their coefficients, by L-BFGS."""

from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array, vstack

from fitd.columns import Array
from fitd.encoding.rows import Rows
from fitd_workers.trainers.exact import notices
from fitd_workers.trainers.exact.lbfgs import InputStats, LbfgsRun, Preconditioner, minimise_smooth, minimise_with_l1
from fitd_workers.trainers.exact.likelihood import loss_and_slopes
from fitd_workers.trainers.exact.passes import Passes, Sums, Total, affine, affine_gradient, summed, weights
from fitd_workers.trainers.exact.problem import ExactFit, LinearProblem
from fitd_workers.trainers.exact.separation import PRIOR_STD, class_ranges, misclassified

_MAX_INPUTS_TO_WHITEN = 4_000
_MAX_DENSITY = 0.1
_MAX_VALUES = 10_000_000  # 12 bytes each, and twice that while they are gathered
_OUTPUT_CELLS = 2**18  # in one piece of the sparse rows
_ROUNDS = (10, 20, 30, 40, 100, 200, 400, 800, 1600)  # steps; each round starts from the curvature where it stands
# Beside a weak prior the last digits take hundreds of steps, and chance alone gains 0.5 for each coefficient.
_MIN_LIKELIHOOD_GAIN = 1e-3  # in the summed log likelihood, for each coefficient or for every ten rows


def fit_wide(problem: LinearProblem, rows: int) -> ExactFit:
    stats = InputStats.of(problem, rows)
    if problem.penalised or problem.head == "values":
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
            fit.warnings.append(notices.separation(problem.inputs, involved, effects, complete=complete))
    if not problem.penalised:
        fit.warnings.append(notices.too_wide(len(fit.coefficients) * len(problem.free_outputs), rows))
    return fit


def _minimise(problem: LinearProblem, rows: int, stats: InputStats, l2: Array) -> ExactFit:
    sparse = _sparse_passes(problem.passes)
    total = sparse or problem.passes.total
    if sparse is None and not problem.l1 and len(l2) <= min(_MAX_INPUTS_TO_WHITEN, rows):
        stats = stats.with_whitener(problem, rows, l2)

    def objective(coefficients: Array) -> tuple[float, Array]:
        def work(chunk: Rows) -> tuple[float, Array]:
            loss, slopes, _ = loss_and_slopes(problem.head, affine(chunk.x, coefficients), chunk)
            return loss, affine_gradient(chunk.x, slopes * weights(chunk)[:, None])

        loss, gradient = total(work)
        shrinkage = l2[:, None] * coefficients[1:]
        gradient /= rows
        gradient[1:] += shrinkage
        return loss / rows + float(np.vdot(shrinkage, coefficients[1:])) / 2, gradient

    coefficients = np.zeros((1 + len(l2), problem.outputs))
    if problem.penalised or problem.head == "values":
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
    fit = ExactFit(coefficients)
    fit.mark_unconverged(problem.passes)
    return fit


def _sparse_passes(passes: Passes) -> Total | None:
    """As `passes.total`, on a sparse copy of the rows, for work that only multiplies by `x`; None if they are dense."""
    parts, values, cells = [], 0, 0
    for part in passes.map(lambda chunk: (csr_array(chunk.x), chunk.y, chunk.weight)):
        values, cells = values + part[0].nnz, cells + len(part[1]) * passes.inputs
        if values > min(_MAX_DENSITY * cells, _MAX_VALUES):
            return None
        parts.append(part)
    xs, ys, weights = zip(*parts, strict=True)
    x, y = vstack(xs, format="csr"), np.concatenate(ys)
    weight = None if weights[0] is None else np.concatenate(weights)
    size = max(_OUTPUT_CELLS // passes.outputs, 1024)
    cuts = [slice(start, start + size) for start in range(0, len(y), size)]
    pieces = [Rows(cast(Array, x[cut]), y[cut], None if weight is None else weight[cut]) for cut in cuts]

    def polling(work: Sums, piece: Rows) -> tuple[Any, ...]:
        passes.monitor.poll()
        return work(piece)

    return lambda work: summed(polling(work, piece) for piece in pieces)
