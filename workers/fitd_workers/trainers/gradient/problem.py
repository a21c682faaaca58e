"""What is to be trained, in the form that the loop and both engines share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fitd.columns import Array
from fitd.encoding.rows import Rows
from fitd.families.dense.network import Head, Layer, Network
from fitd.specs.hyperparameters import Hyperparameters
from fitd.specs.job import JobSpec
from fitd.specs.network import Activation


@dataclass(frozen=True)
class LayerShape:
    inputs: int
    outputs: int
    activation: Activation
    dropout: float


@dataclass(frozen=True)
class Problem:
    layers: list[LayerShape]
    bias: bool
    members: int  # networks in the ensemble
    head: Head
    settings: Hyperparameters
    rows: Rows
    batch: int  # rows in every step but an epoch's last
    seed: int
    trials: Sequence["Problem"] = ()  # those whose networks are its members, if it is made of several

    @classmethod
    def of(cls, spec: JobSpec, head: Head, outputs: int, rows: Rows) -> Self:
        model, settings = spec.model, spec.hyperparameters
        layers, inputs = [], rows.x.shape[1]
        for hidden in model.layers:
            layers.append(LayerShape(inputs, hidden.units, hidden.activation, hidden.dropout))
            inputs = hidden.units
        layers.append(LayerShape(inputs, outputs, model.output_activation, 0.0))
        batch = len(rows) if settings.batch_size == "full" else min(settings.batch_size, len(rows))
        return cls(layers, model.bias, model.ensemble, head, settings, rows, batch, spec.seed)

    @staticmethod
    def joint(trials: Sequence["Problem"]) -> "Problem":
        """Of one shape. Where their options differ it shows the largest, and so whether any of them uses it."""
        first = trials[0]
        layers = [
            max(alike, key=lambda one: one.dropout) for alike in zip(*(one.layers for one in trials), strict=True)
        ]
        largest = {name: max(getattr(one.settings, name) for one in trials) for name in ("weight_decay", "l1", "l2")}
        settings = first.settings.model_copy(update=largest)
        return replace(first, layers=layers, members=first.members * len(trials), settings=settings, trials=trials)

    @cached_property
    def size(self) -> int:
        """The parameters of one network."""
        return sum((layer.inputs + self.bias) * layer.outputs for layer in self.layers)

    @cached_property
    def steps_per_epoch(self) -> int:
        return -(-len(self.rows) // self.batch)

    @cached_property
    def total_steps(self) -> int:
        planned = self.settings.epochs * self.steps_per_epoch
        return min(planned, self.settings.max_steps or planned)

    @cached_property
    def moments(self) -> int:
        """How many running values the optimizer keeps for each parameter."""
        by_optimizer = {"sgd": int(self.settings.momentum > 0), "adam": 2, "adamw": 2, "adagrad": 1, "rmsprop": 1}
        return by_optimizer[self.settings.optimizer]

    @cached_property
    def averaged(self) -> bool:
        """Whether validation and the result use a running average of the parameters."""
        return self.settings.average > 0

    @property
    def cross_entropy(self) -> bool:
        return self.settings.loss in ("cross_entropy", "nll")

    def random(self, *purpose: int) -> np.random.Generator:
        """A stream that depends on the seed and the purpose alone."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=purpose))

    def network(self, flat: Array) -> Network:
        """Views of one network's `size` numbers, which hold each layer's weight and then its bias."""
        network, at = [], 0
        for layer in self.layers:
            end = at + layer.outputs * layer.inputs
            weight = flat[at:end].reshape(layer.outputs, layer.inputs)
            bias = flat[end : end + layer.outputs] if self.bias else np.zeros(layer.outputs, flat.dtype)
            network.append(Layer(weight, bias, layer.activation))
            at = end + self.bias * layer.outputs
        return network


# The purposes of random streams.
WEIGHTS, ORDER, DROPOUT = range(3)
