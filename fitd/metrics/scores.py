"""How good predictions are. The figures agree with scikit-learn's, but one that is undefined is None."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from fitd.columns import Array
from fitd.metrics.confusion import confusion
from fitd.metrics.loss import deviance, negative_log, pinball
from fitd.specs.base import Label
from fitd.specs.hyperparameters import Hyperparameters
from fitd.specs.metrics import ClassScores, Scores

_OF_AMOUNTS = {"total_ratio", "deviance", "pinball"}
_BLOCK_CLASSES = (
    16  # Reading one column of thousands touches a page of memory for each row, so several are read at once.
)


class Ranking:
    """Some rows' scores in ascending order, and how much of the rows' weight lies on either side of a threshold."""

    def __init__(self, scores: Array, weight: Array | None) -> None:
        self.weight: Array | None = None
        if weight is None:
            self.scores = np.sort(scores)
        else:
            order = np.argsort(scores)
            self.scores, self.weight = scores[order], weight[order]
            self._sums = np.append(np.cumsum(self.weight[::-1])[::-1], 0)
        self.total = float(self._from(np.array(0)))

    def _from(self, positions: Array) -> Array:
        """The weight from each position up."""
        return len(self.scores) - positions if self.weight is None else self._sums[positions]

    def at_or_above(self, thresholds: Array) -> Array:
        return self._from(self.scores.searchsorted(thresholds))

    def share_below(self, thresholds: Array) -> Array:
        """A tie counts half."""
        above = self._from(self.scores.searchsorted(thresholds, side="right"))
        share: Array = 1 - (self.at_or_above(thresholds) + above) / (2 * self.total)
        return share


def regression_scores(
    actual: Array,
    predicted: Array,
    names: list[str],
    weight: Array | None = None,
    settings: Hyperparameters | None = None,
) -> Scores:
    """Both arrays are [rows, targets]. With several targets the figures are the means of each one's."""
    each = [_target_scores(actual[:, at], predicted[:, at], weight) for at in range(len(names))]
    if len(actual):
        for at, scores in enumerate(each):
            _add_own_scores(scores, actual[:, at], predicted[:, at], weight, settings)
    if len(each) == 1:
        return each[0]
    return Scores(
        rows=len(actual),
        rmse=_mean([one.rmse for one in each]),
        mae=_mean([one.mae for one in each]),
        r2=_mean([one.r2 for one in each if one.r2 is not None]),
        **{name: _mean(getattr(one, name) for one in each) for name in each[0].model_fields_set & _OF_AMOUNTS},
        targets=dict(zip(names, each, strict=True)),
    )


def class_scores(
    actual: Array,
    predicted: Array,
    probabilities: Array,
    classes: list[Label],
    positive: int | None,
    weight: Array | None = None,
) -> Scores:
    """`actual` and `predicted` index `classes`, as does `positive`, which is given for two classes."""
    rows, count, is_right = len(actual), len(classes), actual == predicted
    weights = np.ones(rows) if weight is None else weight
    sums = [
        np.bincount(one, own, count)
        for one, own in ((actual, weights * is_right), (actual, weights), (predicted, weights))
    ]
    per_class = [
        ClassScores(
            label=label,
            rows=members,
            precision=_share(right, chosen),
            recall=_share(right, present),
            f1=_share(2 * right, present + chosen),
        )
        for label, members, (right, present, chosen) in zip(
            classes, np.bincount(actual, minlength=count).tolist(), np.transpose(sums).tolist(), strict=True
        )
    ]
    if positive is None:
        # A class that is present but never predicted must lower the mean, so its undefined precision counts as 0.
        met = [one for one in per_class if one.f1 is not None]
        precision, recall, f1 = (
            _mean([getattr(one, name) or 0.0 for one in met]) for name in ("precision", "recall", "f1")
        )
    else:
        precision, recall, f1 = per_class[positive].precision, per_class[positive].recall, per_class[positive].f1
    areas = [_areas(members, others) for _, members, others in ranked_classes(actual, probabilities, positive, weight)]
    losses = negative_log(probabilities[np.arange(rows), actual])
    scores = Scores(
        rows=rows,
        accuracy=_share(float(sums[0].sum()), float(sums[1].sum())),
        balanced_accuracy=_mean([one.recall for one in per_class if one.rows]),
        precision=precision,
        recall=recall,
        f1=f1,
        roc_auc=_mean([roc for roc, _ in areas]),
        average_precision=_mean([precision for _, precision in areas]),
        log_loss=_finite(np.average(losses, weights=weight)) if rows else None,
        per_class=per_class,
        **confusion(actual, predicted, count),
    )
    if positive is not None:
        scores.positive_class = classes[positive]
    return scores


def best_f1_threshold(is_positive: Array, probability: Array, weight: Array | None = None) -> float:
    """The threshold with the highest F1, halfway between the last row that it takes and the first that it leaves."""
    if not (is_positive := is_positive.astype(bool)).any():
        return 0.5
    members, others = _ranked(is_positive, probability, weight)
    found = members.at_or_above(members.scores)
    last = float(members.scores[np.argmax(found / (found + others.at_or_above(members.scores) + members.total))])
    below = float(probability[probability < last].max(initial=0))
    halfway = (last + below) / 2
    return halfway if halfway > below else last


def ranked_classes(
    actual: Array, probabilities: Array, positive: int | None, weight: Array | None
) -> Iterator[tuple[int, Ranking, Ranking]]:
    """For the positive class, or else each: its index, and its probabilities on its own rows and on the others.

    A class that has no rows, or all of them, cannot be ranked and is left out.
    """
    members = np.bincount(actual, minlength=probabilities.shape[1])
    for first in range(0, len(members), _BLOCK_CLASSES):
        block = np.ascontiguousarray(probabilities[:, first : first + _BLOCK_CLASSES])
        for at, column in enumerate(block.T, first):
            if positive in (None, at) and 0 < members[at] < len(actual):
                yield at, *_ranked(actual == at, np.ascontiguousarray(column), weight)


def _ranked(is_member: Array, scores: Array, weight: Array | None) -> tuple[Ranking, Ranking]:
    members, others = (
        Ranking(scores[rows], None if weight is None else weight[rows]) for rows in (is_member, ~is_member)
    )
    return members, others


def _areas(members: Ranking, others: Ranking) -> tuple[float, float]:
    """The areas under the ROC and the precision-recall curve."""
    found = members.at_or_above(members.scores)
    precision = found / (found + others.at_or_above(members.scores))
    roc, average_precision = np.average([others.share_below(members.scores), precision], 1, members.weight).tolist()
    return roc, average_precision


def _target_scores(actual: Array, predicted: Array, weight: Array | None) -> Scores:
    if not len(actual):
        return Scores(rows=0, rmse=None, mae=None, r2=None)
    with np.errstate(over="ignore", invalid="ignore"):
        error, deviation = np.abs(predicted - actual), np.abs(actual - np.average(actual, weights=weight))
        rmse = _root_mean_square(error, weight)
        spread = _root_mean_square(deviation, weight) if actual.min() < actual.max() else 0.0
        r2 = _finite(1 - np.square(rmse / spread)) if spread else None
        return Scores(rows=len(actual), rmse=_finite(rmse), mae=_finite(np.average(error, weights=weight)), r2=r2)


def _add_own_scores(
    scores: Scores, actual: Array, predicted: Array, weight: Array | None, settings: Hyperparameters | None
) -> None:
    def mean(values: Array) -> float:
        return float(values.sum() / len(values) if weight is None else values @ weight / weight.sum())

    # A total of both signs can be anywhere near 0, and a ratio to it says nothing.
    total = mean(actual) if actual.min() >= 0 else 0
    scores.total_ratio = _finite(mean(predicted) / total) if total else None
    if settings is not None and (power := settings.variance_power) is not None:
        scores.deviance = _finite(mean(deviance(actual, predicted, power)))
    elif settings is not None and settings.loss == "quantile":
        scores.pinball = _finite(mean(pinball(actual, predicted, settings.quantile)))


def _root_mean_square(sizes: Array, weight: Array | None) -> float:
    # In units of the largest, as the square of 1e200 or 1e-200 is no float.
    largest = float(sizes.max())
    return largest * math.sqrt(np.average(np.square(sizes / largest), weights=weight)) if largest else 0.0


def _finite(figure: float) -> float | None:
    return float(figure) if math.isfinite(figure) else None


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _mean(figures: Iterable[float | None]) -> float | None:
    known = [math.nan if figure is None else figure for figure in figures]
    return _finite(sum(known) / len(known)) if known else None
