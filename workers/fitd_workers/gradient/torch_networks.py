"""The networks and their loss in torch. An ensemble is one batched product for each layer."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fitd.specs.network import LEAKY_SLOPE, Activation
from fitd_workers.gradient import dropout
from fitd_workers.gradient.problem import Problem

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


def by_member(problem: Problem, device: torch.device, read: Callable[[Problem], object]) -> Tensor:
    """An option of each member's trial, [members, 1, ...]."""
    values = [[read(trial)] for trial in problem.trials or [problem] for _ in range(trial.members)]
    return torch.tensor(values, dtype=torch.float32).to(device)


class Networks(nn.Module):
    """Every member's parameters, as the rows of one tensor."""

    def __init__(self, problem: Problem, device: torch.device) -> None:
        super().__init__()
        self.problem = problem
        self.flat = nn.Parameter(torch.zeros(problem.members, problem.size, device=device))
        keys = [dropout.layer_keys(trial) for trial in problem.trials or [problem]]
        self.keys = torch.as_tensor(np.concatenate(keys), device=device)
        of_each = partial(by_member, problem, device)
        # Float32 holds a threshold exactly, as there are 2**24 draws.
        self.thresholds = of_each(lambda trial: [dropout.threshold(one.dropout) for one in trial.layers]).int()
        self.shares_kept = of_each(lambda trial: [1 - one.dropout for one in trial.layers])
        self.l1, self.half_l2 = of_each(lambda trial: trial.settings.l1), of_each(lambda trial: trial.settings.l2 / 2)
        self.sizes = [size for one in problem.layers for size in (one.outputs * one.inputs, one.outputs * problem.bias)]

    def forward(self, x: Tensor, step: Tensor | None = None, first_row: int = 0) -> Tensor:
        """[members, rows, inputs] to [members, rows, outputs]. Without a step there is no dropout."""
        parts = torch.split(self.flat, self.sizes, dim=1)
        halved = self.problem.settings.precision == "bfloat16"
        with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False) if halved else nullcontext():
            for index, layer in enumerate(self.problem.layers):
                weight, bias = parts[2 * index].view(len(x), layer.outputs, layer.inputs).mT, parts[2 * index + 1]
                x = torch.baddbmm(bias[:, None], x, weight) if self.problem.bias else x @ weight
                x = ACTIVATIONS[layer.activation](x)
                if layer.dropout and step is not None:
                    key = dropout.draw(self.keys[:, index], step)
                    units = torch.arange(x[0].numel(), dtype=torch.int32, device=x.device).view_as(x[0])
                    draws = dropout.draw(key[:, None, None], units + first_row * layer.outputs % 2**31)
                    x = x * (draws >= self.thresholds[..., index, None]) / self.shares_kept[..., index, None]
        return x.float()

    def penalty(self) -> Tensor:
        weights = torch.cat(torch.split(self.flat, self.sizes, dim=1)[::2], dim=1)
        return (self.l1 * weights.abs() + self.half_l2 * weights.square()).sum()

    def row_losses(self, z: Tensor, y: Tensor) -> Tensor:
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
