"""Trained networks' answers for the rows that a job is scored on. A CPU can need longer for that than training took."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from fitd.columns import Array
from fitd.families.dense.network import Network, stacked
from fitd.metrics.loss import Head, combine
from fitd_workers.trainers.gradient.engine import Poll
from fitd_workers.trainers.gradient.engines.cuda.batched_trials import on_device_thread
from fitd_workers.trainers.gradient.engines.cuda.devices import using_gpu
from fitd_workers.trainers.gradient.engines.torch.engine import as_array
from fitd_workers.trainers.gradient.engines.torch.networks import ACTIVATIONS

PIECE_NUMBERS = 2**23  # in the widest layer of all networks


def answers_on(device: str, networks: list[Network], head: Head, blocks: Iterable[Array], poll: Poll) -> Array:
    """In float32 whatever the precision of training."""

    def work() -> Array:
        with using_gpu(device) as (gpu, _), np.errstate(all="ignore"):
            return _answers(gpu.device, networks, head, blocks, poll)

    return on_device_thread(work)


def _answers(device: torch.device, networks: list[Network], head: Head, blocks: Iterable[Array], poll: Poll) -> Array:
    def send(array: Array) -> Tensor:
        return torch.as_tensor(np.asarray(array, np.float32), device=device)

    layers = [(send(layer.weight[:, 0]), send(layer.bias[:, 0]), layer.activation) for layer in stacked(networks)]
    rows, answers = max(1, PIECE_NUMBERS // max(bias.numel() for _, bias, _ in layers)), []
    for block in blocks:
        for first in range(0, len(block), rows):
            poll()
            x = send(block[first : first + rows]).expand(len(networks), -1, -1)
            for weight, bias, activation in layers:
                x = ACTIVATIONS[activation](torch.baddbmm(bias, x, weight.mT))
            answers.append(combine(as_array(x), head))
    return np.concatenate(answers)
