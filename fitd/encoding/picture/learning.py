"""From the training pictures' features to one linear head, and to scores that have not seen their own targets.

Heads on several views of the features are cross-validated and stacked, so the data decides whether what matters is
what a picture shows or where. A sum of linear heads is one linear head.
"""

from collections.abc import Mapping

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Cores
from fitd.encoding.supervised.folds import Member, cross_validate, fit_sum, folds_of, own_scores
from fitd.encoding.supervised.linear import Learner, Linear, on_embeddings
from fitd.encoding.supervised.stacking import Labels, stack


def _least_squares(strength: float) -> Learner:
    """For classes too: on a few rows of many features it errs less than a logistic fit, in a fraction of the time."""

    def fit(x: Array, labels: Labels) -> Linear:
        y = np.equal.outer(labels.y, np.arange(labels.outputs)) if labels.head == "softmax" else labels.y
        return on_embeddings(strength)(x, Labels("values", labels.outputs, y, labels.weight))

    return fit


_PLAIN, _NETWORK = ("edges", "layout", "colours"), ("whole", "quarters")
# Kinds of feature and their learner. The last, which is often the worst, needs enough rows to validate on.
_WITH_NETWORK = [
    (_NETWORK, _least_squares(100)),
    (_NETWORK, _least_squares(3)),
    (("whole",), on_embeddings(10)),
    (_PLAIN, _least_squares(5)),
]
_WITHOUT = [
    (_PLAIN, _least_squares(20)),
    (("edges",), on_embeddings(20)),
    (("colours",), on_embeddings(5)),
    (("layout",), on_embeddings(100)),
]
# With fewer rows, cross-validation chooses worse than no choice does.
_LEAST_FOR_CLASSES, _ROWS_A_CLASS, _LEAST_FOR_NUMBERS = 20, 3, 6
_MANY_ROWS = 3_000  # from which three folds judge as well as five


def learn(x: Array, spans: Mapping[str, slice], labels: Labels, fold: Array, cores: Cores) -> tuple[Linear, Array]:
    """Also the held-out scores, [rows, outputs]."""
    views = _WITH_NETWORK if "whole" in spans else _WITHOUT
    members = [Member("picture", x, _on([spans[kind] for kind in kinds], learner)) for kinds, learner in views]
    if len(x) < (max(_LEAST_FOR_CLASSES, _ROWS_A_CLASS * labels.classes) if labels.classes else _LEAST_FOR_NUMBERS):
        held_out = own_scores(members := members[:-1], labels)
    else:
        held_out = cross_validate(members, labels, folds_of(fold, 5 if len(x) < _MANY_ROWS else 3), cores)
    weights, bias = fit_sum(members, chosen := stack(held_out, labels), labels, cores)
    return Linear(weights.get("picture", np.zeros((x.shape[1], labels.outputs))), bias), chosen.scores(held_out)


def _on(spans: list[slice], learner: Learner) -> Learner:
    """A head on these kinds of feature alone, each of which counts the same however many numbers it has."""

    def fit(x: Array, labels: Labels) -> Linear:
        scale = np.zeros(x.shape[1], np.float32)
        for span in spans:
            scale[span] = 1 / (np.sqrt(x[:, span].var(axis=0).sum()) + 1e-3)
        taken, weight = scale > 0, np.zeros((x.shape[1], labels.outputs), np.float32)
        head = learner(x[:, taken] * scale[taken], labels)
        weight[taken] = head.weight * scale[taken, None]
        return Linear(weight, head.bias)

    return fit
