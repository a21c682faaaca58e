"""Versions, downloads, tags and pruning over HTTP. tests/store and tests/data hold the rules."""

import hashlib
import io
from concurrent.futures import ThreadPoolExecutor

import pandas as pd

from tests.api.samples import LINEAR, fresh_name, houses
from tests.service import Service, problem, reply


def test_appends_at_once_all_count_and_a_retry_counts_once(api):
    name, content = fresh_name(), "x,y\n0,0.5\n1,1.5\n"
    first = api.upload(content, "first.csv", name)
    assert (first["filename"], first["sha256"]) == ("first.csv", hashlib.sha256(content.encode()).hexdigest())

    def append(x):
        body, key = {"rows": [{"x": x, "y": x + 0.5}]}, {"Idempotency-Key": f"row {x}"}
        return reply(api.http.post(f"/v1/datasets/{name}/rows", json=body, headers=key), 201)

    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(append, [2, 3, 4, 5]))
    assert sorted((one["version"], one["rows"]) for one in made) == [(2, 3), (3, 4), (4, 5), (5, 6)]
    assert append(2) == made[0]
    stale = api.http.post(f"/v1/datasets/{first['id']}/rows", files={"file": ("more.csv", content)})
    assert "is at version 5" in problem(stale, 409)
    for format, load in (("csv", pd.read_csv), ("parquet", pd.read_parquet)):
        response = api.http.get(f"/v1/datasets/{name}/rows", params={"format": format})
        assert response.headers["content-disposition"].endswith(f'.{format}"')
        assert sorted(load(io.BytesIO(response.content)).x) == [0, 1, 2, 3, 4, 5]
    assert len(api.get("/v1/datasets", name=name, since="2024-01-01")["items"]) == 5
    assert api.get("/v1/datasets", name=name, before="2024-01-01T00:00:00+01:00")["items"] == []
    assert "5 versions" in problem(api.http.delete(f"/v1/datasets/{name}"), 409)
    assert api.http.delete(f"/v1/datasets/{name}?force=true").status_code == 204


def test_a_worker_trains_on_an_appended_version_whose_start_was_deleted(api):
    name, rows = fresh_name(), houses()
    api.upload(rows[:20], name=name)
    grown = reply(api.http.post(f"/v1/datasets/{name}/rows", json={"rows": rows[20:]}), 201)
    assert api.http.delete(f"/v1/datasets/{name}@1").status_code == 204
    job, at_once = (api.train(one, "price", **LINEAR) for one in ({"id": f"{name}@2"}, api.upload(rows)))
    assert job["metrics"] == at_once["metrics"]
    (model,) = api.get("/v1/models", dataset=name, target="price", sort="rmse")["items"]
    assert model["spec"] == job["spec"]
    assert model["data"] == {field: grown[field] for field in ("id", "name", "version", "sha256", "filename", "rows")}
    for path in (f"datasets/{name}", f"jobs/{job['id']}", f"models/{model['id']}"):
        changed = reply(api.http.patch(f"/v1/{path}", json={"tags": {"stage": "approved"}, "note": "Fine."}))
        assert (changed["tags"], changed["note"]) == ({"stage": "approved"}, "Fine.")
        assert api.get(f"/v1/{path}") == changed
        assert "did you mean 'note'" in problem(api.http.patch(f"/v1/{path}", json={"notes": "x"}))


def test_a_copy_and_an_import_know_how_they_were_made(api, classifier):
    path = f"/v1/models/{classifier['model']}"
    copy = reply(api.http.post(f"{path}/copy", json={"threshold": 0.2}), 201)
    assert (copy["spec"], copy["data"]) == (classifier["spec"] | {"threshold": 0.2}, api.get(path)["data"])
    exported = {"file": ("m.fitd", api.http.get(f"{path}/export").content)}
    imported = reply(api.http.post("/v1/models", files=exported), 201)
    assert (imported["spec"], imported["data"]) == (classifier["spec"], None)


def test_pruning_keeps_a_sweeps_winner_and_a_predict_token_sees_no_weights(tmp_path):
    with Service(tmp_path, "--workers", "1", FITD_ADMIN_TOKEN="admin-of-this-test") as service:
        service.http.headers["Authorization"] = "Bearer admin-of-this-test"
        dataset, space = service.upload(houses()), {"hyperparameters.l2": {"choice": [0.001, 1]}}
        base = {"dataset": dataset["id"], "target": "price", **LINEAR}
        won, idle = (
            reply(service.http.post("/v1/sweeps?wait=100", json={"base": base | more, "space": space}), 202)
            for more in ({"alias": "live"}, {})
        )
        init = {"layers": [{"weight": [[0.25]], "bias": [0.5]}]}
        line = service.upload("x,y\n" + "".join(f"{x / 2},{x}.5\n" for x in range(20)))
        given = service.train(
            line, "y", model={"type": "mlp", "layers": [], "init": init}, hyperparameters={"epochs": 1}
        )
        secret = reply(service.http.post("/v1/tokens", json={"role": "predict"}), 201)["secret"]
        path, predicts = f"/v1/models/{given['model']}", {"Authorization": f"Bearer {secret}"}
        assert service.get(path)["spec"]["model"]["init"]["layers"][0]["weight"] == [[0.25]]
        assert "init" not in reply(service.http.get(path, headers=predicts))["spec"]["model"]
        problem(service.http.post("/v1/prune", json={"older_than": "0s"}, headers=predicts), 403)

        pruned = reply(service.http.post("/v1/prune", json={"older_than": "0s"}))
        assert (pruned["sweeps"], pruned["datasets"]) == ([idle["id"]], [line["id"]])
        assert (len(pruned["jobs"]), len(pruned["models"])) == (4, 4)
        left = [[one["id"] for one in service.get(f"/v1/{noun}")["items"]] for noun in ("sweeps", "jobs", "models")]
        assert left == [[won["id"]], [won["best"]["job"]], [won["best"]["model"]]]
        assert service.get("/v1/models/live/importance")["features"]
