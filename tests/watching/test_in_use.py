"""Drift, the log, outcomes and performance on a real service."""

import io
import json
import signal
from contextlib import closing
from datetime import UTC, datetime
from uuid import uuid4

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from fitd import Client
from fitd.cli import main
from tests.formats.test_stored_formats import VERSIONS, restore
from tests.service import Service, eventually, problem, reply

LOGISTIC, LINE = ({"model": {"type": f"{kind}_regression"}} for kind in ("logistic", "linear"))


def customers(first, count):
    random = np.random.default_rng(first)
    spend, plan = random.uniform(10, 90, count).round(2), random.choice(["basic", "plus"], count)
    left = np.where(spend / 10 + 2 * (plan == "basic") + random.logistic(size=count) > 6, "yes", "no")
    return pd.DataFrame({"id": np.arange(first, first + count), "spend": spend, "plan": plan, "left": left})


def logged_alias(service, data, target="left", **spec):
    name = f"watch-{uuid4().hex}"
    service.train(
        service.upload(data if isinstance(data, list | str) else data.to_csv(index=False)), target, alias=name, **spec
    )
    reply(service.http.put(f"/v1/aliases/{name}/log", json={"key": "id"}))
    return name


def predict(service, name, frame, **query):
    return service.predict({"model": name}, frame.to_dict("records"), **query)


def post_outcomes(service, name, frame):
    return service.http.post(f"/v1/aliases/{name}/outcomes", json={"rows": frame.to_dict("records")})


def joined_rows(service, name, **asked):
    dataset = reply(service.http.post(f"/v1/aliases/{name}/log/dataset", json=asked), 201)
    return dataset, service.get(f"/v1/datasets/{dataset['id']}/rows", limit=1000)["rows"]


def test_every_protocol_is_counted_and_logged_once(api):
    name, new = logged_alias(api, customers(0, 400), **LOGISTIC), customers(1000, 270)
    sent = new.drop(columns="left").assign(shop="north")
    parts, route = (sent[at : at + 30] for at in range(0, 270, 30)), f"/v1/models/{name}/predict"

    def tensors(frame):
        kinds = {"id": "INT64", "spend": "FP64", "plan": "BYTES", "shop": "BYTES"}
        return [{"name": one, "shape": [30, 1], "datatype": kinds[one], "data": frame[one].tolist()} for one in frame]

    def post(path, **request):
        assert api.http.post(path, **request).status_code == 200

    for row in next(parts).to_dict("records"):
        post(route, json={"rows": [row]})
    post(route, json={"rows": next(parts).to_dict("records")})
    post(route, content=json.dumps({"rows": next(parts).to_dict("records")}) + " " * 3_000_000)
    post(route, json={"rows": next(parts).to_dict("records")}, params={"format": "csv"})
    post(
        route,
        files={
            "file": next(parts)
            .rename(columns=str.upper)
            .rename(columns={"SHOP": "shop"})
            .to_csv(index=False, sep=";", decimal=",")
        },
    )
    post(f"/v2/models/{name}/infer", json={"inputs": tensors(next(parts))})
    post(f"/endpoints/{name}/invocations", json={"dataframe_split": next(parts).to_dict("split")})
    post(f"/endpoints/{name}/invocations", json={"dataframe_records": next(parts).to_dict("records")})
    post(
        f"/endpoints/{name}/invocations", content=next(parts).to_csv(index=False), headers={"content-type": "text/csv"}
    )
    problem(api.http.post(route, files={"file": sent.to_csv(index=False) + "9,much,plus,north\n"}))
    chance = np.array(predict(api, api.get(f"/v1/models/{name}")["id"], sent)["probabilities"])[:, 1]  # never logged

    report = api.get(f"/v1/models/{name}/drift")
    assert (report["rows"], report["drifted"]) == (540, False)
    assert reply(post_outcomes(api, name, new[::-1])) == {"rows": 270, "warnings": []}
    log, live = api.get(f"/v1/aliases/{name}/log"), api.get(f"/v1/aliases/{name}/performance")
    assert (log["rows"], log["rows_without_key"], log["outcomes"], live["rows"]) == (270, 0, 270, 270)
    assert live["metrics"]["roc_auc"] == pytest.approx(roc_auc_score(new.left, chance))
    assert live["metrics"]["log_loss"] == pytest.approx(log_loss(new.left, chance))
    assert live["promised"]["roc_auc"] == api.get(f"/v1/models/{name}")["metrics"]["test"]["roc_auc"]
    dataset, rows = joined_rows(api, name)
    assert sorted(({**row, "id": int(row["id"])} for row in rows), key=lambda row: row["id"]) == new.assign(
        shop="north"
    ).to_dict("records")
    assert [one["role"] for one in dataset["columns"] if one["name"] == "id"] == ["identifier"]

    scraped = eventually(
        lambda: f'fitd_drift_rows{{alias="{name}"}} 540' in (text := api.http.get("/metrics").text) and text
    )
    assert f'fitd_alias_requests_total{{alias="{name}",status="200"}} 38' in scraped
    assert f'fitd_alias_requests_total{{alias="{name}",status="422"}} 1' in scraped
    assert f'fitd_drifted_features{{alias="{name}"}} 0' in scraped


def test_outcomes_follow_time_corrections_and_the_alias(fitd):
    past, new = customers(0, 300), customers(1000, 40)
    name = logged_alias(fitd, past, "spend", features=["plan"], **LINE)
    assert reply(post_outcomes(fitd, name, new[:5]))["rows"] == 5  # before any prediction
    first = predict(fitd, name, new)
    assert fitd.get(f"/v1/aliases/{name}/performance") | {"promised": None} == {
        "rows": 0,
        "unmatched_outcomes": 5,
        "metrics": None,
        "promised": None,
        "periods": [],
        "models": [],
    }
    assert "outcome" in problem(fitd.http.post(f"/v1/aliases/{name}/log/dataset", json={}))
    reply(post_outcomes(fitd, name, new.assign(spend=0)))
    file = new[["id", "spend"]].assign(id=new.id.astype(float)).to_csv(index=False, sep=";", decimal=".") + "77;\n"
    corrected = reply(fitd.http.post(f"/v1/aliases/{name}/outcomes", files={"file": file}))
    assert (corrected["rows"], corrected["warnings"][0]["code"]) == (40, "rows_without_target")

    moved = datetime.now(UTC).isoformat()
    fitd.train(fitd.upload(past.to_csv(index=False)), "spend", alias=name, **LINE)
    second = predict(fitd, name, new[:10])
    reply(post_outcomes(fitd, name, new[:10]))
    live = fitd.get(f"/v1/aliases/{name}/performance", period="week")
    assert [(one["model"], one["rows"]) for one in live["models"]] == [(first["model"], 40), (second["model"], 10)]
    expected = root_mean_squared_error([*new.spend, *new.spend[:10]], first["predictions"] + second["predictions"])
    assert live["metrics"]["rmse"] == pytest.approx(expected)
    assert datetime.fromisoformat(live["periods"][0]["start"]).strftime("%a %H:%M") == "Mon 00:00"
    lately = fitd.get(f"/v1/aliases/{name}/performance", since=moved)
    assert lately["rows"] == len(joined_rows(fitd, name, since=moved)[1]) == 10
    assert (live["unmatched_outcomes"], lately["unmatched_outcomes"]) == (5, 0)


def test_mistakes_are_named_and_never_fail_a_prediction(fitd):
    name, new = logged_alias(fitd, customers(0, 200), **LOGISTIC), customers(1000, 4)
    log, row = f"/v1/aliases/{name}/log", {"spend": 20, "plan": "plus"}
    for rows in ([row], [row | {"id": [1]}, row | {"id": {"a": 1}}], [row | {"id": 10**30, "spend": float("nan")}], []):
        reply(fitd.http.post(f"/v1/models/{name}/predict", content=json.dumps({"rows": rows})))
    assert [fitd.get(log)[field] for field in ("rows", "rows_without_key", "rows_dropped")] == [4, 3, 0]
    assert "'id'" in problem(post_outcomes(fitd, name, new.rename(columns={"id": "customer"})))
    assert "'left'" in problem(post_outcomes(fitd, name, new.drop(columns="left")))
    assert "'no', 'yes'" in problem(post_outcomes(fitd, name, new.assign(left=1)))
    reply(fitd.http.post(f"/v1/aliases/{name}/outcomes", json={"rows": [{"id": str(10**30), "left": "Yes"}]}))
    assert joined_rows(fitd, name)[1][0] | {"id": 0} == {"id": 0, "spend": None, "plan": "plus", "left": "yes"}
    assert "erase" in problem(fitd.http.put(log, json={"key": "other"}), 409)
    assert "target" in problem(fitd.http.put(log, json={"key": "left"}))
    problem(fitd.http.get(f"/v1/models/{name}/drift", params={"dataset": "any", "since": "2020-01-01"}))
    assert fitd.http.delete(log).status_code == 204
    predict(fitd, name, new)
    assert reply(fitd.http.get(f"/v1/aliases/{name}/performance"), 404)["code"] == "no_log"
    assert reply(fitd.http.put(log, json={"key": "other"}))["rows"] == 0


def test_the_next_dataset_reads_cells_as_the_model_does(fitd):
    def table(first, count):
        lines = [
            f"{at};{1 + at % 28:02}/{1 + at % 11:02}/2024;{at % 9},5 €;1:{at % 60:02}:00;{at % 3:03};{at % 7}\n"
            for at in range(first, first + count)
        ]
        return "id;day;fee;time;code;y\n" + "".join(lines)

    name = logged_alias(fitd, table(0, 120), "y", split={"random": True}, **LINE)
    text = table(200, 40)
    frame = pd.read_csv(io.StringIO(text), sep=";", dtype=str)
    predict(fitd, name, frame[:20])
    reply(fitd.http.post(f"/v1/models/{name}/predict", files={"file": table(220, 20)}))
    reply(fitd.http.post(f"/v1/aliases/{name}/outcomes", files={"file": text}))
    dataset, rows = joined_rows(fitd, name)
    direct = fitd.upload(text)
    assert (
        sorted(({**row, "id": int(row["id"])} for row in rows), key=lambda row: row["id"])
        == fitd.get(f"/v1/datasets/{direct['id']}/rows")["rows"]
    )
    assert {one["name"]: one["reading"].get("unit") for one in dataset["columns"]}["fee"] == "€"


def test_pictures_and_a_class_that_is_new(fitd):
    random = np.random.default_rng(0)
    rows = [
        {"id": at, "x": (random.integers(0, 60, (3, 3)) + 90 * (at % 3)).tolist(), "y": "abc"[at % 3]}
        for at in range(90)
    ]
    name = logged_alias(fitd, rows[:60], "y", model={"type": "softmax_regression"}, hyperparameters={"l2": 0.01})
    fitd.predict({"model": name}, [row | {"x": np.ravel(row["x"]).tolist()} for row in rows[60:75]])
    reply(fitd.http.post(f"/endpoints/{name}/invocations", json={"instances": rows[75:]}))
    rows[-1]["y"] = "d"
    assert "'d'" in reply(post_outcomes(fitd, name, pd.DataFrame(rows[60:])))["warnings"][0]["message"]
    assert fitd.get(f"/v1/aliases/{name}/performance")["metrics"]["accuracy"] == pytest.approx(29 / 30)
    assert joined_rows(fitd, name)[1] == rows[60:]


def test_the_client_and_the_commands(fitd, tmp_path):
    name, new = logged_alias(fitd, customers(0, 400), **LOGISTIC), customers(1000, 200)
    with closing(Client(fitd.url)) as client:
        client.predict(name, new.assign(spend=12 * new.spend), chunk_rows=120)
        assert (client.log(name).rows, client.log(name).rows_without_key) == (200, 0)
        assert not client.drift(name, client.upload(new)).drifted
        assert client.drift(name, since=datetime.now()).rows == 0

    def run(*arguments, code=0):
        done = CliRunner().invoke(main, list(map(str, arguments)), env={"FITD_URL": fitd.url, "FITD_TOKEN": None})
        assert done.exit_code == code, done.output
        return done.stdout

    assert "In 200 rows, 1 of 2 features have drifted." in run("drift", name, "--check", code=3)
    new.to_csv(tmp_path / "outcomes.csv", index=False)
    assert run("outcomes", name, tmp_path / "outcomes.csv") == "Added 200 outcomes.\n"
    live = next(line for line in run("performance", name).splitlines() if line.startswith("live"))
    assert [float(cell) for cell in live.split()[1:3]] == [200, pytest.approx(np.mean(new.left == "yes"), abs=0.02)]
    assert json.loads(run("log", name, "--days", 5, "--json"))["days"] == 5
    assert fitd.get(f"/v1/datasets/{run('log', name, '--dataset', name).strip()}")["rows"] == 200
    run("log", name, "--erase")
    run("log", name, code=1)


def test_a_database_of_format_1_gains_logs_over_processes_and_restarts(database_env, tmp_path):
    url = restore(VERSIONS[0], database_env)
    options = ("--workers", "1", "--http-processes", "2" if url else "1")
    with Service(tmp_path, *options, FITD_ADMIN_TOKEN="secret", **database_env) as service:
        service.http.headers.update({"Authorization": "Bearer secret", "Connection": "close"})
        row = service.get("/v1/models/price")["example"]["rows"][0]
        assert reply(service.http.get("/v1/models/price/drift"), 409)["code"] == "no_distributions"
        reply(service.http.put("/v1/aliases/price/log", json={"key": "ticket"}))
        answers = [service.predict({"model": "price"}, [row | {"ticket": at}])["predictions"][0] for at in range(30)]
        outcomes = pd.DataFrame({"ticket": range(30), "price": np.add(answers, 2)})
        reply(post_outcomes(service, "price", outcomes))
        if not url:  # What was not stored yet is stored on the way out.
            service.stop(signal.SIGTERM)
            service.start()
        live = eventually(lambda: (one := service.get("/v1/aliases/price/performance"))["rows"] == 30 and one)
        assert live["metrics"]["mae"] == pytest.approx(2)

        def status(role, method, path, body=None):
            secret = reply(service.http.post("/v1/tokens", json={"role": role}), 201)["secret"]
            headers = {"Authorization": f"Bearer {secret}"}
            return service.http.request(method, f"/v1/aliases/price/{path}", json=body, headers=headers).status_code

        changes = [("PUT", "log", {"key": "ticket"}), ("DELETE", "log"), ("POST", "outcomes", {"rows": []})]
        reads = [("GET", "log"), ("GET", "performance"), ("POST", "log/dataset", {})]
        assert [status("predict", *one) for one in changes + reads] == [403] * 6
        assert [status("train", *one) for one in changes + reads] == [403, 403, 403, 200, 200, 201]
