import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests import loopback
from tests.exports.samples import FEATURES, asked_rows
from tests.service import environment, reply

ROWS = asked_rows()
LISTS = [[row[name] for name in FEATURES] for row in ROWS]


def invoke(fitd, job, payload):
    return fitd.http.post(f"/endpoints/{job['model']}/invocations", content=json.dumps(payload))


def refusal(response, status=400, code="INVALID_PARAMETER_VALUE"):
    error = reply(response, status)
    assert error == {"error_code": code, "message": error["message"]}
    return error["message"]


def loopback_only():
    """The start of a command that can reach nothing but itself, as MLflow calls out unless it is stopped."""
    if not (command := loopback.namespace()):
        reason = "MLflow runs only in a network namespace, and `unshare` with `ip` cannot make one here."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return command


def test_mlflows_own_client(tmp_path):
    variables = {name: value for name, value in environment().items() if not name.lower().endswith("_proxy")}
    variables |= {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_TRACKING_TOKEN": "secret"}
    command = [*loopback_only(), sys.executable, "-m", "tests.protocols.mlflow_client", tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], env=variables, capture_output=True, text=True)
    assert done.stdout.endswith("agreed\n"), done.stderr


@pytest.mark.parametrize(
    "payload",
    [
        {"dataframe_records": ROWS},
        {"instances": ROWS},
        {"inputs": ROWS},
        {"inputs": ROWS, "client_request_id": "7", "signature_name": "serving_default"},
        {"inputs": {name: [row[name] for row in ROWS] for name in reversed(FEATURES)}},
        {"dataframe_split": {"columns": ["id", *FEATURES], "index": [3, 4], "data": [["a", *row] for row in LISTS]}},
    ],
)
def test_named_payloads(fitd, served, payload):
    assert reply(invoke(fitd, served["grade"], payload)) == fitd.predict(served["grade"], ROWS)


def test_values_without_names_go_in_the_models_order(fitd, served):
    rows = [[row["size"] or float("nan"), row["town"]] for row in ROWS]
    frames = [{"dataframe_split": {"data": rows} | columns} for columns in ({}, {"columns": [0, 1]})]
    for payload in ({"instances": rows}, {"inputs": rows}, *frames):
        assert reply(invoke(fitd, served["sold"], payload)) == fitd.predict(served["sold"], ROWS)


def test_a_lone_feature_an_array_a_lone_row_and_no_rows(fitd, served):
    for job, name in ((served["both"], "size"), (served["stars"], "patch")):
        cells = [row[name] for row in ROWS[2:]]
        for payload in ({"inputs": cells}, {"inputs": {name: cells}}):
            assert reply(invoke(fitd, job, payload)) == fitd.predict(job, ROWS[2:])
    one = {"size": 70, "town": "Oslo"}
    assert reply(invoke(fitd, served["sold"], {"inputs": one})) == fitd.predict(served["sold"], [one])
    for payload in ({"instances": []}, {"dataframe_split": {"columns": list(one), "data": []}}):
        assert reply(invoke(fitd, served["sold"], payload))["predictions"] == []


def test_params(fitd, served):
    for target, params in (("sold", {"threshold": 0.1}), ("price", {"interval": 0.8})):
        answer = reply(invoke(fitd, served[target], {"instances": ROWS, "params": params}))
        assert answer == fitd.predict(served[target], ROWS, **params)


def test_csv_parquet_and_a_large_body(fitd, served):
    job, frame = served["sold"], pd.DataFrame(ROWS)[["town", "size"]]
    path, wanted = f"/endpoints/{job['model']}/invocations", fitd.predict(job, ROWS)
    for label, content in (
        ("text/csv; charset=UTF-8", frame.to_csv()),
        ("application/vnd.apache.parquet", frame.to_parquet()),
    ):
        answer = reply(fitd.http.post(path, content=content, headers={"Content-Type": label}))
        assert answer["probabilities"] == wanted["probabilities"]
    assert reply(invoke(fitd, job, {"instances": ROWS * 300}))["predictions"] == wanted["predictions"] * 300
    response = fitd.http.post(path, content=b"<a/>", headers={"Content-Type": "application/xml"})
    assert "text/csv" in refusal(response, 415, "BAD_REQUEST")


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        ([[1, "Oslo"]], "object"),
        ({}, "exactly one of dataframe_split"),
        ({"inputs": [], "instances": []}, "exactly one"),
        ({"dataframe_record": []}, "dataframe_records, instances, inputs; the body has 'dataframe_record'"),
        ({"instances": [], "params": {"treshold": 0.5}}, "'threshold'"),
        ({"instances": [[1, "Oslo"], [2]]}, "Row 2 must be a list of 2 values"),
        ({"instances": [[1, "Oslo", 3]]}, "[rows, 2], for 'size', 'town'"),
        ({"instances": [1, "Oslo"]}, "[rows, 2]"),
        ({"instances": [["Oslo", 1]]}, "row 1, column 'size': 'Oslo'"),
        ({"inputs": {"size": [1, 2], "town": ["Oslo"]}}, "same number of values"),
        ({"dataframe_split": {"columns": ["Size", "town"], "data": [[1, "Oslo"]]}}, "'Size' meant to be 'size'"),
        ({"dataframe_split": {"columns": ["size", "town", "size"], "data": [[1, "Oslo", 2]]}}, "'size' twice"),
    ],
)
def test_a_bad_payload_is_named(fitd, served, payload, cause):
    assert cause in refusal(invoke(fitd, served["sold"], payload))


def test_an_unknown_model(fitd):
    assert "'nothing'" in refusal(invoke(fitd, {"model": "nothing"}, {"inputs": []}), 404, "RESOURCE_DOES_NOT_EXIST")
