"""The epoch loop. It owns row order, schedules, stopping and checkpoints; an engine only makes the updates."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from time import perf_counter
from typing import cast

import numpy as np

from fitd.encoding.rows import Rows
from fitd.families.dense.network import Head, Network, combine
from fitd.families.placement import shape_of
from fitd.metrics.scores import mean_loss
from fitd.specs.history import Epoch, TraceStep
from fitd.specs.job import Engine as EngineName
from fitd.specs.job import JobSpec, StoppedBy
from fitd_workers.trainers.gradient.divergence import Divergence
from fitd_workers.trainers.gradient.engine import Engine, QueueingEngine
from fitd_workers.trainers.gradient.initial import initial_parameters
from fitd_workers.trainers.gradient.order import RowOrder
from fitd_workers.trainers.gradient.pace import Pace
from fitd_workers.trainers.gradient.problem import Problem
from fitd_workers.trainers.gradient.schedules import Rates
from fitd_workers.trainers.gradient.state import State
from fitd_workers.trainers.gradient.stopping import Stopping
from fitd_workers.trainers.gradient.trace import trace_step
from fitd_workers.training.monitor import Monitor

AVERAGE_WARM_UP = 4  # epochs; the average forgets faster at first, or the untrained weights would linger in it
BLOCK_PRODUCTS = 2**30  # the multiplications in one block of validation rows: some tens of milliseconds
BLOCK_NUMBERS = 2**20  # and its most inputs or outputs


@dataclass(frozen=True)
class Descent:
    networks: list[Network]
    engine: EngineName
    stopped_by: StoppedBy
    seconds: float  # over all attempts
    epochs: int  # those behind the weights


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
    trace: list[TraceStep] | None = None,
) -> Descent:
    """`start` holds the weights of a continued model and `resume` a checkpoint. Traced steps are added to `trace`."""
    problem = Problem.of(spec, head, outputs, rows)
    name, make_engine = _choose_engine(spec, problem, validation, monitor, device)
    began = perf_counter()
    if resume:
        state = State.load(resume)
    else:
        state = State(initial_parameters(problem, spec.model.init, start), np.zeros(problem.members))
    if trace is not None:
        trace += state.trace
        state.trace = trace
    # An overflow is no error here: it shows in the loss, which is checked.
    with make_engine() as engine, np.errstate(all="ignore"):
        queue = None if device == "cpu" else cast(QueueingEngine, engine)
        run = _Run(problem, engine, queue, state, validation or None, monitor, began, spec.max_seconds)
        stopped_by = None
        while stopped_by is None:
            stopped_by = run.epoch()
        parameters, epochs, loss = run.stopping.kept()
        run.divergence.check_finite(parameters.sum(dtype=np.float64), "the weights")
        run.divergence.check_result(loss)
    return Descent([problem.network(flat) for flat in parameters], name, stopped_by, run.clock(), epochs)


def uses_kernel(spec: JobSpec, device: str) -> bool:
    return device == "cpu" and spec.engine != "torch" and spec.hyperparameters.precision != "bfloat16"


def _choose_engine(
    spec: JobSpec, problem: Problem, validation: Rows | None, monitor: Monitor, device: str
) -> tuple[EngineName, Callable[[], AbstractContextManager[Engine]]]:
    """Imports the engine, which takes seconds for torch and is no part of the training time."""
    if device != "cpu":
        from fitd_workers.trainers.gradient.engines.cuda import cohort
        from fitd_workers.trainers.gradient.engines.cuda.tenancy import engine_on

        if place := cohort.PLACE.get():
            return "torch", lambda: closing(cohort.Seat(place, shape_of(spec), problem, validation))
        return "torch", lambda: engine_on(device, problem, validation, monitor.pulse)
    if not uses_kernel(spec, device):
        from fitd_workers.trainers.gradient.engines.torch.engine import TorchEngine

        return "torch", lambda: closing(TorchEngine.on_cpu(problem, monitor.pulse))
    from fitd_workers.trainers.gradient.engines.cpu.engine import KernelEngine

    warm_up()
    return "kernel", lambda: closing(KernelEngine(problem, monitor.pulse))


class _Run:
    def __init__(
        self,
        problem: Problem,
        engine: Engine,
        queue: QueueingEngine | None,  # the same engine, if it is of that kind
        state: State,
        validation: Rows | None,
        monitor: Monitor,
        began: float,
        max_seconds: float | None,
    ) -> None:
        self.problem, self.engine, self.validation, self.monitor = problem, engine, validation, monitor
        self.queue, self.settings, self.counters = queue, problem.settings, state.counters
        self.losses, self.trace = state.losses, state.trace
        self.origin = began - self.counters.seconds
        self.stopping = Stopping(problem, engine, state, max_seconds)
        self.rates, self.divergence = Rates(problem, self.counters), Divergence(problem, self.counters)
        self.order, self.pace = RowOrder(problem), Pace(monitor.threads)
        widest = max(problem.layers[0].inputs, problem.members * max(layer.outputs for layer in problem.layers))
        self.block = max(16, min(BLOCK_PRODUCTS // (problem.members * problem.size + 1), BLOCK_NUMBERS // widest))
        engine.restore(state)
        engine.reorder(self.order.rows)

    def clock(self) -> float:
        return perf_counter() - self.origin

    def snapshot(self) -> bytes:
        if self.queue:
            self.queue.collect(self.losses)
        self.counters.seconds = self.clock()
        engine, best = self.engine, self.stopping.best
        average = engine.parameters(averaged=True) if self.problem.averaged else None
        state = State(engine.parameters(), self.losses, engine.moments(), average, best, self.counters, self.trace)
        return state.dump()

    def epoch(self) -> StoppedBy | None:
        """Train to the end of the current epoch, or as far as the limits allow, and report it."""
        problem, counters = self.problem, self.counters
        first = counters.epoch * problem.steps_per_epoch
        end = min(first + problem.steps_per_epoch, problem.total_steps)
        if self.order.shuffled:
            for member in range(problem.members):
                if member:
                    self.monitor.pulse()
                self.order.shuffle(counters.epoch, member)
            self.engine.reorder(self.order.rows)
        while counters.step < end and (counters.step == first or self.clock() < self.stopping.max_seconds):
            self.monitor.pulse(self.snapshot)
            self._slice(first, end)

        # No snapshot is offered from here to the end of the epoch, so a resumed run repeats none of this.
        if problem.averaged:
            self.engine.average(min(self.settings.average, counters.epoch / (counters.epoch + AVERAGE_WARM_UP)))
        train_loss = self._loss_so_far(first)
        validation_loss = None if self.validation is None else self._validation_loss(self.validation)
        now = self.clock()
        point = Epoch(
            epoch=counters.epoch + 1,
            train_loss=train_loss,
            validation_loss=validation_loss,
            learning_rate=self.rates.of_steps(first, 1).item(),
            seconds=now - counters.epoch_began,
        )
        self.monitor.epoch(point)
        self.divergence.check_epoch(train_loss)
        self.rates.observe(train_loss if validation_loss is None else validation_loss)
        counters.epoch, counters.epoch_began = point.epoch, now
        self.losses.fill(0)
        return self.stopping.after_epoch(train_loss, validation_loss, now)

    def _slice(self, first: int, end: int) -> None:
        counters = self.counters
        if counters.step < self.settings.trace_steps:
            self._traced_step(first)
        elif self.queue:
            count = min(end - counters.step, self.queue.slice_steps if counters.step else 1)
            self.queue.run(counters.step, self.rates.of_steps(counters.step, count), self.losses, 1)
            counters.step += count
            if counters.step > 1:
                return  # Reading the loss would leave the device idle, so that waits until the epoch ends.
        else:
            count, threads = self.pace.next(end - counters.step)
            rates, began = self.rates.of_steps(counters.step, count), perf_counter()
            self.engine.run(counters.step, rates, self.losses, threads)
            self.pace.record(count, threads, perf_counter() - began)
            counters.step += count
        loss = self._loss_so_far(first)
        if counters.step == 1:  # A run's first slice is always a single step.
            counters.first_loss = loss

    def _traced_step(self, first: int) -> None:
        problem, counters = self.problem, self.counters
        rows = self.order.rows[0, (counters.step - first) * problem.batch :][: problem.batch]
        outputs = [self.engine.outputs(problem.rows.inputs(rows[block]), 1)[:1] for block in self._blocks(len(rows))]
        losses = np.zeros_like(self.losses)
        self.engine.run(counters.step, self.rates.of_steps(counters.step, 1), losses, 1)
        if self.queue:
            self.queue.collect(losses)
        self.losses += losses
        counters.step += 1
        answer = combine(np.concatenate(outputs, axis=1), problem.head)
        self.trace.append(trace_step(problem, self.engine, counters.step, rows, answer, losses[0] / len(rows)))

    def _loss_so_far(self, first: int) -> float:
        """Fails the job if that is not finite."""
        problem = self.problem
        if self.queue:
            self.queue.collect(self.losses)
        rows = min((self.counters.step - first) * problem.batch, len(problem.rows.x))
        total: float = sum(self.losses.tolist())
        self.divergence.check_finite(total, "the loss")
        return total / (rows * problem.members)

    def _validation_loss(self, rows: Rows) -> float:
        head, total = self.problem.head, 0.0
        for block in self._blocks(len(rows)):
            if self.queue:
                outputs = self.queue.validation_outputs(block, self.problem.averaged)
            else:
                outputs = self.engine.outputs(rows.x[block], self.pace.threads(), self.problem.averaged)
            answer = combine(outputs, head)
            weight = None if rows.weight is None else rows.weight[block]
            total += len(answer) * mean_loss(self.settings.loss, head, answer, rows.y[block], weight)
        self.divergence.check_finite(total, "the validation loss")
        return total / len(rows)

    def _blocks(self, rows: int) -> Iterator[slice]:
        for first in range(0, rows, self.block):
            if first:
                self.monitor.pulse()
            yield slice(first, first + self.block)
