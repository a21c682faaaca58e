"""Cross-validating several linear models on the training rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Cores, Supervision
from fitd.encoding.supervised.linear import Learner, Linear, Matrix
from fitd.encoding.supervised.stacking import Labels, Stack


@dataclass(frozen=True)
class Member:
    source: str
    x: Matrix
    learner: Learner

    def fit(self, labels: Labels) -> Linear:
        return self.learner(self.x, labels)


def labels_of(target: Supervision) -> Labels:
    weight = np.ones(len(target.y)) if target.weight is None else target.weight
    if target.head == "softmax" and target.outputs == 2:  # One score tells two classes apart.
        return Labels("sigmoid", 1, target.y[:, None].astype(np.float64), weight)
    if target.head == "exp":  # The mean is 1, and the trainer's link is the logarithm.
        return Labels("values", target.outputs, np.log(target.y + 0.1), weight)
    return Labels(target.head, target.outputs, target.y, weight)


def are_mostly_single(labels: Labels) -> bool:
    """Whether most rows are the only one of their class, so that no model can be right about them when held out."""
    return labels.classes > 0 and 2 * np.sum(np.unique(labels.y, return_counts=True)[1] == 1) > len(labels.y)


def folds_of(fold: Array, most: int) -> list[Array]:
    """Which rows each holds out. If the split keeps all rows together, they are parted all the same."""
    present, fold = np.unique(fold, return_inverse=True)
    fold = (fold if len(present) > 1 else np.arange(len(fold))) % most
    return [fold == number for number in np.unique(fold)]


def cross_validate(members: list[Member], labels: Labels, folds: list[Array], cores: Cores) -> Array:
    """[members, rows, outputs]."""

    def score(task: tuple[Array, int]) -> Array:
        is_held_out, member = task[0], members[task[1]]
        return member.learner(member.x[~is_held_out], labels[~is_held_out]).scores(member.x[is_held_out])

    scores = np.zeros((len(members), len(labels.y), labels.outputs), np.float32)
    tasks = list(product(folds, range(len(members)))) if len(folds) > 1 else []
    results: Iterator[Array] = cores.map(score, tasks)
    for (is_held_out, index), result in zip(tasks, results, strict=True):
        scores[index, is_held_out] = result
    return scores


def own_scores(members: list[Member], labels: Labels) -> Array:
    """In place of cross-validated ones, where rows are too few for that. All fit such rows, so they count alike."""
    return np.array([member.fit(labels).scores(member.x) for member in members], np.float32)


def fit_sum(members: list[Member], chosen: Stack, labels: Labels, cores: Cores) -> tuple[dict[str, Array], Array]:
    """On all rows. A sum of linear models is linear: this gives its weights, by each source in use, and its bias."""
    used = [(share, member) for share, member in zip(chosen.shares, members, strict=True) if share]
    weights, bias = dict[str, Array](), chosen.bias.copy()
    for (share, member), fitted in zip(used, cores.map(lambda one: one[1].fit(labels), used), strict=True):
        weights[member.source] = weights.get(member.source, 0) + np.float32(share) * fitted.weight
        bias += share * fitted.bias
    return weights, bias
