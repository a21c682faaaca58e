"""An exposure is one more column of every request."""

import numpy as np
import pytest

from tests.service import problem, reply

GLM = {"model": {"type": "linear_regression"}, "exposure": "years"}


@pytest.fixture(scope="module")
def policies(fitd):
    random = np.random.default_rng(0)
    age, years = random.normal(size=300), random.uniform(0.5, 3, 300)
    cells = zip(age.tolist(), years.tolist(), random.poisson(years * np.exp(age)).tolist(), strict=True)
    return fitd.upload([dict(zip(("age", "years", "claims"), row, strict=True)) for row in cells])


def test_every_protocol_multiplies_by_it(fitd, policies):
    job = fitd.train(policies, "claims", **GLM)
    model, post = job["model"], fitd.http.post
    (rate,) = fitd.predict(job, [{"age": 1, "years": 1}])["predictions"]
    assert fitd.predict(job, fitd.get(f"/v1/models/{model}")["example"]["rows"])["warnings"] == []
    assert [one["name"] for one in fitd.get(f"/v2/models/{model}")["inputs"]] == ["age", "years"]
    named = [{"name": name, "shape": [1], "datatype": "FP64", "data": [x]} for name, x in (("age", 1), ("years", 3))]
    matrix = [{"name": "input-0", "shape": [1, 2], "datatype": "FP64", "data": [1, 3]}]
    answers = [
        fitd.predict(job, [{"age": 1, "years": 3}] * 100)["predictions"],
        reply(post(f"/v1/models/{model}/predict", files={"file": ("new.csv", "years,age\n3,1\n")}))["predictions"],
        *(
            reply(post(f"/v2/models/{model}/infer", json={"inputs": one}))["outputs"][0]["data"]
            for one in (named, matrix)
        ),
        reply(post(f"/endpoints/{model}/invocations", json={"inputs": [[1, 3]]}))["predictions"],
    ]
    assert [answer[0] for answer in answers] == pytest.approx([3 * rate] * 5)
    for row in ({"age": 1}, {"age": 1, "years": None}):
        assert "years" in problem(fitd.post_rows(job, [row]))
    assert "years" in problem(post(f"/v1/models/{model}/predict", files={"file": ("new.csv", "years,age\n-3,1\n")}))
    scores = reply(post(f"/v1/models/{model}/evaluate", json={"dataset": policies["id"]}))
    assert scores["total_ratio"] == pytest.approx(1)


@pytest.mark.parametrize(("metric", "ideal"), [("deviance", 0), ("total_ratio", 1)])
def test_a_sweep_ranks_by_the_new_metrics(fitd, policies, metric, ideal):
    body = {"base": {"dataset": policies["id"], "target": "claims", **GLM}, "metric": metric}
    space = {"hyperparameters.l2": {"choice": [100, 0, 3]}}
    sweep = reply(fitd.http.post("/v1/sweeps?wait=100", json=body | {"space": space}), 202)
    values = [trial["value"] for trial in sweep["trials"]]
    assert len(set(values)) == 3
    assert sweep["best"]["value"] == min(values, key=lambda value: abs(value - ideal))
    losses = body | {"metric": "deviance", "space": {"hyperparameters.loss": {"choice": ["poisson", "tweedie"]}}}
    assert "changes what deviance measures" in problem(fitd.http.post("/v1/sweeps", json=losses))
