"""Generalised linear models by Newton's method: logistic, softmax, and those with a log link."""

from dataclasses import replace
from functools import reduce

import numpy as np
from scipy.linalg import lapack

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd_workers.trainers.exact import notices
from fitd_workers.trainers.exact.design import Design, Uncertainty, aliased, factorise, in_own_units
from fitd_workers.trainers.exact.influence import ExtremeRows, dominant_rows
from fitd_workers.trainers.exact.likelihood import Likelihood
from fitd_workers.trainers.exact.newton import minimise, solve_positive
from fitd_workers.trainers.exact.passes import affine, gram, some_rows, weights
from fitd_workers.trainers.exact.problem import ExactFit, LinearProblem
from fitd_workers.trainers.exact.separation import resolve_separation

MANY_ROWS = 200_000
_SAMPLE_ROWS = 30_000
_ROWS_PER_COEFFICIENT = 200
_SMALL_LOSS = 0.05  # as a share of the loss at zero
_ILL_CONDITIONED = 30.0
_FLAT_CURVATURE = 1e-7
_MIN_RECESSION_SHARE = 1e-4  # of a coefficient's direction, for it to count as unbounded too


def fit_newton(problem: LinearProblem) -> ExactFit:
    design = factorise(problem.passes, problem.inputs, bias=problem.bias, targets=0)
    by_chunk = problem.passes.map(lambda chunk: ExtremeRows.of(chunk, design, np.empty((len(chunk), 0))))
    extremes = reduce(ExtremeRows.joined, by_chunk)
    if problem.penalised:
        fit = _penalised(problem, design)
    else:
        fit = _classifier(problem, design, extremes) if problem.is_classifier else _log_linear(problem, design)
    return replace(fit, dominant_rows=dominant_rows(extremes, np.empty(0)))


def _log_linear(problem: LinearProblem, design: Design) -> ExactFit:
    """Standard errors come from the expected information and Pearson's dispersion. For Poisson's loss the dispersion
    is taken as 1 in the units of the rows, which the caller must convert."""
    likelihood, power = Likelihood(problem, design.basis, design.inflation.max() > _ILL_CONDITIONED), problem.power
    assert power is not None
    found = minimise(likelihood, np.zeros(likelihood.size), problem.passes.out_of_time, min_curvature=1e-14)
    coefficients, unidentified = likelihood.coefficients(found.point), aliased(design, problem.inputs)
    fit = problem.result(coefficients, converged=found.state != "unfinished")
    warnings = notices.collinearity(design, unidentified, problem.inputs) + fit.warnings
    std_errors = np.full((problem.outputs, len(unidentified)), np.nan)

    def sums(chunk: Rows) -> tuple[Array, Array]:
        mean, q = np.exp(np.maximum(affine(chunk.x, coefficients), -100)), affine(chunk.x, design.basis)
        information = [gram(q, one * weights(chunk))[1:, 1:] for one in (mean ** (2 - power)).T]
        return np.array(information), weights(chunk) @ (np.square(chunk.y - mean) / mean**power)

    if found.state != "unfinished":
        own_basis, unbounded = in_own_units(design.basis, problem.inputs), np.zeros(std_errors.shape, bool)
        for at, (information, pearson) in enumerate(zip(*problem.passes.total(sums, design.rank), strict=True)):
            # Where the target is 0 throughout, as in a rare category, the best mean is 0 and its logarithm infinite.
            curvatures, directions = np.linalg.eigh(information)
            flat, moved = curvatures < (_FLAT_CURVATURE if found.state == "flat" else 1e-300), own_basis @ directions
            reach = np.linalg.norm(moved[:, flat], axis=1)
            unbounded[at] = reach > _MIN_RECESSION_SHARE * np.linalg.norm(own_basis, axis=1)
            dispersion = 1 if power == 1 else pearson / (design.rows - design.rank or np.nan)
            std_errors[at] = np.sqrt(dispersion * np.square(moved[:, ~flat]) @ (1 / curvatures[~flat]))
        std_errors[unbounded | unidentified] = np.nan
        if unbounded.any():
            warnings.append(notices.always_zero(problem.inputs, unbounded.max(axis=0)))
    return replace(fit, warnings=warnings, inference=Uncertainty(std_errors, ~design.kept, None))


def _classifier(problem: LinearProblem, design: Design, extremes: ExtremeRows) -> ExactFit:
    likelihood = Likelihood(problem, design.basis, design.inflation.max() > _ILL_CONDITIONED)
    # In this basis a step changes no row's log odds by more than its length times √leverage. Taking the last step
    # leaves an error of about the square of that.
    leverage = 1.0 if extremes.unit_leverage else max(extremes.leverages.max(), 1 / design.rows)
    min_step = (3e-3 if design.rows >= MANY_ROWS else 1e-7) / np.sqrt(leverage)
    start = warm_start(likelihood, design.rows, min_step)
    found = minimise(likelihood, start, problem.passes.out_of_time, min_step=min_step, min_curvature=1e-14)
    unidentified = aliased(design, problem.inputs)
    coefficients = likelihood.coefficients(found.point)
    warnings = notices.collinearity(design, unidentified, problem.inputs)
    std_errors = np.full((problem.outputs, len(unidentified)), np.nan)
    if found.state == "unfinished":
        fit = problem.result(coefficients, converged=False)
        return replace(fit, warnings=warnings + fit.warnings, inference=Uncertainty(std_errors, ~design.kept, None))

    own_basis = in_own_units(design.basis, problem.inputs)
    count = len(problem.free_outputs)

    def sizes(directions: Array) -> Array:
        """[free outputs, 1 + inputs]: how far the directions together move each coefficient."""
        by_output = directions.reshape(count, design.rank, directions.shape[1])
        return np.asarray(np.linalg.norm(own_basis @ by_output, axis=2))

    unbounded = np.zeros((count, len(unidentified)), dtype=bool)
    root = _root_of_inverse(found.hessian) if found.state == "solved" else None
    if root is None:
        separation = resolve_separation(likelihood, found)
        root = separation.root_covariance
        coefficients = likelihood.coefficients(separation.point)
        unbounded = sizes(separation.recession) > _MIN_RECESSION_SHARE * np.linalg.norm(own_basis, axis=1)
        if unbounded.any():
            classes = separation.classes
            # All coefficients of a class without rows are unbounded, and no input is to blame for that.
            involved = unbounded[:, 1:].any(axis=0) & (classes.all_present | classes.separating)
            effects = np.abs(coefficients[1:]).max(axis=1) * classes.ranges
            warnings.append(notices.separation(problem.inputs, involved, effects, complete=not root.size))
    if next(problem.passes.blocks()).weight is not None:
        # Weights have no scale of their own, so the curvature does not count observations; the sandwich does.
        eigenvalues, eigenvectors = np.linalg.eigh(root.T @ likelihood.score_products(found.point) @ root)
        root = root @ (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)))
    std_errors[problem.free_outputs] = np.where(unbounded | unidentified, np.nan, sizes(root))
    return ExactFit(coefficients, warnings, inference=Uncertainty(std_errors, ~design.kept, None))


def _root_of_inverse(hessian: Array) -> Array | None:
    """None if the Hessian is all but flat in some direction."""
    if not len(hessian):
        return hessian
    triangle, failed = lapack.dpotrf(hessian)
    if failed:
        return None
    root: Array = lapack.dtrtri(triangle)[0]
    return root if np.square(root).sum() < 1 / _FLAT_CURVATURE else None


def _penalised(problem: LinearProblem, design: Design) -> ExactFit:
    """The point holds the coefficients themselves, but for intercepts that are those of centred inputs."""
    width, count = len(design.kept), problem.outputs
    basis, ill_conditioned = np.eye(width), False
    if problem.bias:
        basis[0, 1:] = -design.root[0, 1:] / design.root[0, 0]
        centred_lengths = np.linalg.norm(design.root[1:, 1:], axis=0)
        ill_conditioned = bool(np.any(design.lengths[1:] > _ILL_CONDITIONED * centred_lengths))
    is_weight = np.arange(width) > 0
    if not problem.bias:
        basis, is_weight = basis[:, 1:], is_weight[1:]
    likelihood = Likelihood(problem, basis, ill_conditioned)
    penalised = np.tile(is_weight, count) * float(design.rows)
    ridge = penalised * problem.l2
    if problem.bias and problem.head == "softmax":
        # The intercepts may shift together for free; this pins them.
        ridge[problem.reference * width] = design.rows

    def objective(point: Array) -> tuple[float, Array, Array]:
        loss, gradient, hessian = likelihood(point)
        hessian.flat[:: len(point) + 1] += ridge
        return loss + point @ (ridge * point) / 2, gradient + ridge * point, hessian

    l1 = penalised * problem.l1 if problem.l1 else None
    found = minimise(objective, np.zeros(likelihood.size), problem.passes.out_of_time, l1=l1)
    return problem.result(likelihood.coefficients(found.point), converged=found.state != "unfinished")


def warm_start(likelihood: Likelihood, rows: int, min_step: float) -> Array:
    """Fit a sample, then go on over all rows with its Hessian while that works. It saves 60% of a large fit's time."""
    best, passes = np.zeros(likelihood.size), likelihood.problem.passes
    if rows < MANY_ROWS or likelihood.size * _ROWS_PER_COEFFICIENT > _SAMPLE_ROWS:
        return best
    stride = rows // _SAMPLE_ROWS
    parts = [_copied(some_rows(block, slice(None, None, stride))) for block in passes.blocks()]
    problem = replace(likelihood.problem, passes=replace(passes, blocks=lambda: iter(parts)))
    sampled = replace(likelihood, problem=problem)
    sample = minimise(sampled, best, passes.out_of_time, min_step=rows**0.5 / 20, max_steps=10)
    point, best_loss, last_distance = sample.point, rows * np.log(max(2, problem.outputs)), np.inf
    if sample.state != "solved":  # Nearly separable classes take many steps, of which these were the first.
        promised = stride * sampled.without_hessian(point)[0]
        is_kept = promised < _SMALL_LOSS * best_loss and likelihood.without_hessian(point)[0] < 1.5 * promised
        return point if is_kept else best
    while True:
        loss, gradient = likelihood.without_hessian(point)
        if not loss < best_loss:
            return best
        best, best_loss = point, loss
        step = solve_positive(sample.hessian * stride, gradient)
        distance = float(np.linalg.norm(step))
        if not distance < last_distance / 4:
            return best
        if distance * max(distance / last_distance, 0.05) < min_step:  # the likely length of the next step
            return point - step
        point, last_distance = point - step, distance


def _copied(rows: Rows) -> Rows:
    return Rows(rows.x.copy(), rows.y.copy(), None if rows.weight is None else rows.weight.copy())
