"""The torch engine, queueing its steps ahead of the device and replaying them as graphs."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from fitd.columns import Array
from fitd.families.dense.cost import StepCost
from fitd_workers.trainers.gradient.dense import DenseWorkload
from fitd_workers.trainers.gradient.engine import SLICE_SECONDS, Poll
from fitd_workers.trainers.gradient.engines.cuda.runtime import Gpu
from fitd_workers.trainers.gradient.engines.torch.engine import QUEUED_STEPS, TorchEngine, micro_batch_rows
from fitd_workers.trainers.gradient.engines.torch.loaders import BatchLoader, StreamingLoader, row_tensors
from fitd_workers.trainers.gradient.state import State

# A step in micro-batches is not captured: its products take far longer than their launches.
MICRO_BATCH_NUMBERS = 2**26
WINDOW_BYTES = 2**26  # of streamed rows, unless one micro-batch has more
DATA_SHARE = 0.5  # of the free memory that the networks leave; the rest is for activations
COPIES_OF_PARAMETERS = 12  # with the average, the moments, and the gradients that each of two graphs keeps


def step_of(workload: DenseWorkload) -> StepCost:
    return StepCost(workload.members, workload.size, workload.batch, len(workload.layers))


class GpuEngine(TorchEngine):
    asynchronous, is_fused = True, False

    def __init__(self, workload: DenseWorkload, poll: Poll, gpu: Gpu, *, captures: bool) -> None:
        self._gpu, self._captures = gpu, captures
        micro_batch = micro_batch_rows(workload, MICRO_BATCH_NUMBERS)
        rows, members = len(workload.rows), workload.members
        room = DATA_SHARE * (gpu.free_bytes() - 4 * COPIES_OF_PARAMETERS * members * workload.size)
        data_bytes = sum(one.nbytes for one in row_tensors(workload))
        # The host's clock does not tell how long a queued step takes, so that is estimated.
        step_seconds = step_of(workload).gpu_seconds(fused=self.is_fused)
        self._slice_steps = min(QUEUED_STEPS, max(1, int(SLICE_SECONDS / step_seconds)))
        if (whole_bytes := data_bytes + 4 * members * rows) <= room:
            loader, room = BatchLoader.whole(workload, gpu.device), room - whole_bytes
        else:
            capacity = min(rows, max(micro_batch, WINDOW_BYTES * rows // (members * data_bytes)))
            loader, room = StreamingLoader(workload, gpu.device, capacity, gpu.staging), 0
            self._slice_steps = min(self._slice_steps, max(1, capacity // workload.batch))

        def throttled_poll() -> None:
            gpu.throttle()
            poll()

        super().__init__(workload, throttled_poll, gpu.device, loader, micro_batch)
        if captures:  # The self-check has then compared this kernel with the plain operators.
            self.networks.dropout_factor = gpu.fused(self.networks.dropout_factor)
        if self._validation.nbytes <= room:
            self._validation = self._validation.to(gpu.device)
        self._replays: dict[int, Callable[[], None]] = {}  # by the batch's rows

    def restore(self, state: State) -> None:
        """Captures first, so that what the warm-up trained is overwritten."""
        batch = self.workload.batch
        if self._captures and self.micro_batch == batch:
            for rows in {batch, len(self.workload.rows) % batch} - {0}:
                self._replays[rows] = self._gpu.capture(partial(self._step, rows), self._rewind)
        super().restore(state)

    def slice_steps(self, left: int) -> int:
        return min(left, self._slice_steps)

    def run(self, step: int, rates: Array) -> None:
        self._queue(step, rates)
        self._gpu.throttle()

    def _send(self, values: Array, to: Tensor) -> None:
        to.copy_(self._gpu.staging(to.shape, to.dtype).copy_(torch.as_tensor(values)), non_blocking=True)

    def _whole_step(self, number: int, rows: int) -> None:
        # A traced step is eager, since a replay does not say where it left the gradient.
        if self._replays and number >= self.workload.settings.trace_steps:
            self._replays[rows]()
        else:
            self._step(rows)

    def _rewind(self) -> None:
        self.loader.rewind()
        self.rates_used.zero_()
