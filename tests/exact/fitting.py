"""Exact fits of plain arrays."""

from dataclasses import dataclass

import numpy as np

from fitd.encoding.base import Input, Rows
from fitd.families.dense.network import forward
from fitd.metrics.loss import combine
from fitd.specs.job import JobSpec
from fitd_workers.trainers.exact.fit import fit_exact
from fitd_workers.trainers.exact.problem import ExactFit
from fitd_workers.trainers.linear import coefficient_table
from tests.unwatched import Unwatched


@dataclass
class Fitted:
    fit: ExactFit
    table: list
    answer: np.ndarray  # for the training rows

    def __getitem__(self, figure):
        """A column of the coefficient table, with NaN for null."""
        return np.array([getattr(one, figure) for one in self.table], dtype=float)

    @property
    def warnings(self):
        return {one.code: one.message for one in self.fit.warnings}


def fitted(
    x, y, head="values", *, weight=None, bias=True, scale=True, block=None, reference=0, monitor=None, seconds=None,
    **penalties,
):  # fmt: skip
    x, y = np.asarray(x, dtype=float), np.asarray(y)
    x, inputs = standardised(x, "x", bias and scale, scale)
    if head == "values":
        y, outputs = standardised(y.reshape(len(y), -1).astype(float), "y", bias and scale, scale)
    elif head == "sigmoid":
        y, outputs = y.astype(float)[:, None], [Input("y", "y", True)]
    else:
        y, outputs = y.astype(np.int32), [Input("y", "y", label) for label in range(y.max() + 1)]
    weight = None if weight is None else weight / weight.mean()
    cuts = [slice(start, start + (block or len(x))) for start in range(0, len(x), block or len(x))]
    blocks = [Rows(x[cut], y[cut], None if weight is None else weight[cut]) for cut in cuts]
    spec = JobSpec(dataset="d", target="y", model={"bias": bias}, hyperparameters=penalties, max_seconds=seconds)
    fit = fit_exact(spec, head, lambda: iter(blocks), inputs, len(outputs), monitor or Unwatched(), reference=reference)
    table = coefficient_table(
        [fit.network], head, inputs, outputs, bias=bias, reference=reference, inference=fit.inference
    )
    values = combine([forward(fit.network, x)], head)
    return Fitted(fit, table, values * [one.scale for one in outputs] + [one.centre for one in outputs])


def standardised(values, prefix, centre, scale):
    centres = values.mean(axis=0) * centre if centre else np.zeros(values.shape[1])
    scales = np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1) if scale else np.ones(values.shape[1])
    names = [f"{prefix}{at}" for at in range(values.shape[1])]
    inputs = [Input(name, name, None, centres[at], scales[at]) for at, name in enumerate(names)]
    return (values - centres) / scales, inputs


def assert_table_equals(found, results, tolerance):
    """`results` are statsmodels's."""
    low, high = results.conf_int().reshape(-1, 2).T
    expected = {"estimate": results.params, "std_error": results.bse, "statistic": results.tvalues}
    for figure, values in {**expected, "ci_low": low, "ci_high": high}.items():
        np.testing.assert_allclose(found[figure], values.T.ravel(), rtol=tolerance, atol=1e-9, err_msg=figure)
    np.testing.assert_allclose(found["p_value"], results.pvalues.T.ravel(), rtol=1e-3, atol=1e-100)


def classes_from(x, count, rng):
    """Labels drawn from a softmax model of the inputs, with every class present."""
    logits = (x - x.mean(axis=0)) @ rng.normal(0, x.shape[1] ** -0.5, (x.shape[1], count))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    labels[:count] = np.arange(count)
    return labels
