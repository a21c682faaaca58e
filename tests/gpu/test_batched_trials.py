"""Trials that train together end as they would alone."""

import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial

import pytest
import torch

from fitd.errors import JobFailure
from fitd.runtime import machine
from fitd_workers.trainers.gradient.engines.cuda import engine
from fitd_workers.trainers.gradient.engines.cuda.batched_trials import train_together
from fitd_workers.trainers.gradient.engines.cuda.engine import GpuEngine
from fitd_workers.training.monitor import Diverged
from fitd_workers.training.threads import self_contained
from tests.gpu.recipes import LAYERS, RECIPES, recipe
from tests.gpu.test_replay import Checkpointing, assert_close
from tests.unwatched import Unwatched


class TooLargeTogether(Exception):
    pass


@pytest.fixture
def engines(monkeypatch):
    """The members of each engine that is made, which must be on the main thread."""
    made, restore = [], GpuEngine.restore

    def noting(self, state):
        assert threading.current_thread() is threading.main_thread()
        made.append(self.workload.members)
        restore(self, state)

    monkeypatch.setattr(GpuEngine, "restore", noting)
    return made


def trials(name, *changes):
    made = [recipe(name, **one) for one in changes]
    return [replace(one, rows=made[0].rows, validation=made[0].validation) for one in made]


def together(device, cases, monitors=None):
    """Each one's result, or what it raised."""
    results = [None] * len(cases)

    def task(index):
        try:
            results[index] = cases[index].train(monitors and monitors[index], device=device)
        except Exception as error:
            results[index] = error

    train_together(device, [partial(task, index) for index in range(len(cases))], TooLargeTogether)
    return results


@pytest.mark.parametrize("name", RECIPES)
def test_each_trial_keeps_its_own_options(device, engines, monkeypatch, name):
    monkeypatch.setattr(engine, "QUEUED_STEPS", 2)
    model = RECIPES[name].get("model", {"layers": LAYERS})
    undropped = model | {"layers": [one | {"dropout": 0} for one in model["layers"]]}
    changes = [
        {"learning_rate": 0.003, "epochs": 1, "weight_decay": 0, "l1": 0, "l2": 0, "model": undropped},
        {"schedule": {"type": "one_cycle"}, "epochs": 3, "l1": 0.02, "weight_decay": 0.2},
        {"learning_rate": 0.02, "epochs": 4, "l2": 0.3, "early_stopping": {"patience": 1, "min_delta": 9}},
    ]
    cases = trials(name, *(one | {"average": 0.5} for one in changes))
    results = together(device, cases)
    assert engines == [3 * cases[0].workload.members]
    for one, result in zip(cases, results, strict=True):
        assert_close(result, one.train())
    assert [fit.stopped_by for fit, _ in results] == ["epochs", "epochs", "early_stopping"]


def test_other_shapes_and_other_rows_get_engines_of_their_own(device, engines):
    cases = [*trials("adam", {}, {"batch_size": 7}, {"learning_rate": 0.1}), recipe("adam", rows=30)]
    for one, result in zip(cases, together(device, cases), strict=True):
        assert_close(result, one.train())
    assert engines == [2, 1, 1]


def test_one_trial_that_diverges_or_is_cancelled_harms_no_other(device):
    class Cancelling(Unwatched):
        def poll(self, snapshot=None):
            if self.history:
                raise InterruptedError

    options = {"loss": "mse", "model": {}, "epochs": 3}
    cases = trials("sgd", *(options | {"learning_rate": rate} for rate in (1e20, 0.02, 0.01)))
    diverged, cancelled, whole = together(device, cases, [None, Cancelling(), None])
    assert (type(diverged), type(cancelled)) == (Diverged, InterruptedError)
    assert_close(whole, cases[2].train())


@pytest.mark.parametrize("which", [0, 1])
def test_a_checkpoint_of_one_trial_resumes_alone_and_disturbs_no_other(device, monkeypatch, which):
    monkeypatch.setattr(engine, "QUEUED_STEPS", 2)
    cases = trials("adamw", {"average": 0.5}, {"average": 0.5, "learning_rate": 0.03})
    monitor, monitors = Checkpointing(), [None, None]
    monitors[which] = monitor
    for one, result in zip(cases, together(device, cases, monitors), strict=True):
        assert_close(result, one.train())
    for checkpoint, reported in monitor.checkpoints:
        fit, history = cases[which].train(resume=checkpoint)
        assert_close((fit, monitor.history[:reported] + history), cases[which].train())


@pytest.mark.parametrize("method", ["restore", "run", "losses", "validation_outputs"])
def test_too_little_memory_hands_trials_back_and_fails_only_a_lone_one(device, monkeypatch, method):
    def run_out(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(GpuEngine, method, run_out)
    results = together(device, trials("adam", {}, {"learning_rate": 0.1}, {"batch_size": 7}))
    assert list(map(type, results)) == [TooLargeTogether, TooLargeTogether, JobFailure]


def test_only_self_contained_blocks_run_side_by_side(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 2)
    both, events = threading.Barrier(2, timeout=60), []

    def task(number):
        events.append(("before", number))
        with suppress(ZeroDivisionError), self_contained():
            both.wait()
            assert 1 / number
        events.append(("after", number))

    train_together("none", [partial(task, number) for number in range(4)], TooLargeTogether)
    assert events == [(when, number) for when in ("before", "after") for number in range(4)]
