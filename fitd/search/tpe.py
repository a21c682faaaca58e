"""Optuna's TPE sampler, in memory, told what the database says was tried."""

from collections.abc import Callable, Iterator, Sequence
from math import inf

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import TPESampler
from optuna.trial import FrozenTrial, TrialState, create_trial

from fitd.search.space import PastTrial, Point, Space
from fitd.specs.sweep import Dimension

optuna.logging.set_verbosity(optuna.logging.WARNING)  # It would log each study that it creates.


class _Sampler(TPESampler):
    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        """All trials have the first one's dimensions, which Optuna would find out by comparing each with the next."""
        dimensions = study.get_trials(deepcopy=False)[0].distributions
        return {path: one for path, one in sorted(dimensions.items()) if not one.single()}


class Tpe:
    """One sweep's study. It is only a cache of `tried`, as adding every past trial for each suggestion is slow."""

    def __init__(self, space: Space, shortfall: Callable[[float], float]) -> None:
        self._distributions = {path: _distribution(one) for path, one in space.items()}
        self._shortfall = shortfall  # of a trial's value: lower is better
        self._study = optuna.create_study(study_name="sweep")
        self._size = 0  # of the study, which also holds the trials that `suggest` asked for
        self._seen = 0
        self._running: dict[int, int] = {}  # from a place in `tried` to its number in the study

    def suggest(self, tried: Sequence[PastTrial], seed: int) -> Iterator[Point]:
        """One point, or none while no trial has a value to learn from. `tried` is in order, and only ever grows."""
        self._catch_up(tried)
        if all(one.value is None for one in tried):
            return
        # The constant liar counts running trials as bad ones, so that workers do not all try the same point.
        self._study.sampler = _Sampler(n_startup_trials=0, multivariate=True, constant_liar=True, seed=seed % 2**32)
        asked, self._size = self._study.ask(self._distributions), self._size + 1
        self._study.tell(asked, state=TrialState.FAIL)  # Now ignored. If it becomes a trial, `tried` will have it.
        yield asked.params

    def _catch_up(self, tried: Sequence[PastTrial]) -> None:
        for place in range(self._seen, len(tried)):
            trial = create_trial(params=tried[place].point, distributions=self._distributions, state=TrialState.RUNNING)
            self._study.add_trial(trial)
            self._running[place], self._size, self._seen = self._size, self._size + 1, place + 1
        for place in [place for place in self._running if tried[place].status]:
            number, (_, status, value) = self._running.pop(place), tried[place]
            if status in ("pruned", "cancelled"):
                self._study.tell(number, state=TrialState.PRUNED if status == "pruned" else TrialState.FAIL)
            else:  # Optuna ignores a failed trial, and would go on trying rates that diverge.
                self._study.tell(number, inf if value is None else self._shortfall(value))


def _distribution(dimension: Dimension) -> BaseDistribution:
    low, high = dimension.ends
    if dimension.choice:
        return CategoricalDistribution(range(len(dimension.choice)))
    if dimension.is_countable:
        return IntDistribution(int(low), int(high), log=dimension.is_log)
    return FloatDistribution(low, high, log=dimension.is_log)
