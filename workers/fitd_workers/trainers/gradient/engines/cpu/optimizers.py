"""The update rules, with the constants of `torch.optim`."""

import math
from typing import Any

from fitd_workers.trainers.gradient.engines.cpu.activations import sign
from fitd_workers.trainers.gradient.engines.cpu.compiling import inlined
from fitd_workers.trainers.gradient.engines.cpu.memory import load, store
from fitd_workers.trainers.gradient.engines.cpu.records import ADAGRAD, ADAM, ADAMW, RMSPROP, SGD
from fitd_workers.trainers.gradient.engines.cpu.vectors import LANES, floats, sqrt

BETA_1, BETA_2, ALPHA = 0.9, 0.999, 0.99
EPSILON, ADAGRAD_EPSILON = 1e-8, 1e-10
UNBIASED_AFTER = 25_000  # steps, by when BETA_2's power is far below float32's resolution

UpdateScalars = tuple[float, float, float, float]


@inlined
def update_scalars(plan: Any, rate: float, step: int) -> UpdateScalars:
    """For the update that follows `step` others: its size, its epsilon, and weight decay in both its forms."""
    size, epsilon = rate, ADAGRAD_EPSILON if plan.optimizer == ADAGRAD else EPSILON
    if (plan.optimizer == ADAM or plan.optimizer == ADAMW) and step < UNBIASED_AFTER:
        root = math.sqrt(1 - BETA_2 ** (step + 1))
        size, epsilon = rate * root / (1 - BETA_1 ** (step + 1)), epsilon * root
    if plan.optimizer == ADAMW:
        return size, epsilon, 0.0, 1 - rate * plan.weight_decay
    return size, epsilon, plan.weight_decay, 1.0


@inlined
def penalise(plan: Any, weights: int, gradient: int, count: int) -> None:
    l1, l2 = plan.l1, plan.l2
    if l1 or l2:
        for at in range(0, count, LANES):
            weight = load(weights + at)
            store(gradient + at, load(gradient + at) + sign(weight) * l1 + weight * l2)


@inlined
def update(plan: Any, scalars: UpdateScalars, parameters: int, gradient: int, count: int) -> None:
    """Prefetching the moments gains nothing here."""
    size, epsilon, decay, shrink = floats(scalars[0]), floats(scalars[1]), floats(scalars[2]), floats(scalars[3])
    kind, momentum, nesterov, moment_stride = plan.optimizer, plan.momentum, plan.nesterov, plan.size
    for offset in range(0, count, LANES):
        at = parameters + offset
        value = load(at)
        change = load(gradient + offset) + decay * value
        if kind == SGD:
            if momentum:
                velocity = load(at + moment_stride) * momentum + change
                store(at + moment_stride, velocity)
                change = change + velocity * momentum if nesterov else velocity
        else:
            if kind == ADAGRAD:
                squares = load(at + moment_stride) + change * change
                store(at + moment_stride, squares)
            elif kind == RMSPROP:
                squares = load(at + moment_stride) * ALPHA + change * change * (1 - ALPHA)
                store(at + moment_stride, squares)
            else:
                squares = load(at + 2 * moment_stride) * BETA_2 + change * change * (1 - BETA_2)
                change = load(at + moment_stride) * BETA_1 + change * (1 - BETA_1)
                store(at + moment_stride, change)
                store(at + 2 * moment_stride, squares)
            change = change / (sqrt(squares) + epsilon)
        store(at, value * shrink - size * change)
