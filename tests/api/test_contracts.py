"""What an alias's callers rely on is kept by a retrain, and a change to it is named."""

import numpy as np
import pytest

from tests.service import reply

X, Z, NOISE = np.random.default_rng(0).normal(size=(3, 200)).round(2)
DAYS = (np.datetime64("2024-01-01") + np.arange(200)).astype(str)
LOGISTIC, LINEAR = {"model": {"type": "logistic_regression"}}, {"model": {"type": "linear_regression"}}
EXACT = {"hyperparameters": {"solver": "exact"}}


@pytest.fixture(scope="module")
def customers(api):
    columns = zip(DAYS.tolist(), X.tolist(), Z.tolist(), (X + Z + NOISE).tolist(), strict=True)
    return api.upload(
        [
            {"day": day, "x": x, "z": z, "left": "yes" if y > 0 else "no", "stars": int(y > 0), "y": y}
            for day, x, z, y in columns
        ]
    )


def changes(answer):
    return "".join(one["message"] for one in answer["warnings"] if one["code"] == "alias_changes_contract")


def test_a_retrain_keeps_the_positive_class_and_its_threshold_unless_told(api, customers):
    def retrain(**spec):
        job = api.train(customers, "left", features=["x"], alias="kept", **LOGISTIC, **spec)
        model = api.get("/v1/models/kept")
        return model["positive_class"], model["threshold"], changes(job)

    assert retrain(positive_class="no", threshold=0.17) == retrain() == ("no", 0.17, "")
    assert retrain(threshold=0.3) == ("no", 0.3, "")
    *decision, message = retrain(positive_class="yes")
    assert decision == ["yes", 0.5]
    assert "'yes' as the positive class" in message


def test_a_retrain_keeps_the_task_unless_the_spec_implies_another(api, customers):
    spec = {"features": ["x"], "alias": "stars"}
    api.train(customers, "stars", task="regression", **EXACT, **spec)
    assert api.train(customers, "stars", **EXACT, **spec)["spec"]["task"] == "regression"
    assert "is a classification, not a regression" in changes(api.train(customers, "stars", **LOGISTIC, **spec))
    assert "predicts 'y', not 'stars'" in changes(api.train(customers, "y", **EXACT, **spec))


def test_a_move_to_a_model_that_needs_more_columns_is_named(api, customers):
    narrow, wide = (api.train(customers, "y", features=names, **LINEAR)["model"] for names in (["x"], ["x", "z"]))

    def move(model):
        return changes(reply(api.http.put("/v1/aliases/moved", json={"model": model})))

    assert [move(wide), move(narrow)] == ["", ""]
    assert "also needs 'z'" in changes(reply(api.http.post("/v1/aliases/moved/rollback")))
    assert move(narrow) == ""
    spec = {"features": ["x", "z"], "alias": "moved", "fail_on": ["alias_changes_contract"], **LINEAR}
    failed = api.wait(api.submit(customers, "y", **spec))
    assert (failed["error"]["code"], failed["model"]) == ("alias_changes_contract", None)
    assert api.get("/v1/aliases/moved")["model"] == narrow


def test_a_gated_retrain_on_dated_rows_compares_scored_models_and_serves_all_rows(api, customers):
    spec = {"alias": "gated", "promote_if": {"metric": "rmse"}, **LINEAR}
    old, new = (api.train(customers, "y", features=names, **spec) for names in (["x"], ["x", "z"]))
    assert new["spec"]["split"]["order_by"] == "day"
    assert new["promotion"]["incumbent"] == pytest.approx(old["metrics"]["test"]["rmse"])
    assert api.get("/v1/models/gated")["id"] == new["model"]
    assert api.get("/v1/models/gated/coefficients")["rows_used"] == 200


def test_the_trials_of_a_sweep_share_the_chosen_split(api, customers):
    base = {"dataset": customers["id"], "target": "y", "features": ["x", "z"], **LINEAR}
    body = {"base": base, "space": {"hyperparameters.l2": {"choice": [0, 0.1]}}}
    sweep = reply(api.http.post("/v1/sweeps", params={"wait": 60}, json=body), 202)
    first, second = (api.get(f"/v1/jobs/{trial['job']}")["spec"]["split"] for trial in sweep["trials"])
    assert (first, first["order_by"]) == (second, "day")
