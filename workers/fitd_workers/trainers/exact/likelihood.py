"""The summed loss of a linear model, and its derivatives."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.linalg import block_diag

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd.metrics.loss import deviance
from fitd_workers.trainers.exact.passes import affine, affine_gradient, gram, root_weighted, some_rows, weights
from fitd_workers.trainers.exact.problem import LinearProblem

_MIN_PROBABILITY = 1e-6
_CERTAIN = 100.0  # log odds, beyond which a row adds nothing to any sum


def loss_and_slopes(problem: LinearProblem, z: Array, rows: Rows) -> tuple[float, Array, Array]:
    """For outputs z: the weighted sum of the losses, each row's unweighted slope in z, and the prediction.

    A sigmoid's prediction is the smaller of its two probabilities. Under a log link it is the curvature in z instead.
    """
    head, power = problem.head, problem.power
    if power is not None:
        mean, share = np.exp(np.maximum(z, -_CERTAIN)), 2 / z.shape[1]
        each, factor = deviance(rows.y, mean, power).mean(axis=1), share * mean ** (1 - power)
        slopes, prediction = factor * (mean - rows.y), factor * ((2 - power) * mean + (power - 1) * rows.y)
    elif head == "values":
        prediction, error = z, z - rows.y
        each, slopes = np.square(error).mean(axis=1), error * (2 / z.shape[1])
    elif head == "sigmoid":
        sign = 1 - 2 * rows.y
        margin_against = z * sign
        odds = np.exp(-np.abs(z))
        larger = 1 + odds
        each = (np.log(larger) + np.maximum(margin_against, 0))[:, 0]
        prediction = odds / larger
        slopes = np.abs((margin_against > 0) - prediction) * sign
    else:
        own = np.arange(len(z)), rows.y
        z = z - z.max(axis=1, keepdims=True)
        # Tinier probabilities change nothing, and their products would be denormal, which is slow.
        prediction = np.exp(np.maximum(z, -_CERTAIN))
        total = prediction.sum(axis=1, keepdims=True)
        each = np.log(total[:, 0]) - z[own]
        prediction /= total
        slopes = prediction.copy()
        slopes[own] -= 1
    return float(each.sum() if rows.weight is None else each @ rows.weight), slopes, prediction


@dataclass(frozen=True, slots=True)
class Likelihood:
    """The loss as a function of a point: for each free output in turn, its coordinates in `basis`."""

    problem: LinearProblem
    basis: Array  # [1 + inputs, rank]
    ill_conditioned: bool  # Products of the raw inputs would lose too many digits, so change basis row by row.

    @property
    def size(self) -> int:
        return len(self.problem.free_outputs) * int(self.basis.shape[1])

    def coefficients(self, point: Array) -> Array:
        return self._for_all_outputs(self.basis @ self._columns(point))

    def __call__(self, point: Array) -> tuple[float, Array, Array]:
        """The loss, its gradient and its Hessian."""
        loss, gradient, hessian = self._sums(point, "hessian")
        return loss, gradient, hessian

    def without_hessian(self, point: Array) -> tuple[float, Array]:
        loss, gradient = self._sums(point, None)
        return loss, gradient

    def clipped_hessian(self, point: Array) -> Array:
        """The Hessian with tiny probabilities taken for 0: null in the directions that move only sure predictions."""
        return np.asarray(self._sums(point, "clipped")[2])

    def score_products(self, point: Array) -> Array:
        """The sum of the outer products of the rows' gradients: the middle of the sandwich estimator."""
        return np.asarray(self._sums(point, "scores")[2])

    def _sums(self, point: Array, square: Literal["hessian", "clipped", "scores"] | None) -> list[Any]:
        head, free = self.problem.head, self.problem.free_outputs
        transform = self.basis
        if self.ill_conditioned:
            transform = np.eye(transform.shape[1] + 1)[:, 1:]
        coefficients = self._for_all_outputs(transform @ self._columns(point))

        def work(chunk: Rows) -> tuple[Any, ...]:
            x = affine(chunk.x, self.basis) if self.ill_conditioned else chunk.x
            z = affine(x, coefficients)
            if head == "sigmoid" and z.max() > _CERTAIN:  # Where classes are nearly separable, most rows are certain.
                others = np.flatnonzero(~(z * (2 * chunk.y - 1) > _CERTAIN))
                x, z, chunk = x[others], z[others], some_rows(chunk, others)
            loss, slopes, prediction = loss_and_slopes(self.problem, z, chunk)
            if square == "clipped":
                prediction[prediction < _MIN_PROBABILITY] = 0
                prediction /= prediction.sum(axis=1, keepdims=True) if head == "softmax" else 1
            if chunk.weight is not None:
                slopes *= chunk.weight[:, None]
            if len(free) < self.problem.outputs:
                slopes, prediction = slopes[:, free], prediction[:, free]
            gradient = affine_gradient(x, slopes)
            if square is None:
                return loss, gradient
            if square == "scores":
                scores = _crossed(slopes, _with_ones(x))
                return loss, gradient, scores.T @ scores
            if head == "exp":
                return loss, gradient, block_diag(*(gram(x, one * weights(chunk)) for one in prediction.T))
            if head == "sigmoid":
                return loss, gradient, gram(x, (prediction * (1 - prediction))[:, 0] * weights(chunk))
            return loss, gradient, _softmax_hessian(root_weighted(_with_ones(x), chunk), prediction)

        count, (width, rank) = len(free), transform.shape
        sums = self.problem.passes.total(work, count * width if square else 0)
        sums[1] = (sums[1].T @ transform).ravel()
        if square:
            half = (sums[2].reshape(-1, width) @ transform).reshape(count, width, count * rank)
            sums[2] = (transform.T @ half).reshape(count * rank, count * rank)
        return sums

    def _columns(self, point: Array) -> Array:
        return point.reshape(len(self.problem.free_outputs), self.basis.shape[1]).T

    def _for_all_outputs(self, columns: Array) -> Array:
        whole = np.zeros((len(columns), self.problem.outputs))
        whole[:, self.problem.free_outputs] = columns
        return whole


def _softmax_hessian(x: Array, probabilities: Array) -> Array:
    """The sum over rows of `(diag(p) - p p.T) ⊗ x x.T`."""
    count, width = probabilities.shape[1], x.shape[1]
    crossed = _crossed(probabilities, x)
    hessian: Array = crossed.T @ crossed
    np.negative(hessian, out=hessian)
    each = np.arange(count)
    hessian.reshape(count, width, count, width)[each, :, each] += (crossed.T @ x).reshape(count, width, width)
    return hessian


def _crossed(by_output: Array, x: Array) -> Array:
    width = by_output.shape[1] * x.shape[1]
    return np.asarray(np.einsum("ik,ij->ikj", by_output, x, order="C")).reshape(len(x), width)


def _with_ones(x: Array) -> Array:
    return np.column_stack([np.ones(len(x)), x])
