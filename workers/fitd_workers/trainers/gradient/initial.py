"""Starting weights, as `torch.nn.init` draws them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from fitd.columns import Array
from fitd.families.dense.network import Network
from fitd.specs.network import GivenInit, Init, NormalInit, UniformInit
from fitd_workers.trainers.gradient.problem import WEIGHTS, LayerShape, Problem


def initial_parameters(problem: Problem, init: Init | None, start: list[Network] | None) -> Array:
    """float32 [members, size]. `start` holds the networks of a continued model."""
    parameters = np.empty((problem.members, problem.size), np.float32)
    for member, flat in enumerate(parameters):
        random = problem.random(WEIGHTS, member)
        for index, layer in enumerate(problem.network(flat)):
            if start:
                trained = start[member % len(start)][index]
                layer.weight[:], layer.bias[:] = trained.weight, trained.bias
            elif isinstance(init, GivenInit):
                layer.weight[:], layer.bias[:] = init.layers[index].weight, init.layers[index].bias or 0
            else:
                layer.weight[:], layer.bias[:] = _drawn(init, problem.layers[index], random)
    return parameters


def _drawn(init: Init | None, layer: LayerShape, random: np.random.Generator) -> tuple[ArrayLike, ArrayLike]:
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
