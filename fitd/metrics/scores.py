"""How good predictions are. The figures agree with scikit-learn's, but one that is undefined is None."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from fitd.columns import Array
from fitd.metrics.loss import negative_log
from fitd.specs.base import Label
from fitd.specs.metrics import ClassScores, Scores


def regression_scores(actual: Array, predicted: Array, names: list[str]) -> Scores:
    """Both arrays are [rows, targets]. With several targets the figures are the means of each one's."""
    each = [_target_scores(actual[:, at], predicted[:, at]) for at in range(len(names))]
    if len(each) == 1:
        return each[0]
    return Scores(
        rows=len(actual),
        rmse=_mean([one.rmse for one in each]),
        mae=_mean([one.mae for one in each]),
        r2=_mean([one.r2 for one in each if one.r2 is not None]),
        targets=dict(zip(names, each, strict=True)),
    )


def class_scores(
    actual: Array, predicted: Array, probabilities: Array, classes: list[Label], positive: int | None
) -> Scores:
    """`actual` and `predicted` index `classes`, as does `positive`, which is given for two classes."""
    rows, count = len(actual), len(classes)
    cells = actual.astype(np.int64) * count + predicted
    matrix = np.bincount(cells, minlength=count * count).reshape(count, count)
    per_class = [
        ClassScores(
            label=label,
            rows=members,
            precision=_share(right, chosen),
            recall=_share(right, members),
            f1=_share(2 * right, members + chosen),
        )
        for label, right, members, chosen in zip(
            classes, matrix.diagonal().tolist(), matrix.sum(axis=1).tolist(), matrix.sum(axis=0).tolist(), strict=True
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
    areas = [_areas(scores, members) for _, scores, members in ranked_classes(actual, probabilities, positive)]
    scores = Scores(
        rows=rows,
        accuracy=_share(int(matrix.trace()), rows),
        balanced_accuracy=_mean([one.recall for one in per_class if one.rows]),
        precision=precision,
        recall=recall,
        f1=f1,
        roc_auc=_mean([roc for roc, _ in areas]),
        average_precision=_mean([precision for _, precision in areas]),
        log_loss=_finite(negative_log(probabilities[np.arange(rows), actual]).mean()) if rows else None,
        per_class=per_class,
        confusion_matrix=matrix.tolist(),
    )
    if positive is not None:
        scores.positive_class = classes[positive]
    return scores


def best_f1_threshold(is_positive: Array, probability: Array) -> float:
    """The threshold with the highest F1, halfway between the last row that it takes and the first that it leaves."""
    scores, members = np.sort(probability), np.sort(probability[is_positive.astype(bool)])
    if not len(members):
        return 0.5
    found, taken = at_or_above(members, members), at_or_above(scores, members)
    best = int(np.argmax(found / (taken + len(members))))
    last, left = float(members[best]), len(scores) - int(taken[best])
    below = float(scores[left - 1]) if left else 0.0
    halfway = (last + below) / 2
    return halfway if halfway > below else last


def ranked_classes(actual: Array, probabilities: Array, positive: int | None) -> Iterator[tuple[int, Array, Array]]:
    """For the positive class, or else each: its index, its sorted probabilities, and those of its own rows.

    A class that has no rows, or all of them, cannot be ranked and is left out.
    """
    members = np.bincount(actual, minlength=probabilities.shape[1])
    for at in range(len(members)) if positive is None else [positive]:
        if 0 < members[at] < len(actual):
            column = probabilities[:, at].copy()
            own = np.sort(column[actual == at])
            column.sort()
            yield at, column, own


def at_or_above(ascending: Array, thresholds: Array) -> Array:
    """How many of the values reach each threshold."""
    return len(ascending) - ascending.searchsorted(thresholds)


def _areas(scores: Array, members: Array) -> tuple[float, float]:
    """The areas under the ROC and the precision-recall curve."""
    count = len(members)
    taken = at_or_above(scores, members)
    # Mann and Whitney's U, where a tie counts half. The pairs among the members themselves add up to count²/2.
    beaten = (len(scores) - taken + scores.searchsorted(members, side="right")).sum() / 2 - count * count / 2
    return float(beaten / (count * (len(scores) - count))), float((at_or_above(members, members) / taken).mean())


def _target_scores(actual: Array, predicted: Array) -> Scores:
    if not len(actual):
        return Scores(rows=0, rmse=None, mae=None, r2=None)
    with np.errstate(over="ignore", invalid="ignore"):
        error = np.abs(predicted - actual)
        rmse = _root_mean_square(error)
        spread = _root_mean_square(np.abs(actual - actual.mean())) if actual.min() < actual.max() else 0.0
        r2 = _finite(1 - np.square(rmse / spread)) if spread else None
        return Scores(rows=len(actual), rmse=_finite(rmse), mae=_finite(error.mean()), r2=r2)


def _root_mean_square(sizes: Array) -> float:
    # In units of the largest, as the square of 1e200 or 1e-200 is no float.
    largest = float(sizes.max())
    return largest * math.sqrt(np.square(sizes / largest).mean()) if largest else 0.0


def _finite(figure: float) -> float | None:
    return float(figure) if math.isfinite(figure) else None


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _mean(figures: Iterable[float | None]) -> float | None:
    known = [math.nan if figure is None else figure for figure in figures]
    return _finite(sum(known) / len(known)) if known else None
