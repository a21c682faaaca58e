"""The kernel's Python side: it owns the memory, and hands networks to threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import numpy as np

from fitd.columns import Array
from fitd_workers.trainers.gradient.dense import DenseWorkload
from fitd_workers.trainers.gradient.engine import SliceTuner
from fitd_workers.trainers.gradient.engines.cpu import steps
from fitd_workers.trainers.gradient.engines.cpu.compiling import machine_code
from fitd_workers.trainers.gradient.engines.cpu.layout import THREAD_PRODUCTS, KernelLayout
from fitd_workers.trainers.gradient.engines.cpu.memory import LINE, address_of, aligned_zeros
from fitd_workers.trainers.gradient.state import State
from fitd_workers.training.monitor import Monitor

CALL_PRODUCTS = 2**30  # multiplications of the forward pass between two polls of a long step
UPDATE_ROWS = 8  # updating the parameters takes about as long as this many rows
MAX_THREADS = 256


def load() -> tuple[Callable[..., None], Callable[..., None]]:
    return machine_code(steps.train_steps), machine_code(steps.predict)


class KernelEngine:
    asynchronous = False

    def __init__(self, workload: DenseWorkload, monitor: Monitor) -> None:
        self._workload, self._monitor = workload, monitor
        self._tuner, self._threads = SliceTuner(monitor.threads), 1
        self._losses = np.zeros(workload.members)
        self._losses_address = address_of(self._losses)
        self._train_steps, self._predict = load()
        self._layout = layout = KernelLayout(workload)
        rows = workload.rows
        self._data = {
            "x": np.require(rows.x, np.uint8 if rows.scaling else np.float32, ["C", "A"]),
            "y": np.require(rows.y, np.int32 if workload.head == "softmax" else np.float32, ["C", "A"]),
            "weight": None if rows.weight is None else np.require(rows.weight, np.float32, ["C", "A"]),
            "shard_losses": aligned_zeros(workload.members * layout.shards, LINE),
        }
        self._order: Array | None = None
        self._networks = aligned_zeros(workload.members * layout.copies, layout.size)
        self._networks_address = address_of(self._networks)
        self._average = 1 + workload.moments  # the index of that copy
        self._workspaces: list[Array] = []
        self._spaces: list[int] = []
        self._pool = ThreadPoolExecutor(MAX_THREADS, "kernel")
        products = workload.size * max(layout.chunk, UPDATE_ROWS)
        group = 1 if layout.per_sample else max(1, products // THREAD_PRODUCTS)
        self._max_group = group if layout.shards == 1 else layout.shards
        round_rows = layout.chunk * layout.shards
        self._call_rows = round_rows * max(1, CALL_PRODUCTS // (workload.members * layout.size * round_rows))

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
            self._plan_address = address_of(self._plan)

    def slice_steps(self, left: int) -> int:
        steps, self._threads = self._tuner.next(left)
        return steps

    def run(self, step: int, rates: Array) -> None:
        workload, threads, began = self._workload, self._threads, perf_counter()
        begin = step % workload.steps_per_epoch * workload.batch
        end = min(begin + len(rates) * workload.batch, len(workload.rows.x))
        arguments = self._plan_address, self._networks_address, step, address_of(rates), self._losses_address
        stride = self._call_rows if len(rates) == 1 else end
        for position in range(begin, end, stride):
            if position > begin:
                self._monitor.poll()
            rows = position, min(position + stride, end)
            self._run_on_threads(self._train_steps, (*arguments, *rows), threads, workload.members)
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
        workload, x = self._workload, self._workload.validation.x[block]
        if workload.folds is None:
            return self.outputs(x, averaged)
        outputs = np.zeros((workload.members, len(x), workload.layers[-1].outputs), np.float32)
        for member in range(workload.members):
            if len(own := np.flatnonzero(workload.folds.scored_by[block] == member)):
                outputs[member, own] = self._outputs(x.take(own, axis=0), averaged, member, 1)[0]
        return outputs

    def outputs(self, x: Array, averaged: bool = False) -> Array:
        return self._outputs(x, averaged, 0, self._workload.members)

    def _outputs(self, x: Array, averaged: bool, first_member: int, members: int) -> Array:
        x, layout = np.require(x, np.float32, ["C", "A"]), self._layout
        outputs = np.empty((members, len(x), self._workload.layers[-1].outputs), np.float32)
        networks = self._networks_address + (first_member * layout.copies + averaged * self._average) * layout.size
        arguments = self._plan_address, networks, address_of(x), len(x), address_of(outputs)
        self._run_on_threads(self._predict, arguments, self._tuner.threads(), members)
        return outputs

    def parameters(self, averaged: bool = False) -> Array:
        return self._read(self._average if averaged else 0)

    def moments(self) -> list[Array]:
        return [self._read(1 + moment) for moment in range(self._workload.moments)]

    def gradient(self) -> Array:
        return self._read(self._layout.copies - 1)

    def close(self) -> None:
        # After an interrupt, threads may wait at a barrier for one that will never come.
        for workspace in self._workspaces:
            workspace[self._layout.barrier + 1] = 1
        self._pool.shutdown()

    def _copy(self, copy: int) -> Array:
        """[members, the layout's size]. Copy 0 is the parameters."""
        return self._networks[copy :: self._layout.copies]

    def _read(self, copy: int) -> Array:
        values = np.empty((self._workload.members, self._workload.size), np.float32)
        for network, flat in zip(self._copy(copy), values, strict=True):
            for stored, plain in self._layout.views(network, flat):
                plain[...] = stored
        return values

    def _run_on_threads(
        self, function: Callable[..., None], arguments: tuple[int, ...], threads: int, members: int
    ) -> None:
        """Whole members go to threads of their own; those that are left over get groups of threads."""
        spaces, done = self._spaces, 0
        threads = min(threads, members * self._max_group, MAX_THREADS)
        while len(spaces) < threads:
            self._workspaces.append(aligned_zeros(1, self._layout.workspace_size)[0])
            self._workspaces[-1][self._layout.ones] = 1
            spaces.append(address_of(self._workspaces[-1]))
        if threads == 1:
            function(*arguments, 0, members, spaces[0], spaces[0], 0, 1)
            return
        while done < members:
            groups = min(members - done, threads)
            each, size, calls = (members - done) // groups, min(threads // groups, self._max_group), []
            for leader in range(0, groups * size, size):
                self._workspaces[leader][self._layout.barrier] = 0
                for rank in range(size):
                    calls.append((done, done + each, spaces[leader], spaces[leader + rank], rank, size))
                done += each
            futures = [self._pool.submit(function, *arguments, *call) for call in calls[1:]]
            function(*arguments, *calls[0])
            for future in futures:
                future.result()
