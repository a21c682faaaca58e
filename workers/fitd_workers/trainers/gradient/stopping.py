"""When a run ends, well or by diverging, and which weights it keeps."""

import math

import numpy as np

from fitd.columns import Array
from fitd.specs.job import StoppedBy
from fitd_workers.trainers.gradient.engine import TrainingEngine
from fitd_workers.trainers.gradient.state import State
from fitd_workers.trainers.gradient.workload import Workload
from fitd_workers.training.monitor import Diverged

# Both are multiples of the untrained loss. Adaptive optimizers often recover from a spike between the two.
EXPLODED = 1e3
BEYOND_RECOVERY = 1e12


class StopRules:
    def __init__(self, workload: Workload, engine: TrainingEngine, state: State, max_seconds: float | None) -> None:
        self._workload, self._engine, self._counters, self._trace = workload, engine, state.counters, state.trace
        self.best = state.best
        self.max_seconds = max_seconds or math.inf
        # One small batch may start with a loss near 0, so the loss of always predicting 0 is a floor.
        y = workload.rows.y.reshape(-1)
        self._loss_floor = 1.0
        if workload.head == "values":
            self._loss_floor = max(1.0, float(np.einsum("i,i", y, y, dtype=np.float64)) / len(y))

    def after_epoch(self, train_loss: float, validation_loss: float | None, seconds: float) -> StoppedBy | None:
        settings, counters = self._workload.settings, self._counters
        last_loss, counters.last_loss = counters.last_loss, train_loss
        self._check_growth(train_loss, BEYOND_RECOVERY if last_loss is None or train_loss < last_loss else EXPLODED)
        if settings.early_stopping and validation_loss is not None:
            if counters.best_loss is None or validation_loss < counters.best_loss:
                self.best, counters.best_epoch = self._engine.parameters(self._workload.averaged), counters.epoch
                counters.best_loss, counters.best_train_loss = validation_loss, train_loss
            counters.stale_epochs += 1
            to_beat = counters.loss_to_beat
            if to_beat is None or validation_loss < to_beat - settings.early_stopping.min_delta:
                counters.loss_to_beat, counters.stale_epochs = validation_loss, 0
            if counters.stale_epochs >= settings.early_stopping.patience:
                return "early_stopping"
        if counters.step == self._workload.total_steps:
            return "max_steps" if counters.step == settings.max_steps else "epochs"
        if seconds >= self.max_seconds:
            return "max_seconds"
        if settings.tolerance and last_loss is not None and abs(train_loss - last_loss) < settings.tolerance:
            return "tolerance"
        return None

    def final_parameters(self) -> tuple[Array, int]:
        """The parameters to keep, and the epoch that they are from."""
        counters = self._counters
        parameters, epoch, loss = self.best, counters.best_epoch, counters.best_train_loss
        if parameters is None:
            parameters = self._engine.parameters(self._workload.averaged)
            epoch, loss = counters.epoch, counters.last_loss or 0.0
        self.check_finite(parameters.sum(dtype=np.float64), "the weights")
        self._check_growth(loss, EXPLODED)
        return parameters, epoch

    def check_finite(self, value: float, what: str) -> None:
        if not math.isfinite(value):
            raise self._diverged(f"{what} stopped being finite")

    def _check_growth(self, loss: float, most: float) -> None:
        if loss > most * max(self._counters.first_loss, self._loss_floor):
            raise self._diverged(f"the loss grew from {self._counters.first_loss:.3g} to {loss:.3g}")

    def _diverged(self, what: str) -> Diverged:
        settings = self._workload.settings
        clipping = "set clip_norm" if settings.clip_norm is None else "lower clip_norm"
        optimizer = "use the adam optimizer, " if settings.optimizer == "sgd" else ""
        return Diverged(
            f"Training diverged by step {self._counters.step:,}, where {what}; "
            f"lower learning_rate (now {settings.learning_rate:g}), "
            f"scale the inputs and the target (preprocessing.scale, scale_target), {optimizer}or {clipping}.",
            self._trace,
        )
