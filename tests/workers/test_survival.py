"""Real servers and workers, killed, paused and restarted."""

import shutil
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest

from tests.service import FITD, Service, eventually, is_running, problem, reply
from tests.workers import samples

QUICKLY = {"FITD_LEASE_SECONDS": "1.5", "FITD_CHECKPOINT_SECONDS": "0.05"}
on_sqlite = pytest.mark.parametrize("database_env", ["sqlite"], indirect=True)


@pytest.fixture
def own(tmp_path, database_env):
    with Service(tmp_path, "--workers", "1", **database_env, **QUICKLY) as service:
        yield service


def worker_of(service, job, besides=()):
    def pids():
        return [one["pid"] for one in service.get("/v1/workers")["items"] if one["job"] == job["id"]]

    return psutil.Process(eventually(lambda: set(pids()) - set(besides), 120).pop())


def state(service, job):
    return service.get(f"/v1/jobs/{job['id']}")


@contextmanager
def separate_worker(service):
    with service.log.open("ab") as log:
        process = subprocess.Popen([FITD, "worker", "--device", "cpu"], env=service.env, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


def test_a_job_survives_a_killed_worker_a_restart_and_a_killed_machine(own):
    dataset = own.upload(samples.table())
    spec = samples.spec(samples.epochs_lasting(own, dataset, seconds=2.5))
    unbroken, job = own.train(dataset, "y", **spec), own.submit(dataset, "y", **spec)

    def running(attempt, beyond):
        now = state(own, job)
        return now["attempt"] == attempt and now["progress"]["epoch"] > beyond and own.history(job)

    eventually(lambda: running(1, 0), 120)
    worker_of(own, job).kill()
    kept = eventually(lambda: running(2, 0), 120)
    own.stop()
    own.start()
    eventually(lambda: running(3, len(kept)), 120)
    own.stop(signal.SIGKILL)
    own.start()
    job = own.wait(job)
    assert (job["status"], job["attempt"]) == ("succeeded", 4)
    assert own.history(job)[: len(kept)] == kept, "an epoch that runs again takes other seconds"
    assert samples.result(own, job) == samples.result(own, unbroken)


def test_a_paused_worker_changes_nothing_when_it_wakes(own):
    dataset = own.upload(samples.table())
    job = own.submit(dataset, "y", **samples.spec(samples.epochs_lasting(own, dataset, seconds=1)))
    paused = worker_of(own, job)
    paused.suspend()
    with separate_worker(own) as other:
        job = own.wait(job)
    assert (job["status"], job["attempt"], other.returncode) == ("succeeded", 2, 0)
    history = own.history(job)
    if is_running(paused):  # It is replaced if the pause caught it holding SQLite's write lock.
        paused.resume()
    own.train(dataset, "y", **samples.spec(1))
    assert (state(own, job), own.history(job)) == (job, history)
    assert [model["job"] for model in own.get("/v1/models")["items"]].count(job["id"]) == 1


@on_sqlite
def test_a_job_that_keeps_killing_its_worker_fails_with_the_reason(own):
    job, killed = own.submit(own.upload(samples.table()), "y", **samples.ENDLESS), []
    for _ in range(3):
        worker = worker_of(own, job, besides=killed)
        worker.kill()
        killed.append(worker.pid)
    job = own.wait(job)
    assert (job["status"], job["attempt"], job["error"]["code"]) == ("failed", 3, "worker_crashed")
    assert "out of memory" in job["error"]["message"]


@on_sqlite
def test_cancel_keeps_the_worker_warm_and_none_outlives_its_server(own):
    dataset = own.upload(samples.table())
    wide = {"type": "mlp", "layers": [{"units": 1024}] * 2}
    job = own.submit(dataset, "y", model=wide, hyperparameters={"epochs": 1000, "batch_size": 1})
    worker = worker_of(own, job)
    assert worker.nice() > psutil.Process(own.process.pid).nice()
    reply(own.http.post(f"/v1/jobs/{job['id']}/cancel"))
    assert worker_of(own, own.submit(dataset, "y", **samples.ENDLESS)) == worker
    assert job["id"] in own.log.read_text()
    family = own.processes()
    worker.suspend()
    own.process.kill()
    try:
        eventually(lambda: not any(map(is_running, family)))
    finally:
        for process in filter(is_running, family):
            process.kill()


@on_sqlite
def test_a_backup_of_a_running_service_restores_its_models_and_resumes_its_jobs(own, tmp_path):
    dataset = own.upload(samples.table())
    done, running = own.train(dataset, "y", **samples.spec(2)), own.submit(dataset, "y", **samples.ENDLESS)
    first = eventually(lambda: own.history(running), 120)[0]
    assert own.run("backup", tmp_path / "restored/data/fitd.db").returncode == 0
    expected = samples.result(own, done)
    own.stop()
    with Service(tmp_path / "restored", "--workers", "1", **QUICKLY) as restored:
        assert samples.result(restored, done) == expected
        eventually(lambda: state(restored, running)["attempt"] == 2, 120)
        assert restored.history(running)[0] == first


@on_sqlite
def test_a_job_outlasts_a_cache_that_cannot_be_written(own, tmp_path):
    dataset = own.upload(samples.table(100))
    (folder,) = tmp_path.rglob("datasets-sqlite")
    shutil.rmtree(folder)
    folder.touch()
    job = own.submit(dataset, "y", model={"type": "linear_regression"})
    eventually(lambda: (now := state(own, job))["attempt"] and now["status"] == "queued", 120)
    assert "cache" in problem(own.http.get(f"/v1/datasets/{dataset['id']}/rows"), 503)
    folder.unlink()
    assert own.wait(job)["status"] == "succeeded"
