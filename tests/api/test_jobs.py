import json
import random
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import httpx
import pytest

from fitd_app.tasks.records import MANY_EPOCHS
from tests.api.samples import ENDLESS, LINEAR, ROW, WAITS_FOR_A_GPU, csv_rows, fresh_name, network, price
from tests.service import eventually, problem, reply


def events(lines):
    event = {}
    for line in lines:
        field, _, value = line.partition(": ")
        if line:
            event[field] = value
        elif "event" in event:
            yield event["event"], event.get("id"), json.loads(event["data"])
            event = {}


@pytest.fixture(scope="module")
def short(api, dataset):
    return api.train(dataset, "price", **network(epochs=5, trace_steps=2))


def test_one_request_trains_a_model_that_its_alias_serves_at_once(api, dataset):
    spec = {"dataset": dataset["id"], "target": "price", "alias": fresh_name(), **LINEAR}
    for _ in range(3):
        job = reply(api.http.post("/v1/jobs?wait=100", json=spec), 202)
        answer = api.predict({"model": spec["alias"]}, [ROW])
        assert (job["status"], answer["model"]) == ("succeeded", job["model"])
    assert answer["predictions"] == pytest.approx([price(**ROW)], abs=1)
    assert f"job={job['id']}" in api.log.read_text()


def test_history_comes_as_json_or_csv(api, short):
    path, epochs = f"/v1/jobs/{short['id']}/history", api.history(short)
    assert [point["epoch"] for point in epochs] == [1, 2, 3, 4, 5]
    assert api.get(path, after=3)["epochs"] == epochs[3:]
    table = csv_rows(api.http.get(path, headers={"Accept": "text/csv"}))
    assert [{name: float(cell) for name, cell in row.items()} for row in table] == epochs
    assert reply(api.http.get(path, headers={"Accept": "text/csv;q=0.5, application/json"}))["epochs"] == epochs


def test_a_long_history_is_whole(api, dataset):
    job = api.train(dataset, "price", **network(epochs=MANY_EPOCHS + 1, batch_size="full"))
    assert [point["epoch"] for point in api.history(job)] == list(range(1, MANY_EPOCHS + 2))


def test_the_trace_holds_the_steps_asked_for(api, short, regression):
    assert [step["step"] for step in api.get(f"/v1/jobs/{short['id']}/trace")["steps"]] == [1, 2]
    assert api.get(f"/v1/jobs/{regression['id']}/trace") == {"inputs": None, "steps": []}


def test_events_resume_after_the_last_one_seen(api, short):
    response = api.http.get(f"/v1/jobs/{short['id']}/events", headers={"Last-Event-ID": "3"})
    assert response.headers["content-type"].startswith("text/event-stream")
    epochs = [("epoch", str(point["epoch"]), point) for point in api.history(short)[3:]]
    assert list(events(response.iter_lines())) == [*epochs, ("status", None, short)]


def test_events_follow_a_running_job_to_its_end(api, dataset):
    job = api.submit(dataset, "price", **ENDLESS)
    with api.http.stream("GET", f"/v1/jobs/{job['id']}/events") as response:
        stream = events(response.iter_lines())
        first = next(event for event in stream if event[0] == "epoch")
        assert job["id"] in [worker["job"] for worker in api.get("/v1/workers")["items"]]
        assert "cancel" in problem(api.http.delete(f"/v1/jobs/{job['id']}"), 409)
        assert reply(api.http.post(f"/v1/jobs/{job['id']}/cancel"))["status"] == "cancelled"
        *rest, last = stream
    assert last[2]["status"] == "cancelled"
    assert [point for kind, _, point in [first, *rest] if kind == "epoch"] == api.history(job)


def test_more_requests_can_wait_than_there_are_threads_or_connections(api, dataset):
    job = api.submit(dataset, "price", **WAITS_FOR_A_GPU)
    assert [warning["code"] for warning in job["warnings"]] == ["no_gpu_worker"]
    assert api.get(f"/v1/jobs/{job['id']}", wait=0.05)["status"] == "queued"
    server = api.processes()[0]
    with httpx.Client(base_url=api.url, timeout=100, trust_env=False) as http, ThreadPoolExecutor(60) as threads:
        waits = [threads.submit(http.get, f"/v1/jobs/{job['id']}?wait=90") for _ in range(60)]
        eventually(lambda: len(server.net_connections()) > 60)
        reply(api.http.post(f"/v1/jobs/{job['id']}/cancel"))
        assert {reply(wait.result())["status"] for wait in waits} == {"cancelled"}


def test_retries_at_the_same_moment_make_one_job(api, dataset):
    tag = fresh_name()
    spec = {"dataset": dataset["id"], "target": "price", "tags": {"batch": tag}, **LINEAR}

    def post(spec):
        return api.http.post("/v1/jobs?wait=60", json=spec, headers={"Idempotency-Key": tag})

    with ThreadPoolExecutor(6) as threads:
        ids = {reply(response, 202)["id"] for response in threads.map(post, [spec] * 6)}
    assert ids == {job["id"] for job in api.get("/v1/jobs", tag=f"batch={tag}")["items"]}
    assert len(ids) == len(api.get("/v1/models", tag=f"batch={tag}", dataset=dataset["id"])["items"]) == 1
    assert api.get("/v1/jobs", tag=f"batch={tag}", status="failed")["items"] == []
    assert "Idempotency-Key" in problem(post({**spec, "seed": 1}), 409)


def test_a_job_continues_from_an_alias_and_records_the_id(api, dataset, short):
    alias = fresh_name()
    reply(api.http.put(f"/v1/aliases/{alias}", json={"model": short["model"]}))
    job = api.train(dataset, "price", model={"init": {"model": alias}}, hyperparameters={"epochs": 1})
    assert job["spec"]["model"]["init"] == {"model": short["model"]}


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ({"dataset": "nowhere"}, "nowhere"),
        ({"model": {"init": {"model": "nobody"}}}, "nobody"),
        ({"exclude": ["aera"]}, "area"),
        ({"hyperparameters": {"optimizer": "adam", "momentum": 0.9}}, "momentum"),
        ({"model": {"type": "mlp", "layers": [{"units": 10**6}] * 3}}, "GB of memory"),
    ],
)
def test_a_spec_that_cannot_work_is_refused_at_once(api, dataset, spec, named):
    assert named in problem(api.http.post("/v1/jobs", json={"dataset": dataset["id"], "target": "price"} | spec))


def test_a_deleted_job_is_gone_and_its_model_stays(api, dataset):
    job = api.train(dataset, "price", **LINEAR)
    path = f"/v1/jobs/{job['id']}"
    assert "succeeded" in problem(api.http.post(f"{path}/cancel"), 409)
    assert api.http.delete(path).status_code == 204
    for part in ("", "/history", "/trace", "/events", "/plots/loss.svg"):
        assert job["id"] in problem(api.http.get(path + part), 404)
    assert api.get(f"/v1/models/{job['model']}")["job"] == job["id"]


def test_each_task_has_its_plots(api, short, classifier):
    own = {short["id"]: ["predicted_vs_actual"], classifier["id"]: ["roc", "confusion_matrix"]}
    for job_id, plots in own.items():
        for plot in ("loss", "importance", *plots):
            response = api.http.get(f"/v1/jobs/{job_id}/plots/{plot}.svg")
            assert response.headers["content-type"] == "image/svg+xml", response.text
            assert ElementTree.fromstring(response.content).tag.endswith("svg")
    assert "classifiers" in problem(api.http.get(f"/v1/jobs/{short['id']}/plots/roc.svg"))
    assert "regression" in problem(api.http.get(f"/v1/jobs/{classifier['id']}/plots/predicted_vs_actual.svg"))


def test_many_given_weights_train_and_come_back_whole_but_stay_out_of_lists(api, dataset):
    units, draw = 5000, random.Random(0)
    hidden = {"weight": [[draw.uniform(-1, 1)] for _ in range(units)], "bias": [0.0] * units}
    init = {"layers": [hidden, {"weight": [[draw.uniform(-1, 1) for _ in range(units)]], "bias": [0.5]}]}
    tags = {fresh_name(): '"init":{"layers":[]}'}
    spec = {
        "features": ["area"],
        "model": {"type": "mlp", "layers": [{"units": units}], "init": init},
        "hyperparameters": {"optimizer": "sgd", "learning_rate": 1e-20, "max_steps": 1},
        "tags": tags,
    }
    posted = api.submit(dataset, "price", **spec)
    job = api.wait(posted)
    assert posted["spec"] == job["spec"]
    assert (job["spec"]["model"]["init"], job["spec"]["tags"]) == (init, tags)
    assert api.weights(job)["networks"][0]["layers"][1]["weight"][0] == pytest.approx(init["layers"][1]["weight"][0])
    (listed,) = api.get("/v1/jobs", tag=list(tags))["items"]
    assert listed["spec"]["model"]["init"] == {"layers": []}
    assert "layers" in problem(api.http.post("/v1/jobs", json=listed["spec"]))
    assert "model.init" in problem(api.post_job(dataset, "price", **spec | {"model": {"init": init | {"x": 1}}}))


def test_workers_are_paged_like_any_list(api):
    assert api.get("/v1/workers", limit=1) == api.get("/v1/workers")
    assert api.get("/v1/workers", cursor="1") == {"items": [], "next": None}
