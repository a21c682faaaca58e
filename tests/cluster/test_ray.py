"""Two nodes of one CPU each. The tests share the cluster, and each leaves it with two idle nodes."""

import os
import shutil
import time
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.cluster.nodes import Executor, Nodes
from tests.service import Service, eventually, is_running, reply
from tests.workers.samples import ENDLESS, epochs_lasting, result, spec, table

PASSWORD = "open-sesame-4711"
ADMIN_TOKEN = "admin-secret-0123456789-abcdefghijklmnop"


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    nodes = Nodes(tmp_path_factory.mktemp("nodes"))
    try:
        nodes.add("head")
        nodes.add("second")
        yield nodes
    finally:
        nodes.close()


@pytest.fixture(scope="module")
def service(tmp_path_factory, postgres):
    variables = {
        "FITD_DATABASE_URL": postgres.new_database().replace("fitd@", f"fitd:{PASSWORD}@"),
        "FITD_ADMIN_TOKEN": ADMIN_TOKEN,
        "FITD_LEASE_SECONDS": "4",
        "FITD_CHECKPOINT_SECONDS": "0.2",
        "FITD_TURN_SECONDS": "1",
    }
    with Service(tmp_path_factory.mktemp("service"), "--workers", "0", **variables) as service:
        service.http.headers["Authorization"] = f"Bearer {ADMIN_TOKEN}"
        yield service


@pytest.fixture(scope="module")
def dataset(service):
    return service.upload(table())


@pytest.fixture(scope="module")
def executors():
    started = []
    yield started
    for one in started:
        one.kill()


@pytest.fixture
def start(service, nodes, executors):
    def start(*options):
        for earlier in executors:
            earlier.kill()
        executors.append(Executor(service, nodes, *options))
        return executors[-1]

    yield start
    for status in ("queued", "running"):
        for job in service.get("/v1/jobs", status=status)["items"]:
            service.http.post(f"/v1/jobs/{job['id']}/cancel")
    print(executors[-1].log.read_text())


@pytest.fixture
def executor(start, executors):
    """The last test's, if it is still there."""
    return executors[-1] if executors and executors[-1].is_running() else start()


def again(service, job):
    return service.get(f"/v1/jobs/{job['id']}")


def cancel(service, job):
    assert reply(service.http.post(f"/v1/jobs/{job['id']}/cancel"))["status"] == "cancelled"


def runners(service):
    return {worker["job"]: worker for worker in service.get("/v1/workers")["items"] if worker["job"]}


def runner_of(service, job):
    return eventually(lambda: runners(service).get(job["id"]), 90)


def query(service, statement, *parameters):
    with psycopg.connect(service.env["FITD_DATABASE_URL"]) as connection:
        return connection.execute(statement, parameters).fetchone()[0]


def checkpoint_of(service, job_id):
    return query(service, "SELECT checkpoint_epoch FROM jobs WHERE id = %s", job_id)


def post_sweep(service, dataset, epochs):
    base = {"dataset": dataset["id"], "target": "y", **spec(epochs)}
    space = {"hyperparameters.learning_rate": {"log_uniform": [1e-4, 1e-2]}}
    body = {"base": base, "space": space, "search": "random", "max_trials": 4, "prune": False, "seed": 7}
    return reply(service.http.post("/v1/sweeps", json=body), 202)


def swept(service, sweep):
    """The trials' jobs, and all that must not depend on where they ran."""
    path = f"/v1/sweeps/{sweep['id']}"
    eventually(lambda: service.get(path, wait=100)["finished_at"], 300)
    sweep = service.get(path)
    assert sweep["status"] == "succeeded", sweep
    jobs = [service.get(f"/v1/jobs/{trial['job']}") for trial in sweep["trials"]]
    trials = [(trial["params"], trial["value"]) for trial in sweep["trials"]]
    return jobs, (trials, sweep["best"]["number"], [result(service, job) for job in jobs])


def test_a_sweep_spreads_over_both_nodes_and_survives_the_loss_of_one(fitd, nodes, service, dataset, executor):
    local = fitd.upload(table())
    epochs = epochs_lasting(fitd, local, 1.5)
    _, expected = swept(fitd, post_sweep(fitd, local, epochs))

    def on_the_second_node():
        running = {nodes.name_of(worker): job for job, worker in runners(service).items()}
        return len(running) == 2 and 0 < checkpoint_of(service, running["second"]) < epochs / 2 and running["second"]

    sweep = post_sweep(service, dataset, epochs)
    victim = {"id": eventually(on_the_second_node, 90)}
    first_epoch = service.history(victim)[0]
    assert nodes.cached("head") == nodes.cached("second") == [dataset["id"]]
    nodes.kill("second")
    try:
        jobs, found = swept(service, sweep)
    finally:
        nodes.add("second")
    assert found == expected
    assert {job["id"]: job["attempt"] for job in jobs if job["attempt"] != 1} == {victim["id"]: 2}
    assert service.history(victim)[0] == first_epoch  # Its `seconds` would differ, had it started over.


def test_the_autoscaler_sees_jobs_that_stay_in_the_queue(nodes, service, dataset, executor):
    running = [service.submit(dataset, "y", **ENDLESS) for _ in range(2)]
    first, _ = (runner_of(service, job) for job in running)
    plain, urgent = (service.submit(dataset, "y", priority=priority, **ENDLESS) for priority in (0, 5))
    on_gpu = service.submit(dataset, "y", device="cuda", **ENDLESS)
    eventually(lambda: nodes.wanted() == {(1, 0): 2, (1, 0.25): 1})
    assert [again(service, job)["status"] for job in (plain, urgent, on_gpu)] == ["queued"] * 3

    cancel(service, running[0])
    assert runner_of(service, urgent)["pid"] == first["pid"]  # It let go by itself.
    for job in (plain, on_gpu):
        cancel(service, job)
    eventually(lambda: not nodes.wanted())
    eventually(lambda: nodes.used("CPU") == 2, 90)  # Ray counts a killed node until it has missed its heartbeats.
    for job in (running[1], urgent):
        cancel(service, job)
    eventually(lambda: nodes.used("CPU") == 0)


def test_a_broken_node_is_named_and_takes_no_job(nodes, service, dataset, executor):
    folders = [nodes.folder / name for name in nodes.by_name]
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
        folder.touch()
    job = service.submit(dataset, "y", **spec(2))
    try:
        eventually(lambda: "set FITD_DATA_DIR to a folder of your own" in executor.log.read_text(), 90)
        assert again(service, job)["status"] == "queued"
    finally:
        for folder in folders:
            folder.unlink()
    job = service.wait(job)
    assert (job["status"], job["attempt"]) == ("succeeded", 1)


@pytest.mark.parametrize(("blocked", "options"), [("cache", []), ("cache", ["--workers", "1"]), ("", [])])
def test_a_job_moves_on_from_a_node_whose_disk_fails(nodes, service, dataset, start, blocked, options):
    """A file lies in the place of a folder, on each node in turn, as Ray prefers one of them."""
    executor = start(*options)
    for name in nodes.by_name:
        folder = nodes.folder / name / blocked
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(exist_ok=True)
        folder.touch()
        try:
            failures = executor.log.read_text().count("Cannot write to")
            job = service.wait(service.submit(dataset, "y", **spec(2)))
            # One task at most meets the broken node, and it tries a job twice.
            assert (job["status"], job["attempt"] <= 3) == ("succeeded", True)
            assert executor.log.read_text().count("Cannot write to") <= failures + 1
        finally:
            folder.unlink()
        eventually(lambda: nodes.used("CPU") == 0)
    executor.kill()


def test_a_tasks_job_gives_way_to_another_token_and_goes_on(service, dataset, start):
    executor = start("--workers", "1")
    endless = service.submit(dataset, "y", **ENDLESS)
    eventually(lambda: checkpoint_of(service, endless["id"]), 90)
    first_epoch = service.history(endless)[0]
    secret = reply(service.http.post("/v1/tokens", json={"role": "train"}), 201)["secret"]
    small = {"dataset": dataset["id"], "target": "y", **spec(2)}
    small = reply(service.http.post("/v1/jobs", json=small, headers={"Authorization": f"Bearer {secret}"}), 202)
    assert service.wait(small, 90)["status"] == "succeeded"
    reached = checkpoint_of(service, endless["id"])
    eventually(lambda: checkpoint_of(service, endless["id"]) > reached, 90)
    assert service.history(endless)[0] == first_epoch
    assert query(service, "SELECT array[attempt, crashes] FROM jobs WHERE id = %s", endless["id"]) == [2, 0]
    cancel(service, endless)
    executor.kill()


def test_cancel_ends_a_task_that_is_stuck_in_one_call(nodes, service, executor):
    uncached = service.upload(table(100))
    with psycopg.connect(service.env["FITD_DATABASE_URL"]) as connection:
        connection.execute("LOCK TABLE chunks")  # The task waits 10 s for it, in the driver.
        job = service.submit(uncached, "y", **ENDLESS)
        stuck = psutil.Process(runner_of(service, job)["pid"])
        time.sleep(5)  # longer than a lease
        assert again(service, job)["attempt"] == 1
        cancel(service, job)
        eventually(lambda: not is_running(stuck))
    assert f"has not let go of {job['id']}" in executor.log.read_text()


def test_a_job_outlives_its_executor(nodes, service, dataset, executor, start):
    job = service.submit(dataset, "y", **ENDLESS)
    eventually(lambda: checkpoint_of(service, job["id"]), 90)
    first_epoch, reached = service.history(job)[0], again(service, job)["progress"]["epoch"]
    executor.process.terminate()
    assert executor.process.wait(10) == 0
    assert again(service, job)["status"] == "queued"
    stored = checkpoint_of(service, job["id"])
    assert stored >= reached
    assert query(service, "SELECT crashes FROM jobs WHERE id = %s", job["id"]) == 0
    assert service.get("/v1/workers")["items"] == []

    executor = start()
    task = psutil.Process(runner_of(service, job)["pid"])
    eventually(lambda: checkpoint_of(service, job["id"]) > stored)
    executor.kill()
    eventually(lambda: again(service, job)["status"] == "queued" and not is_running(task))
    assert len(service.history(job)) > stored
    assert service.history(job)[0] == first_epoch


def test_a_task_takes_a_share_of_a_gpu(nodes, service, dataset, start):
    """Ray believes in a GPU that it is told of. The job itself asks for the CPU."""
    nodes.add("gpu", num_gpus=1)
    executor = start("--device", "cuda", "--gpus", "0.5")
    job = service.submit(dataset, "y", device="cpu", **ENDLESS)
    worker = runner_of(service, job)
    assert (nodes.name_of(worker), worker["device"]) == ("gpu", "cuda:0")
    eventually(lambda: nodes.used("GPU") == 0.5)
    task = psutil.Process(worker["pid"])
    assert PASSWORD not in str([task.cmdline(), task.environ()])
    cancel(service, job)
    eventually(lambda: not is_running(task))  # It would keep the GPU's memory.
    assert service.submit(dataset, "y", device="cuda", **ENDLESS)["warnings"] == []
    executor.kill()
    nodes.kill("gpu")


def test_no_secret_reached_rays_files(service):
    job = service.get("/v1/jobs", status="succeeded")["items"][0]
    files = [
        service.folder / "executor.log",
        *(path for path in Path(os.environ["RAY_TMPDIR"]).rglob("*") if path.is_file()),
    ]
    written = b"".join(path.read_bytes() for path in files)
    assert job["id"].encode() in written
    assert PASSWORD.encode() not in written
    assert ADMIN_TOKEN.encode() not in written
