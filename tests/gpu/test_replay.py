"""Replayed and streamed steps give what plain ones do."""

import numpy as np
import pytest
import torch

from fitd_workers.trainers.gradient import dropout
from fitd_workers.trainers.gradient.engines.cuda import engine
from fitd_workers.trainers.gradient.engines.cuda.engine import GpuEngine
from fitd_workers.trainers.gradient.engines.torch.networks import dropout_factor
from tests.gpu.recipes import RECIPES, recipe
from tests.gradient.cases import Reference, flattened
from tests.unwatched import Unwatched

ONE_CYCLE = {"type": "one_cycle"}


def assert_close(got, expected, tolerance=2e-4):
    for ours, theirs in zip(got[0].networks, expected[0].networks, strict=True):
        np.testing.assert_allclose(flattened(ours), flattened(theirs), atol=tolerance)
    losses = [[(one.train_loss, one.validation_loss) for one in history] for _, history in (got, expected)]
    np.testing.assert_allclose(*losses, rtol=tolerance)


@pytest.mark.parametrize("name", RECIPES)
def test_replayed_steps_match_a_plain_loop_in_float64(device, name):
    one = recipe(name)
    fit, history = one.train(device=device)
    references = [Reference(one, member) for member in range(one.workload.members)]
    losses = np.mean([reference.train() for reference in references], axis=0)
    np.testing.assert_allclose([point.train_loss for point in history], losses, rtol=1e-4)
    for network, reference in zip(fit.networks, references, strict=True):
        assert type(network[0].weight) is np.ndarray  # So any CPU serves it.
        np.testing.assert_allclose(flattened(network), reference.parameters(), atol=2e-4)


@pytest.mark.parametrize("name", RECIPES)
def test_a_rate_for_each_step_and_a_trace_hold_under_replay(device, name):
    one = recipe(name, schedule=ONE_CYCLE, trace_steps=2, average=0.5)
    results = one.train(device=device), one.train()
    assert_close(*results)
    traces = [fit.trace for fit, _ in results]
    assert len(traces[0]) == 2
    for got, expected in zip(*traces, strict=True):
        assert (got.rows, got.loss) == (expected.rows, pytest.approx(expected.loss, rel=1e-4))
        np.testing.assert_allclose(flattened(got.gradients), flattened(expected.gradients), atol=1e-4)


def test_bfloat16_is_replayed(device):
    one = recipe("nesterov", precision="bfloat16")
    assert_close(one.train(device=device), one.train(), tolerance=2e-2)


def test_no_python_of_the_step_runs_after_capture(torch_device, monkeypatch):
    calls, step = [], GpuEngine._step
    monkeypatch.setattr(GpuEngine, "_step", lambda self, rows: calls.append(rows) or step(self, rows))
    recipe("adam", epochs=1).train(device=torch_device)
    capturing = len(calls)
    recipe("adam", epochs=4).train(device=torch_device)
    assert (len(calls), set(calls)) == (2 * capturing, {10, 5})


class Checkpointing(Unwatched):
    def __init__(self):
        super().__init__()
        self.checkpoints = []

    def poll(self, snapshot=None):
        if snapshot:
            self.checkpoints.append((snapshot(), len(self.history)))


@pytest.mark.parametrize("name", RECIPES)
def test_a_run_resumes_within_an_epoch_on_either_kind_of_device(device, monkeypatch, name):
    monkeypatch.setattr(engine, "QUEUED_STEPS", 2)
    one = recipe(name, schedule=ONE_CYCLE, average=0.5)

    def resumed(first, then):
        monitor = Checkpointing()
        whole = one.train(monitor, device=first)
        checkpoint, reported = monitor.checkpoints[1]
        fit, history = one.train(resume=checkpoint, device=then)
        return (fit, monitor.history[:reported] + history), whole

    assert_close(*resumed(device, device), tolerance=0)
    assert_close(*resumed(device, "cpu"))
    assert_close(*resumed("cpu", device))


@pytest.mark.parametrize(("name", "batch"), [("adam", 10), ("adamw", 10), ("adam", "full"), ("adamw", 30)])
def test_rows_that_do_not_fit_stream(gpu, device, monkeypatch, name, batch):
    one, staged, staging = recipe(name, batch_size=batch, schedule=ONE_CYCLE), [], gpu.staging
    expected, workload = one.train(), one.workload
    row_numbers = workload.members * (5 + sum(layer.outputs for layer in workload.layers))
    monkeypatch.setattr(engine, "MICRO_BATCH_NUMBERS", 12 * row_numbers)
    assert_close(one.train(device=device), expected)
    monkeypatch.setattr(engine, "WINDOW_BYTES", 600 * workload.members)
    monkeypatch.setattr(gpu, "free_bytes", lambda: 0)
    monkeypatch.setattr(gpu, "staging", lambda shape, dtype: staged.append(shape) or staging(shape, dtype))
    assert_close(one.train(device=device), expected)
    sent = [shape[0] // workload.members for shape in staged if shape[1:] == (5,)]
    assert sum(sent) == 2 * 45
    assert max(sent) <= 25


def test_the_fused_dropout_draws_what_numpy_does(gpu):
    random = np.random.default_rng(0)
    values = random.integers(-(2**31), 2**31, (7, 100_000), np.int32)
    values[5] &= dropout.DRAWS - 1  # the thresholds
    got = gpu.fused(dropout_factor)(*torch.as_tensor(values, device=gpu.device))
    np.testing.assert_array_equal(got.cpu().numpy(), dropout_factor(*values))
    assert 0.49 < (got != 0).float().mean() < 0.51
