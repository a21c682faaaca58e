"""Trained networks' answers for the rows that a job is scored on. A CPU can need longer for that than training took."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fitd.columns import Array
from fitd.families.dense.network import Network, stacked
from fitd.metrics.loss import Head, combine
from fitd_workers.trainers.gradient.engine import Poll
from fitd_workers.trainers.gradient.engines.cuda.batched_trials import on_device_thread
from fitd_workers.trainers.gradient.engines.cuda.devices import uploaded, using_gpu
from fitd_workers.trainers.gradient.engines.cuda.runtime import Gpu
from fitd_workers.trainers.gradient.engines.torch.engine import as_array
from fitd_workers.trainers.gradient.engines.torch.networks import ACTIVATIONS

PIECE_NUMBERS = 2**23  # in the widest layer of all networks
UNREAD_PIECES = 16


def answers_on(device: str, networks: list[Network], head: Head, blocks: Iterable[Array], poll: Poll) -> Array:
    """In float32 whatever the precision of training."""

    def work() -> Array:
        with using_gpu(device) as (gpu, _), np.errstate(all="ignore"):
            return _answers(gpu, networks, head, blocks, poll)

    return on_device_thread(work)


def _answers(gpu: Gpu, networks: list[Network], head: Head, blocks: Iterable[Array], poll: Poll) -> Array:
    send = partial(torch.as_tensor, dtype=torch.float32, device=gpu.device)
    layers = [(send(layer.weight[:, 0]), send(layer.bias[:, 0]), layer.activation) for layer in stacked(networks)]
    rows = max(1, PIECE_NUMBERS // max(bias.numel() for _, bias, _ in layers))
    answers, unread = list[Array](), list[Tensor]()

    def read() -> None:
        """Seldom, since the host has to wait for it."""
        outputs = torch.cat(unread, dim=1)
        if head == "softmax":  # Its exponentials would take the host longer than the GPU took for all the rest.
            answers.append(as_array(outputs.double().softmax(dim=2).mean(dim=0)))
        else:
            answers.append(combine(as_array(outputs), head))
        unread.clear()

    for piece in (block[first : first + rows] for block in blocks for first in range(0, len(block), rows)):
        poll()
        if len(unread) == UNREAD_PIECES or sum(one.numel() for one in unread) >= PIECE_NUMBERS:
            read()
        x = uploaded(gpu, piece).expand(len(networks), -1, -1)
        for weight, bias, activation in layers:
            x = ACTIVATIONS[activation](torch.baddbmm(bias, x, weight.mT))
        unread.append(x)
    read()
    return answers[0] if len(answers) == 1 else np.concatenate(answers)
