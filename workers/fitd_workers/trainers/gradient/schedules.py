"""The learning rate of each step, as `torch.optim.lr_scheduler` gives it."""

import math

import numpy as np

from fitd.columns import Array
from fitd.specs.hyperparameters import Cosine, Exponential, OneCycle, Plateau, Step
from fitd_workers.trainers.gradient.state import Counters
from fitd_workers.trainers.gradient.workload import Workload

SMALLEST_CUT = 1e-8  # ReduceLROnPlateau's `eps`


class LearningRates:
    def __init__(self, workload: Workload, counters: Counters) -> None:
        self._workload, self._counters = workload, counters
        self._schedule, self._base = workload.settings.schedule, workload.settings.learning_rate

    def of_steps(self, first: int, count: int) -> Array:
        """For steps within the current epoch; the run's first step is 0."""
        if type(self._schedule) is OneCycle:
            return self._one_cycle(self._schedule, np.arange(first, first + count, dtype=np.float64))
        rates = np.empty(count)
        rates.fill(self._of_epoch(self._counters.epoch))
        return rates

    def observe(self, loss: float) -> None:
        """Take the loss that an epoch ended with."""
        schedule, counters = self._schedule, self._counters
        if type(schedule) is not Plateau:
            return
        counters.plateau_epochs += 1
        if counters.plateau_best is None or loss < counters.plateau_best * (1 - schedule.threshold):
            counters.plateau_best, counters.plateau_epochs = loss, 0
        if counters.cooldown:
            counters.cooldown, counters.plateau_epochs = counters.cooldown - 1, 0
        if counters.plateau_epochs > schedule.patience:
            rate = self._of_epoch(counters.epoch)
            lowered = max(rate * schedule.factor, schedule.min_lr)
            if rate - lowered > SMALLEST_CUT:
                counters.plateau_rate = lowered
            counters.cooldown, counters.plateau_epochs = schedule.cooldown, 0

    def _of_epoch(self, epoch: int) -> float:
        schedule = self._schedule  # Tested by `type`: `isinstance` on a pydantic class is slow for tiny epochs.
        if type(schedule) is Step:
            return self._base * schedule.gamma ** (epoch // schedule.step_size)
        if type(schedule) is Exponential:
            return self._base * schedule.gamma**epoch
        if type(schedule) is Cosine:
            angle = math.pi * epoch / (schedule.T_max or self._workload.settings.epochs)
            return schedule.eta_min + (self._base - schedule.eta_min) * (1 + math.cos(angle)) / 2
        return self._counters.plateau_rate or self._base

    def _one_cycle(self, schedule: OneCycle, steps: Array) -> Array:
        total, first = self._workload.total_steps, self._base / schedule.div_factor
        peak = schedule.pct_start * total - 1
        # How far each step is from the peak, from 0 there to 1 at either end.
        rising = steps < peak
        away = (steps - peak) / np.where(rising, -peak, total - 1 - peak)
        if schedule.anneal_strategy == "cos":
            away = (1 - np.cos(np.pi * away)) / 2
        rates: Array = self._base * (1 - away) + np.where(rising, first, first / schedule.final_div_factor) * away
        return rates
