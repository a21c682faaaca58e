"""The networks and their loss in torch. An ensemble is one batched product for each layer."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fitd.specs.network import LEAKY_SLOPE, Activation
from fitd_workers.trainers.gradient import dropout
from fitd_workers.trainers.gradient.dense import DenseWorkload
from fitd_workers.trainers.gradient.workload import Workload

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "identity": nn.Identity(),
    "relu": nn.ReLU(),
    "leaky_relu": nn.LeakyReLU(LEAKY_SLOPE),
    "sigmoid": nn.Sigmoid(),
    "tanh": nn.Tanh(),
    "gelu": nn.GELU(),
    "silu": nn.SiLU(),
}
ELEMENTWISE_LOSSES: dict[str, Callable[..., Tensor]] = {
    "mse": functional.mse_loss,
    "mae": functional.l1_loss,
    "huber": functional.huber_loss,
}


def by_member(workload: Workload, device: torch.device, read: Callable[[Any], object]) -> Tensor:
    """An option of each member's trial, [members, 1, ...]."""
    trials: list[Workload] = [*workload.trials] or [workload]
    values = [[read(trial)] for trial in trials for _ in range(trial.members)]
    return torch.tensor(values, dtype=torch.float32).to(device)


def dropout_factor(key: Any, step: Any, row: Any, width: Any, unit: Any, threshold: Any, scale_bits: Any) -> Any:
    """The bits of the float32 that scales a kept unit, or 0. All int32, so that a GPU can run it as one kernel."""
    return (dropout.draw(dropout.draw(key, step), row * width + unit) >= threshold) * scale_bits


class Networks(nn.Module):
    """Every member's parameters, as the rows of one tensor."""

    def __init__(self, workload: DenseWorkload, device: torch.device) -> None:
        super().__init__()
        self.workload, layers = workload, workload.layers
        self.flat = nn.Parameter(torch.zeros(workload.members, workload.size, device=device))
        self.sizes = [size for one in layers for size in (one.outputs * one.inputs, one.outputs * workload.bias)]
        of_each = partial(by_member, workload, device)
        self.l1, self.l2 = of_each(lambda trial: trial.settings.l1), of_each(lambda trial: trial.settings.l2)
        self.is_weight = torch.as_tensor(np.repeat([True, False] * len(layers), self.sizes), device=device)

        self.dropout_factor: Callable[..., Tensor] = dropout_factor
        keys = [dropout.layer_keys(trial) for trial in workload.trials or [workload]]
        self.keys = torch.as_tensor(np.concatenate(keys), device=device)[:, None]
        # Float32 holds a threshold exactly, as there are 2**24 draws.
        self.thresholds = of_each(lambda trial: [dropout.threshold(one.dropout) for one in trial.layers]).int()
        self.scale_bits = of_each(lambda trial: [1 / (1 - one.dropout) for one in trial.layers]).view(torch.int32)
        longest = max((max(workload.batch, one.outputs + 1) for one in layers if one.dropout), default=0)
        self.integers = torch.arange(longest, dtype=torch.int32, device=device)

    def forward(self, x: Tensor, step: Tensor | None = None, first_row: int = 0) -> Tensor:
        """[members, rows, inputs] to [members, rows, outputs]. Without a step there is no dropout."""
        parts = torch.split(self.flat, self.sizes, dim=1)
        autocast = self.workload.settings.precision == "bfloat16"
        x = x.mT  # With the rows last, a weight's gradient comes out in the weight's own layout and needs no copy.
        with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False) if autocast else nullcontext():
            for index, layer in enumerate(self.workload.layers):
                weight, bias = parts[2 * index].view(len(x), layer.outputs, layer.inputs), parts[2 * index + 1]
                x = torch.baddbmm(bias[..., None], weight, x) if self.workload.bias else weight @ x
                x = ACTIVATIONS[layer.activation](x)
                if layer.dropout and step is not None:
                    x = x * self._mask(index, step, self.integers[first_row : first_row + x.shape[2]])
        return x.mT.float()

    def _mask(self, layer: int, step: Tensor, rows: Tensor) -> Tensor:
        """[members, units, rows]."""
        width, integers = self.workload.layers[layer].outputs, self.integers
        key, threshold, scale = (one[..., layer, None] for one in (self.keys, self.thresholds, self.scale_bits))
        bits = self.dropout_factor(key, step, rows, integers[width], integers[:width, None], threshold, scale)
        return bits.view(torch.float32)

    def penalise(self, gradient: Tensor) -> None:
        """Add the gradient of `l1` and `l2`, which spare the biases."""
        settings = self.workload.settings
        if settings.l1 or settings.l2:
            weights = self.flat.detach() * self.is_weight
            if settings.l2:
                gradient.addcmul_(weights, self.l2)
            if settings.l1:
                gradient.addcmul_(weights.sign_(), self.l1)


def row_losses(workload: Workload, z: Tensor, y: Tensor) -> Tensor:
    """[members, rows], from outputs [members, rows, outputs]."""
    head, cross_entropy = workload.head, workload.cross_entropy
    if head == "softmax":
        if cross_entropy:
            return functional.cross_entropy(z.flatten(0, 1), y.flatten().long(), reduction="none").view_as(y)
        z, y = z.softmax(dim=2), (y[..., None] == torch.arange(z.shape[2], device=z.device)).float()
    elif head == "sigmoid":
        if cross_entropy:
            return functional.binary_cross_entropy_with_logits(z, y, reduction="none").mean(dim=2)
        z = z.sigmoid()
    settings = workload.settings
    if (power := settings.variance_power) is not None:
        return _deviance(z, y, power).mean(dim=2)
    if settings.loss == "quantile":
        return ((y - z).relu() * settings.quantile + (z - y).relu() * (1 - settings.quantile)).mean(dim=2)
    return ELEMENTWISE_LOSSES[settings.loss](z, y, reduction="none").mean(dim=2)


def _deviance(z: Tensor, y: Tensor, power: float) -> Tensor:
    """For a mean of exp(z)."""
    if power == 1:
        return 2 * (torch.xlogy(y, y) - y * z + z.exp() - y)
    if power == 2:
        return 2 * (z - y.log() + y * (-z).exp() - 1)
    of_mean, crossed, of_y = (z * (2 - power)).exp(), y * (z * (1 - power)).exp(), y ** (2 - power)
    return 2 * ((of_y - crossed) / (1 - power) + (of_mean - of_y) / (2 - power))
