"""Explaining and reviewing over HTTP, in the client and from the command line."""

import csv
import io
import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from fitd import Client
from tests.api.samples import csv_rows, fresh_name
from tests.service import NO_SPLIT, problem, reply

ODD = '=odd, "name"'
FEATURES = ["months", "spend", ODD]
LINEAR, LOGISTIC = {"type": "linear_regression"}, {"type": "logistic_regression"}
COSTS = {"false_negative": 5, "false_positive": 1}


def customers(rows, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"months": random.integers(1, 60, rows), "spend": random.lognormal(3, 0.5, rows).round(2)})
    frame[ODD], frame["region"] = random.choice(["=1+1", "<b>"], rows), random.choice(["east", "west", None], rows)
    risk = 1.5 * (frame[ODD] == "<b>") - frame.months / 15 + random.logistic(size=rows)
    frame["left"], frame["value"] = np.where(risk > 0, "yes", "no"), (2 * frame.spend - risk).round(2)
    return frame.assign(tier=np.array(["low", "mid", "top"])[np.digitize(frame.value, [35, 55])])


PAST, NEW = customers(600, 0), customers(300, 1)


@pytest.fixture(scope="module")
def past(fitd):
    return fitd.upload(PAST.to_csv(index=False))


@pytest.fixture(scope="module")
def churn(fitd, past):
    return fitd.train(past, "left", features=FEATURES, model=LOGISTIC)


@pytest.fixture(scope="module")
def value(fitd, past):
    return fitd.train(past, "value", features=FEATURES, model=LINEAR)


@pytest.fixture(scope="module")
def client(fitd):
    with Client(fitd.url) as client:
        yield client


def evaluate(service, model, **body):
    return service.http.post(f"/v1/models/{model}/evaluate", json=body)


def test_rows_files_tables_and_frames_get_the_same_reasons(fitd, client, churn):
    path, rows = f"/v1/models/{churn['model']}/predict", NEW[FEATURES].to_dict("records")
    file = {"file": ("new.csv", NEW.to_csv(index=False))}
    whole = reply(fitd.http.post(path, params={"explain": 2}, files=file))
    assert whole == fitd.predict(churn, rows, explain=2)
    (alone,), why = fitd.predict(churn, rows[7:8], explain=2)["explanations"], whole["explanations"][7]
    assert [one["contribution"] for one in alone["contributions"]] == pytest.approx(
        [one["contribution"] for one in why["contributions"]]
    )
    assert all(rows[7][one["feature"]] == one["value"] for one in why["contributions"])
    assert "explanations" not in fitd.predict(churn, rows[:1])
    assert fitd.predict(churn, [], explain=2)["explanations"] == []

    table = csv_rows(fitd.http.post(path, params={"explain": 9, "format": "csv", "keep": "region"}, files=file))
    frame = client.predict(churn["model"], NEW, explain=9, chunk_rows=120).to_frame()
    assert list(table[0]) == ["region", *frame.columns]
    assert {row["reason_1"] for row in table} == {"months", "'" + ODD}
    assert [float(row["contribution_3"]) for row in table] == pytest.approx(frame.contribution_3.tolist())
    assert frame.filter(regex="^(contribution|base|rest)").sum(axis=1).tolist() == pytest.approx(
        frame.probability_yes.tolist()
    )


def test_several_targets_have_their_own_reasons_and_held_out_columns(fitd, client, past):
    job = fitd.train(past, ["value", "spend"], features=["months", ODD], model=LINEAR)
    rows = NEW[FEATURES][:2].to_dict("records")
    table = csv_rows(fitd.post_rows(job, rows, explain=1, format="csv"))
    frame = client.predict(job["model"], rows, explain=1).to_frame()
    assert list(table[0])[2:] == list(frame.columns)[2:]
    assert (frame.base_spend + frame.contribution_1_spend + frame.rest_spend).tolist() == pytest.approx(
        frame.prediction_1.tolist()
    )
    held = client.held_out(job["id"])
    assert held.actual_1.tolist() == PAST.spend[held.row].tolist()
    assert "calibration" not in reply(evaluate(fitd, job["model"]))


def test_what_cannot_be_explained_is_refused(fitd, churn):
    assert "explain" in problem(fitd.post_rows(churn, [], explain=0))
    path, text = f"/v1/models/{churn['model']}/predict", NEW[FEATURES][:1].to_csv(index=False)
    many = text + text.splitlines(keepends=True)[1] * 100_000
    assert "100,000 rows" in problem(fitd.http.post(path, params={"explain": 1}, files={"file": ("a.csv", many)}), 413)
    assert "in the URL" in problem(fitd.http.post(path, json={"rows": [], "explain": 1}))


def test_an_evaluation_by_segment_and_cost(fitd, churn):
    dataset = fitd.upload(NEW.to_csv(index=False))["id"]
    found = reply(evaluate(fitd, churn["model"], dataset=dataset, by=["Region", "months"], threshold=0.3, costs=COSTS))
    chance, left = (
        np.array(fitd.predict(churn, NEW[FEATURES].to_dict("records"))["probabilities"])[:, 1],
        NEW.left == "yes",
    )
    segments = {one["value"]: one["metrics"] for one in found["segments"] if one["column"] == "region"}
    assert list(segments) == ["east", "west", None]
    for name, rows in (("east", NEW.region == "east"), (None, NEW.region.isna())):
        expected = [roc_auc_score(left[rows], chance[rows]), recall_score(left[rows], chance[rows] >= 0.3)]
        assert [segments[name]["roc_auc"], segments[name]["recall"]] == pytest.approx(expected)
    assert (
        sum(one["metrics"]["rows"] for one in found["segments"])
        == 2 * sum(one["rows"] for one in found["calibration"])
        == 600
    )
    assert found["ci"]["roc_auc"][0] < found["roc_auc"] < found["ci"]["roc_auc"][1]
    for cost, threshold in (("cost", "threshold"), ("best_cost", "best_threshold")):
        said = chance >= found[threshold]
        assert found[cost] == pytest.approx(np.mean(5 * (left & ~said) + (said & ~left)))

    strangers = fitd.upload(NEW.assign(left=NEW.left.mask(NEW.months < 5, "maybe")).to_csv(index=False))["id"]
    found = reply(evaluate(fitd, churn["model"], dataset=strangers, by=["left"], costs=COSTS))
    assert (found["segments"][0]["value"], found["segments"][0]["metrics"]["accuracy"]) == ("maybe", 0)


def test_segments_of_many_classes_leave_out_their_tables(fitd):
    rows = [{"x": at % 120 + 0.5, "half": at < 300, "y": f"class {at % 120}"} for at in range(600)]
    spec = {"features": ["x"], "task": "classification", "hyperparameters": {"epochs": 1}, "model": LOGISTIC}
    dataset = fitd.upload(rows)
    found = reply(evaluate(fitd, fitd.train(dataset, "y", **spec)["model"], dataset=dataset["id"], by=["half"]))
    assert (len(found["confusion_matrix"]), [one["value"] for one in found["segments"]]) == (120, [False, True])
    assert not [name for name in found["segments"][0]["metrics"] if name.startswith(("confusion", "per_class"))]


def test_an_evaluation_names_what_does_not_apply(fitd, past, churn, value):
    assert "two classes" in problem(evaluate(fitd, value["model"], costs=COSTS))
    assert "two classes" in problem(fitd.http.post(f"/v1/models/{value['model']}/copy", json={"threshold": 0.2}))
    assert "'region'?" in problem(evaluate(fitd, churn["model"], by=["regoin"]))
    assert "false_negative" in problem(evaluate(fitd, churn["model"], costs={"false_negative": -1}))
    assert "`part`" in problem(evaluate(fitd, churn["model"], dataset=past["id"], part="test"))
    whole = fitd.train(past, "value", features=FEATURES, model=LINEAR, split=NO_SPLIT)
    assert "held out no rows" in problem(evaluate(fitd, whole["model"]), 409)
    assert "held out no rows" in problem(fitd.http.get(f"/v1/jobs/{whole['id']}/predictions"), 409)


def test_held_out_rows_and_copies_outlast_what_they_came_from(api):
    dataset, alias = api.upload(PAST.to_csv(index=False)), fresh_name()
    job = api.train(dataset, "left", features=FEATURES, model=LOGISTIC, refit=True)
    path, copying = f"/v1/jobs/{job['id']}/predictions", f"/v1/models/{job['model']}/copy"
    assert job["metrics"]["test"].items() <= reply(evaluate(api, job["model"])).items()
    rows = api.get(path, part="validation", sort="error", keep='months,"=odd, ""name"""')["rows"]
    chances = [one["probabilities"][one["actual"] == "yes"] for one in rows]
    assert (chances, -np.log(chances).mean()) == (
        sorted(chances),
        pytest.approx(job["metrics"]["validation"]["log_loss"]),
    )
    assert all(
        one["kept"] | {"left": one["actual"]} == PAST.loc[one["row"], ["months", ODD, "left"]].to_dict() for one in rows
    )

    options = {"json": {"threshold": 0.1}, "headers": {"Idempotency-Key": alias}}
    copy = reply(api.http.post(copying, **options), 201)
    assert reply(api.http.post(copying, **options), 201)["id"] == copy["id"] != job["model"]
    assert (copy["threshold"], copy["copied_from"], copy["dataset"]) == (0.1, job["model"], dataset["id"])
    assert copy["metrics"]["test"].items() <= reply(evaluate(api, job["model"], threshold=0.1)).items()
    reply(api.http.put(f"/v1/aliases/{alias}", json={"model": copy["id"]}))
    assert api.train(dataset, "left", features=FEATURES, model=LOGISTIC, alias=alias)["spec"]["threshold"] == 0.1

    assert api.http.delete(f"/v1/datasets/{dataset['id']}").status_code == 204
    table = csv_rows(api.http.get(path, params={"format": "csv"}))
    assert np.mean([one["actual"] == one["prediction"] for one in table]) == pytest.approx(
        job["metrics"]["test"]["accuracy"]
    )
    assert "was deleted" in problem(api.http.get(path, params={"keep": "*"}), 409)
    assert "was deleted" in problem(api.http.get(f"/v1/jobs/{job['id']}/plots/effects.svg"), 409)
    assert api.http.delete(f"/v1/jobs/{job['id']}").status_code == 204
    assert "give a `dataset`" in problem(evaluate(api, job["model"]), 409)
    assert reply(evaluate(api, copy["id"]))["recall"] == copy["metrics"]["test"]["recall"]
    asked = NEW[FEATURES][:50].to_dict("records")
    assert api.predict({"model": copy["id"]}, asked) == api.predict(job, asked, threshold=0.1) | {"model": copy["id"]}


def drawn(service, job, name, *features):
    response = service.http.get(f"/v1/jobs/{job['id']}/plots/{name}.svg", params={"feature": features})
    assert response.status_code == 200, response.text
    return {node.text for node in ElementTree.fromstring(response.text).iter("{http://www.w3.org/2000/svg}text")}


def test_the_plots_show_the_users_own_names(fitd, past, churn, value):
    assert {"share that is yes"} <= drawn(fitd, churn, "calibration")
    assert {"probability of yes", "<b>", *FEATURES} <= drawn(fitd, churn, "effects")
    assert {"months", "spend", "yes", "no"} <= drawn(fitd, churn, "decision_boundary")
    assert {"predicted value"} <= drawn(fitd, value, "residuals")
    assert {"spend", "value"} <= drawn(fitd, value, "fitted_line")
    assert {f"{ODD}==1+1", "value"} <= drawn(fitd, value, "weights")
    tiers = fitd.train(past, "tier", features=FEATURES, model=LOGISTIC, hyperparameters={"l2": 0.01})
    assert {"low", "mid", "top", "spend"} <= drawn(fitd, tiers, "effects", "spend") - {"months"}
    assert {"low", "mid", "top"} <= drawn(fitd, tiers, "decision_boundary", "spend", "months")
    for job, plot, cause in [
        (value, "decision_boundary.svg", "classifiers"),
        (churn, "residuals.svg", "regression"),
        (tiers, "fitted_line.svg", "two classes"),
        (churn, "effects.svg?feature=monts", "'months'?"),
        (churn, f"fitted_line.svg?feature={ODD}", "no axis"),
        (churn, "roc.svg?feature=months", "takes no"),
    ]:
        assert cause in problem(fitd.http.get(f"/v1/jobs/{job['id']}/plots/{plot}"))


def test_trees_are_explained_and_drawn_too(fitd, past):
    job = fitd.train(past, "value", features=FEATURES, model={"type": "trees"})
    (why,) = fitd.predict(job, [{"months": 30, "spend": 40, ODD: "<b>"}], explain=1)["explanations"]
    expected = 2 * (40 - PAST.spend.mean())
    assert why["contributions"] == [
        {"feature": "spend", "value": 40, "contribution": pytest.approx(expected, rel=0.15)}
    ]
    assert set(FEATURES) <= drawn(fitd, job, "effects")
    assert "trees" in problem(fitd.http.get(f"/v1/jobs/{job['id']}/plots/weights.svg"))


def test_pixels_are_drawn_as_pictures_and_dates_on_a_calendar(fitd):
    scans = np.random.default_rng(0).normal(size=(60, 4, 6)).round(1)
    days = (np.datetime64("2021-01-01") + 20 * np.arange(60)).astype(str).tolist()
    rows = [{"scan": scan.tolist(), "day": day, "y": scan[0, 0]} for scan, day in zip(scans, days, strict=True)]
    spec = {"model": {"type": "mlp", "layers": [{"units": 3}]}, "hyperparameters": {"epochs": 2}}
    job = fitd.train(fitd.upload(rows), "y", **spec)
    assert fitd.http.get(f"/v1/jobs/{job['id']}/plots/weights.svg").text.count("<image") == 3
    assert {"2022", "day"} <= drawn(fitd, job, "fitted_line")


def test_the_commands(fitd, churn, tmp_path):
    def run(*arguments):
        done = fitd.run(*arguments, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    NEW.to_csv(tmp_path / "new.csv", index=False)
    newest = fitd.get("/v1/datasets", limit=1)["items"]
    printed = run("evaluate", churn["model"], "new.csv", "--by", "region", "--false-negative", 5)
    assert all(words in printed for words in ("On 300 rows", "roc_auc", "(missing)", "The cheapest threshold is 0."))
    assert fitd.get("/v1/datasets", limit=1)["items"] == newest
    copy = run("copy", churn["model"], "--threshold", 0.2).strip()
    assert json.loads(run("evaluate", copy, "--json"))["threshold"] == 0.2
    assert "reason_1,value_1,contribution_1,base,rest" in run("predict", copy, "new.csv", "--explain", 1)
    worst = list(csv.DictReader(io.StringIO(run("held-out", churn["id"], "--worst", 2, "--keep", "months"))))
    assert [(one["actual"] != one["prediction"], "months" in one) for one in worst] == [(True, True)] * 2
    assert (tmp_path / run("plot", churn["id"], "calibration").strip()).read_text().startswith("<svg")
