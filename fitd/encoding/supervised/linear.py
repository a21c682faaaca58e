"""The linear models that are tried on text and pictures. scikit-learn fits them, and is imported only then."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitd.columns import Array
from fitd.encoding.supervised.stacking import Labels

Matrix = Any  # float32 [rows, features]: sparse n-grams, or dense embeddings
_LIBLINEAR = threading.Lock()  # It has one random generator for the whole process.


@dataclass(frozen=True)
class Linear:
    weight: Array  # [features, outputs]
    bias: Array

    def scores(self, x: Matrix) -> Array:
        scores: Array = x @ self.weight + self.bias
        return scores


Learner = Callable[[Matrix, Labels], Linear]


def on_ngrams(strength: float, *, telling: bool = False) -> Learner:
    """A support vector machine for classes, else a ridge. `strength` is their C.

    With `telling`, n-grams are first scaled by how unevenly the classes use them, as in Wang and Manning's NBSVM.
    """

    def fit(x: Matrix, labels: Labels) -> Linear:
        from sklearn.svm import LinearSVC

        scale = _tellingness(x, labels) if telling else np.ones(x.shape[1], np.float32)
        x = x.copy() if telling else x
        if telling:
            x.data *= scale[x.indices]
        if labels.head == "values":
            found = _ridge(x, labels, 0.5 / strength, solver="sparse_cg", tol=1e-3)
        else:
            with _LIBLINEAR:
                found = _classifier(LinearSVC(C=strength, dual=True, tol=0.1, max_iter=100, random_state=0), x, labels)
        return Linear(found.weight * scale[:, None], found.bias)

    return fit


def on_embeddings(strength: float) -> Learner:
    """A logistic regression for classes, else a ridge. `strength` is for embeddings whose variances add up to 1."""

    def fit(x: Matrix, labels: Labels) -> Linear:
        from sklearn.linear_model import LogisticRegression

        centre, spread = x.mean(axis=0), np.sqrt(x.var(axis=0).sum()) + np.float32(1e-6)
        # Inputs of variance 1 let L-BFGS start with steps of the right size.
        scale = np.float32(np.sqrt(x.shape[1])) / spread
        x, penalty = (x - centre) * scale, x.shape[1] / strength
        if labels.head == "values":
            found = _ridge(x, labels, 5 * penalty, solver="cholesky")
        else:
            found = _classifier(LogisticRegression(C=1 / penalty, tol=1e-3, max_iter=100), x, labels)
        return Linear(weight := found.weight * scale, found.bias - centre @ weight)

    return fit


def _ridge(x: Matrix, labels: Labels, penalty: float, **options: object) -> Linear:
    from sklearn.linear_model import Ridge

    ridge = Ridge(penalty, **options).fit(x, labels.y.astype(np.float32), labels.weight.astype(np.float32))
    weight, bias = ridge.coef_.reshape(labels.outputs, -1).T, np.reshape(ridge.intercept_, -1)
    return Linear(weight.astype(np.float32), bias.astype(np.float32))


def _classifier(estimator: Any, x: Matrix, labels: Labels) -> Linear:
    from sklearn.exceptions import ConvergenceWarning

    classes, width = labels.y.ravel().astype(np.intp), max(2, labels.outputs)
    weight, bias = np.zeros((x.shape[1], width), np.float32), np.zeros(width, np.float32)
    if len(present := np.unique(classes)) > 1:
        # Held-out rows judge the result, however far it got.
        warnings.filterwarnings("ignore", category=ConvergenceWarning)
        estimator.fit(x, classes, sample_weight=labels.weight.astype(np.float32))
        sides = [-1, 1] if len(present) == 2 else 1  # Two classes get one score, for the second.
        weight[:, present], bias[present] = estimator.coef_.T * sides, estimator.intercept_ * sides
    bias[np.setdiff1d(np.arange(width), present)] = bias[present].min() - 1
    return Linear(weight[:, -labels.outputs :], bias[-labels.outputs :])


def _tellingness(x: Matrix, labels: Labels) -> Array:
    """For each n-gram, the spread of its log share over the classes, or over the low and the high values."""
    from scipy.sparse import csr_array

    groups = labels.y[:, 0] > np.mean(labels.y[:, 0]) if labels.head == "values" else labels.y.ravel()
    _, groups = np.unique(groups, return_inverse=True)
    members = csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))))
    counts = (members @ (x > 0)).toarray() + 1
    spread = np.log(counts / counts.sum(axis=1, keepdims=True)).std(axis=0)
    # The rows keep their mean length, so that a strength means the same.
    scale: Array = spread * np.sqrt(np.square(x.data).sum() / (np.square(x.data * spread[x.indices]).sum() or 1))
    return scale.astype(np.float32)
