"""Whether captured steps give what eager ones do, with this GPU, driver and release of torch."""

import logging
from contextlib import closing
from typing import Any

import numpy as np

from fitd.columns import Array
from fitd.encoding.rows import Rows
from fitd.families.dense.network import Head
from fitd.specs.job import JobSpec
from fitd_workers.trainers.gradient.engines.cuda.cuda import Gpu
from fitd_workers.trainers.gradient.engines.cuda.engine import GpuEngine
from fitd_workers.trainers.gradient.initial import initial_parameters
from fitd_workers.trainers.gradient.order import RowOrder
from fitd_workers.trainers.gradient.problem import Problem
from fitd_workers.trainers.gradient.state import State

log = logging.getLogger("fitd.worker")

_ROWS, _BATCH, _OUTPUTS, _EPOCHS = 20, 8, 3, 2  # The last batch is short.
_MODEL = {"layers": [{"units": 16, "activation": "tanh", "dropout": 0.25}], "ensemble": 2}
_RECIPES: list[tuple[Head, dict[str, Any]]] = [
    ("values", {"optimizer": "sgd", "momentum": 0.9, "nesterov": True, "clip_norm": 0.5}),
    ("softmax", {"optimizer": "adam", "loss": "cross_entropy", "l2": 0.01}),
    ("sigmoid", {"optimizer": "adamw", "loss": "cross_entropy", "weight_decay": 0.1}),
    ("values", {"optimizer": "adagrad", "loss": "huber", "weight_decay": 0.1}),
    ("values", {"optimizer": "rmsprop", "l1": 0.01}),
]


def capture_agrees(gpu: Gpu) -> bool:
    for head, settings in _RECIPES:
        problem, optimizer = _problem(head, settings), settings["optimizer"]
        eager = _descend(problem, gpu, captures=False)
        try:
            captured = _descend(problem, gpu, captures=True)
        except RuntimeError as error:
            log.warning("Steps on %s run eagerly, since capturing %s failed: %s", gpu.device, optimizer, error)
            return False
        if not np.allclose(captured, eager, rtol=1e-4, atol=1e-5):
            log.warning("Steps on %s run eagerly, since captured ones of %s differ", gpu.device, optimizer)
            return False
    log.info("Steps on %s are replayed as graphs, which agree with eager ones", gpu.device)
    return True


def _problem(head: Head, settings: dict[str, Any]) -> Problem:
    random = np.random.default_rng(0)
    x, y = random.standard_normal((_ROWS, 5), np.float32), random.random((_ROWS, _OUTPUTS), np.float32)
    spec = {"dataset": "check", "target": "y", "model": _MODEL, "hyperparameters": {"batch_size": _BATCH, **settings}}
    rows = Rows(x, y.argmax(axis=1).astype(np.int32) if head == "softmax" else y)
    return Problem.of(JobSpec.model_validate(spec), head, _OUTPUTS, rows)


def _descend(problem: Problem, gpu: Gpu, *, captures: bool) -> Array:
    """The parameters and losses after a few steps, each with a rate of its own."""
    losses, order = np.zeros(problem.members), RowOrder(problem)
    with closing(GpuEngine(problem, lambda: None, gpu, None, captures=captures)) as engine:
        engine.restore(State(initial_parameters(problem, None, None), losses))
        for epoch, rates in enumerate(
            np.geomspace(0.03, 0.003, problem.steps_per_epoch * _EPOCHS).reshape(_EPOCHS, -1)
        ):
            for member in range(problem.members):
                order.shuffle(epoch, member)
            engine.reorder(order.rows)
            engine.run(epoch * problem.steps_per_epoch, rates, losses, 1)
            engine.collect(losses)
        return np.append(engine.parameters(), losses)
