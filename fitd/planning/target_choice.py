"""What the profile cannot tell about a number target, from a bounded sample of rows: codes, and `auto`'s link."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from fitd.columns import Array, Coded, missing_rows, numbers, take
from fitd.data.table import Table
from fitd.encoding.scaling import soft_clip
from fitd.errors import InvalidInput
from fitd.families.dense.optimizer import LOSS_OPTIONS
from fitd.families.sizes import columns_of, labelled_rows
from fitd.metrics.loss import deviance
from fitd.planning.auto import LEAST_ROWS, SKEWED, follows_recipe, leans_on_zero
from fitd.planning.codes import has_repeats, order_means_nothing
from fitd.planning.features import resolve_features
from fitd.planning.target import resolve_target, stated_task, task_guessed
from fitd.sampling.extremes import extreme_rows
from fitd.specs.base import Notice
from fitd.specs.dataset import Column, Dataset
from fitd.specs.job import JobSpec

_SAMPLE_ROWS, _MOST_COLUMNS, _MOST_CODES = 5_000, 100, 300
_MOST_INPUTS, _STEPS, _PRIOR_ROWS = 20, 8, 10  # of the trial fits
_CLIP, _FAR = 5.0, 8.0  # in standard deviations
_TIE = 1.02  # deviances this close go to the log link, which has no need of a floor
_LONG_TAIL = 3.0  # the mean over the median, from which Poisson's loss would heed only the dear rows


class _Scaled:
    """A sample of a number or date column, standardised, with 0 for a gap."""

    def __init__(self, values: Array, column: Column) -> None:
        known = values[~np.isnan(values)]
        centre, spread = (known.mean(), known.std()) if len(known) else (0.0, 0.0)
        self.values: Array = np.nan_to_num((values - centre) / (spread or 1))
        ends = [end for end in (column.min, column.max) if isinstance(end, float)]
        self.reaches_far = (column.distinct or 0) > 2 and any(abs(end - centre) > _FAR * spread for end in ends)


def choose_target(
    spec: JobSpec, dataset: Dataset, table: Callable[[], Path], *, with_loss: bool = True
) -> tuple[JobSpec, list[Notice]]:
    """The spec with the task or the link set, where the rows call for it. `table` fetches them."""
    try:
        job, _ = resolve_target(spec, dataset)
        if job.task != "regression" or spec.parent is not None or len(job.targets) > 1:
            return spec, []
        (target,) = columns_of(dataset, job.targets)
        few_values = has_repeats(target, dataset.rows) and (target.distinct or 0) <= _MOST_CODES
        may_be_codes = few_values and not stated_task(spec)
        may_take_log = with_loss and _may_take_log(job, target, dataset)
        if not (may_be_codes or may_take_log):
            return spec, []
        job, _ = resolve_features(job, dataset)
    except InvalidInput:  # `resolve` will refuse it, unless a sweep's space supplies what is missing.
        return spec, []

    y, scaled, categories = _sample(job, target, dataset, table())
    if len(y) < 2 or not np.ptp(y):
        return spec, []
    if may_be_codes and order_means_nothing(y, (one.values for one in scaled)):
        with suppress(InvalidInput):  # An option of regressions says that they are amounts.
            resolve_target(codes := spec.changed(task="classification"), dataset)
            return codes, [task_guessed(target)]
    return _with_link(spec, y, scaled, categories) if may_take_log else spec, []


def _has_log_link(spec: JobSpec) -> bool:
    return spec.exposure is not None or spec.hyperparameters.variance_power is not None


def _may_take_log(spec: JobSpec, target: Column, dataset: Dataset) -> bool:
    preprocessing = spec.preprocessing
    is_plain = preprocessing.target_transform == "none" and preprocessing.scale_target and spec.model.bias
    is_open = is_plain and not spec.hyperparameters.given.intersection(LOSS_OPTIONS) and leans_on_zero(target)
    is_auto = follows_recipe(spec) and labelled_rows(spec, dataset) >= LEAST_ROWS
    return is_auto and preprocessing.scale in ("auto", "standard") and (is_open or _has_log_link(spec))


def _sample(spec: JobSpec, target: Column, dataset: Dataset, table: Path) -> tuple[Array, list[_Scaled], list[Coded]]:
    """The target, the number features and the categories of some rows, none of whose targets looks like a typo."""
    features = [one for one in columns_of(dataset, spec.features) if one.shape is None][:_MOST_COLUMNS]
    columns = Table(table, dataset).sample([target, *features], _SAMPLE_ROWS)
    rows = np.flatnonzero(~missing_rows(columns[target.name]))
    if len(rows) > _SAMPLE_ROWS:
        rows = np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False)
    columns = take(columns, np.delete(rows, extreme_rows(numbers(columns[target.name])[rows])))
    scaled = [_Scaled(values, one) for one in features if isinstance(values := columns[one.name], np.ndarray)]
    return numbers(columns[target.name]), scaled, [one for one in columns.values() if isinstance(one, Coded)]


def _with_link(spec: JobSpec, y: Array, scaled: list[_Scaled], categories: list[Coded]) -> JobSpec:
    options, preprocessing, median = spec.hyperparameters, spec.preprocessing, np.median(y)
    if any(one.reaches_far for one in scaled):  # A log link would turn such an input into an absurd prediction.
        preprocessing = preprocessing.filled(clip=_CLIP)
    if not _has_log_link(spec):
        is_skewed, inputs = y.mean() > SKEWED * median or np.count_nonzero(y == 0) > 2, [one.values for one in scaled]
        if not (is_skewed and _log_link_fits(y / y.mean(), inputs, categories, preprocessing.clip)):
            return spec
        options = options.changed(loss="tweedie" if y.min() > 0 and y.mean() > _LONG_TAIL * median else "poisson")
    return spec.changed(hyperparameters=options, preprocessing=preprocessing)


def _log_link_fits(y: Array, scaled: list[Array], categories: list[Coded], clip: float | None) -> bool:
    """Whether effects multiply rather than add, by a linear fit under each link. `y` has a mean of 1.

    A total of skewed parts is as skewed as a product, and a log link would cost it most of its accuracy.
    """
    means = [
        (np.bincount(one.codes + 1, y) + _PRIOR_ROWS) / (np.bincount(one.codes + 1) + _PRIOR_ROWS) for one in categories
    ]
    by_level = [mean[one.codes + 1] for mean, one in zip(means, categories, strict=True)]
    if not scaled and not by_level:
        return False
    added = np.column_stack([*scaled, *by_level])
    multiplied = np.column_stack([*(soft_clip(one, clip) for one in scaled), *map(np.log, by_level)])
    root = np.sqrt(y)
    strength = np.abs((root - root.mean()) @ multiplied) / np.maximum(multiplied.std(axis=0), 1e-9)
    used = np.argsort(-strength, kind="stable")[: min(_MOST_INPUTS, len(y) // 10)]
    added, multiplied = (np.column_stack([np.ones(len(y)), x[:, used]]) for x in (added, multiplied))

    def fitted(x: Array, goal: Array, weight: Array) -> Array:
        weighted = x.T * weight
        return np.asarray(x @ np.linalg.solve(weighted @ x + 1e-6 * np.eye(x.shape[1]), weighted @ goal))

    mean = (y + 1) / 2
    for _ in range(_STEPS):  # iteratively reweighted least squares
        mean = np.exp(fitted(multiplied, np.log(mean) + y / mean - 1, mean).clip(-30, np.log(y.max()) + 1))
    line = np.maximum(fitted(added, y, np.ones(len(y))), max(y.min(), 0.02))
    return bool(deviance(y, mean, 1).sum() < _TIE * deviance(y, line, 1).sum())
