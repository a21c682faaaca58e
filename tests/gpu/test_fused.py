"""The fused step, on a GPU or in Triton's interpreter. That takes a good part of a second a step, so runs are short."""

from functools import partial

import numpy as np
import pytest

from fitd_workers.trainers.gradient.engines.cuda import devices, engine, self_check
from fitd_workers.training.monitor import Diverged
from tests.gpu.recipes import RECIPES, recipe
from tests.gpu.stand_in import StandIn
from tests.gpu.test_batched_trials import together, trials
from tests.gpu.test_replay import ONE_CYCLE, Checkpointing, assert_close
from tests.gradient.cases import Reference, case, flattened

pytest.importorskip("triton")
from fitd_workers.trainers.gradient.engines.cuda.fused import engine as fused
from fitd_workers.trainers.gradient.engines.cuda.fused import functions, step

SHORT = {"rows": 7, "batch_size": 4}
SMALL = {"layers": [{"units": 5, "activation": "silu", "dropout": 0.3}]}


def assert_as_in_float64(one, device, tolerance=2e-5):
    fit, history = one.train(device=device)
    references = [Reference(one, member) for member in range(one.workload.members)]
    losses = np.mean([reference.train() for reference in references], axis=0)
    np.testing.assert_allclose([point.train_loss for point in history], losses, rtol=1e-5)
    for network, reference in zip(fit.networks, references, strict=True):
        np.testing.assert_allclose(flattened(network), reference.parameters(), atol=tolerance)


def plain(**options):
    """At this rate a parameter's change is as large as its gradient."""
    return case("torch", **SHORT | {"optimizer": "sgd", "learning_rate": 0.5, "epochs": 1} | options)


@pytest.mark.parametrize("name", RECIPES)
def test_each_optimizer_and_option(fused_device, name):
    assert_as_in_float64(recipe(name, **SHORT), fused_device)


@pytest.mark.parametrize("activation", functions.ACTIVATIONS)
@pytest.mark.parametrize("scale", [0.01, 3])
def test_each_activation_near_zero_and_far_from_it(fused_device, activation, scale):
    model = {"output_activation": activation, "init": {"type": "normal", "std": scale}}
    assert_as_in_float64(plain(rows=4, outputs=12, model=model), fused_device, 3e-6 * max(1, scale))


@pytest.mark.parametrize(
    ("head", "outputs", "loss"),
    [
        (head, outputs, loss)
        for head, outputs in [("values", 2), ("values", 20), ("sigmoid", 1), ("softmax", 3), ("softmax", 35)]
        for loss in ["mse", "mae", "huber", "cross_entropy", "nll"][: 3 if head == "values" else None]
    ],
)
def test_each_loss(fused_device, head, outputs, loss):
    assert_as_in_float64(plain(rows=3, head=head, outputs=outputs, loss=loss, data={"weighted": True}), fused_device)


@pytest.mark.parametrize("loss", ["quantile", "poisson", "gamma", "tweedie"])
def test_each_loss_for_amounts(fused_device, loss):
    head, data = "values" if loss == "quantile" else "exp", {"weighted": True, "zeros": 0.3 * (loss != "gamma")}
    one = plain(head=head, outputs=2, loss=loss, learning_rate=0.05, data=data, quantile=0.8, tweedie_power=1.3)
    assert_as_in_float64(one, fused_device)


@pytest.mark.parametrize("tile", step.TILES, ids=lambda tile: f"{tile.M}x{tile.N}")
def test_each_tile_with_more_than_one_in_every_direction(fused_device, monkeypatch, tile):
    monkeypatch.setattr(step, "TILES", [tile])
    rows, layers = tile.M + 1, [{"units": tile.N + 2, "activation": "tanh", "dropout": 0.2}] * 2
    inputs = max(tile.M, tile.K * tile.PARTS) + 3
    assert_as_in_float64(plain(rows=rows, batch_size=rows, inputs=inputs, model={"layers": layers}), fused_device)


@pytest.mark.parametrize("units", [150, step.HEAD_INPUTS + 1])
def test_a_wide_last_layer(fused_device, monkeypatch, units):
    monkeypatch.setattr(step, "TILES", step.TILES[:1])
    assert_as_in_float64(plain(rows=5, batch_size=5, model={"layers": [{"units": units}]}), fused_device)


def test_a_run_that_resumes_within_a_graph_equals_an_unbroken_one(fused_device, monkeypatch):
    one = recipe("adamw", rows=11, batch_size=4, model=SMALL, schedule=ONE_CYCLE, average=0.5)
    with monkeypatch.context() as patch:
        patch.setattr(engine, "QUEUED_STEPS", 1)
        whole = one.train(monitor := Checkpointing(), device=fused_device)
    assert_close(whole, one.train())
    checkpoint, reported = monitor.checkpoints[1]
    for device, tolerance in [(fused_device, 0), ("cpu", 2e-5)]:
        fit, history = one.train(resume=checkpoint, device=device)
        assert_close((fit, monitor.history[:reported] + history), whole, tolerance)


def test_streamed_rows_and_several_graphs_in_a_slice(fused_device, monkeypatch):
    one = recipe("adam", rows=18, batch_size=4, epochs=1, model={}, schedule=ONE_CYCLE)
    monkeypatch.setattr(fused, "GRAPH_STEPS", 3)
    assert_close(one.train(device=fused_device), one.train(), 2e-5)
    monkeypatch.setattr(devices.checked_gpu(fused_device)[0], "free_bytes", lambda: 0)
    monkeypatch.setattr(engine, "WINDOW_BYTES", 300)
    assert_close(one.train(device=fused_device), one.train(), 2e-5)


@pytest.mark.filterwarnings("ignore::RuntimeWarning:triton")
def test_trials_keep_their_own_options_and_one_diverges_alone(fused_device):
    usual, undropped = SHORT | {"loss": "mse", "head": "values"}, {"layers": [SMALL["layers"][0] | {"dropout": 0}]}
    changes = [
        {"learning_rate": 1e30, "model": SMALL},
        {"epochs": 1, "l1": 0.02, "weight_decay": 0.2, "model": undropped},
        {"schedule": ONE_CYCLE, "l2": 0.3, "model": SMALL},
    ]
    cases = trials("sgd", *(usual | one for one in changes))
    diverged, *results = together(fused_device, cases)
    assert type(diverged) is Diverged
    for one, result in zip(cases[1:], results, strict=True):
        assert_close(result, one.train(), 2e-5)


def test_the_self_check_notices_a_wrong_step(fused_device, monkeypatch, caplog):
    monkeypatch.setattr(functions, "ACTIVATIONS", functions.ACTIVATIONS[::-1])
    monkeypatch.setattr(self_check, "_EPOCHS", 1)
    assert self_check.check(devices.checked_gpu(fused_device)[0]) == (True, 0)
    assert "differ" in caplog.text


@pytest.mark.parametrize(("gains", "fused_units"), [("011", []), ("100", [256]), ("101", [256]), ("111", [256, 1024])])
def test_only_sizes_at_which_fusing_gains_are_fused(monkeypatch, gains, fused_units):
    seconds = iter([second for gain in gains for second in (2 - int(gain), 1.5)])
    monkeypatch.setattr(fused, "FusedEngine", lambda *_: "fused")
    monkeypatch.setattr(self_check, "_compare", lambda *_: None)
    monkeypatch.setattr(self_check, "_epoch_seconds", lambda _: next(seconds))
    trust = self_check.check(gpu := StandIn())
    for units in (256, 1024):
        workload = recipe("adam", rows=200, batch_size=units // 8, model={"layers": [{"units": units}] * 2}).workload
        assert (devices._fastest_engine(workload, None, gpu, trust) == "fused") == (units in fused_units)


def test_what_is_not_listed_is_left_to_torch(monkeypatch):
    covered = partial(recipe, "adamw")
    assert fused.covers(covered().workload)
    tall, wide = (
        {"rows": 2 * fused.MOST_FUSED_ROWS, "batch_size": "full"},
        {"model": {"layers": [{"units": 10**4}] * 2}},
    )
    for options in ({"precision": "bfloat16"}, {"trace_steps": 1}, tall, wide):
        assert not fused.covers(covered(**options).workload)
    for names in ("ACTIVATIONS", "HEADS", "LOSSES", "OPTIMIZERS"):
        with monkeypatch.context() as patch:
            patch.setattr(functions, names, ())
            assert not fused.covers(covered().workload)
