"""Fit a linear model to its true minimum: the choice of solver."""

import math
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fitd.encoding.base import Input, Rows
from fitd.errors import JobFailure
from fitd.families.linear import MOST_LEAST_SQUARES_INPUTS, MOST_NEWTON_COEFFICIENTS
from fitd.metrics.loss import Head
from fitd.specs.job import JobSpec
from fitd_workers.trainers.exact.glm import fit_newton
from fitd_workers.trainers.exact.least_squares import fit_least_squares
from fitd_workers.trainers.exact.passes import Passes
from fitd_workers.trainers.exact.problem import ExactFit, LinearProblem
from fitd_workers.training.monitor import Monitor
from fitd_workers.training.threads import one_blas_thread

MAX_NEWTON_WORK = 2e11  # rows × coefficients², the cost of one step


def fit_exact(
    spec: JobSpec,
    head: Head,
    blocks: Callable[[], Iterator[Rows]],
    inputs: Sequence[Input],
    outputs: int,
    monitor: Monitor,
    *,
    reference: int = 0,
    least_gain: float = 1e-9,
) -> ExactFit:
    """`blocks()` gives the float64 rows anew for each pass. `reference` is softmax's reference class."""
    deadline = time.monotonic() + (spec.max_seconds or math.inf)
    l1, l2, power = spec.hyperparameters.l1, spec.hyperparameters.l2, spec.hyperparameters.variance_power
    # The threads share out chunks. BLAS's own would make the last bits depend on their number.
    with one_blas_thread(), np.errstate(all="ignore"):
        passes = Passes(blocks, len(inputs), outputs, monitor, deadline)
        problem = LinearProblem(passes, head, inputs, outputs, reference, spec.model.bias, l1, l2, least_gain, power)
        try:
            fit = _solve(problem)
            if np.isfinite(fit.coefficients).all():
                return fit
        except FloatingPointError:
            pass
    raise JobFailure(
        "The numbers are too large to multiply in an exact fit; set preprocessing.scale to 'standard'.", code="overflow"
    )


def _solve(problem: LinearProblem) -> ExactFit:
    size = (1 + len(problem.inputs)) * len(problem.free_outputs)
    if problem.head == "values" and len(problem.inputs) <= MOST_LEAST_SQUARES_INPUTS:
        return fit_least_squares(problem)
    if (
        problem.head != "values"
        and size <= MOST_NEWTON_COEFFICIENTS
        and (size <= 200 or _rows(problem) * size**2 <= MAX_NEWTON_WORK)
    ):
        return fit_newton(problem)
    from fitd_workers.trainers.exact.wide import fit_wide  # scipy.optimize is slow to import

    return fit_wide(problem, _rows(problem))


def _rows(problem: LinearProblem) -> int:
    return sum(problem.passes.map(len))
