"""Dense networks as a workload: their shapes, their flat parameters and their initial weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd.families.dense.network import Layer, Network
from fitd.metrics.loss import Head
from fitd.specs.job import JobSpec
from fitd.specs.network import Activation, GivenInit, Init, NormalInit, UniformInit
from fitd_workers.trainers.gradient.workload import WEIGHTS, Workload


@dataclass(frozen=True)
class LayerShape:
    inputs: int
    outputs: int
    activation: Activation
    dropout: float


@dataclass(frozen=True)
class DenseWorkload(Workload):
    layers: list[LayerShape]
    bias: bool

    @classmethod
    def of(cls, spec: JobSpec, head: Head, outputs: int, rows: Rows, validation: Rows | None = None) -> Self:
        model, settings = spec.model, spec.hyperparameters
        layers, inputs = [], rows.x.shape[1]
        for hidden in model.layers:
            layers.append(LayerShape(inputs, hidden.units, hidden.activation, hidden.dropout))
            inputs = hidden.units
        layers.append(LayerShape(inputs, outputs, model.output_activation, 0.0))
        batch = len(rows) if settings.batch_size == "full" else min(settings.batch_size, len(rows))
        return cls(model.ensemble, head, settings, rows, validation or None, batch, spec.seed, layers, model.bias)

    @staticmethod
    def joint(trials: Sequence["DenseWorkload"]) -> "DenseWorkload":
        """Trials of one shape as one ensemble. An option has its largest value, to show whether any trial uses it."""
        first = trials[0]
        by_depth = zip(*(one.layers for one in trials), strict=True)
        layers = [max(alike, key=lambda one: one.dropout) for alike in by_depth]
        largest = {name: max(getattr(one.settings, name) for one in trials) for name in ("weight_decay", "l1", "l2")}
        settings = first.settings.model_copy(update=largest)
        return replace(first, layers=layers, members=first.members * len(trials), settings=settings, trials=trials)

    @cached_property
    def size(self) -> int:
        return sum((layer.inputs + self.bias) * layer.outputs for layer in self.layers)

    @property
    def work_per_row(self) -> int:
        return self.members * self.size

    @property
    def numbers_per_row(self) -> int:
        return max(self.layers[0].inputs, self.members * max(layer.outputs for layer in self.layers))

    def by_layer(self, flat: Array) -> list[tuple[Array, Array]]:
        return [(layer.weight, layer.bias) for layer in self.network(flat)]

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


def initial_parameters(workload: DenseWorkload, init: Init | None, start: list[Network] | None) -> Array:
    """float32 [members, size]. `start` holds the networks of a continued model."""
    parameters = np.empty((workload.members, workload.size), np.float32)
    for member, flat in enumerate(parameters):
        random = workload.random(WEIGHTS, member)
        for index, layer in enumerate(workload.network(flat)):
            if start:
                trained = start[member % len(start)][index]
                layer.weight[:], layer.bias[:] = trained.weight, trained.bias
            elif isinstance(init, GivenInit):
                layer.weight[:], layer.bias[:] = init.layers[index].weight, init.layers[index].bias or 0
            else:
                layer.weight[:], layer.bias[:] = _drawn(init, workload.layers[index], random)
    return parameters


def _drawn(init: Init | None, layer: LayerShape, random: np.random.Generator) -> tuple[ArrayLike, ArrayLike]:
    """A weight and a bias, as `torch.nn.init` draws them."""
    shape, fan_in = (layer.outputs, layer.inputs), max(layer.inputs, 1)

    def within(bound: float, size: tuple[int, ...] = shape) -> Array:
        return (random.random(size, np.float32) * 2 - 1) * bound

    def normal(std: float, size: tuple[int, ...] = shape) -> Array:
        return random.standard_normal(size, np.float32) * std

    match init:
        case None:
            return within(fan_in**-0.5), within(fan_in**-0.5, shape[:1])
        case "zeros":
            return 0, 0
        case "uniform":
            return _drawn(UniformInit(type="uniform"), layer, random)
        case "normal":
            return _drawn(NormalInit(type="normal"), layer, random)
        case UniformInit(low=low, high=high):
            middle, reach = (low + high) / 2, (high - low) / 2
            return middle + within(reach), middle + within(reach, shape[:1])
        case NormalInit(std=std):
            return normal(std), normal(std, shape[:1])
        case "xavier_uniform":
            return within(math.sqrt(6 / (fan_in + layer.outputs))), 0
        case "kaiming_uniform":
            return within(math.sqrt(6 / fan_in)), 0
        case "kaiming_normal":
            return normal(math.sqrt(2 / fan_in)), 0
    raise ValueError("A continued model's weights must be passed as `start`.")
