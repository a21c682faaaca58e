"""Each loss as boosting needs it: where to start, and its first and second derivatives at the scores so far."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from fitd.columns import Array
from fitd.metrics.loss import Head, combine, mean_loss
from fitd.specs.hyperparameters import Hyperparameters

_LEAST_ERROR = 0.3  # of the typical one; a smaller error would pin its leaf
_LEAST_SHARE = 1e-6  # of a class that no training row has


@dataclass(frozen=True)
class Objective:
    """Scores are float64 [rows, trees a round]. Two classes need one tree, for the log odds of `positive`."""

    settings: Hyperparameters
    head: Head
    outputs: int
    positive: int | None
    y: Array  # as in `Rows`
    weight: Array  # [rows]

    @cached_property
    def grown(self) -> Array:
        """The outputs that get trees."""
        return np.arange(self.outputs) if self.positive is None else np.array([self.positive])

    @cached_property
    def _goal(self) -> Array:
        return self.y[:, None] == self.grown if self.head == "softmax" else self.y

    @property
    def _quantile(self) -> float | None:
        return {"mae": 0.5, "quantile": self.settings.quantile}.get(self.settings.loss)

    def as_outputs(self, scores: Array) -> Array:
        if self.positive is None:
            return scores
        outputs = np.zeros((len(scores), 2))
        outputs[:, self.grown] = scores
        return outputs

    def loss(self, scores: Array, rows: Array) -> float:
        """Of the scores of these rows."""
        answers, weight = combine([self.as_outputs(scores)], self.head), self.weight[rows]
        return mean_loss(self.settings, self.head, answers, self.y[rows], weight / weight.mean())

    def constant(self, weight: Array) -> Array:
        """The best scores without any tree, for rows of these weights."""
        if self._quantile is not None:
            return np.asarray(np.quantile(self.y, self._quantile, 0, method="inverted_cdf", weights=weight), np.float64)
        mean: Array = np.average(self._goal, 0, weight)
        if self.head == "values":
            return mean
        logarithm: Array = np.log(np.maximum(mean, _LEAST_SHARE))
        return logarithm if self.positive is None else logarithm - np.log(np.maximum(1 - mean, _LEAST_SHARE))

    def derivatives(self, scores: Array, weight: Array) -> tuple[Array, Array]:
        """`weight` is [rows, 1], and 0 for the rows that must not teach."""
        goal, power = self._goal, self.settings.variance_power
        if self.head == "softmax":
            chance = combine([scores], "softmax") if self.positive is None else expit(scores)
            return (chance - goal) * weight, np.maximum(chance * (1 - chance), 1e-9) * weight
        if power is not None:  # The expected second derivative, which is positive wherever the goal lies.
            mean = np.exp(scores)
            factor = weight if power == 1 else mean ** (1 - power) * weight
            return (mean - goal) * factor, mean * factor
        error = scores - goal
        if (share := self._quantile) is None:
            first = error.clip(-1, 1) if self.settings.loss == "huber" else error
            return first * weight, np.broadcast_to(weight, error.shape)
        # The pinball loss has no curvature. That of a parabola with its slope there makes a step as long as the errors.
        slope, size = (error > 0) - share, np.abs(error)
        typical = (size * weight).sum(axis=0) / weight.sum() + 1e-30
        curvature = np.abs(slope) / np.maximum(size, _LEAST_ERROR * typical) * weight
        unit = curvature.sum(axis=0) / weight.sum()  # so that `l2` still counts in rows
        return slope * weight / unit, curvature / unit
