"""The update rules, with the constants of `torch.optim`."""

import math
from typing import Any

from fitd_workers.trainers.gradient.engines.cpu.compiling import inlined
from fitd_workers.trainers.gradient.engines.cpu.functions import sign
from fitd_workers.trainers.gradient.engines.cpu.memory import load, store
from fitd_workers.trainers.gradient.engines.cpu.records import ADAGRAD, ADAM, ADAMW, RMSPROP, SGD
from fitd_workers.trainers.gradient.engines.cpu.vectors import LANES, floats, sqrt

BETA_1, BETA_2, ALPHA = 0.9, 0.999, 0.99
EPSILON, ADAGRAD_EPSILON = 1e-8, 1e-10
UNBIASED_AFTER = 25_000  # steps, by when BETA_2's power is far below float32's resolution

Rule = tuple[float, float, float, float]


@inlined
def rule_of(plan: Any, rate: float, step: int) -> Rule:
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
def update(plan: Any, rule: Rule, parameters: int, gradient: int, count: int) -> None:
    size, epsilon, decay, shrink = floats(rule[0]), floats(rule[1]), floats(rule[2]), floats(rule[3])
    kind, momentum, nesterov, apart = plan.optimizer, plan.momentum, plan.nesterov, plan.size
    for offset in range(0, count, LANES):
        at = parameters + offset
        value = load(at)
        change = load(gradient + offset) + decay * value
        if kind == SGD:
            if momentum:
                velocity = load(at + apart) * momentum + change
                store(at + apart, velocity)
                change = change + velocity * momentum if nesterov else velocity
        else:
            if kind == ADAGRAD:
                squares = load(at + apart) + change * change
                store(at + apart, squares)
            elif kind == RMSPROP:
                squares = load(at + apart) * ALPHA + change * change * (1 - ALPHA)
                store(at + apart, squares)
            else:
                squares = load(at + 2 * apart) * BETA_2 + change * change * (1 - BETA_2)
                change = load(at + apart) * BETA_1 + change * (1 - BETA_1)
                store(at + apart, change)
                store(at + 2 * apart, squares)
            change = change / (sqrt(squares) + epsilon)
        store(at, value * shrink - size * change)
