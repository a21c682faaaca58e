"""What to do when some inputs predict a class without fail, so that the likelihood is highest at infinity.

The directions in which it keeps rising move only rows that are already predicted with certainty. The other directions
have a maximum of their own, and sound standard errors (Geyer 2009, "Likelihood inference in exponential families and
directions of recession"). So those are left alone, and a weak prior bounds only the directions of recession.
"""

from dataclasses import dataclass

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd_workers.trainers.exact.likelihood import Likelihood
from fitd_workers.trainers.exact.newton import Minimum, minimise
from fitd_workers.trainers.exact.passes import affine
from fitd_workers.trainers.exact.problem import LinearProblem

PRIOR_STD = 10.0  # the prior's standard deviation for the change in log odds over an input's whole range
_FLAT = 1e-13  # a direction's curvature: the mean of p·(1 - p) over the rows that it moves


@dataclass(frozen=True, slots=True)
class ClassRanges:
    ranges: Array  # [inputs]
    separating: Array  # bool [inputs]: along it, some class lies wholly to one side of all the others
    all_present: bool  # whether every class has rows


@dataclass(frozen=True, slots=True)
class Separation:
    point: Array
    recession: Array  # [coordinates, directions], orthonormal
    root_covariance: Array  # [coordinates, the other directions]
    classes: ClassRanges


def resolve_separation(likelihood: Likelihood, limit: Minimum) -> Separation:
    problem = likelihood.problem
    curvatures, directions = np.linalg.eigh(likelihood.clipped_hessian(limit.point))
    flat = curvatures < _FLAT
    recession = directions[:, flat]
    classes = class_ranges(problem)
    across = likelihood.basis[1:] * classes.ranges[:, None]
    count = len(problem.free_outputs)
    # The prior is on each class's distance from the classes' mean, so that the reference class is like any other.
    between = np.eye(count) - 1 / problem.outputs if problem.head == "softmax" else np.eye(1)
    prior = np.kron(between, across.T @ across)
    fixed = limit.point - recession @ (recession.T @ limit.point)
    point, max_wrong = limit.point, misclassified(problem, likelihood.coefficients(limit.point))
    along = np.zeros(recession.shape[1])
    # A prior that spoils a perfect prediction is too strong.
    for std in PRIOR_STD * 10.0 ** np.arange(4 if flat.any() else 0):

        def posterior(along: Array, precision: float = std**-2) -> tuple[float, Array, Array]:
            at = fixed + recession @ along
            loss, gradient, hessian = likelihood(at)
            shrinkage = precision * (prior @ at)
            hessian += precision * prior
            return loss + at @ shrinkage / 2, recession.T @ (gradient + shrinkage), recession.T @ hessian @ recession

        found = minimise(posterior, along, problem.passes.out_of_time, least_gain=1e-3, min_curvature=1e-14)
        if found.state == "unfinished":
            break
        along = found.point
        if misclassified(problem, likelihood.coefficients(fixed + recession @ along)) <= max_wrong:
            point = fixed + recession @ along
            break
    return Separation(point, recession, directions[:, ~flat] / np.sqrt(curvatures[~flat]), classes)


def misclassified(problem: LinearProblem, coefficients: Array) -> int:
    """How many rows are not classified correctly by a margin."""

    def count(chunk: Rows) -> tuple[int]:
        z = affine(chunk.x, coefficients)
        if problem.head == "sigmoid":
            return (int(np.count_nonzero(z * (2 * chunk.y - 1) < 1e-6)),)
        own = z[np.arange(len(z)), chunk.y]
        return (int(np.count_nonzero((z > own[:, None] - 1e-6).sum(axis=1) > 1)),)

    return int(problem.passes.total(count)[0])


def class_ranges(problem: LinearProblem) -> ClassRanges:
    def ends(chunk: Rows) -> list[tuple[int, Array]]:
        labels = chunk.y.ravel()
        members = ((int(label), chunk.x[labels == label]) for label in np.unique(labels))
        return [(label, np.array([x.min(axis=0), -x.max(axis=0)])) for label, x in members]

    least = np.full((max(problem.outputs, 2), 2, len(problem.inputs)), np.inf)  # by class, of x and of -x
    for found in problem.passes.map(ends):
        for label, values in found:
            np.minimum(least[label], values, out=least[label])
    present = np.isfinite(least).all(axis=(1, 2))
    least = least[present]
    ordered = np.sort(least, axis=0)
    ranges = -ordered[0].sum(axis=0)
    others = np.where(least == ordered[0], ordered[min(1, len(least) - 1)], ordered[0])
    return ClassRanges(ranges, (-least[:, ::-1] <= others).any(axis=(0, 1)) & (ranges > 0), bool(present.all()))
