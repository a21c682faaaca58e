"""Optuna's TPE sampler, told all that was tried and asked for one point."""

from collections.abc import Iterator, Sequence
from math import inf

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from fitd.search.space import Point, Space, Tried
from fitd.specs.sweep import Dimension

optuna.logging.set_verbosity(optuna.logging.WARNING)  # It would log each study that it creates.


def suggest(space: Space, tried: Sequence[Tried], lower_is_better: bool, seed: int) -> Iterator[Point]:
    """One point, or none while no trial has a value to learn from."""
    if all(one.value is None for one in tried):
        return
    distributions = {path: _distribution(one) for path, one in space.items()}
    # The constant liar counts running trials as bad ones, so that workers do not all try the same point.
    sampler = TPESampler(n_startup_trials=0, multivariate=True, constant_liar=True, seed=seed % 2**32)
    study = optuna.create_study(sampler=sampler, study_name="sweep")
    sign = 1 if lower_is_better else -1
    study.add_trials(_told(one, distributions, sign) for one in tried if one.status != "cancelled")
    yield study.ask(distributions).params


def _told(tried: Tried, distributions: dict[str, BaseDistribution], sign: int) -> FrozenTrial:
    if tried.status is None or tried.status == "pruned":
        state = TrialState.PRUNED if tried.status else TrialState.RUNNING
        return create_trial(params=tried.point, distributions=distributions, state=state)
    # Optuna ignores a failed trial, and would go on trying rates that diverge.
    value = inf if tried.value is None else sign * tried.value
    return create_trial(params=tried.point, distributions=distributions, value=value)


def _distribution(dimension: Dimension) -> BaseDistribution:
    low, high = dimension.ends
    if dimension.choice:
        return CategoricalDistribution(range(len(dimension.choice)))
    if dimension.is_countable:
        return IntDistribution(int(low), int(high), log=dimension.is_log)
    return FloatDistribution(low, high, log=dimension.is_log)
