"""Small requests that stand for much work, against a service whose memory is held to a cap."""

import io
import json
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import get_args

import numpy as np
import pyarrow as pa
import pytest
import tritonclient.http as triton
from pyarrow import parquet

from fitd.model import archive
from fitd.specs.dataset import DatasetOptions
from fitd.specs.inference import InferenceRequest
from fitd.specs.job import JobSpec
from fitd.specs.mlflow import Invocation
from fitd.specs.sweep import SweepSpec
from fitd.specs.warnings import WarningCode
from tests.service import FITD, Service, eventually, problem, reply

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")

CLASSES = 300
SERVER_MIB, POOL_MIB = 300, 450
NETWORK = {"model": {"type": "mlp", "layers": [{"units": 4}]}, "hyperparameters": {"epochs": 1}}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("capped"), "--workers", "1") as service:
        service.classes = service.upload("x,k\n" + "".join(f"{i % CLASSES}.{i},c{i % CLASSES}\n" for i in range(1500)))
        np.savez(file := io.BytesIO(), x=np.random.default_rng(0).random((40, 28, 28)), y=np.arange(40) % 2)
        service.arrays = service.upload(file.getvalue(), "arrays.npz")
        service.wide = service.train(service.classes, "k", **NETWORK)
        service.pictures = service.train(service.arrays, "y", **NETWORK)
        service.workers = {one["pid"] for one in service.get("/v1/workers")["items"]}
        yield service


@pytest.fixture
def capped(service):
    """Fails the test if the server or a process of its pool outgrows the cap, even for a moment."""

    def folders():
        return [Path(f"/proc/{one.pid}") for one in service.processes() if one.pid not in service.workers]

    for folder in folders():
        (folder / "clear_refs").write_text("5")  # forgets the peak so far
    yield service
    server, *others = (int((one / "status").read_text().split("VmHWM:")[1].split()[0]) >> 10 for one in folders())
    assert server < SERVER_MIB
    assert max(others) < POOL_MIB


def requests_for(job, cells, datatype):
    """The same rows in each protocol: a path, and the arguments of its request."""
    native, mlflow = f"/v1/models/{job['model']}/predict", f"/endpoints/{job['model']}/invocations"
    rows, lines = [{"x": cell} for cell in cells], "".join(f"1,{cell or ''}\n" for cell in cells)
    tensor = {"name": "x", "datatype": datatype, "shape": [len(cells)], "data": cells}
    return {
        "rows": (native, {"json": {"rows": rows}}),
        "table": (f"{native}?format=csv", {"json": {"rows": rows}}),
        "file": (native, {"files": {"file": ("rows.csv", f"other,x\n{lines}")}}),
        "v2": (f"/v2/models/{job['model']}/infer", {"json": {"inputs": [tensor]}}),
        "records": (mlflow, {"json": {"dataframe_records": rows}}),
        "columns": (mlflow, {"json": {"inputs": {"x": cells}}}),
        "split": (mlflow, {"json": {"dataframe_split": {"columns": ["x"], "data": [[cell] for cell in cells]}}}),
    }


@pytest.mark.parametrize("way", ["rows", "v2"])
def test_a_long_answer_takes_little_memory(capped, way):
    path, request = requests_for(capped.wide, [1] * 30_000, "FP64")[way]
    with capped.http.stream("POST", path, **request) as response:
        assert response.status_code == 200
        assert int(response.headers["content-length"]) > 30_000 * CLASSES * 10


@pytest.mark.parametrize("way", ["table", "file", "v2", "columns"])
def test_too_long_an_answer_is_refused(capped, way):
    path, request = requests_for(capped.wide, [1] * 340_000, "FP64")[way]
    assert "100,000,000 values" in str(reply(capped.http.post(path, **request), 413))


@pytest.mark.parametrize("way", requests_for({"model": ""}, [], ""))
def test_missing_arrays_count_at_their_full_size(capped, way):
    path, request = requests_for(capped.pictures, [None] * 100_000, "BYTES")[way]
    assert "missing" in str(reply(capped.http.post(path, **request), 413))
    path, request = requests_for(capped.pictures, [None] * 3_000, "BYTES")[way]
    assert capped.http.post(path, **request).status_code == 200


def test_missing_arrays_count_in_an_upload_and_kept_columns_in_a_table(capped):
    rows = [{"x": [0.5] * 1000}] + [{"x": None}] * 100_000
    assert "missing" in problem(capped.http.post("/v1/datasets", json={"rows": rows}), 413)
    rows = [{"x": 1, f"c{at}": 1} for at in range(20_000)]
    assert "missing" in problem(capped.post_rows(capped.wide, rows, format="csv", keep="*"), 413)


@pytest.mark.parametrize("binary", [(False, False), (True, False), (True, True)])
def test_an_answer_in_batches_equals_those_of_its_parts(capped, binary):
    x = np.random.default_rng(0).uniform(0, CLASSES, 4000)
    x[0] = 1e6
    outputs = list(map(triton.InferRequestedOutput, ["probabilities", "predictions"], binary))
    with triton.InferenceServerClient(f"127.0.0.1:{capped.port}") as client:
        whole, *parts = (
            client.infer(
                capped.wide["model"],
                [triton.InferInput("x", [len(one)], "FP64").set_data_from_numpy(one)],
                outputs=outputs,
                request_id="7",
            )
            for one in (x, *np.split(x, 5))
        )
    probabilities, labels = (np.concatenate([one.as_numpy(output.name()) for one in parts]) for output in outputs)
    np.testing.assert_allclose(whole.as_numpy("probabilities"), probabilities, atol=1e-5, strict=True)
    assert whole.as_numpy("predictions").tolist() == labels.tolist()
    assert whole.get_response() | {"outputs": 0} == parts[0].get_response() | {"outputs": 0}
    assert "out_of_range" in whole.get_response()["parameters"]


def test_an_answer_is_abandoned_with_its_client(capped):
    body = json.dumps({"rows": [{"x": 1}] * 300_000}).encode()
    head = f"POST /v1/models/{capped.wide['model']}/predict HTTP/1.1\r\nContent-Length: {len(body)}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", capped.port)) as connection:
        connection.sendall(head.encode() + body)
        eventually(lambda: list(capped.data_dir.glob("scratch/*/*/output")))
    eventually(lambda: 'predict",status="499"' in capped.http.get("/metrics").text)
    eventually(lambda: not list(capped.data_dir.glob("scratch/*/*")))


def test_lists_leave_out_long_tables_that_one_job_or_model_shows(capped):
    job, model = capped.wide, capped.get(f"/v1/models/{capped.wide['model']}")
    assert job["metrics"] == model["metrics"]
    assert np.sum(job["metrics"]["test"]["confusion_matrix"]) == job["metrics"]["test"]["rows"]
    assert len(job["metrics"]["train"]["per_class"]) == CLASSES
    tables = "per_class", "confusion_matrix", "confusion_cells"
    for path in ("/v1/jobs", "/v1/models"):
        (listed,) = capped.get(path, dataset=capped.classes["id"])["items"]
        assert listed["metrics"]["test"] == job["metrics"]["test"] | dict.fromkeys(tables)
        assert len(json.dumps(listed)) < 10_000
        (small,) = capped.get(path, dataset=capped.arrays["id"])["items"]
        assert small["metrics"] == capped.pictures["metrics"]
    export = capped.http.get(f"/v1/models/{job['model']}/export").content
    assert reply(capped.http.post("/v1/models", files={"file": export}), 201)["metrics"] == job["metrics"]


def test_the_matrix_of_many_classes_is_stored_as_cells_and_answered_whole(capped):
    job = capped.wide
    evaluated = capped.http.post(f"/v1/models/{job['model']}/evaluate", json={"dataset": capped.classes["id"]})
    for scores in (reply(evaluated), *(job["metrics"][part] for part in ("train", "test", "baseline"))):
        matrix, cells = np.array(scores["confusion_matrix"]), scores["confusion_cells"]
        assert matrix.shape == (CLASSES, CLASSES)
        assert matrix.sum(axis=1).tolist() == [one["rows"] for one in scores["per_class"]]
        assert matrix[cells["actual"], cells["predicted"]].tolist() == cells["rows"]
    assert "most confused" in capped.http.get(f"/v1/jobs/{job['id']}/plots/confusion_matrix.svg").text
    model = archive.load(capped.http.get(f"/v1/models/{job['model']}/export").content)
    assert model.description.metrics.train.confusion_matrix is None
    model.description.metrics.train.confusion_cells.actual[0] = CLASSES
    assert "not a fitd model" in problem(capped.http.post("/v1/models", files={"file": archive.dump(model)}))


def test_an_evaluation_is_refused_for_a_matrix_of_unknown_classes(capped):
    dataset = capped.upload("x,k\n" + "".join(f"1,d{at}\n" for at in range(20_000)))
    response = capped.http.post(f"/v1/models/{capped.wide['model']}/evaluate", json={"dataset": dataset["id"]})
    assert "20,300 classes" in problem(response, 413)


@pytest.mark.parametrize(
    "spec",
    [
        {"model": {"type": "mlp", "init": {"layers": [{"weight": [0.5] * 500_000}]}}},
        {"model": {"type": "mlp", "init": {"layers": [{"weight": []}] * 300_000}}},
        {"features": [0] * 500_000},
        {"fail_on": [0] * 500_000},
        {"types": dict.fromkeys(map(str, range(200_000)), 0)},
        {"tags": dict.fromkeys(map(str, range(200_000)), 0)},
    ],
    ids=lambda spec: str(spec)[:12],
)
def test_a_long_spec_is_refused_for_its_first_fault(capped, spec):
    assert len(reply(capped.post_job(capped.classes, "k", **spec), 422)["errors"]) == 1


def collections_in(schema):
    if isinstance(schema, dict):
        items = schema.get("items_schema") or schema.get("values_schema") or {"type": "any"}
        if schema.get("type") in ("list", "dict") and items["type"] != "any":
            yield schema
        if schema.get("type") != "json-or-python":  # pydantic's own JsonValue
            yield from collections_in(list(schema.values()))
    elif isinstance(schema, list | tuple):
        for one in schema:
            yield from collections_in(one)


@pytest.mark.parametrize("request_class", [JobSpec, SweepSpec, DatasetOptions, InferenceRequest, Invocation])
def test_no_list_in_a_request_collects_an_error_for_each_item(request_class):
    found = list(collections_in(request_class.__pydantic_core_schema__))
    assert found
    assert [one for one in found if not one.get("fail_fast")] == []


def test_fail_on_keeps_each_code_once(capped):
    codes = list(get_args(WarningCode)[:2])
    job = capped.wait(capped.submit(capped.arrays, "y", fail_on=codes * 100_000, **NETWORK))
    assert job["spec"]["fail_on"] == codes


def test_a_file_that_is_no_model_is_not_read(capped, tmp_path):
    with (tmp_path / "zeros").open("w+b") as file:
        file.truncate(300 << 20)
        assert "not a fitd model" in problem(capped.http.post("/v1/models", files={"file": file}))


@pytest.mark.parametrize(("name", "cell"), [("x", "word " * 20_000), ("x" * 100_000, "word")], ids=["text", "name"])
def test_a_page_of_rows_is_bounded_in_bytes(capped, name, cell):
    parquet.write_table(pa.table({name: pa.DictionaryArray.from_arrays([0] * 700, [cell])}), file := io.BytesIO())
    path = f"/v1/datasets/{capped.upload(file.getvalue(), 'long.parquet')['id']}/rows"
    assert "64 MiB" in problem(capped.http.get(path, params={"limit": 700}))
    assert capped.get(path, limit=3)["rows"] == [{name: cell.strip()}] * 3


def test_idle_connections_give_way_under_a_low_limit_of_open_files(tmp_path):
    with Service(tmp_path, "--workers", "0", program=["prlimit", "--nofile=300", FITD]) as service, ExitStack() as idle:
        for _ in range(400):
            idle.enter_context(socket.create_connection(("127.0.0.1", service.port)))
        assert service.upload("x,y\n1,2\n3,4\n")["rows"] == 2
        assert service.processes()[0].num_fds() < 200
    assert "Too many open files" not in service.log.read_text()


def test_small_answers_come_from_a_full_disk(service, tmp_path):
    (disk := tmp_path / "data").mkdir()
    mount = [
        "unshare",
        "--mount",
        "--map-root-user",
        "sh",
        "-c",
        'mount -t tmpfs -o size=20m disk "$0" && exec "$@"',
        disk,
    ]
    if subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("`unshare` cannot mount a small disk here.")
    export = service.http.get(f"/v1/models/{service.wide['model']}/export").content
    with Service(tmp_path, "--workers", "0", program=[*mount, FITD], TMPDIR=str(disk)) as full:
        job = {"model": reply(full.http.post("/v1/models", files={"file": export}), 201)["id"]}
        requests = list(requests_for(job, [1, 2], "FP64").values())
        before = [full.http.post(path, **request).content for path, request in requests]
        with pytest.raises(OSError, match="No space"):
            Path(f"/proc/{full.process.pid}/root{disk}/filler").write_bytes(bytes(20 << 20))
        assert [full.http.post(path, **request).content for path, request in requests] == before
        assert full.post_rows(job, [{"x": 1}], format="xlsx").content.startswith(b"PK")
        assert "disk is full" in problem(full.post_rows(job, [{"x": 1}] * 10_000, format="csv"), 507)
        assert "disk is full" in problem(full.post_file("x\n1\n"), 507)
