"""The torch engine for convolutional networks, on a CPU or a GPU.

Torch's sums depend on its number of threads. So it gets one, and a batch is cut into shards that the spec alone
decides. Each has its own batch norms, any thread may take it, and their gradients are added in order.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from time import perf_counter
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fitd.columns import Array
from fitd.families.conv.architecture import EPSILON, KERNEL
from fitd.families.conv.family import MOST_THREADS, shard_rows
from fitd_workers.trainers.gradient.conv import ConvWorkload
from fitd_workers.trainers.gradient.engine import SliceTuner
from fitd_workers.trainers.gradient.engines.torch.engine import as_array
from fitd_workers.trainers.gradient.engines.torch.networks import row_losses
from fitd_workers.trainers.gradient.engines.torch.optimizer import TensorRateOptimizer
from fitd_workers.trainers.gradient.state import State
from fitd_workers.training.monitor import Monitor

NORM_MOMENTUM = 0.1  # a step's share in the statistics that predictions use
GPU_SHARD_NUMBERS = 2**26
# glibc keeps freed blocks up to the size of the largest that it has unmapped, if that was under 32 MiB. Without such
# a block each step would map its activations anew, and their page faults take a fifth of its time.
_KEPT_BYTES = 31 * 2**20

Result = TypeVar("Result")


@contextmanager
def open_engine(device: str, workload: ConvWorkload, monitor: Monitor) -> Iterator["ConvEngine"]:
    with ExitStack() as stack:
        place = torch.device("cpu")
        if device != "cpu":
            from fitd_workers.trainers.gradient.engines.cuda.devices import using_gpu

            place = stack.enter_context(using_gpu(device))[0].device
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False))
        yield stack.enter_context(closing(ConvEngine(workload, monitor, place)))


def product_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` goes by what the processor has, as a timing would give one spec two models on one machine."""
    is_native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if precision == "bfloat16" or (precision == "auto" and is_native) else torch.float32


class ConvEngine:
    asynchronous = False

    def __init__(self, workload: ConvWorkload, monitor: Monitor, device: torch.device) -> None:
        torch.set_num_threads(1)
        torch.empty(_KEPT_BYTES, dtype=torch.uint8)
        self.workload, self.monitor, self.device = workload, monitor, device
        architecture = self.architecture = workload.architecture
        self.dtype = product_dtype(workload.settings.precision, device)
        self.shard = shard_rows(architecture, workload.batch)
        if device.type != "cpu":
            self.shard = max(self.shard, GPU_SHARD_NUMBERS // sum(architecture.activations))
        self._sizes = [math.prod(shape) for shape in architecture.learned.values()]
        self.learned = torch.zeros(workload.members, sum(self._sizes), device=device)
        self.statistics = torch.zeros(workload.members, workload.size - sum(self._sizes), device=device)
        self.averages = torch.zeros(workload.members, workload.size, device=device)
        self.loss_sums = torch.zeros(workload.members, dtype=torch.float64, device=device)
        self.optimizer = TensorRateOptimizer(workload, self.learned)
        is_weight = np.repeat([name.endswith("weight") for name in architecture.learned], self._sizes)
        self._is_weight = torch.as_tensor(is_weight, device=device)
        self._gains = [torch.ones(layer.channels, device=device) for layer in architecture.layers]
        self._tuner = SliceTuner(lambda: 1)
        self._pools: dict[int, ThreadPoolExecutor] = {}  # by their number of threads

    def restore(self, state: State) -> None:
        parameters, learned = torch.as_tensor(state.parameters), self.learned.shape[1]
        self.learned.copy_(parameters[:, :learned])
        self.statistics.copy_(parameters[:, learned:])
        if state.average is not None:
            self.averages.copy_(torch.as_tensor(state.average))
        self.optimizer.restore(state.moments, state.counters.step)
        self.set_losses(state.losses)

    def reorder(self, order: Array) -> None:
        self._order = order

    def slice_steps(self, left: int) -> int:
        return self._tuner.next(left)[0]

    def run(self, step: int, rates: Array) -> None:
        began = perf_counter()
        for number, rate in enumerate(rates.tolist(), step):
            self._step(number, rate)
        self._tuner.record(len(rates), 1, perf_counter() - began)

    def losses(self) -> Array:
        return as_array(self.loss_sums)

    def set_losses(self, sums: Array) -> None:
        self.loss_sums.copy_(torch.as_tensor(sums))

    def average(self, keep: float) -> None:
        self.averages.lerp_(self._flat(averaged=False), 1 - keep)

    def validation_outputs(self, block: slice, averaged: bool) -> Array:
        assert self.workload.validation is not None
        return self.outputs(self.workload.validation.inputs(block), averaged)

    def outputs(self, x: Array, averaged: bool = False) -> Array:
        pictures, size = self.architecture.pictures(x), self.learned.shape[1]

        def of_shard(flat: Tensor, first: int) -> Array:
            inputs = self._inputs(pictures[first : first + self.shard], None)
            return as_array(self._forward(flat[:size], inputs, flat[size:])[0])

        shards = [partial(of_shard, flat, at) for flat in self._flat(averaged) for at in range(0, len(x), self.shard)]
        return np.concatenate(list(self._in_order(shards))).reshape(self.workload.members, len(x), -1)

    def parameters(self, averaged: bool = False) -> Array:
        return as_array(self._flat(averaged))

    def moments(self) -> list[Array]:
        return [as_array(moment) for moment in self.optimizer.moments]

    def gradient(self) -> Array:
        return as_array(self._gradient)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.shutdown(cancel_futures=True)
        vars(self).clear()  # A traceback may keep the engine for long, but must not keep its memory.

    def _flat(self, averaged: bool) -> Tensor:
        return self.averages if averaged else torch.cat([self.learned, self.statistics], dim=1)

    def _in_order(self, tasks: Sequence[Callable[[], Result]]) -> Iterator[Result]:
        """Their results. A GPU's tasks stay on the thread whose current device it is."""
        threads = min(self.monitor.threads(), len(tasks), MOST_THREADS) if self.device.type == "cpu" else 1
        if threads > 1 and threads not in self._pools:
            self._pools[threads] = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
        for done, result in enumerate((self._pools[threads].map if threads > 1 else map)(lambda task: task(), tasks)):
            if done >= threads:
                self.monitor.poll()
            yield result

    def _step(self, step: int, rate: float) -> None:
        workload, settings = self.workload, self.workload.settings
        batches = self._order[:, step % workload.steps_per_epoch * workload.batch :][:, : workload.batch]
        rows = batches.shape[1]
        count = -(-rows // self.shard)
        # Every count-th row, so that a shard has all classes even where a batch is in the order of a sorted file.
        shards = [(member, at, batch[at::count]) for member, batch in enumerate(batches) for at in range(count)]
        gradient, seen = torch.zeros_like(self.learned), torch.zeros_like(self.statistics)
        results = self._in_order([partial(self._backward, step, *shard) for shard in shards])
        for (member, _, own), (loss, part, statistics) in zip(shards, results, strict=True):
            self.loss_sums[member] += loss
            gradient[member] += part
            seen[member].add_(statistics, alpha=len(own) / rows)
        # A short last batch counts for less, here as in the gradient, since its batch norms are mostly noise.
        self.statistics.lerp_(seen, max(NORM_MOMENTUM, 1 / (step + 1)) * rows / workload.batch)
        if settings.l1 or settings.l2:
            weights = self.learned * self._is_weight
            gradient += settings.l2 * weights + settings.l1 * weights.sign()
        if settings.clip_norm:
            gradient *= (settings.clip_norm / (gradient.norm(dim=1, keepdim=True) + 1e-6)).clamp(max=1)
        self._gradient = gradient
        self.optimizer.apply(gradient, gradient.new_full((1, 1), rate))

    def _backward(self, step: int, member: int, shard: int, rows: Array) -> tuple[Tensor, Tensor, Tensor]:
        """The sum of these rows' losses, their part of the batch's gradient, and their batch norms' statistics."""
        workload, data = self.workload, self.workload.rows
        learned = self.learned[member].detach().requires_grad_()
        z, statistics = self._forward(
            learned, self._inputs(workload.augmented(rows, step, member, shard), data.scaling)
        )
        losses = row_losses(workload, z[None], torch.as_tensor(data.y[rows], device=self.device)[None])[0]
        if data.weight is not None:
            losses = losses * torch.as_tensor(data.weight[rows], device=self.device)
        total = losses.sum()
        return total.detach(), torch.autograd.grad(total / workload.batch, learned)[0], torch.cat(statistics)

    def _inputs(self, pictures: Array, scaling: tuple[float, float] | None) -> Tensor:
        """[rows, channels, height, width], with the channels last in memory."""
        x = torch.as_tensor(np.ascontiguousarray(pictures), device=self.device)
        if scaling is not None:
            x = x.float().sub_(scaling[0]).mul_(scaling[1])
        return x.to(self.dtype).permute(0, 3, 1, 2)

    def _forward(self, learned: Tensor, x: Tensor, statistics: Tensor | None = None) -> tuple[Tensor, list[Tensor]]:
        """The outputs. Without statistics, the batch norms use the rows' own, which are returned too."""
        *hidden, head_weight, head_bias = torch.split(learned, self._sizes)
        layers, seen = self.architecture.layers, list[Tensor]()
        known = () if statistics is None else torch.split(statistics, [2 * layer.channels for layer in layers])
        for depth, (layer, gain) in enumerate(zip(layers, self._gains, strict=True)):
            weight, bias = hidden[2 * depth].to(self.dtype), hidden[2 * depth + 1]
            weight = weight.view(layer.channels, KERNEL, KERNEL, -1).permute(0, 3, 1, 2)
            x = functional.conv2d(x, weight, padding=KERNEL // 2)
            if layer.pool:  # First, so that the rest of the layer has a quarter of the work.
                x = functional.max_pool2d(x, 2, ceil_mode=True)
            if known:
                mean, variance = known[depth].chunk(2)
                x = functional.batch_norm(x, mean, variance, gain, bias, eps=EPSILON)
            else:
                x, mean, factor = torch.native_batch_norm(x, gain, bias, None, None, True, 0.0, EPSILON)
                seen += [mean.detach(), (factor.detach() ** -2 - EPSILON).relu_()]
            x = x.relu_()
        features = x.permute(0, 2, 3, 1).flatten(1).float()
        return functional.linear(features, head_weight.view(len(head_bias), -1), head_bias), seen
