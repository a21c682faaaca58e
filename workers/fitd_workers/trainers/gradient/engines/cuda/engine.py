"""The torch engine, queueing its steps ahead of the device and replaying them as graphs."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from fitd.columns import Array
from fitd.encoding.rows import Rows
from fitd.families.placement import Step
from fitd_workers.trainers.gradient.engine import Pulse
from fitd_workers.trainers.gradient.engines.cuda.cuda import Gpu
from fitd_workers.trainers.gradient.engines.torch.engine import QUEUED_STEPS, TorchEngine, as_array, part_rows
from fitd_workers.trainers.gradient.engines.torch.feeds import Feed, StreamedFeed, columns
from fitd_workers.trainers.gradient.pace import SLICE_SECONDS
from fitd_workers.trainers.gradient.problem import Problem
from fitd_workers.trainers.gradient.state import State

PART_NUMBERS = 2**26  # A step in parts is not captured: its products take far longer than their launches.
WINDOW_BYTES = 2**26  # of streamed rows, unless one part of a batch has more
DATA_SHARE = 0.5  # of the free memory that the networks leave; the rest is for activations
COPIES_OF_PARAMETERS = 12  # with the average, the moments, and the gradients that each of two graphs keeps


class GpuEngine(TorchEngine):
    """A `QueueingEngine`."""

    def __init__(self, problem: Problem, pulse: Pulse, gpu: Gpu, validation: Rows | None, *, captures: bool) -> None:
        self._gpu, self._captures = gpu, captures
        part, rows, members = part_rows(problem, PART_NUMBERS), len(problem.rows), problem.members
        room = DATA_SHARE * (gpu.free_bytes() - 4 * COPIES_OF_PARAMETERS * members * problem.size)
        data_bytes = sum(one.nbytes for one in columns(problem))
        step = Step(members, problem.size, problem.batch, len(problem.layers))
        self.slice_steps = min(QUEUED_STEPS, max(1, int(SLICE_SECONDS / step.gpu_seconds)))
        if (whole_bytes := data_bytes + 4 * members * rows) <= room:
            feed, room = Feed.whole(problem, gpu.device), room - whole_bytes
        else:
            capacity = min(rows, max(part, WINDOW_BYTES * rows // (members * data_bytes)))
            feed, room = StreamedFeed(problem, gpu.device, capacity, gpu.staging), 0
            self.slice_steps = min(self.slice_steps, max(1, capacity // problem.batch))

        def pulse_between_parts() -> None:
            gpu.keep_close()
            pulse()

        super().__init__(problem, pulse_between_parts, gpu.device, feed, part)
        if captures:  # The self-check has then compared this kernel with the plain operators.
            self.networks.dropout_factor = gpu.fused(self.networks.dropout_factor)
        held_out = torch.as_tensor(problem.rows.x[:0] if validation is None else validation.x)
        self._validation = held_out.to(gpu.device) if held_out.nbytes <= room else held_out
        self._replays: dict[int, Callable[[], None]] = {}  # by the batch's rows
        self._uncollected = False

    def restore(self, state: State) -> None:
        """Captures first, so that what the warm-up trained is overwritten."""
        batch = self.problem.batch
        if self._captures and self.part_rows == batch:
            for rows in {batch, len(self.problem.rows) % batch} - {0}:
                self._replays[rows] = self._gpu.capture(partial(self._step, rows), self._rewind)
        super().restore(state)

    def run(self, step: int, rates: Array, losses: Array, threads: int) -> None:
        if not self._uncollected:
            self._send(losses, self.losses)
        self._uncollected = True
        self._queue(step, rates)
        self._gpu.keep_close()

    def collect(self, losses: Array) -> None:
        if self._uncollected:
            losses[:], self._uncollected = as_array(self.losses), False

    def validation_outputs(self, block: slice, averaged: bool) -> Array:
        return self.outputs(self._validation[block], 1, averaged)

    def _send(self, values: Array, to: Tensor) -> None:
        to.copy_(self._gpu.staging(to.shape, to.dtype).copy_(torch.as_tensor(values)), non_blocking=True)

    def _whole_step(self, number: int, rows: int) -> None:
        # A traced step is eager, since a replay does not say where it left the gradient.
        if self._replays and number >= self.problem.settings.trace_steps:
            self._replays[rows]()
        else:
            self._step(rows)

    def _rewind(self) -> None:
        self.feed.rewind()
        self.rates_used.zero_()
