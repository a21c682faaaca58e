"""A cheap start for Newton's method on many rows."""

from dataclasses import replace

import numpy as np

from fitd.columns import Array
from fitd.ml.rows import Rows
from fitd_workers.exact.lasso import solve_positive
from fitd_workers.exact.likelihood import Likelihood
from fitd_workers.exact.newton import minimise
from fitd_workers.exact.passes import some_rows

MANY_ROWS = 200_000
_SAMPLE_ROWS = 30_000
_ROWS_PER_COEFFICIENT = 200


def warm_start(likelihood: Likelihood, rows: int, least_step: float) -> Array:
    """Fit a sample, then go on over all rows with the sample's Hessian for as long as that works well."""
    best, passes = np.zeros(likelihood.size), likelihood.problem.passes
    if rows < MANY_ROWS or likelihood.size * _ROWS_PER_COEFFICIENT > _SAMPLE_ROWS:
        return best
    stride = rows // _SAMPLE_ROWS
    parts = [_copied(some_rows(block, slice(None, None, stride))) for block in passes.blocks()]
    problem = replace(likelihood.problem, passes=replace(passes, blocks=lambda: iter(parts)))
    sample = minimise(
        replace(likelihood, problem=problem), best, passes.out_of_time, least_step=rows**0.5 / 20, most_steps=10
    )
    if sample.state != "solved":
        return best
    point, least_loss, last_distance = sample.point, rows * np.log(max(2, problem.outputs)), np.inf
    while True:
        loss, gradient = likelihood.without_hessian(point)
        if not loss < least_loss:
            return best
        best, least_loss = point, loss
        step = solve_positive(sample.hessian * stride, gradient)
        distance = float(np.linalg.norm(step))
        if not distance < last_distance / 4:
            return best
        if distance * max(distance / last_distance, 0.05) < least_step:  # the likely length of the next step
            return point - step
        point, last_distance = point - step, distance


def _copied(rows: Rows) -> Rows:
    return Rows(rows.x.copy(), rows.y.copy(), None if rows.weight is None else rows.weight.copy())
