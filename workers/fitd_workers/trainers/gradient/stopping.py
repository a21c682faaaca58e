"""When a run ends, and which weights it keeps."""

import math

from fitd.columns import Array
from fitd.specs.job import StoppedBy
from fitd_workers.trainers.gradient.engine import Engine
from fitd_workers.trainers.gradient.problem import Problem
from fitd_workers.trainers.gradient.state import State


class Stopping:
    def __init__(self, problem: Problem, engine: Engine, state: State, max_seconds: float | None) -> None:
        self._problem, self._engine, self._counters = problem, engine, state.counters
        self.best = state.best
        self.max_seconds = max_seconds or math.inf

    def after_epoch(self, train_loss: float, validation_loss: float | None, seconds: float) -> StoppedBy | None:
        settings, counters = self._problem.settings, self._counters
        last_loss, counters.last_loss = counters.last_loss, train_loss
        if settings.early_stopping and validation_loss is not None:
            if counters.best_loss is None or validation_loss < counters.best_loss:
                self.best, counters.best_epoch = self._engine.parameters(self._problem.averaged), counters.epoch
                counters.best_loss, counters.best_train_loss = validation_loss, train_loss
            counters.stale_epochs += 1
            mark = counters.loss_to_beat
            if mark is None or validation_loss < mark - settings.early_stopping.min_delta:
                counters.loss_to_beat, counters.stale_epochs = validation_loss, 0
            if counters.stale_epochs >= settings.early_stopping.patience:
                return "early_stopping"
        if counters.step == self._problem.total_steps:
            return "max_steps" if counters.step == settings.max_steps else "epochs"
        if seconds >= self.max_seconds:
            return "max_seconds"
        if settings.tolerance and last_loss is not None and abs(train_loss - last_loss) < settings.tolerance:
            return "tolerance"
        return None

    def kept(self) -> tuple[Array, int, float]:
        """The parameters to keep, the epochs behind them, and the training loss of the last of those."""
        counters = self._counters
        if self.best is None:
            return self._engine.parameters(self._problem.averaged), counters.epoch, counters.last_loss or 0.0
        return self.best, counters.best_epoch, counters.best_train_loss
