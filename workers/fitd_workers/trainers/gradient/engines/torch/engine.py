"""The engine made of torch's own parts: autograd and `torch.optim`."""

from time import perf_counter

import torch
from torch import Tensor

from fitd.columns import Array
from fitd_workers.trainers.gradient.dense import DenseWorkload
from fitd_workers.trainers.gradient.engine import Poll, SliceTuner
from fitd_workers.trainers.gradient.engines.torch.loaders import BatchLoader
from fitd_workers.trainers.gradient.engines.torch.networks import Networks, row_losses
from fitd_workers.trainers.gradient.engines.torch.optimizer import TensorRateOptimizer
from fitd_workers.trainers.gradient.state import State

# A larger batch is taken in micro-batches, since indexing copies its rows and autograd keeps their activations.
MICRO_BATCH_NUMBERS = 2**21
QUEUED_STEPS = 1024  # the most whose rates are on the device at once


def micro_batch_rows(workload: DenseWorkload, numbers: int) -> int:
    """The rows whose inputs and activations are about so many numbers, and a batch at most."""
    row_numbers = workload.members * (workload.layers[0].inputs + sum(layer.outputs for layer in workload.layers))
    return min(workload.batch, max(1, numbers // row_numbers))


class TorchEngine:
    asynchronous = False

    def __init__(
        self, workload: DenseWorkload, poll: Poll, device: torch.device, loader: BatchLoader, micro_batch: int
    ) -> None:
        self.workload, self.poll, self.device, self.loader = workload, poll, device, loader
        self.micro_batch = micro_batch
        # Torch's sums depend on its number of threads, and a resumed job must equal an unbroken one.
        torch.set_num_threads(1)
        self.networks = Networks(workload, device)
        self.averages = Networks(workload, device) if workload.averaged else self.networks
        self.optimizer = TensorRateOptimizer(workload, self.networks.flat)
        # A step reads and writes these in place and takes no value from the host, so it can be replayed as a graph.
        self.rates = torch.zeros(QUEUED_STEPS, workload.members, device=device)
        self.counts = torch.zeros(2, dtype=torch.int32, device=device)
        self.steps_made, self.rates_used = self.counts[0], self.counts[1:]
        self.loss_sums = torch.zeros(workload.members, dtype=torch.float64, device=device)
        self._validation = torch.as_tensor(workload.validation.x if workload.validation else workload.rows.x[:0])
        self._tuner = SliceTuner(lambda: 1)

    @classmethod
    def on_cpu(cls, workload: DenseWorkload, poll: Poll) -> "TorchEngine":
        cpu, micro_batch = torch.device("cpu"), micro_batch_rows(workload, MICRO_BATCH_NUMBERS)
        return TorchEngine(workload, poll, cpu, BatchLoader.whole(workload, cpu), micro_batch)

    def restore(self, state: State) -> None:
        self.networks.flat.data.copy_(torch.as_tensor(state.parameters))
        if state.average is not None:
            self.averages.flat.data.copy_(torch.as_tensor(state.average))
        self.optimizer.restore(state.moments, state.counters.step)
        self.steps_made.fill_(state.counters.step % 2**31)
        self.set_losses(state.losses)

    def reorder(self, order: Array) -> None:
        self.loader.reorder(order)

    def slice_steps(self, left: int) -> int:
        return self._tuner.next(left)[0]

    def run(self, step: int, rates: Array) -> None:
        began = perf_counter()
        self._queue(step, rates)
        self._tuner.record(len(rates), 1, perf_counter() - began)

    def losses(self) -> Array:
        return as_array(self.loss_sums)

    def set_losses(self, sums: Array) -> None:
        self._send(sums, self.loss_sums)

    def average(self, keep: float) -> None:
        self.averages.flat.data.lerp_(self.networks.flat.data, 1 - keep)

    def validation_outputs(self, block: slice, averaged: bool) -> Array:
        return self.outputs(self._validation[block], averaged)

    @torch.no_grad()
    def outputs(self, x: Array | Tensor, averaged: bool = False) -> Array:
        networks = self.averages if averaged else self.networks
        return as_array(networks(torch.as_tensor(x, device=self.device).expand(self.workload.members, -1, -1)))

    def parameters(self, averaged: bool = False) -> Array:
        return as_array((self.averages if averaged else self.networks).flat)

    def moments(self) -> list[Array]:
        return [as_array(moment) for moment in self.optimizer.moments]

    def gradient(self) -> Array:
        return as_array(self._gradient)

    def close(self) -> None:
        vars(self).clear()  # A traceback may keep the engine for long, but must not keep its memory.

    def _queue(self, step: int, rates: Array) -> None:
        """The rates are [steps], or [steps, members]."""
        batch, total = self.workload.batch, len(self.workload.rows)
        at_once = min(QUEUED_STEPS, max(1, self.loader.capacity // batch))
        for done in range(0, len(rates), at_once):
            some = rates[done : done + at_once]
            self._send(some.reshape(len(some), -1), self.rates[: len(some)])
            self.rates_used.zero_()
            begin = (step + done) % self.workload.steps_per_epoch * batch
            end = min(begin + len(some) * batch, total)
            if self.micro_batch == batch:
                self.loader.seek(begin, end - begin)
            for number, first in enumerate(range(begin, end, batch), step + done):
                if self.micro_batch == batch:
                    self._whole_step(number, min(batch, end - first))
                else:
                    self._accumulated_step(first, min(batch, end - first))

    def _send(self, values: Array, to: Tensor) -> None:
        to.copy_(torch.as_tensor(values))

    def _whole_step(self, number: int, rows: int) -> None:
        self._step(rows)

    def _step(self, rows: int) -> None:
        """One update of every member from its own next rows."""
        self._update(self._backward(0, rows, rows))

    def _accumulated_step(self, first: int, rows: int) -> None:
        gradient = torch.zeros_like(self.networks.flat)
        for done in range(0, rows, self.micro_batch):
            if done:
                self.poll()
            count = min(self.micro_batch, rows - done)
            self.loader.seek(first + done, count)
            gradient += self._backward(done, count, rows)
        self._update(gradient)

    def _backward(self, first: int, rows: int, batch: int) -> Tensor:
        """What the next rows add to the gradient of a batch of `batch` rows, in which they start at `first`."""
        networks = self.networks
        x, y, *weight = self.loader.next_rows(rows)
        losses = row_losses(self.workload, networks(x, self.steps_made, first), y)
        if weight:
            losses = losses * weight[0]
        self.loss_sums += losses.detach().sum(dim=1)
        return torch.autograd.grad(losses, networks.flat, torch.full_like(losses, 1 / batch))[0].contiguous()

    def _update(self, gradient: Tensor) -> None:
        self.networks.penalise(gradient)
        if max_norm := self.workload.settings.clip_norm:
            # As `clip_grad_norm_`, but for each member by itself.
            gradient *= (max_norm / (gradient.norm(dim=1, keepdim=True) + 1e-6)).clamp(max=1)
        self._gradient = gradient
        self.optimizer.apply(gradient, self.rates.index_select(0, self.rates_used).T)
        self.counts += 1


def as_array(tensor: Tensor) -> Array:
    return tensor.detach().to("cpu", copy=True).numpy()
