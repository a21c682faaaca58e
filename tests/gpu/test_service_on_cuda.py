"""A real `fitd serve` on a machine with a GPU."""

from pathlib import Path

import pytest
import torch

from tests.api.samples import ENDLESS, FEATURES, ROW, houses, network
from tests.service import FITD, Service, eventually, reply

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU"),
    pytest.mark.skipif(not Path(FITD).exists(), reason="fitd is not installed"),
]

ON_GPU, ON_CPU = {"device": "cuda"}, {"device": "cpu"}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    quick = {"FITD_CHECKPOINT_SECONDS": "0.1", "CUDA_VISIBLE_DEVICES": "0"}
    with Service(tmp_path_factory.mktemp("gpu"), **quick) as started:
        yield started


@pytest.fixture(scope="module")
def data(service):
    return service.upload(houses(2000))


def losses(service, job):
    return [point["train_loss"] for point in service.history(job)]


def past_epoch(service, job, epochs):
    eventually(lambda: len(service.history(job)) > epochs, 120)


def test_the_gpu_gets_a_worker_whose_model_predicts_as_a_cpus_does(service, data):
    on_gpu, on_cpu = (service.train(data, "price", **network(epochs=5), **where) for where in (ON_GPU, ON_CPU))
    assert (on_gpu["device"], on_cpu["device"]) == ("cuda:0", "cpu")
    assert "replayed as graphs" in service.log.read_text()
    assert "are fused up to" in service.log.read_text()
    assert losses(service, on_gpu) == pytest.approx(losses(service, on_cpu), rel=1e-3)
    answers = [service.predict(job, [ROW])["predictions"] for job in (on_gpu, on_cpu)]
    assert answers[0] == pytest.approx(answers[1], rel=1e-3)


def test_auto_keeps_a_tiny_network_on_the_cpu_and_sends_a_wide_one_to_the_gpu(service, data):
    wide = network(epochs=20) | {"model": {"type": "mlp", "layers": [{"units": 2048}] * 3}}
    assert [service.train(data, "sold", **spec)["device"] for spec in (network(epochs=5), wide)] == ["cpu", "cuda:0"]


def test_the_default_model_trains(service, data):
    on_gpu, on_cpu = (service.train(data, "price", features=FEATURES, **where) for where in (ON_GPU, ON_CPU))
    assert on_gpu["device"] == "cuda:0"
    assert on_gpu["metrics"]["test"]["rmse"] == pytest.approx(on_cpu["metrics"]["test"]["rmse"], rel=0.2)


def test_a_cancelled_job_frees_the_worker(service, data):
    job = service.submit(data, "price", **ENDLESS, **ON_GPU)
    past_epoch(service, job, 1)
    service.http.post(f"/v1/jobs/{job['id']}/cancel").raise_for_status()
    assert service.wait(job)["status"] == "cancelled"
    assert service.train(data, "price", **network(epochs=1), **ON_GPU)["device"] == "cuda:0"


def test_trials_train_together_and_end_as_on_a_cpu(service, data):
    def values(where):
        base = {"dataset": data["id"], "target": "price", **network(epochs=5), **where}
        space = {"hyperparameters.learning_rate": {"choice": [0.001, 0.003, 0.01, 0.03]}}
        sweep = reply(service.http.post("/v1/sweeps", json={"base": base, "space": space, "prune": False}), 202)
        return [trial["value"] for trial in service.get(f"/v1/sweeps/{sweep['id']}", wait=100)["trials"]]

    assert values(ON_GPU) == pytest.approx(values(ON_CPU), rel=1e-2)


def test_a_job_whose_worker_is_killed_ends_as_an_unbroken_one(service, data):
    spec = network(epochs=30, batch_size=2) | ON_GPU
    unbroken, job = service.train(data, "price", **spec), service.submit(data, "price", **spec)
    past_epoch(service, job, 5)
    (worker,) = (one for one in service.processes() if any("libtorch_cuda" in part.path for part in one.memory_maps()))
    worker.kill()
    job = service.wait(job)
    assert (job["status"], job["attempt"]) == ("succeeded", 2)
    assert service.weights(job) == service.weights(unbroken)
