"""torch as its best user writes it: a fused optimizer, the rows in one tensor, and no DataLoader."""

from collections.abc import Iterator
from functools import partial
from time import perf_counter

import numpy as np
import torch
from torch import nn

from benchmarks.training.shapes import MOMENTUM, WEIGHT_DECAY, Layers, Shape

ACTIVATIONS = {
    "relu": partial(nn.ReLU, inplace=True),
    "leaky_relu": partial(nn.LeakyReLU, inplace=True),
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "identity": nn.Identity,
}
OPTIMIZERS = {
    "sgd": partial(torch.optim.SGD, momentum=MOMENTUM, fused=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "adamw": partial(torch.optim.AdamW, weight_decay=WEIGHT_DECAY, fused=True),
    "adagrad": partial(torch.optim.Adagrad, fused=True),
    "rmsprop": partial(torch.optim.RMSprop, foreach=True),  # It has no fused form.
}


def network_of(shape: Shape, start: Layers) -> nn.Sequential:
    network = nn.Sequential()
    for weight, bias in start:
        if len(network):
            network.append(ACTIVATIONS[shape.activation]())
            if shape.dropout:
                network.append(nn.Dropout(shape.dropout))
        network.append(nn.Linear(*weight.shape[::-1]))
        network[-1].load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    return network


def epochs(shape: Shape, x: np.ndarray, y: np.ndarray, start: Layers) -> Iterator[tuple[float, float]]:
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    network = network_of(shape, start)
    optimizer = OPTIMIZERS[shape.optimizer](network.parameters(), shape.learning_rate)
    criterion = nn.functional.mse_loss if shape.is_regression else nn.functional.cross_entropy
    inputs, targets = torch.tensor(x), torch.tensor(y)

    def shuffled() -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for rows in torch.randperm(shape.rows).split(shape.batch):
            yield inputs.index_select(0, rows), targets.index_select(0, rows)

    while True:
        began, total = perf_counter(), 0.0
        for some_inputs, some_targets in shuffled() if shape.is_shuffled else [(inputs, targets)]:
            optimizer.zero_grad()
            loss = criterion(network(some_inputs), some_targets)
            loss.backward()
            optimizer.step()
            total += loss.item()
        yield perf_counter() - began, total * shape.batch / shape.rows
