import gc
import weakref
from functools import partial

import pytest

from fitd.sampling import rows
from fitd_workers.runner.job import train
from fitd_workers.sweeps import shared_data
from fitd_workers.sweeps.shared_data import DataCache
from fitd_workers.training import diagnostics
from fitd_workers.training.data import Assignment, TrainingData
from tests.sweeps.samples import RATE, UNITS, Worker, post, variants
from tests.unwatched import Unwatched

EXACT = {"model": {"type": "linear_regression"}, "hyperparameters": {}}


def trained(local, spec, cache=None):
    read, monitor = TrainingData if cache is None else partial(cache.read, "sw"), Unwatched()
    outcome = train(Assignment(spec, local.dataset, local.table), monitor, read)
    return outcome.model, outcome.metrics, outcome.warnings, monitor.artifacts


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    ("space", "base"),
    [
        ({"preprocessing.bins": [0, 4], "model.bias": [True, False], UNITS: [3, 5]}, {}),
        ({"features": [["a"], ["a", "shop"]], "model.type": ["mlp", "linear_regression"]}, {"refit": True}),
        ({"hyperparameters.class_weight": [None, "balanced"], "threshold": [0.4, "best_f1"]}, {"target": "kind"}),
        ({"hyperparameters.early_stopping": [None, {}], RATE: [0.1, 0.01]}, {"split": {"folds": 3}}),
        ({"hyperparameters.solver": ["exact", "gradient"], "hyperparameters.l2": [0, 1]}, EXACT),
    ],
)
def test_a_trial_equals_a_lone_job_bit_for_bit(local, monkeypatch, streamed, space, base):
    if streamed:
        monkeypatch.setattr(rows, "_CACHED_CELLS", 1)
    specs = [one.spec for one in variants(local.dataset, space, base)]
    alone, cache = [trained(local, spec) for spec in specs], DataCache()
    assert [trained(local, spec, cache) for spec in specs * 2] == alone * 2


def counted(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)

    def counting(*arguments):
        calls.append(weakref.ref(arguments[0]))
        return real(*arguments)

    monkeypatch.setattr(owner, name, counting)
    return calls


def test_the_data_is_prepared_once_and_let_go_with_the_sweep(db, data, monkeypatch):
    steps = [
        (TrainingData, "__init__"),
        (TrainingData, "encode"),
        (diagnostics, "about_data"),
        (rows.FeatureReader, "chunks"),
    ]
    calls = [counted(monkeypatch, *step) for step in steps]
    post(db, data, {RATE: [0.1, 0.01], UNITS: [3, 5]})
    worker = Worker(db)
    worker.run(worker.claim())
    first = list(map(len, calls))
    assert len(worker.drain()) == 3
    assert list(map(len, calls)) == first
    gc.collect()
    assert [one() for step in calls for one in step] == [None] * sum(first)


def test_beyond_the_spare_room_only_the_current_copy_is_kept(local, monkeypatch):
    monkeypatch.setattr(shared_data, "_SPARE_BYTES", 1000)
    made, cache = counted(monkeypatch, TrainingData, "__init__"), DataCache()
    for one in variants(local.dataset, {"preprocessing.bins": [0, 2, 4], RATE: [0.1, 0.01]}):
        trained(local, one.spec, cache)
    gc.collect()
    assert [one() is not None for one in made] == [False, False, True]
