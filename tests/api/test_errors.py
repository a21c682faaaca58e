import pytest

from tests.service import problem, reply

SPEC = {"dataset": "d", "target": "y"}


@pytest.mark.parametrize(
    ("spec", "location", "sentence"),
    [
        ({"target": 5}, ["target"], "`target` should be a valid string or a valid list, not 5."),
        ({"target": ["a", 5]}, ["target", 1], "`target[1]` should be a valid string, not 5."),
        ({"features": []}, ["features"], "`features` should have at least 1 item, not 0."),
        ({"model": "mlp"}, ["model"], "`model` should be a JSON object, not 'mlp'."),
        ({"alias": "a/b"}, ["alias"], "`alias` should hold no slash or control character, not 'a/b'."),
        ({"sede": 1}, [], "Unknown field 'sede'; did you mean 'seed'?"),
        (
            {"hyperparameters": {"batch_size": 0}},
            ["hyperparameters", "batch_size"],
            "`hyperparameters.batch_size` should be greater than or equal to 1 or 'full', not 0.",
        ),
        (
            {"hyperparameters": {"learning_rat": 1}},
            ["hyperparameters"],
            "In `hyperparameters`: unknown field 'learning_rat'; did you mean 'learning_rate'?",
        ),
        (
            {"hyperparameters": {"schedule": {"type": "step"}}},
            ["hyperparameters", "schedule", "step_size"],
            "`hyperparameters.schedule.step_size` is required.",
        ),
        (
            {"model": {"init": {"layers": [{"weight": [[1, "x"]]}]}}},
            ["model", "init", "layers", 0, "weight", 0, 1],
            "`model.init.layers[0].weight[0][1]` should be a valid number, not 'x'.",
        ),
        (
            {"model": {"init": {"layers": [], "bias": 1}}},
            ["model", "init"],
            "In `model.init`: unknown field 'bias'; choose from 'layers'.",
        ),
    ],
)
def test_a_wrong_field_gets_one_plain_sentence(fitd, spec, location, sentence):
    response = fitd.http.post("/v1/jobs", json=SPEC | spec)
    assert problem(response) == sentence
    assert response.json()["errors"] == [{"loc": location, "msg": sentence}]


def test_every_wrong_field_is_listed(fitd):
    errors = reply(fitd.http.post("/v1/jobs", json={"seed": -1}), 422)["errors"]
    assert [error["loc"] for error in errors] == [["dataset"], ["target"], ["seed"]]


@pytest.mark.parametrize(
    ("method", "path", "status", "named"),
    [
        ("GET", "/v1/job", 404, "/v1/job"),
        ("PUT", "/v1/jobs", 405, "GET, HEAD, POST"),
        ("GET", "/v1/jobs?limit=0", 422, "`limit`"),
        ("GET", "/v1/jobs?stats=failed", 422, "did you mean 'status'"),
        ("GET", "/v1/jobs?status=done", 422, "'succeeded'"),
        ("GET", "/v1/jobs?cursor=x", 422, "cursor"),
        ("GET", "/v1/jobs?tag=%00", 422, "NUL"),
        ("GET", "/v1/jobs/x?wait=nan", 422, "`wait`"),
        ("POST", "/v1/models/any/predict?keep=id", 422, "format=csv"),
        ("POST", "/dashboard/main.js", 405, "GET, HEAD"),
        ("GET", "/v1/jobs/", 404, "no route"),
        ("GET", "/v1/models/a%00b", 422, "NUL"),
        ("GET", "/v1/datasets/%ED%A0%80", 404, "no dataset"),
        ("GET", f"/v1/datasets/x/rows?offset={10**30}", 422, "`offset`"),
        ("GET", "/static-offline-docs/none.js", 404, "Not Found"),
    ],
)
def test_a_wrong_url_is_a_problem(api, method, path, status, named):
    assert named in problem(api.http.request(method, path), status)


HOSTILE = [
    *(b"NaN", b"-Infinity", b"1e999", b"1e308", b"9" * 30, b"9" * 5000),
    *(rb'"\ud800"', rb'"a\u0000"', b'"\xff"', b"[" * 900 + b"]" * 900, b"[" * 100_000, b"", b"null", b"{}"),
]


@pytest.mark.parametrize("value", HOSTILE, ids=lambda value: ascii(value[:12]))
def test_no_value_is_a_server_error(api, dataset, regression, value):
    spec = f'"dataset": "{dataset["id"]}", "target": "price", "model": {{"type": "linear_regression"}}'.encode()
    model = f"/v1/models/{regression['model']}"
    for path, body in [
        ("/v1/jobs", b"%s"),
        ("/v1/jobs", b'{"dataset": %s, "target": "price"}'),
        ("/v1/jobs", b"{" + spec + b', "tags": {"a": %s}, "max_seconds": -1}'),
        ("/v1/jobs", b"{" + spec + b', "threshold": %s, "positive_class": 1}'),
        ("/v1/datasets", b'{"rows": [{"a": %s, "b": 1}, {"a": 2, "b": 2}]}'),
        ("/v1/datasets?replace=true", b'{"name": %s, "rows": [{"a": 1}]}'),
        (f"{model}/predict", b'{"rows": [{"area": %s, "district": "north"}]}'),
        (f"{model}/predict", b'{"rows": [{"area": 1, "district": %s}]}'),
        (f"{model}/predict?format=csv&keep=*", b'{"rows": [{"area": 1, "district": "north", "id": %s}]}'),
        (f"{model}/evaluate", b'{"dataset": %s}'),
    ]:
        response = api.http.post(path, content=body % value)
        assert response.status_code in (200, 201, 404, 422), (path, body, response.text)
        if "json" in response.headers["content-type"]:
            reply(response, response.status_code)


def test_a_request_id_is_in_the_reply_and_the_log(fitd):
    own = fitd.http.get("/v1/jobs").headers["X-Request-ID"]
    assert fitd.http.get("/v1/jobs", headers={"X-Request-ID": "trace-7"}).headers["X-Request-ID"] == "trace-7"
    assert fitd.http.get("/health", headers={"X-Request-ID": "two words"}).headers["X-Request-ID"] != "two words"
    assert f"request={own} GET /v1/jobs 200" in fitd.log.read_text()
    assert "request=trace-7 " in fitd.log.read_text()
