"""The engine made of torch's own parts: autograd and `torch.optim`."""

import torch
from torch import Tensor

from fitd.columns import Array
from fitd_workers.trainers.gradient.engine import Pulse
from fitd_workers.trainers.gradient.engines.torch.feeds import Feed
from fitd_workers.trainers.gradient.engines.torch.networks import Networks
from fitd_workers.trainers.gradient.engines.torch.updates import Updates
from fitd_workers.trainers.gradient.problem import Problem
from fitd_workers.trainers.gradient.state import State

# A larger batch is taken in parts, since indexing copies its rows and autograd keeps their activations.
PART_NUMBERS = 2**21
QUEUED_STEPS = 1024  # the most whose rates are on the device at once


def part_rows(problem: Problem, numbers: int) -> int:
    """The rows whose inputs and activations are about so many numbers, and a batch at most."""
    row_numbers = problem.members * (problem.layers[0].inputs + sum(layer.outputs for layer in problem.layers))
    return min(problem.batch, max(1, numbers // row_numbers))


class TorchEngine:
    def __init__(self, problem: Problem, pulse: Pulse, device: torch.device, feed: Feed, part_rows: int) -> None:
        self.problem, self.pulse, self.device, self.feed, self.part_rows = problem, pulse, device, feed, part_rows
        # Torch's sums depend on its number of threads, and a resumed job must equal an unbroken one.
        torch.set_num_threads(1)
        self.networks = Networks(problem, device)
        self.averages = Networks(problem, device) if problem.averaged else self.networks
        self.updates = Updates(problem, self.networks.flat)
        # A step reads and writes these in place and takes no value from the host, so it can be replayed as a graph.
        self.rates = torch.zeros(QUEUED_STEPS, problem.members, device=device)
        self.counts = torch.zeros(2, dtype=torch.int32, device=device)
        self.steps_made, self.rates_used = self.counts[0], self.counts[1:]
        self.losses = torch.zeros(problem.members, dtype=torch.float64, device=device)

    @classmethod
    def on_cpu(cls, problem: Problem, pulse: Pulse) -> "TorchEngine":
        cpu = torch.device("cpu")
        return TorchEngine(problem, pulse, cpu, Feed.whole(problem, cpu), part_rows(problem, PART_NUMBERS))

    def restore(self, state: State) -> None:
        self.networks.flat.data.copy_(torch.as_tensor(state.parameters))
        if state.average is not None:
            self.averages.flat.data.copy_(torch.as_tensor(state.average))
        self.updates.restore(state.moments, state.counters.step)
        self.steps_made.fill_(state.counters.step % 2**31)

    def reorder(self, order: Array) -> None:
        self.feed.reorder(order)

    def run(self, step: int, rates: Array, losses: Array, threads: int) -> None:
        self._send(losses, self.losses)
        self._queue(step, rates)
        losses[:] = as_array(self.losses)

    def average(self, keep: float) -> None:
        self.averages.flat.data.lerp_(self.networks.flat.data, 1 - keep)

    @torch.no_grad()
    def outputs(self, x: Array | Tensor, threads: int, averaged: bool = False) -> Array:
        networks = self.averages if averaged else self.networks
        return as_array(networks(torch.as_tensor(x, device=self.device).expand(self.problem.members, -1, -1)))

    def parameters(self, averaged: bool = False) -> Array:
        return as_array((self.averages if averaged else self.networks).flat)

    def moments(self) -> list[Array]:
        return [as_array(moment) for moment in self.updates.moments]

    def gradient(self) -> Array:
        return as_array(self._gradient)

    def close(self) -> None:
        vars(self).clear()  # A traceback may keep the engine for long, but must not keep its memory.

    def _queue(self, step: int, rates: Array) -> None:
        """The rates are [steps], or [steps, members]."""
        batch, total = self.problem.batch, len(self.problem.rows)
        together = min(QUEUED_STEPS, max(1, self.feed.capacity // batch))
        for done in range(0, len(rates), together):
            some = rates[done : done + together]
            self._send(some.reshape(len(some), -1), self.rates[: len(some)])
            self.rates_used.zero_()
            begin = (step + done) % self.problem.steps_per_epoch * batch
            end = min(begin + len(some) * batch, total)
            if self.part_rows == batch:
                self.feed.offer(begin, end - begin)
            for number, first in enumerate(range(begin, end, batch), step + done):
                if self.part_rows == batch:
                    self._whole_step(number, min(batch, end - first))
                else:
                    self._step_in_parts(first, min(batch, end - first))

    def _send(self, values: Array, to: Tensor) -> None:
        to.copy_(torch.as_tensor(values))

    def _whole_step(self, number: int, rows: int) -> None:
        self._step(rows)

    def _step(self, rows: int) -> None:
        """One update of every member from its own next rows."""
        self._update(self._differentiate(0, rows, rows))

    def _step_in_parts(self, first: int, rows: int) -> None:
        gradient = torch.zeros_like(self.networks.flat)
        for done in range(0, rows, self.part_rows):
            if done:
                self.pulse()
            part = min(self.part_rows, rows - done)
            self.feed.offer(first + done, part)
            gradient += self._differentiate(done, part, rows)
        self._update(gradient)

    def _differentiate(self, first: int, rows: int, batch: int) -> Tensor:
        """What the next rows, from a batch's row `first` on, add to its gradient."""
        networks = self.networks
        x, y, *weight = self.feed.take(rows)
        losses = networks.row_losses(networks(x, self.steps_made, first), y)
        if weight:
            losses = losses * weight[0]
        self.losses += losses.detach().sum(dim=1)
        return torch.autograd.grad(losses, networks.flat, torch.full_like(losses, 1 / batch))[0].contiguous()

    def _update(self, gradient: Tensor) -> None:
        self.networks.penalise(gradient)
        if most := self.problem.settings.clip_norm:
            # As `clip_grad_norm_`, but for each member by itself.
            gradient *= (most / (gradient.norm(dim=1, keepdim=True) + 1e-6)).clamp(max=1)
        self._gradient = gradient
        self.updates.apply(gradient, self.rates.index_select(0, self.rates_used).T)
        self.counts += 1


def as_array(tensor: Tensor) -> Array:
    return tensor.detach().to("cpu", copy=True).numpy()
