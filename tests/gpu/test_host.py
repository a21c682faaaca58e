"""Inside an epoch the host reads nothing from the device, and yet it stays in charge."""

import numpy as np
import pytest
import torch

from fitd_workers.trainers.gradient.engines.cuda import devices, engine
from fitd_workers.trainers.gradient.engines.cuda.engine import GpuEngine
from fitd_workers.trainers.gradient.state import State
from fitd_workers.trainers.gradient.workload import RowOrder
from tests.gpu.recipes import RECIPES, recipe
from tests.gpu.stand_in import StandIn
from tests.unwatched import Unwatched


def started(made):
    workload = made.workload
    made.restore(State(np.zeros((workload.members, workload.size), np.float32), np.zeros(workload.members)))
    made.reorder(RowOrder(workload).rows)
    return made


def epoch(made):
    made.run(0, np.full(2, 0.01))
    made.run(2, np.full(3, 0.01))


@pytest.mark.filterwarnings("ignore:This instance was constructed with capturable")
@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("way", ["whole", "streamed in parts"])
def test_an_epoch_runs_on_a_device_that_holds_no_values(monkeypatch, name, way):
    monkeypatch.setitem(torch.optim.RMSprop.__init__.__globals__, "_get_capturable_supported_devices", lambda: ["meta"])
    gpu = StandIn("meta")
    if way != "whole":
        gpu.free_bytes = lambda: 0
        monkeypatch.setattr(engine, "MICRO_BATCH_NUMBERS", 200)
    epoch(made := started(GpuEngine(recipe(name).workload, lambda: None, gpu, captures=False)))
    with pytest.raises(NotImplementedError, match="meta tensor"):
        made.losses()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")
@pytest.mark.parametrize("device", ["cuda:0", "cuda:0 fused"], indirect=True)
@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("streams", [False, True])
def test_torch_sees_no_synchronisation_in_an_epoch(device, gpu, monkeypatch, name, streams):
    monkeypatch.setattr(gpu, "throttle", lambda: None)  # It waits for an earlier slice on purpose.
    if streams:
        monkeypatch.setattr(gpu, "free_bytes", lambda: 0)
    with devices.open_engine(device, recipe(name).workload, lambda: None) as made:
        started(made)
        torch.cuda.set_sync_debug_mode("error")
        try:
            epoch(made)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert made.losses().all()


def test_the_loop_reads_the_loss_after_the_first_step_and_at_the_end_of_an_epoch(torch_device, monkeypatch):
    steps, losses = [], GpuEngine.losses
    monkeypatch.setattr(engine, "QUEUED_STEPS", 1)
    monkeypatch.setattr(GpuEngine, "losses", lambda self: steps.append(int(self.steps_made)) or losses(self))
    recipe("adam").train(device=torch_device)
    assert steps == [1, 5, 10]


def test_a_job_can_be_stopped_inside_an_epoch(device):
    class Cancelling(Unwatched):
        polls = 0

        def poll(self, snapshot=None):
            self.polls += 1
            if self.polls == 3:
                raise InterruptedError

    monitor = Cancelling()
    with pytest.raises(InterruptedError):
        recipe("sgd", rows=50_000, batch_size=1).train(monitor, device=device)
    assert monitor.history == []
