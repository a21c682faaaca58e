"""`preprocessing.level_effects`: which columns hold many levels that matter, and what each level does.

A level's effect is the mean of what small trees on the other columns leave unexplained in its rows, shrunk as a random
effect is. Whole numbers count as codes if neighbouring values have unrelated effects, whatever the column's name.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fitd.columns import Array, Coded, Values, coded
from fitd.data.parsing.spellings import Vocabulary
from fitd.encoding.base import Encoding, Supervision
from fitd.encoding.category import Category
from fitd.encoding.effects import LevelEffects
from fitd.encoding.number import Number
from fitd.encoding.target import Target
from fitd.sampling.rows import FeatureReader, Labelled
from fitd.specs.job import JobSpec
from fitd_workers.training.small_trees import mean_targets, plain_targets, small_trees

_MANY_LEVELS, _MANY_CODES = 24, 48  # Fewer are learned as well from their own inputs, or from bins.
_LEAST_REPEATS = 0.25  # the share of rows whose level an earlier row has
_SIGNIFICANT = 4.0  # standard errors
_OWN_INPUT_ROWS = 100  # A rarer level loses its one-hot input, from which a model could work out its rows' targets.
_MOST_OUTPUTS, _MOST_EFFECTS = 100, 2_000_000
_MOST_CELLS = 2**23  # rows × columns × outputs that trees are fitted on; beyond it they take fewer columns
_MOST_COLUMNS = 64  # that are tested, those with the most levels first
_ROUNDS, _SWEEPS = 40, 3


@dataclass(frozen=True)
class _Candidate:
    at: int  # among the encodings
    column: Coded  # in the training rows; its levels are sorted and all used
    is_number: bool

    @property
    def cells(self) -> Array:
        """From 1, with missing values at 0."""
        return self.column.codes + 1


def with_level_effects(
    encodings: list[Encoding],
    target: Target,
    train: Labelled,
    supervise: Callable[[], Supervision],
    reader: FeatureReader,
    spec: JobSpec,
    hold: Callable[[Encoding, Array], None],
) -> list[Encoding]:
    """`hold` takes each new encoding's inputs for the training rows, computed without their folds."""
    positions = {one.name: at for at, one in enumerate(encodings) if type(one) in (Category, Number)}
    candidates = [
        candidate
        for schema, values in reader.features(arrays=False)
        if schema.name in positions and schema.name not in (spec.model.monotone or {})
        if (candidate := _candidate(at := positions[schema.name], encodings[at], values[train.positions]))
    ]
    if not candidates:
        return encodings
    candidates = sorted(candidates, key=lambda one: -len(one.column.levels))[:_MOST_COLUMNS]
    outputs = min(_MOST_OUTPUTS, max(1, _MOST_EFFECTS // sum(len(one.column.levels) for one in candidates)))
    targets = plain_targets(target, train, spec.hyperparameters.variance_power, outputs)
    fold, weight = supervise().fold, supervise().weight
    weight = np.ones(len(train)) if weight is None else weight

    def residuals(without: list[_Candidate]) -> list[Array]:
        most = max(4, _MOST_CELLS // (len(train) * len(targets)))
        others = list(_others(encodings, {one.at for one in without}, train, reader, targets[0], most))
        if not others:
            return targets
        x, rounds = np.column_stack(others), max(3, _ROUNDS // len(targets))
        found = []
        for one in targets:
            reader.poll()
            # Few bins, so that the trees cannot learn the codes themselves.
            found.append(
                one
                - small_trees(x, one, rounds, weight, max_bin=24, max_depth=4, num_leaves=16, learning_rate=0.3).fitted
            )
        return found

    unexplained = residuals([one for one in candidates if not one.is_number])
    chosen = [one for one in candidates if _matters(one, unexplained, weight, fold)]
    if any(one.is_number for one in chosen):
        unexplained = residuals(chosen)
    if not chosen:
        return encodings

    effects = [np.zeros((len(targets), len(one.column.levels) + 1)) for one in chosen]
    held_out = np.zeros((len(chosen), len(train), len(targets)), np.float32)
    for output, residual in enumerate(unexplained):
        reader.poll()
        priors = [_prior_weight(one, residual, weight, fold) for one in chosen]
        for table, fitted in zip(effects, _backfit(chosen, priors, residual, weight), strict=True):
            table[output] = fitted
        for number in np.unique(fold):
            is_held = fold == number
            for at, fitted in enumerate(_backfit(chosen, priors, residual, weight * ~is_held)):
                held_out[at, is_held, output] = fitted[chosen[at].cells[is_held]]

    result = [[one] for one in encodings]
    for candidate, table, inputs in zip(chosen, effects, held_out, strict=True):
        own, levels = encodings[candidate.at], list(candidate.column.levels)
        if isinstance(own, Category):
            own = own.with_rarer_pooled(_OWN_INPUT_ROWS / len(train))
        added = LevelEffects(
            name=own.name,
            levels=levels,
            effects=table[:, 1:].round(6).tolist(),
            is_category=not candidate.is_number,
            any_spelling=not (candidate.is_number or Vocabulary(levels).has_variants),
        )
        hold(added, inputs)
        result[candidate.at] = [own, added]
    return [one for group in result for one in group]


def _candidate(at: int, encoding: Encoding, values: Values) -> _Candidate | None:
    is_number = isinstance(encoding, Number)
    if is_number and not isinstance(values, Coded):
        known = values[~np.isnan(values)]
        if (known != np.floor(known)).any() or np.abs(known).max(initial=0) > 2**53:
            return None
    column = coded(values)
    used = np.flatnonzero(np.bincount(column.codes + 1)[1:])
    if (
        not (_MANY_CODES if is_number else _MANY_LEVELS)
        <= len(used)
        <= (1 - _LEAST_REPEATS) * np.count_nonzero(column.codes >= 0)
    ):
        return None
    order = sorted(used.tolist(), key=column.levels.__getitem__)
    codes = np.full(len(column.levels) + 1, -1, np.int32)
    codes[order] = np.arange(len(order))
    return _Candidate(at, Coded(codes[column.codes], [column.levels[code] for code in order]), is_number)


def _others(
    encodings: list[Encoding], skipped: set[int], train: Labelled, reader: FeatureReader, target: Array, most: int
) -> Iterator[Array]:
    """One number a row for each of the other encodings; the first `most`, as their order is as good as any."""
    by_name: dict[str, list[Encoding]] = {}
    for one in [one for at, one in enumerate(encodings) if at not in skipped][:most]:
        by_name.setdefault(one.name, []).append(one)
    for schema, values in reader.features(arrays=False):
        for one in by_name.get(schema.name, []):
            if isinstance(scalars := one.scalars(values[train.positions]), Coded):
                yield mean_targets(scalars, target)
            elif scalars is not None:
                yield scalars


def _by_fold(candidate: _Candidate, values: Array, fold: Array) -> Array:
    """Sums, [levels, folds]."""
    levels, folds = len(candidate.column.levels) + 1, fold.max() + 1
    return np.bincount(candidate.cells * folds + fold, values, levels * folds).reshape(levels, folds)[1:]


def _across_folds(left: Array, right: Array) -> Array:
    """For each level: the sum of the products of rows in different folds, in which their own noise cancels."""
    return np.asarray(left.sum(axis=1) * right.sum(axis=1) - (left * right).sum(axis=1))


def _covariance(sums: Array, weights: Array, lag: int) -> tuple[float, float]:
    """Between the effects of levels that are `lag` apart, and its standard error if there are none."""
    here, there = slice(lag, None), slice(len(sums) - lag)
    # A level counts as its rows do, not as their pairs, or one common value would decide.
    damping = 1 / np.sqrt((1 + weights[here].sum(axis=1)) * (1 + weights[there].sum(axis=1)))
    pairs = damping @ _across_folds(weights[here], weights[there])
    if pairs <= 1e-9:
        return 0.0, np.inf
    variance = (1 + (lag == 0)) * damping**2 @ _across_folds(sums[here] ** 2, sums[there] ** 2).clip(0)
    return damping @ _across_folds(sums[here], sums[there]) / pairs, np.sqrt(variance) / pairs


def _matters(candidate: _Candidate, residuals: list[Array], weight: Array, fold: Array) -> bool:
    weights, excess, variance = _by_fold(candidate, weight, fold), 0.0, 0.0
    for residual in residuals:
        sums = _by_fold(candidate, weight * residual, fold)
        own, error = _covariance(sums, weights, 0)
        # An amount that the trees have not quite fitted leaves effects too, but its neighbours share them.
        shared = max(0.0, _covariance(sums, weights, 1)[0]) if candidate.is_number else 0.0
        excess, variance = excess + own - 1.25 * shared, variance + error**2
    return bool(excess > _SIGNIFICANT * np.sqrt(variance))


def _prior_weight(candidate: _Candidate, residual: Array, weight: Array, fold: Array) -> float:
    """The rows of evidence that halve the shrinking: the variance within levels over that between them."""
    between = _covariance(_by_fold(candidate, weight * residual, fold), _by_fold(candidate, weight, fold), 0)[0]
    total = float(np.average(residual**2, weights=weight))
    return max(total - between, 0.02 * total) / between if between > 0 else np.inf


def _backfit(candidates: list[_Candidate], priors: list[float], residual: Array, weight: Array) -> list[Array]:
    """The effects of several columns at once, such as of users and of what they rate. Each is by `cells`."""
    effects = [np.zeros(len(one.column.levels) + 1) for one in candidates]
    cells, residual = [one.cells for one in candidates], residual.copy()
    totals = [
        np.bincount(one, weight, len(effect)) + prior for one, effect, prior in zip(cells, effects, priors, strict=True)
    ]
    for _ in range(_SWEEPS if len(candidates) > 1 else 1):
        for codes, effect, total in zip(cells, effects, totals, strict=True):
            residual += effect[codes]
            effect[1:] = (np.bincount(codes, weight * residual, len(effect)) / total)[1:]
            residual -= effect[codes]
    return effects
