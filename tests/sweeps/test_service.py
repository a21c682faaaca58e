import signal

from tests.service import Service, eventually, problem, reply
from tests.sweeps.samples import RATE, UNITS, columns, request

SPACE = {RATE: {"log_uniform": [1e-6, 0.1]}, UNITS: {"int_uniform": [2, 16]}}


def upload(service):
    cells = {name: values if isinstance(values, list) else values.tolist() for name, values in columns().items()}
    return service.upload([dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)])["id"]


def swept(service, body, **headers):
    sweep = reply(service.http.post("/v1/sweeps?wait=100", json=body, headers=headers), 202)
    assert sweep["status"] == "succeeded", sweep
    return sweep


def test_from_posting_to_deleting(api):
    body = request(SPACE, {"target": "kind", "alias": "swept"}, upload(api), max_trials=14, metric="accuracy")
    key = {"Idempotency-Key": "one sweep"}
    sweep = swept(api, body, **key)
    path, best = f"/v1/sweeps/{sweep['id']}", sweep["best"]
    assert [trial["number"] for trial in sweep["trials"]] == list(range(1, 15))
    assert best["value"] == max(trial["value"] or 0 for trial in sweep["trials"]) > 0.7
    assert api.predict({"model": "swept"}, [{"a": 2, "b": 2, "shop": "west"}])["model"] == best["model"]
    assert swept(api, body, **key) == api.get(path) == sweep
    assert api.get("/v1/sweeps", limit=1)["items"] == [{name: sweep[name] for name in sweep.keys() - {"trials"}}]
    problem(api.http.post("/v1/sweeps", json={**body, "max_trials": 2}, headers=key), 409)
    assert "already succeeded" in problem(api.http.post(f"{path}/cancel"), 409)

    job = api.get(f"/v1/jobs/{best['job']}")
    again = api.wait(reply(api.http.post("/v1/jobs", json=job["spec"]), 202))
    assert (job["sweep"], again["sweep"], api.weights(again)) == (sweep["id"], None, api.weights(job))

    base = {"dataset": body["base"]["dataset"], "target": "kind", "model": {"init": {"model": "swept"}}}
    continued = swept(api, {"base": base, "space": {"hyperparameters.epochs": {"choice": [1, 2]}}})
    assert continued["spec"]["base"]["model"]["init"] == {"model": best["model"]}

    assert api.http.delete(path).status_code == 204
    for gone in (path, f"/v1/jobs/{best['job']}"):
        problem(api.http.get(gone), 404)
    assert api.get(f"/v1/models/{sweep['trials'][0]['model']}")


def test_a_wrong_sweep_is_refused_at_once(fitd):
    dataset, many_weights = upload(fitd), {"weight": [[0.123456] * 1000] * 200, "bias": [0] * 200}
    for body, words in [
        (request(SPACE, dataset="nowhere"), "no dataset 'nowhere'"),
        (request({RATE: {"loguniform": [0.1, 1]}}, dataset=dataset), "did you mean 'log_uniform'"),
        (request({UNITS: [4, 10**9]}, dataset=dataset), "GB of memory"),
        (request(SPACE, dataset=dataset, max_trials=1001), "max_trials"),
        (request({UNITS: {"int_uniform": [0, 500]}}, dataset=dataset, search="grid"), "0 is refused"),
        (request({}, dataset=dataset), "space"),
        (request(SPACE, {"model": {"init": {"layers": [many_weights]}}}, dataset), "may take 1 MiB"),
    ]:
        assert words in problem(fitd.http.post("/v1/sweeps", json=body))


def test_a_crash_changes_nothing(fitd, tmp_path, database_env):
    def body(service):
        base = {"hyperparameters": {"epochs": 150, "batch_size": 4}}
        return request(SPACE, base, upload(service), search="random", max_trials=16, prune=False)

    with Service(tmp_path, "--workers", "2", FITD_LEASE_SECONDS="1", **database_env) as service:
        path = f"/v1/sweeps/{reply(service.http.post('/v1/sweeps', json=body(service)), 202)['id']}"
        assert eventually(lambda: service.get(path)["trials_ended"], 120) < 16
        service.stop(signal.SIGKILL)
        sweep = service.start().get(path, wait=100)
        assert (sweep["status"], len(service.get("/v1/jobs")["items"])) == ("succeeded", 16)
    results = [[(one["params"], one["value"]) for one in run["trials"]] for run in (sweep, swept(fitd, body(fitd)))]
    assert results[0] == results[1]
