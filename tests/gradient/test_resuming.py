"""Neither a checkpoint, nor slices, nor threads change a bit of the result."""

import itertools
import threading
import tracemalloc

import numpy as np
import pytest

from fitd_workers.trainers.gradient import loop
from fitd_workers.trainers.gradient.engine import SliceTuner
from fitd_workers.trainers.gradient.engines.cpu import engine as kernel
from fitd_workers.trainers.gradient.state import State
from tests.gradient.cases import case, flattened
from tests.unwatched import Unwatched

LAYERS = [{"units": 70, "activation": "gelu", "dropout": 0.2}, {"units": 3, "activation": "tanh"}, {"units": 33}]
RECIPES = {
    "adamw": {"optimizer": "adamw", "schedule": {"type": "one_cycle"}, "early_stopping": {"patience": 1}},
    "clipped": {"optimizer": "sgd", "momentum": 0.9, "clip_norm": 0.1, "l1": 0.01, "trace_steps": 2},
    "chunked": {"optimizer": "rmsprop", "batch_size": 290, "schedule": {"type": "plateau", "patience": 0}},
    "ensemble": {"optimizer": "adagrad", "model": {"layers": LAYERS, "ensemble": 3}},
    "averaged": {"average": 0.9, "early_stopping": {"patience": 2}, "clip_norm": 1},
    "averaged sgd": {"average": 0.9, "optimizer": "sgd"},
    "sparse": {"inputs": 200, "data": {"density": 0.05}},
    "per sample": {"head": "values", "outputs": 1, "model": {}, "optimizer": "sgd", "batch_size": 1, "rows": 20},
}
WIDE = [{"units": 384, "dropout": 0.2}, {"units": 400, "activation": "tanh"}, {"units": 20}, {"units": 128}]
WAYS_OF_SHARING = {
    "columns": {"model": {"layers": WIDE}, "batch_size": 50, "l2": 0.1},
    "pipeline": {"model": {"layers": WIDE}, "batch_size": 3, "rows": 20, "outputs": 130},
    "columns in chunks": {"model": {"layers": WIDE}, "batch_size": 290, "clip_norm": 0.1},
    "sparse columns": {"model": {"layers": WIDE[:1]}, "inputs": 200, "data": {"density": 0.05}},
    "shards": {"rows": 2700, "batch_size": 2500, "l1": 0.01, "data": {"weighted": True}},
    "clipped shards": {"model": {"layers": LAYERS, "ensemble": 3}, "batch_size": 256, "clip_norm": 0.1},
}


def recipe(engine, name):
    usual = {"head": "softmax", "outputs": 3, "rows": 300, "inputs": 20, "model": {"layers": LAYERS}}
    return case(engine, held_out=90, learning_rate=0.03, **usual | (RECIPES | WAYS_OF_SHARING)[name])


def outcome(fit, history):
    points = [point.model_dump(exclude={"seconds"}) for point in history]
    weights = [flattened(one).tobytes() for one in fit.networks]
    return weights, fit.stopped_by, fit.best_epoch, fit.trace, points


def force_slices(monkeypatch, steps, threads):
    steps, threads = itertools.cycle(steps), itertools.cycle(threads)
    monkeypatch.setattr(SliceTuner, "next", lambda self, left: (min(left, next(steps)), next(threads)))
    monkeypatch.setattr(SliceTuner, "threads", lambda self: next(threads))


class Checkpointing(Unwatched):
    def __init__(self):
        super().__init__()
        self.checkpoints, self.polls = [], 0

    def poll(self, snapshot=None):
        self.polls += 1
        if snapshot:
            self.checkpoints.append((snapshot(), len(self.history)))


@pytest.mark.parametrize(("engine", "name"), [*itertools.product(["kernel", "torch"], RECIPES), ("kernel", "shards")])
def test_a_resumed_run_equals_an_unbroken_one(monkeypatch, engine, name):
    one, monitor = recipe(engine, name), Checkpointing()
    expected = outcome(*one.train())
    force_slices(monkeypatch, [1, 2], [1])
    assert outcome(*one.train(monitor)) == expected
    monkeypatch.undo()
    for checkpoint, reported in monitor.checkpoints[:: -(-len(monitor.checkpoints) // 5)]:
        fit, history = one.train(resume=checkpoint)
        assert outcome(fit, monitor.history[:reported] + history) == expected


@pytest.mark.parametrize("name", RECIPES | WAYS_OF_SHARING)
def test_threads_change_nothing(monkeypatch, name):
    one, threads_before = recipe("kernel", name), threading.active_count()
    expected = outcome(*one.train())
    monkeypatch.setattr(kernel, "THREAD_PRODUCTS", 1)
    monkeypatch.setattr(kernel, "CALL_PRODUCTS", 1)
    force_slices(monkeypatch, [1, 3, 2], [2, 3, 1, 7, 2])
    assert outcome(*one.train()) == expected
    assert threading.active_count() == threads_before


def test_max_seconds_counts_earlier_attempts():
    one, monitor = case(batch_size=10, epochs=50).with_spec(max_seconds=1000), Checkpointing()
    one.train(monitor)
    state = State.load(monitor.checkpoints[4][0])
    state.counters.seconds = 1000
    fit, history = one.train(resume=state.dump())
    assert (fit.stopped_by, len(history)) == ("max_seconds", 1)
    assert fit.seconds > 1000


def test_long_steps_and_validation_pulse(monkeypatch):
    one = case(rows=4000, held_out=2000, batch_size="full", epochs=1)
    expected, monitor = one.train(), Checkpointing()
    monkeypatch.setattr(kernel, "CALL_PRODUCTS", 1)
    monkeypatch.setattr(loop, "BLOCK_NUMBERS", 500)
    fit, history = one.train(monitor)
    assert monitor.polls >= 4000 // 512 + 2000 // 100
    assert outcome(fit, []) == outcome(expected[0], [])
    assert history[0].validation_loss == pytest.approx(expected[1][0].validation_loss, rel=1e-12)


def test_the_training_matrix_is_not_copied():
    one = case(rows=20_000, inputs=200, batch_size="full", epochs=1)
    loop.warm_up()
    tracemalloc.start()
    one.train()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < one.rows.x.nbytes / 10


def test_threads_are_used_only_while_they_are_faster():
    tuner = SliceTuner(lambda: 2)

    def share_on_two_threads(cost_on_two):
        seconds = np.zeros(3)
        while seconds.sum() < 10:
            steps, threads = tuner.next(10**6)
            spent = steps * (1e-4 if threads == 1 else cost_on_two)
            tuner.record(steps, threads, spent)
            seconds[threads] += spent
        return seconds[2] / seconds.sum()

    assert share_on_two_threads(0.6e-4) > 0.95
    assert share_on_two_threads(10e-4) < 0.1
    assert share_on_two_threads(0.6e-4) > 0.85
