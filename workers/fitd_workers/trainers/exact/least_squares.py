"""Linear regression: least squares, ridge, lasso and elastic net."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd_workers.trainers.exact import notices
from fitd_workers.trainers.exact.design import Design, Uncertainty, aliased, factorise, in_own_units
from fitd_workers.trainers.exact.influence import ExtremeRows, dominant_rows
from fitd_workers.trainers.exact.newton import minimise_lasso
from fitd_workers.trainers.exact.passes import affine, affine_gradient, root_weighted
from fitd_workers.trainers.exact.problem import ExactFit, LinearProblem

_ROUNDING = 1e-14  # of the terms of a prediction; a smaller residual is no residual
_MAX_INFLATION_TO_REFINE = 1e6  # beyond it, the correction is less accurate than what it corrects


def fit_least_squares(problem: LinearProblem) -> ExactFit:
    design = factorise(problem.passes, problem.inputs, bias=problem.bias, targets=problem.outputs)
    coefficients, squared_errors, extremes = _unpenalised(problem, design)
    dominant = dominant_rows(extremes, squared_errors)
    if problem.penalised:
        return replace(_penalised(problem, design), dominant_rows=dominant)
    dof = design.rows - design.rank
    deviations = np.sqrt(squared_errors / dof) if dof > 0 else np.full(problem.outputs, np.nan)
    std_errors = np.outer(deviations, np.linalg.norm(in_own_units(design.basis, problem.inputs), axis=1))
    unidentified = aliased(design, problem.inputs)
    std_errors[:, unidentified] = np.nan
    warnings = notices.collinearity(design, unidentified, problem.inputs)
    return ExactFit(coefficients, warnings, "solved", dominant, Uncertainty(std_errors, ~design.kept, dof))


def _unpenalised(problem: LinearProblem, design: Design) -> tuple[Array, Array, ExtremeRows]:
    """The coefficients after a step of iterative refinement, each target's residual sum of squares, and outliers."""
    coefficients = design.basis @ design.targets

    def examine(chunk: Rows) -> tuple[Array, Array, ExtremeRows]:
        residuals = root_weighted(chunk.y - affine(chunk.x, coefficients), chunk)
        moments = affine_gradient(chunk.x, root_weighted(residuals, chunk))
        return np.einsum("ij,ij->j", residuals, residuals), moments, ExtremeRows.of(chunk, design, residuals)

    parts = problem.passes.map(examine)
    squared_errors, moments, extremes = next(parts)
    for squares, more, later in parts:
        squared_errors, moments, extremes = squared_errors + squares, moments + more, extremes.joined(later)
    if design.inflation.max() < _MAX_INFLATION_TO_REFINE:
        missed = design.basis.T @ moments
        coefficients = coefficients + design.basis @ missed
        squared_errors = squared_errors - np.square(missed).sum(axis=0)
    squared_errors[squared_errors <= np.square(_ROUNDING * (design.lengths @ np.abs(coefficients)))] = 0
    return coefficients, squared_errors, extremes


def _penalised(problem: LinearProblem, design: Design) -> ExactFit:
    # The loss is a mean over rows and targets; times this, each target's objective is |residuals|²/2 + penalties.
    scale = design.rows * problem.outputs / 2
    count = len(problem.inputs)
    # The triangle's first row settles the intercept, and the other rows are the problem for centred inputs.
    root, targets = design.root[int(problem.bias) :, 1:], design.targets[int(problem.bias) :]
    coefficients, converged = np.zeros((1 + count, problem.outputs)), True
    if problem.l1:
        hessian = root.T @ root
        hessian.flat[:: count + 1] += scale * problem.l2
        l1 = np.full(count, scale * problem.l1)
        for at, moments in enumerate(targets.T @ root):
            coefficients[1:, at], solved = minimise_lasso(
                hessian, -moments, np.zeros(count), l1, problem.passes.out_of_time
            )
            converged &= solved
    elif count:
        damping = np.sqrt(scale * problem.l2) * np.eye(count, count + problem.outputs)
        triangle = np.asarray(np.linalg.qr(np.vstack([damping, np.hstack([root, targets])]), mode="r"))[:count]
        coefficients[1:] = solve_triangular(triangle[:, :count], triangle[:, count:], check_finite=False)
    if problem.bias:
        coefficients[0] = (design.targets[0] - design.root[0, 1:] @ coefficients[1:]) / design.root[0, 0]
    return problem.result(coefficients, converged=converged)
