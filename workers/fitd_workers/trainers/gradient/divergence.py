"""Telling a run that has blown up from one that is merely poor."""

import math

import numpy as np

from fitd.errors import JobFailure
from fitd_workers.trainers.gradient.problem import Problem
from fitd_workers.trainers.gradient.state import Counters

# Both are multiples of the untrained loss. Adaptive optimizers often recover from a spike between the two.
EXPLODED = 1e3
BEYOND_RECOVERY = 1e12


class Divergence:
    def __init__(self, problem: Problem, counters: Counters) -> None:
        self._settings, self._counters = problem.settings, counters
        # One small batch may start with a loss near 0, so the loss of always answering 0 is a floor.
        y = problem.rows.y.reshape(-1)
        self._floor = 1.0
        if problem.head == "values":
            self._floor = max(1.0, float(np.einsum("i,i", y, y, dtype=np.float64)) / len(y))

    def check_finite(self, value: float, what: str) -> None:
        if not math.isfinite(value):
            raise self._failure(f"{what} stopped being finite")

    def check_epoch(self, loss: float) -> None:
        last = self._counters.last_loss
        self._check_growth(loss, EXPLODED if last is not None and loss >= last else BEYOND_RECOVERY)

    def check_result(self, loss: float) -> None:
        """`loss` is that of the epoch whose weights are kept."""
        self._check_growth(loss, EXPLODED)

    def _check_growth(self, loss: float, most: float) -> None:
        if loss > most * max(self._counters.first_loss, self._floor):
            raise self._failure(f"the loss grew from {self._counters.first_loss:.3g} to {loss:.3g}")

    def _failure(self, what: str) -> JobFailure:
        settings = self._settings
        clipping = "set clip_norm" if settings.clip_norm is None else "lower clip_norm"
        optimizer = "use the adam optimizer, " if settings.optimizer == "sgd" else ""
        return JobFailure(
            f"Training diverged by step {self._counters.step:,}, where {what}; "
            f"lower learning_rate (now {settings.learning_rate:g}), "
            f"scale the inputs and the target (preprocessing.scale, scale_target), {optimizer}or {clipping}.",
            code="diverged",
        )
