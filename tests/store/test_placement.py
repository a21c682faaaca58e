"""Where a job with device `auto` goes."""

import numpy as np
import pytest

from fitd.families.registry import cost_of
from fitd.specs.job import Worker
from fitd.store import queue
from fitd.store.resources import workers
from tests.in_process import Local
from tests.store.samples import claim, job, read, write

LARGE = {"model": {"type": "mlp", "layers": [{"units": 2048}] * 2}, "hyperparameters": {"batch_size": 128}}


def report(db, device, seconds=60):
    write(db, workers.report, [Worker(id="other", host="h", pid=1, device=device, memory_bytes=1)], [], seconds)


@pytest.mark.parametrize(
    ("spec", "on_gpu"),
    [
        ({"model": {"type": "linear_regression"}}, False),
        ({"model": {"type": "mlp", "layers": [{"units": 64}]}, "hyperparameters": {"epochs": 10**6}}, False),
        (LARGE, True),
        (LARGE | {"hyperparameters": {"max_steps": 3}}, False),
        (LARGE | {"device": "cpu"}, False),
        (LARGE | {"engine": "kernel"}, False),
    ],
)
def test_only_large_networks_gain_from_a_gpu(tmp_path, spec, on_gpu):
    local = Local.of(tmp_path, x=np.arange(1000) % 37, y=np.linspace(0, 1, 1000))
    assert (cost_of(local.resolve(**spec)[0], local.dataset).gpu_saving > 0) == on_gpu


def test_cpu_workers_leave_it_to_a_gpu_worker(db):
    large, small = job(db, gpu_saving=600), job(db)
    report(db, "cuda:0")
    assert read(db, queue.demand, 10) == {False: 1, True: 1}
    assert (claim(db).job, claim(db), claim(db, device="cuda:0").job) == (small.id, None, large.id)


@pytest.mark.parametrize(
    ("device", "alive_seconds", "saving"),
    [("cpu", 60, 600), ("cuda", 60, 600), ("cuda:0", -1, 600), ("cuda:0", 60, 1e-9)],
)
def test_it_waits_for_no_absent_worker_and_no_longer_than_it_would_save(db, device, alive_seconds, saving):
    made = job(db, gpu_saving=saving)
    report(db, device, alive_seconds)
    assert read(db, queue.demand, 10) == {False: 1, True: 0}
    assert claim(db).job == made.id
