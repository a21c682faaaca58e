"""A cheap start for Newton's method on many rows, without which such a fit takes 2.5 times as long."""

from dataclasses import replace

import numpy as np

from fitd.columns import Array
from fitd.encoding.rows import Rows
from fitd_workers.trainers.exact.lasso import solve_positive
from fitd_workers.trainers.exact.likelihood import Likelihood
from fitd_workers.trainers.exact.newton import minimise
from fitd_workers.trainers.exact.passes import some_rows

MANY_ROWS = 200_000
_SAMPLE_ROWS = 30_000
_ROWS_PER_COEFFICIENT = 200
_SMALL_LOSS = 0.05  # as a share of the loss at zero


def warm_start(likelihood: Likelihood, rows: int, min_step: float) -> Array:
    """Fit a sample, then go on over all rows with the sample's Hessian for as long as that works well."""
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
