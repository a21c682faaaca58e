"""Which kinds of step give what eager ones do, and gain time, with this GPU, driver and release of torch."""

import logging
import math
from contextlib import closing
from itertools import cycle
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Rows
from fitd.metrics.loss import Head
from fitd.specs.job import JobSpec
from fitd_workers.trainers.gradient.dense import DenseWorkload, initial_parameters
from fitd_workers.trainers.gradient.engines.cuda.engine import GpuEngine, step_of
from fitd_workers.trainers.gradient.engines.cuda.runtime import Gpu
from fitd_workers.trainers.gradient.state import State
from fitd_workers.trainers.gradient.workload import RowOrder

log = logging.getLogger("fitd.worker")

_ROWS, _BATCH, _EPOCHS = 20, 8, 2  # The last batch is short.
_LAYERS = [{"units": 20, "activation": "tanh", "dropout": 0.25}, {"units": 8, "activation": "gelu"}]
_RECIPES: list[tuple[Head, int, dict[str, Any]]] = [
    ("values", 3, {"optimizer": "sgd", "momentum": 0.9, "nesterov": True, "clip_norm": 0.5}),
    ("softmax", 18, {"optimizer": "adam", "loss": "cross_entropy", "l2": 0.01}),
    ("sigmoid", 1, {"optimizer": "adamw", "loss": "cross_entropy", "weight_decay": 0.1}),
    ("values", 3, {"optimizer": "adagrad", "loss": "huber", "weight_decay": 0.1}),
    ("values", 3, {"optimizer": "rmsprop", "l1": 0.01}),
]
_FUSES_FROM = (7, 5)  # the oldest compute capability that the kernels are known to compile for
_TIMED = [(256, 128), (512, 256), (1024, 512)]  # the units of two hidden layers and the batch, from small to large
_TIMED_STEPS = 16


class Trust(NamedTuple):
    captures: bool  # whether torch's steps are replayed as graphs
    fused_flop: int = 0  # the largest step that is fused; 0 if none is


def check(gpu: Gpu) -> Trust:
    workloads = [_workload(*recipe, _LAYERS, members=2, rows=_ROWS, batch=_BATCH) for recipe in _RECIPES]
    eager = [(one, _train(GpuEngine(one, lambda: None, gpu, captures=False))) for one in workloads]
    try:
        for workload, expected in eager:
            _compare(GpuEngine(workload, lambda: None, gpu, captures=True), expected)
    except RuntimeError as error:
        log.warning("Steps on %s run eagerly, since capturing them failed: %s", gpu.device, error)
        return Trust(captures=False)
    log.info("Steps on %s are replayed as graphs, which agree with eager ones", gpu.device)
    try:
        flop = _check_fused(gpu, eager)
    except Exception as error:  # Triton has many ways to say that it, a C compiler or a header is missing.
        log.warning("Steps on %s are not fused, so small networks train more slowly: %r", gpu.device, error)
        return Trust(captures=True)
    log.info("Steps on %s are fused up to %.1f GFLOP, which agrees with torch and is faster", gpu.device, flop / 1e9)
    return Trust(captures=True, fused_flop=flop)


def _check_fused(gpu: Gpu, eager: list[tuple[DenseWorkload, Array]]) -> int:
    """The operations of the largest step that gains. Every kernel is compiled here, so that no job waits for one."""
    if gpu.capability < _FUSES_FROM:
        raise RuntimeError("the GPU is too old")
    from fitd_workers.trainers.gradient.engines.cuda.fused.engine import FusedEngine
    from fitd_workers.trainers.gradient.engines.cuda.fused.step import TILES

    for (workload, expected), tile in zip(eager, cycle(TILES)):
        _compare(FusedEngine(workload, lambda: None, gpu, tile), expected)
    flop = 0
    for units, batch in _TIMED:
        layers = [{"units": units}] * 2
        workload = _workload("values", 1, {}, layers, members=1, rows=_TIMED_STEPS * batch, batch=batch)
        fused = _epoch_seconds(FusedEngine(workload, lambda: None, gpu))
        if fused >= _epoch_seconds(GpuEngine(workload, lambda: None, gpu, captures=True)):
            break
        flop = 2 * step_of(workload).flop
    if not flop:
        raise RuntimeError("torch's own steps are faster")
    return flop


def _workload(
    head: Head, outputs: int, settings: dict[str, Any], layers: list[Any], *, members: int, rows: int, batch: int
) -> DenseWorkload:
    random = np.random.default_rng(0)
    x, y = random.standard_normal((rows, 5), np.float32), random.random((rows, outputs), np.float32)
    model, settings = {"layers": layers, "ensemble": members}, {"batch_size": batch, **settings}
    spec = JobSpec.model_validate({"dataset": "check", "target": "y", "model": model, "hyperparameters": settings})
    return DenseWorkload.of(spec, head, outputs, Rows(x, y.argmax(axis=1).astype(np.int32) if head == "softmax" else y))


def _compare(engine: GpuEngine, expected: Array) -> None:
    optimizer = engine.workload.settings.optimizer
    if not np.allclose(_train(engine), expected, rtol=1e-4, atol=1e-4):
        raise RuntimeError(f"those of {optimizer} differ from eager ones")


def _start(engine: GpuEngine) -> None:
    engine.restore(State(initial_parameters(engine.workload, None, None), np.zeros(engine.workload.members)))


def _train(engine: GpuEngine) -> Array:
    """The parameters and losses after a few steps, each with a rate of its own."""
    workload, order = engine.workload, RowOrder(engine.workload)
    schedule = np.geomspace(0.03, 0.003, workload.steps_per_epoch * _EPOCHS).reshape(_EPOCHS, -1)
    with closing(engine):
        _start(engine)
        for epoch, rates in enumerate(schedule):
            for member in range(workload.members):
                order.shuffle(epoch, member)
            engine.reorder(order.rows)
            engine.run(epoch * workload.steps_per_epoch, rates)
        return np.append(engine.parameters(), engine.losses())


def _epoch_seconds(engine: GpuEngine) -> float:
    """The best of a few."""
    best = math.inf
    with closing(engine):
        _start(engine)
        engine.reorder(RowOrder(engine.workload).rows)
        for epoch in range(5):
            began = perf_counter()
            engine.run(epoch * _TIMED_STEPS, np.full(_TIMED_STEPS, 1e-3))
            engine.losses()
            best = min(best, perf_counter() - began)
    return best
