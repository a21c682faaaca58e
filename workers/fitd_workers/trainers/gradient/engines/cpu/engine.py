"""The kernel's Python side: it owns the memory, and hands networks to threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import numpy as np

from fitd.columns import Array
from fitd_workers.trainers.gradient.dense import DenseWorkload
from fitd_workers.trainers.gradient.engine import SliceTuner
from fitd_workers.trainers.gradient.engines.cpu import steps
from fitd_workers.trainers.gradient.engines.cpu.chunks import THREAD_PRODUCTS
from fitd_workers.trainers.gradient.engines.cpu.compiling import machine_code
from fitd_workers.trainers.gradient.engines.cpu.layout import Layout
from fitd_workers.trainers.gradient.engines.cpu.memory import LINE, aligned_zeros, place_of
from fitd_workers.trainers.gradient.state import State
from fitd_workers.training.monitor import Monitor

CALL_PRODUCTS = 2**30  # multiplications of the forward pass between two polls of a long step
UPDATE_ROWS = 8  # updating the parameters takes about as long as this many rows
MOST_THREADS = 256


def load() -> tuple[Callable[..., None], Callable[..., None]]:
    return machine_code(steps.descend), machine_code(steps.predict)


class KernelEngine:
    asynchronous = False

    def __init__(self, workload: DenseWorkload, monitor: Monitor) -> None:
        self._workload, self._monitor = workload, monitor
        self._tuner, self._threads = SliceTuner(monitor.threads), 1
        self._losses = np.zeros(workload.members)
        self._losses_place = place_of(self._losses)
        self._descend, self._predict = load()
        self._layout = layout = Layout(workload)
        rows = workload.rows
        self._data = {
            "x": np.require(rows.x, np.uint8 if rows.scaling else np.float32, ["C", "A"]),
            "y": np.require(rows.y, np.int32 if workload.head == "softmax" else np.float32, ["C", "A"]),
            "weight": None if rows.weight is None else np.require(rows.weight, np.float32, ["C", "A"]),
            "shard_losses": aligned_zeros(workload.members * layout.shards, LINE),
        }
        self._order: Array | None = None
        self._networks = aligned_zeros(workload.members * layout.copies, layout.size)
        self._networks_place = place_of(self._networks)
        self._average = 1 + workload.moments  # which copy it is
        self._workspaces: list[Array] = []
        self._spaces: list[int] = []
        self._helpers = ThreadPoolExecutor(MOST_THREADS, "kernel")
        products = workload.size * max(layout.chunk, UPDATE_ROWS)
        team = 1 if layout.per_sample else max(1, products // THREAD_PRODUCTS)
        self._largest_team = team if layout.shards == 1 else layout.shards
        dealt = layout.chunk * layout.shards
        self._call_rows = dealt * max(1, CALL_PRODUCTS // (workload.members * layout.size * dealt))

    def restore(self, state: State) -> None:
        self.set_losses(state.losses)
        average = [] if state.average is None else [state.average]
        for copy, values in enumerate([state.parameters, *state.moments, *average]):
            for network, flat in zip(self._copy(copy), values, strict=True):
                for stored, plain in self._layout.views(network, flat):
                    stored[...] = plain

    def reorder(self, order: Array) -> None:
        if order is not self._order:
            self._order, self._plan = order, self._layout.plan(order=order, **self._data)
            self._plan_place = place_of(self._plan)

    def slice_steps(self, left: int) -> int:
        steps, self._threads = self._tuner.next(left)
        return steps

    def run(self, step: int, rates: Array) -> None:
        workload, threads, began = self._workload, self._threads, perf_counter()
        begin = step % workload.steps_per_epoch * workload.batch
        end = min(begin + len(rates) * workload.batch, len(workload.rows.x))
        arguments = self._plan_place, self._networks_place, step, place_of(rates), self._losses_place
        stride = self._call_rows if len(rates) == 1 else end
        for position in range(begin, end, stride):
            if position > begin:
                self._monitor.pulse()
            self._share(self._descend, (*arguments, position, min(position + stride, end)), threads)
        self._tuner.record(len(rates), threads, perf_counter() - began)

    def losses(self) -> Array:
        return self._losses.copy()

    def set_losses(self, sums: Array) -> None:
        self._losses[:] = sums

    def average(self, keep: float) -> None:
        for average, parameters in zip(self._copy(self._average), self._copy(0), strict=True):
            average *= keep
            average += (1 - keep) * parameters

    def validation_outputs(self, block: slice, averaged: bool) -> Array:
        assert self._workload.validation is not None
        return self.outputs(self._workload.validation.x[block], averaged)

    def outputs(self, x: Array, averaged: bool = False) -> Array:
        x = np.require(x, np.float32, ["C", "A"])
        outputs = np.empty((self._workload.members, len(x), self._workload.layers[-1].outputs), np.float32)
        networks = self._networks_place + averaged * self._average * self._layout.size
        arguments = self._plan_place, networks, place_of(x), len(x), place_of(outputs)
        self._share(self._predict, arguments, self._tuner.threads())
        return outputs

    def parameters(self, averaged: bool = False) -> Array:
        return self._read(self._average if averaged else 0)

    def moments(self) -> list[Array]:
        return [self._read(1 + moment) for moment in range(self._workload.moments)]

    def gradient(self) -> Array:
        return self._read(self._layout.copies - 1)

    def close(self) -> None:
        # After an interrupt, helpers may be waiting for a thread that will never come.
        for workspace in self._workspaces:
            workspace[self._layout.barrier + 1] = 1
        self._helpers.shutdown()

    def _copy(self, copy: int) -> Array:
        """[members, the layout's size]. Copy 0 is the parameters."""
        return self._networks[copy :: self._layout.copies]

    def _read(self, copy: int) -> Array:
        values = np.empty((self._workload.members, self._workload.size), np.float32)
        for network, flat in zip(self._copy(copy), values, strict=True):
            for stored, plain in self._layout.views(network, flat):
                plain[...] = stored
        return values

    def _share(self, function: Callable[..., None], arguments: tuple[int, ...], threads: int) -> None:
        """Whole members go to threads of their own; those that are left over get teams."""
        members, spaces, done = self._workload.members, self._spaces, 0
        threads = min(threads, members * self._largest_team, MOST_THREADS)
        while len(spaces) < threads:
            self._workspaces.append(aligned_zeros(1, self._layout.workspace_size)[0])
            self._workspaces[-1][self._layout.ones] = 1
            spaces.append(place_of(self._workspaces[-1]))
        if threads == 1:
            function(*arguments, 0, members, spaces[0], spaces[0], 0, 1)
            return
        while done < members:
            teams = min(members - done, threads)
            each, size, calls = (members - done) // teams, min(threads // teams, self._largest_team), []
            for leader in range(0, teams * size, size):
                self._workspaces[leader][self._layout.barrier] = 0
                calls += [
                    (done, done + each, spaces[leader], spaces[leader + rank], rank, size) for rank in range(size)
                ]
                done += each
            helping = [self._helpers.submit(function, *arguments, *call) for call in calls[1:]]
            function(*arguments, *calls[0])
            for helper in helping:
                helper.result()
