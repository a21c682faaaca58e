"""Pictures stay bytes while the kernel trains on them, and many rows are shared among threads."""

import tracemalloc
from datetime import UTC, datetime

import numpy as np
import pytest

from fitd.data.ingest import ingest
from fitd.specs.dataset import Dataset, DatasetOptions
from fitd_workers.training.examples import Examples
from tests.in_process import Local
from tests.unwatched import Unwatched

MLP = {"type": "mlp", "layers": [{"units": 130}]}


def pictures(folder, rows, *shape):
    random = np.random.default_rng(0)
    x = random.integers(256, size=(rows, *shape), dtype=np.uint8) * (random.random((rows, *shape)) < 0.1)
    np.savez(folder / "x.npz", x=x, y=x.reshape(rows, -1)[:, :9].any(axis=1))
    profile = ingest(folder / "x.npz", "x.npz", folder / "table", DatasetOptions())
    return Local(Dataset(id="ds_1", name=None, created_at=datetime.now(UTC), **dict(profile)), folder / "table")


def outcome(result):
    weights = [layer.weight.tobytes() for network in result.model.predictor.networks for layer in network]
    return weights, result.metrics, result.artifacts


@pytest.mark.parametrize("shape", [(3, 3), (8, 8), (7, 9, 3)])
@pytest.mark.parametrize(
    ("model", "batch", "preprocessing"),
    [
        (MLP, 40, {"scale": "pixel"}),
        (MLP, 40, {"guided": True}),
        (MLP, 40, {"clip": 2}),
        (MLP, 40, {"scale": "standard"}),
        ({"type": "logistic_regression"}, 1, {}),
    ],
)
def test_bytes_train_as_their_floats_do(tmp_path, monkeypatch, shape, model, batch, preprocessing):
    options = {"batch_size": batch, "epochs": 2, "trace_steps": int(batch == 1)}
    data, spec = pictures(tmp_path, 200, *shape), {"model": model, "preprocessing": preprocessing}
    ours = outcome(data.train(**spec, hyperparameters=options))
    monkeypatch.setattr(Examples, "as_bytes", lambda *_: None)
    assert ours == outcome(data.train(**spec, hyperparameters=options))


def test_pictures_never_become_one_matrix_of_floats(tmp_path):
    data = pictures(tmp_path, 30_000, 28, 28)
    data.train(model=MLP, hyperparameters={"max_steps": 1})  # loads the kernel
    tracemalloc.start()
    data.train(model=MLP, hyperparameters={"max_steps": 1})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 30_000 * 28 * 28 * 2.5


@pytest.mark.parametrize("engine", ["kernel", "torch"])
def test_threads_that_encode_and_score_change_nothing(tmp_path, engine):
    data = pictures(tmp_path, 3000, 28, 28)
    spec = {"model": MLP, "engine": engine, "hyperparameters": {"max_steps": 1}}
    assert outcome(data.train(monitor=Unwatched(1), **spec)) == outcome(data.train(monitor=Unwatched(3), **spec))
