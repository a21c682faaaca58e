"""Sweep trials that train as the members of one ensemble, so that a batched product serves them all.

Each trial runs its own epoch loop as a coroutine, with a `TrialEngine`. Once all have asked for their next steps, one
`GpuEngine` makes them. Only the thread that called `train_together` touches the device. The trials take turns in a
fixed order, and only their `self_contained` blocks, such as shuffling and scoring, run side by side.
"""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fitd.columns import Array
from fitd.errors import JobFailure
from fitd.runtime import machine
from fitd_workers.trainers.gradient.dense import DenseWorkload
from fitd_workers.trainers.gradient.engines.cuda.devices import open_engine
from fitd_workers.trainers.gradient.engines.cuda.engine import GpuEngine
from fitd_workers.trainers.gradient.state import Counters, State
from fitd_workers.training.threads import GIVE_WAY, MOST_THREADS

Result = TypeVar("Result")


class ThreadCoroutine:
    """It can pause at any depth of calls. It has a thread, but runs only while its caller waits, or detached."""

    def __init__(self, task: Callable[["ThreadCoroutine"], None]) -> None:
        self._replies: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        self._requests: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._failure: BaseException | None = None
        self.ended = self.is_detached = False
        threading.Thread(target=self._main, args=(task,), daemon=True).start()

    def resume(self) -> None:
        """Let it run until it pauses, detaches or ends, and meanwhile do what it asks for."""
        self._replies.put((None, None))
        while (request := self._requests.get()) is not None:
            try:
                self._replies.put((request(), None))
            except Exception as error:
                self._replies.put((None, error))
        if self._failure:
            raise self._failure

    def pause(self) -> None:
        self._requests.put(None)
        self._replies.get()

    @contextmanager
    def detached(self, cores: threading.Semaphore) -> Iterator[None]:
        """The block runs while the caller goes on. At its end the coroutine waits to be resumed."""
        cores.acquire()  # Before the caller goes on, so that no more blocks hold their memory than can run.
        self.is_detached = True
        self._requests.put(None)
        try:
            yield
        finally:
            cores.release()
            self._replies.get()
            self.is_detached = False

    def call_in_parent(self, request: Callable[[], Result]) -> Result:
        """Run it on the thread that resumed this coroutine."""
        self._requests.put(request)
        result: Result
        result, error = self._replies.get()
        if error:
            raise error
        return result

    def _main(self, task: Callable[["ThreadCoroutine"], None]) -> None:
        self._replies.get()
        try:
            task(self)
        except BaseException as error:
            self._failure = error
        self.ended = True
        self._requests.put(None)


class TrialContext(NamedTuple):
    coroutine: ThreadCoroutine
    waiting: list["TrialEngine"]  # the trials that have no shared engine yet
    too_large: type[Exception]


CURRENT_TRIAL: ContextVar[TrialContext | None] = ContextVar("current_trial", default=None)


def train_together(device: str, tasks: Sequence[Callable[[], object]], too_large: type[Exception]) -> None:
    """Each task trains untraced. `too_large` is raised in those that do not fit at once."""
    waiting: list[TrialEngine] = []
    cores = threading.Semaphore(min(machine.cores(), MOST_THREADS))

    def run_task(task: Callable[[], object], coroutine: ThreadCoroutine) -> None:
        CURRENT_TRIAL.set(TrialContext(coroutine, waiting, too_large))
        GIVE_WAY.set(partial(coroutine.detached, cores))
        task()

    coroutines, shared = [ThreadCoroutine(partial(run_task, task)) for task in tasks], None
    while coroutines:
        turns = deque(coroutines)
        while turns:
            (coroutine := turns.popleft()).resume()
            if coroutine.is_detached:
                turns.append(coroutine)
        coroutines = [coroutine for coroutine in coroutines if not coroutine.ended]
        if shared is not None and not shared.advance():
            shared = None
        # One engine at a time: graphs of one stream share cuBLAS's workspace, which may be freed with any of them.
        if shared is None and waiting:
            alike = [trial for trial in waiting if trial.batch_key == waiting[0].batch_key]
            waiting[:] = [trial for trial in waiting if trial not in alike]
            shared = _SharedEngine(device, alike, too_large)


def on_device_thread(work: Callable[[], Result]) -> Result:
    """cuBLAS keeps a workspace for each thread that has called it."""
    if not (trial := CURRENT_TRIAL.get()):
        return work()
    try:
        return trial.coroutine.call_in_parent(work)
    except JobFailure as failure:  # The shared engine still holds its memory, which a lone job's would not.
        raise trial.too_large from failure


def _joint(states: Sequence[State]) -> State:
    """Of trials that are at the same step."""
    averages = [state.average for state in states if state.average is not None]
    return State(
        np.concatenate([state.parameters for state in states]),
        np.concatenate([state.losses for state in states]),
        [np.concatenate(moment) for moment in zip(*(state.moments for state in states), strict=True)],
        np.concatenate(averages) if averages else None,
        counters=Counters(step=states[0].counters.step),
    )


class _SharedEngine:
    """Its trials are always at the same step. One that has ended is carried along at the learning rate 0."""

    def __init__(self, device: str, trials: list["TrialEngine"], too_large: type[Exception]) -> None:
        self._trials, self._too_large, self._exit_stack = trials, too_large, ExitStack()
        self.failure: Exception | None = None
        self._has_order = False
        self.results: dict[Hashable, Any] = {}  # of the calls made for all trials since the last steps
        workload, each = DenseWorkload.joint([trial.workload for trial in trials]), trials[0].workload.members
        for index, trial in enumerate(trials):
            trial.shared, trial.members = self, slice(index * each, (index + 1) * each)
        with self.guarded():
            self.engine = self._exit_stack.enter_context(open_engine(device, workload, lambda: None))
            self.engine.restore(_joint([trial.start for trial in trials]))

    def advance(self) -> bool:
        """Make the steps that the trials have asked for; False once there are no more."""
        active = [trial for trial in self._trials if trial.active]
        if self.failure or not active:
            self._exit_stack.close()
            return False
        step, workload = active[0].step, self.engine.workload
        assert all(trial.step == step for trial in active)
        rates = np.zeros((len(active[0].rates), workload.members))
        for trial in active:
            rates[:, trial.members] = trial.rates[:, None]
        self.results.clear()
        with self.guarded():
            if step % workload.steps_per_epoch == 0:
                self.engine.set_losses(np.zeros(workload.members))
            if step % workload.steps_per_epoch == 0 or not self._has_order:  # It may resume in the middle of an epoch.
                self.engine.reorder(np.concatenate([(one if one.active else active[0]).order for one in self._trials]))
                self._has_order = True
            self.engine.run(step, rates)
        return True

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """A failure closes the engine, and is kept for every trial."""
        try:
            with self._exit_stack:
                yield
                self._exit_stack = self._exit_stack.pop_all()
        except Exception as error:
            self.failure = self._too_large() if isinstance(error, JobFailure) and len(self._trials) > 1 else error


class TrialEngine:
    """One trial's members of a shared engine. It cannot trace."""

    asynchronous = True
    shared: _SharedEngine
    members: slice

    def __init__(self, context: TrialContext, shape: str, workload: DenseWorkload) -> None:
        self._coroutine, self._waiting = context.coroutine, context.waiting
        self.workload, self.active, self._epoch_is_new = workload, True, True
        rows, validation = workload.rows, workload.validation
        self.batch_key: Hashable = shape, workload.head, id(rows.x), id(rows.y), validation and id(validation.x)

    def restore(self, state: State) -> None:
        self.start, self._epoch_is_new = state, not state.losses.any()
        self.batch_key = self.batch_key, state.counters.step, len(state.moments), state.average is None
        self._waiting.append(self)
        while self in self._waiting:
            self._coroutine.pause()
        self._raise_failure()

    def reorder(self, order: Array) -> None:
        self.order = order

    def slice_steps(self, left: int) -> int:
        self._raise_failure()
        return self.shared.engine.slice_steps(left)

    def run(self, step: int, rates: Array) -> None:
        self.step, self.rates, self._epoch_is_new = step, rates, False
        self._coroutine.pause()
        self._raise_failure()

    def losses(self) -> Array:
        if self._epoch_is_new:
            return np.zeros(self.workload.members)
        return self._once("losses", lambda engine: engine.losses())[self.members]

    def set_losses(self, sums: Array) -> None:
        """The shared engine zeroes them when the next epoch starts, as other trials have yet to read theirs."""
        assert not sums.any()
        self._epoch_is_new = True

    def average(self, keep: float) -> None:
        self._once("average", lambda engine: engine.average(keep))

    def validation_outputs(self, block: slice, averaged: bool) -> Array:
        return self._once(block.start, lambda engine: engine.validation_outputs(block, averaged))[self.members]

    def outputs(self, x: Array, averaged: bool = False) -> Array:
        raise ValueError("A traced trial must train alone.")

    def parameters(self, averaged: bool = False) -> Array:
        return self._once(("parameters", averaged), lambda engine: engine.parameters(averaged))[self.members].copy()

    def moments(self) -> list[Array]:
        return [moment[self.members] for moment in self._once("moments", lambda engine: engine.moments())]

    def gradient(self) -> Array:
        raise ValueError("A traced trial must train alone.")

    def close(self) -> None:
        self.active = False

    def _raise_failure(self) -> None:
        if self.shared.failure:
            raise self.shared.failure

    def _once(self, name: Hashable, work: Callable[[GpuEngine], Result]) -> Result:
        """The first trial to need it has it done for all."""
        shared = self.shared

        def do() -> None:
            with shared.guarded():
                shared.results[name] = work(shared.engine)

        if name not in shared.results and not shared.failure:
            self._coroutine.call_in_parent(do)
        self._raise_failure()
        result: Result = shared.results[name]
        return result
