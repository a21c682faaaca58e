"""What any blend needs: a ridge fit, the members' shares, and under a log link the right total."""

import math
from collections.abc import Sequence

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd.families.dense.network import Layer
from fitd.metrics.loss import Head, combine, mean_loss
from fitd.model.evaluation import decode
from fitd.specs.job import JobSpec
from fitd_workers.trainers.boosting.inputs import unbinned
from fitd_workers.trainers.exact.fit import fit_exact
from fitd_workers.training.data import EncodedData
from fitd_workers.training.monitor import Monitor

MOST_LINEAR_OUTPUTS = 32  # Each widens every layer by two units; beyond this a blend has no linear member.
MOST_CELLS = 2**23  # in the sample that a ridge fit, or the shares, are fitted on
_LEAST_GAIN = 1e-4  # The last digits of a wide fit take most of its steps, and a blend has no use for them.
_NEWTON_WORK, _LEAST_ROWS = 2e9, 3_000  # rows × coefficients², for one step
# Priors, in nats, that keep a few dozen held-out rows from pulling the shares far.
_SHARE_PRIOR, _TOTAL_PRIOR = 2.0, 10.0
_NEGLIGIBLE_SHARE = 0.03


def ridge(data: EncodedData, spec: JobSpec, rows: Rows, monitor: Monitor, fits: int = 1) -> Layer:
    """`rows` hold every input but the bins, and the layer takes them all. It is one of `fits` that share the work."""
    inputs, used, head, outputs = (
        data.encoder.inputs(),
        unbinned(data.encoder),
        data.target.head,
        len(data.target.outputs()),
    )
    coefficients = (1 + len(used)) * (max(1, outputs - 1) if head == "softmax" else 1)
    most = min(max(_LEAST_ROWS, int(_NEWTON_WORK / fits / coefficients**2)), MOST_CELLS // len(used))
    if len(rows) > most:
        rows = rows[np.sort(np.random.default_rng(spec.seed).choice(len(rows), most, replace=False))]
    y = rows.y if head == "softmax" else rows.y.astype(np.float64)
    rows = Rows(
        rows.x.astype(np.float64), y, None if rows.weight is None else rows.weight / rows.weight.mean(dtype=np.float64)
    )
    # Least squares is shrunk noticeably only where there are few rows an input; classes get scikit-learn's C = 1.
    l2 = (200 * (len(used) / len(rows)) ** 2 if spec.task == "regression" else 1) / len(rows)
    penalised = spec.without("max_seconds").changed(hyperparameters=spec.hyperparameters.changed(l1=0.0, l2=l2))
    (layer,) = fit_exact(
        penalised,
        head,
        lambda: iter([rows]),
        [inputs[index] for index in used],
        outputs,
        monitor,
        least_gain=_LEAST_GAIN,
    ).network
    weight, bias = np.zeros((outputs, len(inputs))), layer.bias
    weight[:, used] = layer.weight
    if spec.hyperparameters.loss == "quantile" and spec.model.bias:  # The line is moved from the mean to the quantile.
        bias = np.quantile(rows.y - rows.x @ layer.weight.T, spec.hyperparameters.quantile, axis=0)
    return Layer(weight, bias, "identity")


@np.errstate(all="ignore")
def best_shares(outputs: Sequence[Array], usual: Sequence[float], rows: Rows, spec: JobSpec, head: Head) -> list[float]:
    """Of members with these raw outputs for held-out rows, each [networks or 1, rows, outputs].

    For a regression they add up to 1. For classes their sum is free, which calibrates the probabilities.
    """
    from scipy.optimize import minimize  # slow to import

    settings, expected = spec.hyperparameters, np.array(usual) / sum(usual)
    members = np.array(np.broadcast_arrays(*outputs), np.float64)

    def shares_at(point: Array) -> Array:
        return point / max(point.sum(), 1e-9) if spec.task == "regression" else point

    def cost(point: Array) -> float:
        error = mean_loss(
            settings, head, combine(np.tensordot(shares_at(point), members, 1), head), rows.y, rows.weight
        )
        nats = error if settings.loss == "cross_entropy" else math.log(error + 1e-300) / 2
        priors = _TOTAL_PRIOR * (point.sum() - 1) ** 2 + _SHARE_PRIOR * np.square(point - point.sum() * expected).sum()
        return float(np.nan_to_num(nats + priors / len(rows), nan=1e30, posinf=1e30))

    point, is_kept = expected, np.ones(len(members), bool)
    for _ in range(2):  # The second time is without the members that add nothing.
        point = minimize(cost, point * is_kept, bounds=[(0, 3 * kept) for kept in is_kept], tol=1e-7).x
        point = point if point.any() else expected * is_kept
        is_kept = point >= _NEGLIGIBLE_SHARE * point.sum()
        if not point[~is_kept].any():
            break
    return shares_at(point * is_kept).tolist()  # type: ignore[no-any-return]


@np.errstate(all="ignore")
def shift_to_true_total(data: EncodedData, answers: Array) -> Array:
    """What to add to a log link's outputs for the training rows' answers to add up. Stopping early leaves them low."""
    rows = data.parts["train"].labelled
    actual, predicted = (
        np.average(one, 0, rows.sample_weight) for one in (rows.actual, decode(data.target, answers, rows))
    )
    shift: Array = np.log(actual / predicted).astype(np.float32)
    return shift if np.isfinite(shift).all() else np.zeros_like(shift)
