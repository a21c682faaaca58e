"""`torch.optim`'s updates, at a rate that is a tensor.

Several optimizers read a tensor rate on the host, where a captured graph would freeze it. But every update is linear
in the rate. So the optimizer updates a tensor of zeros at the constant rate 1, and that delta is scaled here.
"""

import torch
from torch import Tensor

from fitd.columns import Array
from fitd_workers.trainers.gradient.engines.torch.networks import by_member
from fitd_workers.trainers.gradient.workload import Workload

MOMENTS = {
    "sgd": ["momentum_buffer"],
    "adam": ["exp_avg", "exp_avg_sq"],
    "adamw": ["exp_avg", "exp_avg_sq"],
    "adagrad": ["sum"],
    "rmsprop": ["square_avg"],
}
# On a GPU, fused Adam gives each 65,536 numbers of a tensor to one processor. It takes up to 36 tensors in one launch.
ADAM_PIECES, PIECE_MULTIPLE = 32, 512


class TensorRateOptimizer:
    """Its state exists from the start and is only ever changed in place."""

    def __init__(self, workload: Workload, parameters: Tensor) -> None:
        self._settings, self._parameters = workload.settings, parameters.detach()
        self._delta = torch.zeros_like(self._parameters)
        self._decay = by_member(workload, parameters.device, lambda trial: -trial.settings.weight_decay)
        in_pieces = workload.settings.optimizer in ("adam", "adamw") and not parameters.is_cpu
        self._piece = PIECE_MULTIPLE * -(-parameters.numel() // (PIECE_MULTIPLE * (ADAM_PIECES if in_pieces else 1)))
        self._deltas = self._pieces(self._delta)
        self._optimizer = self._make_optimizer()
        names = MOMENTS[workload.settings.optimizer][: workload.moments]
        self.moments = [torch.zeros_like(self._delta) for _ in names]
        # Adagrad reads its count on the host, but only for `lr_decay`, which is 0.
        counted_on = "cpu" if workload.settings.optimizer == "adagrad" else parameters.device
        self._counts = torch.zeros(len(self._deltas), device=counted_on)
        for delta, count, *moments in zip(self._deltas, self._counts, *map(self._pieces, self.moments), strict=True):
            self._optimizer.state[delta] = dict(zip(names, moments, strict=True), step=count)

    def restore(self, moments: list[Array], step: int) -> None:
        for index, moment in enumerate(self.moments):
            moment.copy_(torch.as_tensor(moments[index] if moments else 0))
        self._counts.fill_(step)

    def apply(self, gradient: Tensor, rate: Tensor) -> None:
        """The rate is each member's, [members, 1]."""
        decay, decoupled = self._settings.weight_decay, self._settings.optimizer == "adamw"
        if decay and decoupled:
            torch.mul(self._parameters, self._decay, out=self._delta)
        else:
            self._delta.zero_()
        if decay and not decoupled:
            gradient = gradient.addcmul(self._parameters, self._decay, value=-1)
        for delta, piece in zip(self._deltas, self._pieces(gradient), strict=True):
            delta.grad = piece
        self._optimizer.step()
        self._parameters.addcmul_(self._delta, rate)

    def _pieces(self, whole: Tensor) -> tuple[Tensor, ...]:
        return torch.split(whole.view(-1), self._piece)

    def _make_optimizer(self) -> torch.optim.Optimizer:
        """Without `foreach`, whose Nesterov update overwrites the gradient."""
        settings, delta, capturable = self._settings, self._deltas, not self._delta.is_cpu
        match settings.optimizer:
            case "sgd":
                return torch.optim.SGD(delta, 1.0, settings.momentum, nesterov=settings.nesterov, foreach=False)
            case "adam" | "adamw":
                return torch.optim.Adam(delta, 1.0, fused=True, capturable=capturable)
            case "adagrad":
                return torch.optim.Adagrad(delta, 1.0, foreach=False)
            case "rmsprop":
                return torch.optim.RMSprop(delta, 1.0, foreach=False, capturable=capturable)
