"""Training problems for the tests, and a plain torch loop that says what they should give."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from fitd.encoding.base import Rows
from fitd.families.dense.network import DenseNetworks
from fitd.metrics.loss import combine
from fitd.specs.job import JobSpec
from fitd_workers.trainers.gradient import dropout
from fitd_workers.trainers.gradient.dense import DenseWorkload, initial_parameters
from fitd_workers.trainers.gradient.loop import train
from fitd_workers.trainers.gradient.workload import RowOrder
from tests.unwatched import Unwatched

ACTIVATIONS = {
    "relu": nn.ReLU(),
    "leaky_relu": nn.LeakyReLU(),
    "sigmoid": nn.Sigmoid(),
    "tanh": nn.Tanh(),
    "gelu": nn.GELU(),
    "silu": nn.SiLU(),
    "identity": nn.Identity(),
}
OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "adagrad": torch.optim.Adagrad,
    "rmsprop": torch.optim.RMSprop,
}
DISTANCES = {"mse": nn.MSELoss, "mae": nn.L1Loss, "huber": nn.HuberLoss}


def random_rows(count, inputs, head, outputs, *, weighted=False, density=1.0, zeros=0.0, seed=0):
    random = np.random.default_rng(seed)
    x = random.standard_normal((count, inputs), np.float32) * (random.random((count, inputs)) < density)
    signal = x @ np.random.default_rng(1).standard_normal((inputs, outputs)) / inputs**0.5
    signal += random.normal(0, 0.5, signal.shape)
    y = signal.argmax(axis=1).astype(np.int32) if head == "softmax" else signal > 0 if head == "sigmoid" else signal
    if head == "exp":
        y = np.exp(signal / 2) * (random.random(signal.shape) >= zeros)
    weight = random.uniform(0.2, 1.8, count).astype(np.float32) if weighted else None
    return Rows(x, y if head == "softmax" else y.astype(np.float32), weight)


@dataclass
class Case:
    spec: JobSpec
    head: str
    outputs: int
    rows: Rows
    validation: Rows | None = None

    def train(self, monitor=None, **options):
        """The result and the history."""
        monitor = monitor or Unwatched()
        return train(
            self.spec, self.head, self.outputs, self.rows, self.validation, monitor, **options
        ), monitor.history

    def with_spec(self, **fields):
        return replace(self, spec=self.spec.model_copy(update=fields))

    @property
    def workload(self):
        return DenseWorkload.of(self.spec, self.head, self.outputs, self.rows, self.validation)


def case(
    engine="kernel", head="values", outputs=1, rows=50, inputs=5, held_out=0, model=None, data=None, **hyperparameters
):
    settings = {"loss": "mse" if head == "values" else "cross_entropy", "epochs": 3, **hyperparameters}
    spec = JobSpec(dataset="d", target="y", engine=engine, model=model or {}, hyperparameters=settings)
    parts = [
        random_rows(count, inputs, head, outputs, seed=i, **data or {}) for i, count in enumerate((rows, held_out))
    ]
    return Case(spec, head, outputs, parts[0], parts[1] if held_out else None)


def flattened(layers):
    return np.concatenate([np.ravel(part) for layer in layers for part in (layer.weight, layer.bias)])


class Reference:
    """One member in float64, from the loop's starting weights, row order and dropout masks."""

    def __init__(self, case, member=0):
        self.case, self.member, self.workload, self.settings = case, member, case.workload, case.spec.hyperparameters
        self.linears = [nn.Linear(one.inputs, one.outputs, dtype=torch.float64) for one in self.workload.layers]
        self.load(self.workload.network(initial_parameters(self.workload, case.spec.model.init, None)[member]))
        self.trained = [part for one in self.linears for part in (one.weight, one.bias)[: 1 + self.workload.bias]]
        options = {name: getattr(self.settings, name) for name in self.settings.given & {"momentum", "nesterov"}}
        self.optimizer = OPTIMIZERS[self.settings.optimizer](
            self.trained, self.settings.learning_rate, weight_decay=self.settings.weight_decay, **options
        )

    def load(self, layers):
        for linear, layer in zip(self.linears, layers, strict=True):
            linear.weight.data[:], linear.bias.data[:] = torch.tensor(layer.weight), torch.tensor(layer.bias)

    def parameters(self):
        return torch.cat([part.data.flatten() for one in self.linears for part in one.parameters()]).numpy()

    def batches(self, epoch):
        order = RowOrder(self.workload)
        if order.shuffled:
            order.shuffle(epoch, self.member)
        return np.split(order.rows[self.member], range(self.workload.batch, len(self.case.rows), self.workload.batch))

    def differentiate(self, batch, step):
        """The batch's loss and the gradient."""
        rows, settings = self.case.rows, self.settings
        x, y = torch.tensor(rows.x[batch]).double(), torch.tensor(rows.y[batch]).double()
        keys = dropout.draw(dropout.layer_keys(self.workload)[self.member], step)
        for linear, layer, key in zip(self.linears, self.workload.layers, keys, strict=True):
            x = ACTIVATIONS[layer.activation](linear(x))
            draws = dropout.draw(key, np.arange(x.numel(), dtype=np.int32)).reshape(x.shape)
            x = x * torch.tensor(draws >= dropout.threshold(layer.dropout)) / (1 - layer.dropout)
        losses = self._row_losses(x, y)
        loss = (losses if rows.weight is None else losses * torch.tensor(rows.weight[batch])).mean()
        penalty = sum(
            settings.l1 * one.weight.abs().sum() + settings.l2 / 2 * one.weight.square().sum() for one in self.linears
        )
        self.optimizer.zero_grad()
        (loss + penalty).backward()
        if settings.clip_norm:
            nn.utils.clip_grad_norm_(self.trained, settings.clip_norm)
        parts = [part for one in self.linears for part in one.parameters()]
        used = [part.grad if any(part is one for one in self.trained) else torch.zeros_like(part) for part in parts]
        return loss.item(), torch.cat([part.flatten() for part in used]).numpy()

    def apply(self, gradients):
        """Update by another gradient than the one computed here."""
        for linear, layer in zip(self.linears, gradients, strict=True):
            linear.weight.grad[:], linear.bias.grad[:] = torch.tensor(layer.weight), torch.tensor(layer.bias)
        self.optimizer.step()

    def train(self):
        """Each epoch's loss."""
        losses = np.zeros(self.settings.epochs)
        for epoch in range(self.settings.epochs):
            for step, batch in enumerate(self.batches(epoch), epoch * self.workload.steps_per_epoch):
                losses[epoch] += self.differentiate(batch, step)[0] * len(batch) / len(self.case.rows)
                self.optimizer.step()
        return losses

    def _row_losses(self, z, y):
        head, loss = self.case.head, self.settings.loss
        if loss == "quantile":
            return ((y - z) * (self.settings.quantile - (y < z).double())).mean(dim=1)
        if head == "exp":  # Twice the log likelihood that is lost against a mean of y itself.
            power = self.settings.variance_power
            return 2 * (log_likelihood(y, y.clamp(min=1e-300), power) - log_likelihood(y, z.exp(), power)).mean(dim=1)
        if loss not in DISTANCES:
            if head == "softmax":
                return nn.CrossEntropyLoss(reduction="none")(z, y.long())
            return nn.BCEWithLogitsLoss(reduction="none")(z, y)[:, 0]
        if head == "softmax":
            z, y = z.softmax(dim=1), nn.functional.one_hot(y.long(), z.shape[1]).double()
        return DISTANCES[loss](reduction="none")(z.sigmoid() if head == "sigmoid" else z, y).mean(dim=1)


def log_likelihood(y, mean, power):
    """Tweedie's, but for the terms without the mean."""
    natural = mean.log() if power == 1 else mean ** (1 - power) / (1 - power)
    return y * natural - (mean.log() if power == 2 else mean ** (2 - power) / (2 - power))


def answer(networks, head, x):
    return combine(DenseNetworks(networks).outputs(x), head)
