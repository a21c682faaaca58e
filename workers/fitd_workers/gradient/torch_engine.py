"""The engine made of torch's own parts: autograd and `torch.optim`. An ensemble trains as batched products."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from fitd.columns import Array
from fitd.specs.network import LEAKY_SLOPE, Activation
from fitd_workers.gradient import dropout
from fitd_workers.gradient.engine import Pulse
from fitd_workers.gradient.problem import Problem
from fitd_workers.gradient.state import State

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "identity": nn.Identity(),
    "relu": nn.ReLU(),
    "leaky_relu": nn.LeakyReLU(LEAKY_SLOPE),
    "sigmoid": nn.Sigmoid(),
    "tanh": nn.Tanh(),
    "gelu": nn.GELU(),
    "silu": nn.SiLU(),
}
DISTANCES: dict[str, Callable[..., Tensor]] = {
    "mse": functional.mse_loss,
    "mae": functional.l1_loss,
    "huber": functional.huber_loss,
}
MOMENTS = {
    "sgd": ["momentum_buffer"],
    "adam": ["exp_avg", "exp_avg_sq"],
    "adamw": ["exp_avg", "exp_avg_sq"],
    "adagrad": ["sum"],
    "rmsprop": ["square_avg"],
}
# A larger batch is taken in parts, since indexing copies its rows and autograd keeps their activations.
PART_NUMBERS = {"cpu": 2**21, "cuda": 2**27}


class Networks(nn.Module):
    """Every member's parameters, as the rows of one tensor."""

    def __init__(self, problem: Problem, device: torch.device) -> None:
        super().__init__()
        self.problem = problem
        self.flat = nn.Parameter(torch.zeros(problem.members, problem.size, device=device))
        self.keys = torch.as_tensor(dropout.layer_keys(problem), device=device)
        self.sizes = [size for one in problem.layers for size in (one.outputs * one.inputs, one.outputs * problem.bias)]

    def forward(self, x: Tensor, step: Tensor | None = None, first_row: int = 0) -> Tensor:
        """[members, rows, inputs] to [members, rows, outputs]. Without a step there is no dropout."""
        parts = torch.split(self.flat, self.sizes, dim=1)
        with torch.autocast(x.device.type, torch.bfloat16, self.problem.settings.precision == "bfloat16", False):
            for index, layer in enumerate(self.problem.layers):
                weight, bias = parts[2 * index].view(len(x), layer.outputs, layer.inputs).mT, parts[2 * index + 1]
                x = torch.baddbmm(bias[:, None], x, weight) if self.problem.bias else x @ weight
                x = ACTIVATIONS[layer.activation](x)
                if layer.dropout and step is not None:
                    key = dropout.draw(self.keys[:, index], step)
                    units = torch.arange(x[0].numel(), dtype=torch.int32, device=x.device).view_as(x[0])
                    draws = dropout.draw(key[:, None, None], units + first_row * layer.outputs % 2**31)
                    x = x * (draws >= dropout.threshold(layer.dropout)) / (1 - layer.dropout)
        return x.float()

    def penalty(self) -> Tensor:
        settings, weights = self.problem.settings, torch.cat(torch.split(self.flat, self.sizes, dim=1)[::2], dim=1)
        return settings.l1 * weights.abs().sum() + settings.l2 / 2 * weights.square().sum()


class TorchEngine:
    def __init__(self, problem: Problem, pulse: Pulse, device: str) -> None:
        self.problem, self.pulse, self.device = problem, pulse, torch.device(device)
        # Torch's sums depend on its number of threads, and a resumed job must equal an unbroken one.
        torch.set_num_threads(1)
        rows = problem.rows
        self.x, self.y = self._tensor(rows.x), self._tensor(rows.y)
        self.weight = None if rows.weight is None else self._tensor(rows.weight)
        self.networks = Networks(problem, self.device)
        self.averages = Networks(problem, self.device) if problem.averaged else self.networks
        # A step reads and writes these in place and takes no value from the host, so it can be replayed as a graph.
        self.rate = torch.zeros((), device=self.device)
        self.steps_made = torch.zeros((), dtype=torch.int32, device=self.device)
        self.losses = torch.zeros(problem.members, dtype=torch.float64, device=self.device)
        self.optimizer = self._optimizer()
        self.moment_names = MOMENTS[problem.settings.optimizer][: problem.moments]
        row_numbers = problem.members * (problem.layers[0].inputs + sum(layer.outputs for layer in problem.layers))
        self.part_rows = max(1, PART_NUMBERS.get(self.device.type, 2**27) // row_numbers)

    def restore(self, state: State) -> None:
        flat, moments, step = self.networks.flat, state.moments, state.counters.step
        flat.data.copy_(self._tensor(state.parameters))
        if state.average is not None:
            self.averages.flat.data.copy_(self._tensor(state.average))
        values = [self._tensor(one).clone() for one in moments] or [torch.zeros_like(flat) for _ in self.moment_names]
        named = dict(zip(self.moment_names, values, strict=True))
        self.optimizer.state[flat] = {**named, "step": torch.tensor(float(step), device=self.device)}
        self.steps_made.fill_(step % 2**31)

    def reorder(self, order: Array) -> None:
        self.order = self._tensor(order)

    def run(self, step: int, rates: Array, losses: Array, threads: int) -> None:
        batch = self.problem.batch
        self.losses.copy_(self._tensor(losses))
        for index, rate in enumerate(self._tensor(rates), step % self.problem.steps_per_epoch):
            self.rate.copy_(rate)
            self.step(self.order[:, index * batch : (index + 1) * batch])
        losses[:] = self.losses.cpu().numpy()

    def step(self, batch: Tensor) -> None:
        """One update of every member from its own rows, [members, rows]."""
        settings, flat, rows = self.problem.settings, self.networks.flat, batch.shape[1]
        self.optimizer.zero_grad()
        for first in range(0, rows, self.part_rows):
            if first:
                self.pulse()
            part = batch[:, first : first + self.part_rows]
            losses = self._row_losses(self.networks(self.x[part], self.steps_made, first), self.y[part])
            sums = (losses if self.weight is None else losses * self.weight[part]).sum(dim=1)
            self.losses += sums.detach()
            torch.autograd.backward(sums.sum() / rows)
        if settings.l1 or settings.l2:
            torch.autograd.backward(self.networks.penalty())
        if settings.clip_norm and flat.grad is not None:
            # As `clip_grad_norm_`, but for each member by itself.
            flat.grad *= (settings.clip_norm / (flat.grad.norm(dim=1, keepdim=True) + 1e-6)).clamp(max=1)
        self.optimizer.step()
        self.steps_made += 1

    def average(self, keep: float) -> None:
        self.averages.flat.data.lerp_(self.networks.flat.data, 1 - keep)

    @torch.no_grad()
    def outputs(self, x: Array, threads: int, averaged: bool = False) -> Array:
        networks = self.averages if averaged else self.networks
        return _array(networks(self._tensor(x).expand(self.problem.members, -1, -1)))

    def parameters(self, averaged: bool = False) -> Array:
        return _array((self.averages if averaged else self.networks).flat)

    def moments(self) -> list[Array]:
        return [_array(self.optimizer.state[self.networks.flat][name]) for name in self.moment_names]

    def gradient(self) -> Array:
        assert self.networks.flat.grad is not None
        return _array(self.networks.flat.grad)

    def close(self) -> None:
        pass

    def _tensor(self, values: Array) -> Tensor:
        return torch.as_tensor(values, device=self.device)

    def _optimizer(self) -> torch.optim.Optimizer:
        """With the flags under which each one reads its rate on the device."""
        settings, flat, gpu = self.problem.settings, [self.networks.flat], self.device.type == "cuda"
        rate, decay = self.rate, settings.weight_decay
        match settings.optimizer:
            case "sgd":
                return torch.optim.SGD(flat, rate, settings.momentum, 0, decay, settings.nesterov, fused=gpu)
            case "adam":
                return torch.optim.Adam(flat, rate, weight_decay=decay, fused=True, capturable=gpu)
            case "adamw":
                return torch.optim.AdamW(flat, rate, weight_decay=decay, fused=True, capturable=gpu)
            case "adagrad":
                return torch.optim.Adagrad(flat, rate, weight_decay=decay, fused=torch.__version__ >= "2.12")
            case "rmsprop":
                return torch.optim.RMSprop(flat, rate, weight_decay=decay, foreach=gpu, capturable=gpu)

    def _row_losses(self, z: Tensor, y: Tensor) -> Tensor:
        head, cross_entropy = self.problem.head, self.problem.cross_entropy
        if head == "softmax":
            if cross_entropy:
                return functional.cross_entropy(z.flatten(0, 1), y.flatten().long(), reduction="none").view_as(y)
            z, y = z.softmax(dim=2), (y[..., None] == torch.arange(z.shape[2], device=z.device)).float()
        elif head == "sigmoid":
            if cross_entropy:
                return functional.binary_cross_entropy_with_logits(z, y, reduction="none").mean(dim=2)
            z = z.sigmoid()
        return DISTANCES[self.problem.settings.loss](z, y, reduction="none").mean(dim=2)


def _array(tensor: Tensor) -> Array:
    return tensor.detach().to("cpu", copy=True).numpy()
