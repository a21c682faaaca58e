"""The GPU engine beside hand-written torch loops. `python -m tests.gpu` runs it, with no service and no database."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from time import perf_counter

import numpy as np
import torch
from torch import nn

from benchmarks.timing import seconds
from fitd.ml.rows import Rows
from fitd.specs.job import JobSpec
from fitd_workers.gradient.gpu.cohort import train_together
from fitd_workers.gradient.loop import train
from fitd_workers.monitor import Unwatched

CLASSES, RATE = 10, 0.001


@dataclass(frozen=True)
class Size:
    rows: int  # whole batches, so that torch.compile meets one shape
    inputs: int
    units: int  # in each of two layers
    batch: int
    epochs: int
    trials: int


FULL = Size(rows=51_200, inputs=100, units=128, batch=128, epochs=8, trials=64)
TINY = Size(rows=64, inputs=6, units=8, batch=16, epochs=3, trials=3)


@dataclass(frozen=True)
class Run:
    epoch_seconds: list[float]  # with validation
    loss: float  # on the validation rows, at the end


@dataclass(frozen=True)
class Comparison:
    work: str
    peer: str
    rates: tuple[float, float]  # fitd's and the peer's
    losses: tuple[float, float]
    target: float

    @property
    def times(self) -> float:
        return self.rates[0] / self.rates[1]


def measure(device: str, torch_device: str, size: Size) -> Iterator[Comparison]:
    """One network by its best epoch, so without capturing or compiling. The sweep as a whole, with capturing."""
    rows, held_out = _rows(size, size.rows, seed=0), _rows(size, size.rows // 8, seed=1)
    ours, loop = partial(_fitd, device, size, rows, held_out), TorchLoop(torch_device, size, rows, held_out)
    one = ours(RATE)
    for peer, compiled, target in (("an eager loop", False, 3), ('torch.compile(mode="reduce-overhead")', True, 1.5)):
        other = loop.run(RATE, compiled=compiled)
        rates = size.rows / min(one.epoch_seconds), size.rows / min(other.epoch_seconds)
        yield Comparison("one network, rows a second", peer, rates, (one.loss, other.loss), target)

    together, apart = [], []
    learning_rates = np.geomspace(RATE / 10, RATE * 10, size.trials).tolist()
    tasks = [lambda rate=rate: together.append(ours(rate)) for rate in learning_rates]
    spent = (
        seconds(train_together, device, tasks, MemoryError),
        seconds(lambda: apart.extend(map(loop.run, learning_rates))),
    )
    best = min(run.loss for run in together), min(run.loss for run in apart)
    rates = size.trials / spent[0], size.trials / spent[1]
    yield Comparison(f"a sweep of {size.trials}, trials a second", "an eager loop for each", rates, best, 20)


def _rows(size: Size, count: int, seed: int) -> Rows:
    x = np.random.default_rng(seed).standard_normal((count, size.inputs), np.float32)
    logits = x @ np.random.default_rng(2).standard_normal((size.inputs, CLASSES))
    return Rows(x, logits.argmax(axis=1).astype(np.int32))


def _fitd(device: str, size: Size, rows: Rows, held_out: Rows, rate: float) -> Run:
    options = {"loss": "cross_entropy", "learning_rate": rate, "batch_size": size.batch, "epochs": size.epochs}
    model, monitor = {"layers": [{"units": size.units, "activation": "relu"}] * 2}, Unwatched()
    spec = JobSpec(dataset="made", target="y", model=model, hyperparameters=options)
    train(spec, "softmax", CLASSES, rows, held_out, monitor, device=device)
    return Run([point.seconds for point in monitor.history], monitor.history[-1].validation_loss)


class TorchLoop:
    """The data lies on the device, is shuffled there once an epoch, Adam is fused, and no step reads a value."""

    def __init__(self, device: str, size: Size, rows: Rows, held_out: Rows) -> None:
        self.device, self.size = device, size
        self.x, self.held_x = (torch.as_tensor(one.x, device=device) for one in (rows, held_out))
        self.y, self.held_y = (torch.as_tensor(one.y, device=device).long() for one in (rows, held_out))

    def run(self, rate: float, *, compiled: bool = False) -> Run:
        size, units = self.size, self.size.units
        torch.manual_seed(0)
        layers = nn.Linear(size.inputs, units), nn.ReLU(), nn.Linear(units, units), nn.ReLU(), nn.Linear(units, CLASSES)
        network = nn.Sequential(*layers).to(self.device)
        optimizer = torch.optim.Adam(network.parameters(), rate, fused=True)

        def loss_of(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
            return nn.functional.cross_entropy(network(x), y)

        # On a CPU nothing is measured, so no time is spent on generating code.
        how = {"backend": "eager"} if self.device == "cpu" else {"mode": "reduce-overhead"}
        forward, epoch_seconds = torch.compile(loss_of, **how) if compiled else loss_of, []
        for _ in range(size.epochs):
            began, total = perf_counter(), torch.zeros((), device=self.device)
            order = torch.randperm(size.rows, device=self.device)
            for x, y in zip(self.x[order].split(size.batch), self.y[order].split(size.batch), strict=True):
                if compiled:
                    torch.compiler.cudagraph_mark_step_begin()
                optimizer.zero_grad()
                loss = forward(x, y)
                loss.backward()
                optimizer.step()
                total += loss.detach()
            with torch.no_grad():
                _, held_loss = total.item(), loss_of(self.held_x, self.held_y).item()
            epoch_seconds.append(perf_counter() - began)
        return Run(epoch_seconds, held_loss)
