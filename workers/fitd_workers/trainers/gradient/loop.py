"""The epoch loop. It owns row order, schedules, stopping and checkpoints; an engine only makes the updates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd.families.dense.network import Network
from fitd.metrics.loss import Head, combine, mean_loss
from fitd.specs.history import Epoch, LayerValues, TraceStep
from fitd.specs.job import Engine, JobSpec, StoppedBy
from fitd_workers.trainers.gradient.dense import DenseWorkload, initial_parameters
from fitd_workers.trainers.gradient.engine import OpenEngine, TrainingEngine
from fitd_workers.trainers.gradient.engines import choose_engine
from fitd_workers.trainers.gradient.schedules import LearningRates
from fitd_workers.trainers.gradient.state import State
from fitd_workers.trainers.gradient.stopping import StopRules
from fitd_workers.trainers.gradient.workload import Folds, RowOrder, Workload
from fitd_workers.training.monitor import Monitor
from fitd_workers.training.threads import self_contained

AVERAGE_WARM_UP = 4  # epochs; the average forgets faster at first, or the untrained weights would linger in it
BLOCK_PRODUCTS = 2**30  # the multiplications in one block of validation rows: some tens of milliseconds
BLOCK_NUMBERS = 2**20  # and its most inputs or outputs


@dataclass(frozen=True)
class GradientFit:
    networks: list[Network]
    engine: Engine
    stopped_by: StoppedBy
    seconds: float  # over all attempts
    best_epoch: int  # the last one, unless early stopping kept an earlier one's weights
    trace: list[TraceStep]


class Run(NamedTuple):
    parameters: Array  # [members, size]
    stopped_by: StoppedBy
    seconds: float
    best_epoch: int


def warm_up() -> None:
    """Compile the kernel, or load it from the cache, so that no job waits for that."""
    from fitd_workers.trainers.gradient.engines.cpu.engine import load

    load()


def train(
    spec: JobSpec,
    head: Head,
    outputs: int,
    rows: Rows,
    validation: Rows | None,
    monitor: Monitor,
    *,
    device: str = "cpu",
    start: list[Network] | None = None,
    resume: bytes | None = None,
    folds: Folds | None = None,
) -> GradientFit:
    """`start` holds the weights of a continued model and `resume` a checkpoint. It may raise `Diverged`."""
    workload, factory = (
        replace(DenseWorkload.of(spec, head, outputs, rows, validation), folds=folds),
        choose_engine(spec, device),
    )
    open_engine = factory.load(spec, device)
    began = perf_counter()
    if resume:
        state = State.load(resume)
    else:
        state = State(initial_parameters(workload, spec.model.init, start), np.zeros(workload.members))
    run = run_epochs(workload, open_engine, state, monitor, began, spec.max_seconds)
    networks = [workload.network(flat) for flat in run.parameters]
    return GradientFit(networks, factory.name, run.stopped_by, run.seconds, run.best_epoch, state.trace)


def run_epochs(
    workload: Workload, open_engine: OpenEngine, state: State, monitor: Monitor, began: float, max_seconds: float | None
) -> Run:
    """From `state` to the end, for any architecture. `began` is the `perf_counter` at which this attempt did."""
    # An overflow is no error here: it shows in the loss, which is checked.
    with open_engine(workload, monitor) as engine, np.errstate(all="ignore"):
        loop = EpochLoop(workload, engine, state, monitor, began, max_seconds)
        stopped_by = None
        while stopped_by is None:
            stopped_by = loop.epoch()
        parameters, best_epoch = loop.stop_rules.final_parameters()
    return Run(parameters, stopped_by, loop.clock(), best_epoch)


class EpochLoop:
    def __init__(
        self,
        workload: Workload,
        engine: TrainingEngine,
        state: State,
        monitor: Monitor,
        began: float,
        max_seconds: float | None,
    ) -> None:
        self.workload, self.engine, self.monitor = workload, engine, monitor
        self.settings, self.counters, self.trace = workload.settings, state.counters, state.trace
        self.origin = began - self.counters.seconds
        self.stop_rules = StopRules(workload, engine, state, max_seconds)
        self.rates, self.order = LearningRates(workload, self.counters), RowOrder(workload)
        most_rows = min(BLOCK_PRODUCTS // (workload.work_per_row + 1), BLOCK_NUMBERS // workload.numbers_per_row)
        self.block = max(16, most_rows)
        self.no_losses = np.zeros(workload.members)
        self.shuffled_epoch: int | None = None
        engine.restore(state)
        engine.reorder(self.order.rows)

    def clock(self) -> float:
        return perf_counter() - self.origin

    def snapshot(self) -> bytes:
        engine, best = self.engine, self.stop_rules.best
        average = engine.parameters(averaged=True) if self.workload.averaged else None
        state = State(engine.parameters(), engine.losses(), engine.moments(), average, best, self.counters, self.trace)
        self.counters.seconds = self.clock()
        return state.dump()

    def epoch(self) -> StoppedBy | None:
        """Train to the end of the current epoch, or as far as the limits allow, and report it."""
        workload, counters = self.workload, self.counters
        first = counters.epoch * workload.steps_per_epoch
        end = min(first + workload.steps_per_epoch, workload.total_steps)
        if self.order.shuffled:
            self._shuffle(counters.epoch)
            self.engine.reorder(self.order.rows)
        while counters.step < end and (counters.step == first or self.clock() < self.stop_rules.max_seconds):
            self.monitor.poll(self.snapshot)
            self._slice(first, end)

        # No snapshot is offered from here to the end of the epoch, so a resumed run repeats none of this.
        if self.engine.asynchronous and self.order.shuffled and end < workload.total_steps:
            self._shuffle(counters.epoch + 1)  # while the device still works
        if workload.averaged:
            self.engine.average(min(self.settings.average, counters.epoch / (counters.epoch + AVERAGE_WARM_UP)))
        train_loss = self._loss_so_far(first)
        validation_loss = None if workload.validation is None else self._validation_loss(workload.validation)
        now = self.clock()
        point = Epoch(
            epoch=counters.epoch + 1,
            train_loss=train_loss,
            validation_loss=validation_loss,
            learning_rate=self.rates.of_steps(first, 1).item(),
            seconds=now - counters.epoch_began,
        )
        self.monitor.epoch(point)
        self.rates.observe(train_loss if validation_loss is None else validation_loss)
        counters.epoch, counters.epoch_began = point.epoch, now
        self.engine.set_losses(self.no_losses)
        return self.stop_rules.after_epoch(train_loss, validation_loss, now)

    def _shuffle(self, epoch: int) -> None:
        if epoch == self.shuffled_epoch:
            return
        for member in range(self.workload.members):
            if member:
                self.monitor.poll()
            with self_contained():
                self.order.shuffle(epoch, member)
        self.shuffled_epoch = epoch

    def _slice(self, first: int, end: int) -> None:
        """Make some of the epoch's steps, which are those from `first` up to `end`."""
        counters, engine = self.counters, self.engine
        if counters.step < self.settings.trace_steps:
            self.trace.append(self._traced_step(first))
        else:
            count = engine.slice_steps(end - counters.step) if counters.step else 1
            engine.run(counters.step, self.rates.of_steps(counters.step, count))
            counters.step += count
        if counters.step == 1:  # Divergence is measured against the loss of the first batch.
            counters.first_loss = self._loss_so_far(first)
        elif not engine.asynchronous or counters.step <= self.settings.trace_steps:
            self._loss_so_far(first)  # For its check, which would stall a device that has steps queued.

    def _traced_step(self, first: int) -> TraceStep:
        """Make one step and write it out. Of an ensemble it shows the first network."""
        workload, counters, engine = self.workload, self.counters, self.engine
        rows = self.order.rows[0, (counters.step - first) * workload.batch :][: workload.batch]
        outputs = [engine.outputs(workload.rows.inputs(rows[block]))[:1] for block in self._blocks(len(rows))]
        earlier = engine.losses()
        engine.set_losses(self.no_losses)
        engine.run(counters.step, self.rates.of_steps(counters.step, 1))
        losses = engine.losses()
        engine.set_losses(earlier + losses)
        counters.step += 1

        def by_layer(flat: Array) -> list[LayerValues]:
            return [LayerValues(weight=_to_json(w), bias=_to_json(b)) for w, b in workload.by_layer(flat)]

        return TraceStep(
            step=counters.step,
            rows=rows.tolist(),
            outputs=_to_json(combine(np.concatenate(outputs, axis=1), workload.head)),
            loss=_to_json(np.array(losses[0] / len(rows))),
            gradients=by_layer(engine.gradient()[0]),
            parameters=by_layer(engine.parameters()[0]),
        )

    def _loss_so_far(self, first: int) -> float:
        """The mean loss since the epoch's first step. It fails the job if that is not finite."""
        workload = self.workload
        rows = min((self.counters.step - first) * workload.batch, len(workload.rows.x))
        total: float = sum(self.engine.losses().tolist())
        self.stop_rules.check_finite(total, "the loss")
        return total / (rows * workload.members)

    def _validation_loss(self, rows: Rows) -> float:
        head, total = self.workload.head, 0.0
        for block in self._blocks(len(rows)):
            outputs = self.engine.validation_outputs(block, self.workload.averaged)
            if (folds := self.workload.folds) is not None:
                outputs = outputs[None, folds.scored_by[block], np.arange(outputs.shape[1])]
            weight = None if rows.weight is None else rows.weight[block]
            with self_contained():
                answer = combine(outputs, head)
                total += len(answer) * mean_loss(self.settings, head, answer, rows.y[block], weight)
        self.stop_rules.check_finite(total, "the validation loss")
        return total / len(rows)

    def _blocks(self, rows: int) -> Iterator[slice]:
        for first in range(0, rows, self.block):
            if first:
                self.monitor.poll()
            yield slice(first, first + self.block)


def _to_json(values: Array) -> Any:
    """Nested lists, with None for what is not finite."""
    return np.where(np.isfinite(values), values.astype(object), np.array(None)).tolist()
