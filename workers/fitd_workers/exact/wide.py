"""Fits too wide for a square matrix of their coefficients, by L-BFGS."""

import numpy as np
from scipy.optimize import minimize

from fitd.columns import Array
from fitd.ml.rows import Rows
from fitd_workers.exact import notices
from fitd_workers.exact.likelihood import loss_and_slopes
from fitd_workers.exact.passes import affine, pulled_back, weights
from fitd_workers.exact.problem import Problem
from fitd_workers.exact.separation import PRIOR_SPREAD, ranges
from fitd_workers.exact.solution import ExactFit


def fit_wide(problem: Problem, rows: int) -> ExactFit:
    passes = problem.passes
    low, high = ranges(passes)
    mean = passes.total(lambda chunk: (weights(chunk) @ chunk.x,))[0] / rows * problem.bias
    variance = passes.total(lambda chunk: (weights(chunk) @ np.square(chunk.x - mean),))[0] / rows
    l2 = np.full(len(mean), problem.l2)
    if not problem.penalised and problem.head != "values":
        l2 = np.square((high - low) / PRIOR_SPREAD) / rows
    scale = 1 / np.sqrt(np.where(high > low, 0.1 * variance + l2, 1))

    def objective(flat: Array) -> tuple[float, Array]:
        c = unpack(flat)

        def work(chunk: Rows) -> tuple[float, Array]:
            loss, slopes, _ = loss_and_slopes(problem.head, affine(chunk.x, c), chunk)
            return loss, pulled_back(chunk.x, slopes * weights(chunk)[:, None])

        loss, g = passes.total(work)
        g /= rows
        g[1:] += l2[:, None] * c[1:] - np.outer(mean, g[0])
        g[1:] *= scale[:, None]
        g[0] *= problem.bias
        return loss / rows + (l2 @ c[1:] ** 2).sum() / 2, g.ravel()

    def unpack(flat: Array) -> Array:
        c = flat.reshape(-1, problem.outputs).copy()
        c[1:] *= scale[:, None]
        c[0] -= mean @ c[1:]
        return c

    found = minimize(
        objective, np.zeros((1 + len(mean)) * problem.outputs), jac=True, method="L-BFGS-B", options={"maxiter": 200}
    )
    return ExactFit(unpack(found.x), [notices.too_wide(found.x.size, rows)])
