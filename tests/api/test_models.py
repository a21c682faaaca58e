import io
import json
import zipfile

import numpy as np
import pytest

from fitd_app.prediction.handler import MAX_INLINE_BYTES
from tests.api.samples import LINEAR, ROW, csv_rows, fresh_name, houses, price
from tests.service import problem, reply


def path_of(job, part=""):
    return f"/v1/models/{job['model']}{part}"


def test_a_model_accepts_its_own_example_however_it_is_labelled(api, classifier):
    model = api.get(path_of(classifier))
    body = json.dumps(model["example"]).encode()
    as_curl = {"content-type": "application/x-www-form-urlencoded"}
    for sent in ({"json": model["example"]}, {"content": body, "headers": as_curl}, {"content": iter([body])}):
        answer = reply(api.http.post(path_of(classifier, "/predict"), **sent))
        assert (answer["model"], answer["classes"]) == (model["id"], ["no", "yes"])


def test_threshold_and_interval(api, classifier, regression):
    assert [api.predict(classifier, [ROW], threshold=at)["predictions"] for at in (0.01, 0.99)] == [["yes"], ["no"]]
    answer = api.predict(regression, [ROW], interval=0.9)
    assert answer["lower"][0] < price(**ROW) < answer["upper"][0] < answer["lower"][0] + 6
    assert "interval" in problem(api.post_rows(classifier, [ROW], interval=0.9))
    assert "threshold" in problem(api.post_rows(regression, [ROW], threshold=0.5))


def test_a_body_too_large_to_answer_inline_gets_the_same_answer(api, classifier):
    rows = [{**row, "note": "x" * 30} for row in houses()]
    repeats = MAX_INLINE_BYTES // len(json.dumps(rows, separators=(",", ":"))) + 2
    few, many = (api.predict(classifier, rows * count, threshold=0.3) for count in (1, repeats))
    assert many["predictions"] == few["predictions"] * repeats
    np.testing.assert_allclose(many["probabilities"], few["probabilities"] * repeats, atol=1e-6)
    assert "wide" in problem(api.post_rows(classifier, [*rows * repeats, {**ROW, "area": "wide"}]))


def test_a_file_is_answered_as_json_or_in_its_own_dialect(api, regression):
    file = {"file": ("new.csv", "id;area;district\n007;50,5;north\n008;120,5;harbour\n")}
    answer = reply(api.http.post(path_of(regression, "/predict"), files=file))
    assert answer["predictions"][0] == pytest.approx(price(50.5, "north"), abs=1)
    response = api.http.post(path_of(regression, "/predict?format=csv&keep=id,district"), files=file)
    table = csv_rows(response, delimiter=";")
    assert [(row["id"], row["district"]) for row in table] == [("007", "north"), ("008", "harbour")]
    assert [float(row["prediction"].replace(",", ".")) for row in table] == pytest.approx(answer["predictions"])
    assert response.headers["Fitd-Warnings"] == answer["warnings"][0]["code"]
    assert response.headers["Fitd-Model"] == regression["model"]


def test_rows_are_answered_as_a_table(api, classifier):
    rows = {"rows": [{**ROW, "last, first": "Doe"}]}
    path = path_of(classifier, "/predict")
    (row,) = csv_rows(api.http.post(path, json=rows, params={"keep": '"last, first"'}, headers={"Accept": "text/csv"}))
    assert row.keys() == {"last, first", "prediction", "probability_no", "probability_yes"}
    workbook = api.http.post(path, json=rows, params={"format": "xlsx"})
    assert "xl/workbook.xml" in zipfile.ZipFile(io.BytesIO(workbook.content)).namelist()


@pytest.mark.parametrize(
    ("query", "body", "named"),
    [
        ("", {"rows": [{"area": 1}]}, "district"),
        ("", [ROW], "`rows`"),
        ("", {"rows": ROW}, "`rows`"),
        ("", {"rows": [ROW], "threshold": 0.5}, "?threshold="),
        ("?treshold=0.5", {"rows": [ROW]}, "did you mean 'threshold'"),
        ("?threshold=nan", {"rows": [ROW]}, "`threshold`"),
        ("?format=pdf", {"rows": [ROW]}, "`format`"),
        ("?keep=area", {"rows": [ROW]}, "format=csv"),
        ("?keep=aera&format=csv", {"rows": [ROW]}, "area"),
    ],
)
def test_a_bad_prediction_request_is_refused_by_name(api, classifier, query, body, named):
    assert named in problem(api.http.post(path_of(classifier, f"/predict{query}"), json=body))


def test_coefficients_weights_importance_and_evaluation(api, regression, dataset):
    coefficients = api.get(path_of(regression, "/coefficients"))["coefficients"]
    assert [one["estimate"] for one in coefficients] == pytest.approx([10, 3, 50], abs=1)
    table = csv_rows(api.http.get(path_of(regression, "/coefficients?format=csv")))
    assert [(row["name"], float(row["std_error"])) for row in table] == [
        (c["name"], c["std_error"]) for c in coefficients
    ]
    weights = api.weights(regression)
    assert np.shape(weights["networks"][0]["layers"][0]["weight"]) == (1, len(weights["inputs"]))
    importance = api.get(path_of(regression, "/importance"))
    assert [feature["name"] for feature in importance["features"]] == ["area", "district"]
    assert api.get(path_of(regression, "/importance")) == importance

    scores = reply(api.http.post(path_of(regression, "/evaluate"), json={"dataset": dataset["id"]}))
    errors = np.subtract(api.predict(regression, houses())["predictions"], [row["price"] for row in houses()])
    assert (scores["rows"], scores["rmse"]) == (200, pytest.approx(np.sqrt(np.mean(errors**2))))


def test_an_exported_model_is_imported_and_then_deleted(api, classifier):
    exported = api.http.get(path_of(classifier, "/export?format=fitd")).content
    imported = {"model": reply(api.http.post("/v1/models", files={"file": ("m.fitd", exported)}), 201)["id"]}
    assert api.predict(imported, [ROW])["probabilities"] == api.predict(classifier, [ROW])["probabilities"]
    assert "imported" in problem(api.http.get(path_of(imported, "/importance")), 409)
    assert api.http.delete(path_of(imported)).status_code == 204
    assert imported["model"] in problem(api.post_rows(imported, [ROW]), 404)
    assert api.http.post("/v1/models", files={"file": ("m.fitd", exported[:-9])}).status_code in (415, 422)


def test_an_alias_moves_rolls_back_once_for_a_retry_and_protects_its_model(api, dataset):
    first, second, third = (api.train(dataset, "price", seed=seed, **LINEAR)["model"] for seed in range(3))
    name = fresh_name()
    path, aliased = f"/v1/aliases/{name}", {"model": name}
    for model in (first, second, third):
        reply(api.http.put(path, json={"model": model}))
        assert api.predict(aliased, [ROW])["model"] == model
    assert name in problem(api.http.delete(f"/v1/models/{third}"), 409)
    for _ in range(2):
        assert reply(api.http.post(f"{path}/rollback", headers={"Idempotency-Key": name}))["model"] == second
        assert api.predict(aliased, [ROW])["model"] == second
    assert [move["model"] for move in api.get(path)["history"]] == [second, third, second, first]
    assert api.get("/v1/aliases", limit=1)["items"] == [api.get(path)]
    assert api.http.delete(path).status_code == 204
    assert name in problem(api.post_rows(aliased, [ROW]), 404)


def test_an_alias_names_the_model_that_a_rollback_returns_to(api):
    dataset, name = api.upload(houses(20)), fresh_name()
    first, second, _ = (api.train(dataset, "price", alias=name, **LINEAR) for _ in range(3))
    assert (first["alias"], "alias" in first["spec"]) == (name, False)
    assert api.get(f"/v1/aliases/{name}")["previous"] == second["model"]
    assert reply(api.http.post(f"/v1/aliases/{name}/rollback"))["previous"] == first["model"]
    api.http.delete(f"/v1/models/{first['model']}?force=true")
    assert api.get(f"/v1/aliases/{name}")["previous"] is None


def test_a_models_categories_say_whether_they_are_all(fitd):
    rows = [{"zip": 100 + row % 2, "shop": "aaaabbbccd"[row % 10], "x": row / 3, "y": row % 7} for row in range(60)]
    spec = {"types": {"zip": "category"}, "preprocessing": {"max_categories": 2}, "split": {"test": 0}}
    job = fitd.train(fitd.upload(rows), "y", model={"type": "linear_regression"}, **spec)
    assert fitd.get(f"/v1/models/{job['model']}/categories")["features"] == [
        {"name": "zip", "values": [100, 101], "complete": True},
        {"name": "shop", "values": ["a", "b"], "complete": False},
    ]
