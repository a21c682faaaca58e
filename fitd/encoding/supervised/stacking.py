"""Weighing several models' scores by how well they do on rows that they did not learn from."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, log_softmax

from fitd.columns import Array
from fitd.metrics.loss import Head

_MOST_CELLS, _LEAST_ROWS = 4_000_000, 2_000  # The cells are models × rows × outputs.
_PRIOR = 0.02  # as a penalty on the whole sum of losses; it keeps the weights finite where no row is wrong
_OWN_BIAS = 0.3  # the standard deviation of a class's bias, beyond what its frequency explains


@dataclass(frozen=True)
class Labels:
    """Some rows' target. By head: softmax, int [rows]; sigmoid, [rows, 1] of 0 and 1; values, [rows, outputs]."""

    head: Head
    outputs: int
    y: Array
    weight: Array  # [rows], with a mean near 1

    def __getitem__(self, rows: Array | slice) -> "Labels":
        return Labels(self.head, self.outputs, self.y[rows], self.weight[rows])

    @property
    def classes(self) -> int:
        """How many these rows have; none if the target is a number."""
        return 0 if self.head == "values" else len(np.unique(self.y))

    def losses(self, scores: Array) -> tuple[Array, Array]:
        """Each row's weighted loss, and its gradient by the row's scores."""
        if self.head == "softmax":
            logs, own = log_softmax(scores, axis=1), (np.arange(len(scores)), self.y)
            losses, gradient = -logs[own], np.exp(logs)
            gradient[own] -= 1
        elif self.head == "sigmoid":
            losses, gradient = (np.logaddexp(0, scores) - self.y * scores)[:, 0], expit(scores) - self.y
        else:
            losses, gradient = np.square(scores - self.y).sum(axis=1) / 2, scores - self.y
        return losses * self.weight, gradient * self.weight[:, None]


@dataclass(frozen=True)
class Stack:
    shares: Array  # [models], from 0 up
    bias: Array  # [outputs]

    def scores(self, of_models: Array) -> Array:
        total: Array = np.tensordot(self.shares.astype(of_models.dtype), of_models, 1) + self.bias
        return total


def stack(scores: Array, labels: Labels) -> Stack:
    """The sum of `scores`, [models, rows, outputs], that has the least loss. So it is calibrated too."""
    from scipy.optimize import minimize

    most_rows = max(_LEAST_ROWS, _MOST_CELLS // max(1, scores[:, :1].size))
    sample = np.random.default_rng(0).permutation(len(labels.y))[:most_rows]
    scores, labels, models = scores[:, sample], labels[sample], len(scores)
    # Everything is centred and scaled, so that all parameters are about equally steep.
    centres, spreads = scores.mean(axis=1), np.sqrt(scores.var(axis=1).mean(axis=1)) + 1e-6
    scores, (biases, bias_prior) = (scores - centres[:, None]) / spreads[:, None, None], _biases(labels)
    prior = np.append(np.full(models, _PRIOR), bias_prior)
    shift, unit = 0.0, 1.0
    if labels.head == "values":
        shift, unit = labels.y.mean(axis=0), float(np.sqrt(labels.y.var(axis=0).mean())) or 1.0
        labels = replace(labels, y=(labels.y - shift) / unit)

    def objective(parameters: Array) -> tuple[float, Array]:
        losses, slopes = labels.losses(Stack(parameters[:models], parameters[models:] @ biases).scores(scores))
        gradient = np.append(np.tensordot(scores, slopes.astype(scores.dtype), 2), biases @ slopes.sum(axis=0))
        total = losses.sum() + prior @ parameters**2
        return total / len(losses), (gradient + 2 * prior * parameters) / len(losses)

    start = np.append(np.full(models, 1 / max(1, models)), np.zeros(len(biases)))
    bounds = [(0, None)] * models + [(None, None)] * len(biases)
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6).x
    shares = unit * found[:models] / spreads
    return Stack(shares, shift + unit * found[models:] @ biases - shares @ centres)


def _biases(labels: Labels) -> tuple[Array, Array]:
    """[terms, outputs], of which the bias is a weighted sum, and each weight's penalty.

    A free bias for each class would fit the few rows that lie between classes, so they mostly follow the frequencies.
    """
    own = np.sqrt(labels.outputs) * np.eye(labels.outputs)
    if labels.head != "softmax":
        return own, np.full(labels.outputs, _PRIOR)
    # The loss counts the rows by their weights, and the models may have counted them without.
    counts = np.array([np.bincount(labels.y, weight, labels.outputs) for weight in (labels.weight, None)]) + 0.1
    ratios = counts / counts.mean(axis=1, keepdims=True)
    shared, penalty = np.vstack([np.log(ratios), ratios - 1]), labels.outputs / (2 * _OWN_BIAS**2)
    return np.vstack([shared, own]), np.repeat([_PRIOR, penalty], [len(shared), len(own)])


def is_better(scores: Array, than: Array, labels: Labels) -> bool:
    """Whether the loss is lower by more than its standard error."""
    gains = labels.losses(than)[0] - labels.losses(scores)[0]
    return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))
