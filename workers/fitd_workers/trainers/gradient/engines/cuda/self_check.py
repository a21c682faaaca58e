"""Whether captured steps give what eager ones do, with this GPU, driver and release of torch."""

import logging
from contextlib import closing
from typing import Any

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd.metrics.loss import Head
from fitd.specs.job import JobSpec
from fitd_workers.trainers.gradient.dense import DenseWorkload, initial_parameters
from fitd_workers.trainers.gradient.engines.cuda.engine import GpuEngine
from fitd_workers.trainers.gradient.engines.cuda.runtime import Gpu
from fitd_workers.trainers.gradient.state import State
from fitd_workers.trainers.gradient.workload import RowOrder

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
        workload, optimizer = _workload(head, settings), settings["optimizer"]
        eager = _train(workload, gpu, captures=False)
        try:
            captured = _train(workload, gpu, captures=True)
        except RuntimeError as error:
            log.warning("Steps on %s run eagerly, since capturing %s failed: %s", gpu.device, optimizer, error)
            return False
        if not np.allclose(captured, eager, rtol=1e-4, atol=1e-5):
            log.warning("Steps on %s run eagerly, since captured ones of %s differ", gpu.device, optimizer)
            return False
    log.info("Steps on %s are replayed as graphs, which agree with eager ones", gpu.device)
    return True


def _workload(head: Head, settings: dict[str, Any]) -> DenseWorkload:
    random = np.random.default_rng(0)
    x, y = random.standard_normal((_ROWS, 5), np.float32), random.random((_ROWS, _OUTPUTS), np.float32)
    spec = {"dataset": "check", "target": "y", "model": _MODEL, "hyperparameters": {"batch_size": _BATCH, **settings}}
    rows = Rows(x, y.argmax(axis=1).astype(np.int32) if head == "softmax" else y)
    return DenseWorkload.of(JobSpec.model_validate(spec), head, _OUTPUTS, rows)


def _train(workload: DenseWorkload, gpu: Gpu, *, captures: bool) -> Array:
    """The parameters and losses after a few steps, each with a rate of its own."""
    order = RowOrder(workload)
    schedule = np.geomspace(0.03, 0.003, workload.steps_per_epoch * _EPOCHS).reshape(_EPOCHS, -1)
    with closing(GpuEngine(workload, lambda: None, gpu, captures=captures)) as engine:
        engine.restore(State(initial_parameters(workload, None, None), np.zeros(workload.members)))
        for epoch, rates in enumerate(schedule):
            for member in range(workload.members):
                order.shuffle(epoch, member)
            engine.reorder(order.rows)
            engine.run(epoch * workload.steps_per_epoch, rates)
        return np.append(engine.parameters(), engine.losses())
