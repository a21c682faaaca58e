"""Trials that train as the members of one batched product.

Each runs its own epoch loop, whose engine is a `Seat`. They take turns: once all have asked for their next steps, one
engine makes them. Only the thread that called `train_together` touches the device.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import numpy as np

from fitd.columns import Array
from fitd.encoding.rows import Rows
from fitd.errors import JobFailure
from fitd_workers.trainers.gradient.engines.cuda.engine import GpuEngine
from fitd_workers.trainers.gradient.engines.cuda.tenancy import engine_on
from fitd_workers.trainers.gradient.engines.cuda.turns import Turn
from fitd_workers.trainers.gradient.problem import Problem
from fitd_workers.trainers.gradient.state import State

Result = TypeVar("Result")
Place = tuple[Turn, list["Seat"], type[Exception]]  # a task's turn, the seats that wait for an engine, and `disband`
PLACE: ContextVar[Place | None] = ContextVar("place", default=None)


def train_together(device: str, tasks: Sequence[Callable[[], object]], disband: type[Exception]) -> None:
    """Each task trains from its first step, untraced. `disband` is raised in those that are too large together."""
    waiting: list[Seat] = []

    def placed(task: Callable[[], object], turn: Turn) -> None:
        PLACE.set((turn, waiting, disband))
        task()

    turns, group = [Turn(partial(placed, task)) for task in tasks], None
    while turns:
        for turn in turns:
            turn.resume()
        turns = [turn for turn in turns if not turn.ended]
        if group is not None and not group.advance():
            group = None
        # One engine at a time: graphs of one stream share cuBLAS's workspace, which may be freed with any of them.
        if group is None and waiting:
            alike = [seat for seat in waiting if seat.kind == waiting[0].kind]
            waiting[:] = [seat for seat in waiting if seat not in alike]
            group = _Group(device, alike, disband)


def on_device_thread(work: Callable[[], Result]) -> Result:
    """cuBLAS keeps a workspace for each thread that has called it."""
    if not (place := PLACE.get()):
        return work()
    turn, _, disband = place
    try:
        return turn.ask(work)
    except JobFailure as failure:  # The group's engine still holds its memory, which a lone job's would not.
        raise disband from failure


class _Group:
    """Its seats are always at the same step. One that has left is carried along at the rate 0."""

    def __init__(self, device: str, seats: list["Seat"], disband: type[Exception]) -> None:
        self._seats, self._disband, self._tenancy = seats, disband, ExitStack()
        self.failure: Exception | None = None
        self.known: dict[Hashable, Any] = {}  # what was read or done since the last steps
        problem, share = Problem.joint([seat.problem for seat in seats]), seats[0].problem.members
        for index, seat in enumerate(seats):
            seat.group, seat.members = self, slice(index * share, (index + 1) * share)
        with self.guarded():
            self.engine = self._tenancy.enter_context(engine_on(device, problem, seats[0].validation, lambda: None))
            parameters = np.concatenate([seat.state.parameters for seat in seats])
            self.engine.restore(State(parameters, np.zeros(problem.members)))

    def advance(self) -> bool:
        """Make the steps that the seats have asked for; False once there are no more."""
        seats, present = self._seats, [seat for seat in self._seats if seat.present]
        if self.failure or not present:
            self._tenancy.close()
            return False
        step, count = present[0].step, len(present[0].rates)
        assert all(seat.step == step for seat in present)
        losses = np.concatenate([seat.state.losses for seat in seats])
        rates = np.zeros((count, len(losses)))
        for seat in present:
            rates[:, seat.members] = seat.rates[:, None]
        self.known.clear()
        with self.guarded():
            if step % self.engine.problem.steps_per_epoch == 0:
                self.engine.reorder(
                    np.concatenate([seat.order if seat.present else present[0].order for seat in seats])
                )
            self.engine.run(step, rates, losses, 1)
        return True

    def collect(self, engine: GpuEngine) -> None:
        """For all seats, since the engine starts from their sums again."""
        losses = np.concatenate([seat.state.losses for seat in self._seats])
        engine.collect(losses)
        for seat in self._seats:
            seat.state.losses[:] = losses[seat.members]

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """A failure closes the engine, and is kept for every seat."""
        try:
            with self._tenancy:
                yield
                self._tenancy = self._tenancy.pop_all()
        except Exception as error:
            self.failure = self._disband() if isinstance(error, JobFailure) and len(self._seats) > 1 else error


class Seat:
    """A `QueueingEngine`, but for tracing."""

    group: _Group
    members: slice

    def __init__(self, place: Place, shape: str, problem: Problem, validation: Rows | None) -> None:
        self._turn, self._waiting, _ = place
        self.problem, self.validation, self.present = problem, validation, True
        self.kind = shape, problem.head, id(problem.rows.x), id(problem.rows.y), validation and id(validation.x)

    def restore(self, state: State) -> None:
        assert state.counters.step == 0
        self.state = state
        self._waiting.append(self)
        while self in self._waiting:
            self._turn.pause()
        self._raise_failure()
        self.slice_steps = self.group.engine.slice_steps

    def reorder(self, order: Array) -> None:
        self.order = order

    def run(self, step: int, rates: Array, losses: Array, threads: int) -> None:
        assert losses is self.state.losses
        self.step, self.rates = step, rates
        self._turn.pause()
        self._raise_failure()

    def collect(self, losses: Array) -> None:
        self._once("collect", self.group.collect)

    def average(self, keep: float) -> None:
        self._once("average", lambda engine: engine.average(keep))

    def validation_outputs(self, block: slice, averaged: bool) -> Array:
        return self._once(block.start, lambda engine: engine.validation_outputs(block, averaged))[self.members]

    def parameters(self, averaged: bool = False) -> Array:
        return self._once(("parameters", averaged), lambda engine: engine.parameters(averaged))[self.members].copy()

    def moments(self) -> list[Array]:
        return [moment[self.members] for moment in self._once("moments", GpuEngine.moments)]

    def outputs(self, x: Array, threads: int, averaged: bool = False) -> Array:
        raise ValueError("A traced trial must train alone.")

    def gradient(self) -> Array:
        raise ValueError("A traced trial must train alone.")

    def close(self) -> None:
        self.present = False

    def _raise_failure(self) -> None:
        if self.group.failure:
            raise self.group.failure

    def _once(self, name: Hashable, work: Callable[[GpuEngine], Result]) -> Result:
        """The first seat to need it has it done for all."""
        group = self.group

        def do() -> None:
            with group.guarded():
                group.known[name] = work(group.engine)

        if name not in group.known and not group.failure:
            self._turn.ask(do)
        self._raise_failure()
        result: Result = group.known[name]
        return result
