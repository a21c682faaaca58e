import gzip
import json
import struct

import numpy as np
import pytest
import tritonclient.http as triton
from hypothesis import given, settings
from hypothesis import strategies as st
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from fitd.data.limits import JSON_BYTES
from tests.exports.pages import check_example, examples, train_prices
from tests.exports.samples import FEATURES, asked_rows, export
from tests.service import Service, reply

ROWS = [row | {"patch": row["patch"] or [[None] * 3] * 2, "open": bool(row["open"])} for row in asked_rows()]
NUMBERS = ["size", "gappy", "floor"]
MATRIX = np.array([[row[name] for name in NUMBERS] for row in ROWS], float)


@pytest.fixture
def client(fitd):
    with triton.InferenceServerClient(f"127.0.0.1:{fitd.port}") as client:
        yield client


def tensor(name, values, **options):
    return triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype)).set_data_from_numpy(
        values, **options
    )


def column(name):
    cells = [row[name] for row in ROWS]
    if name in ("when", "town", "zip"):
        return np.array([cell or "" for cell in cells], object)
    return np.array(cells, bool if name == "open" else float)


def columns(names, **options):
    return [tensor(name, column(name), **options) for name in names]


def post(fitd, job, document, binary=b"", **headers):
    text = json.dumps(document).encode()
    headers |= {"Inference-Header-Content-Length": str(len(text))} if binary else {}
    return fitd.http.post(f"/v2/models/{job['model']}/infer", content=text + binary, headers=headers)


def refusal(response, status=400):
    (message,) = reply(response, status).values()
    assert response.json() == {"error": message}
    return message


def test_the_pages_example(fitd):
    check_example(examples("protocols.md")[0], fitd, train_prices(fitd))


def test_the_config_has_tritons_words(client, served):
    config = client.get_model_config("protocol-grades", "1")
    assert (config["name"], config["max_batch_size"]) == ("protocol-grades", 0)
    assert ([one["name"] for one in config["input"]], config["input"][-1]["dims"]) == (FEATURES, [-1, 2, 3])
    assert config["output"] == [
        {"name": "predictions", "data_type": "TYPE_STRING", "dims": [-1]},
        {"name": "probabilities", "data_type": "TYPE_FP64", "dims": [-1, 3]},
    ]


def test_health_and_metadata(client, served):
    model_id = served["grade"]["model"]
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data", "model_configuration"]
    assert [client.is_model_ready("protocol-grades", one) for one in ("", "1", model_id, "2")] == [1, 1, 1, 0]
    assert not client.is_model_ready("nothing")
    found = client.get_model_metadata("protocol-grades", model_id)
    assert (found["name"], found["versions"]) == ("protocol-grades", [model_id])
    assert [one["name"] for one in found["inputs"]] == FEATURES
    assert [one["datatype"] for one in found["inputs"]] == ["FP64", "FP64", "BOOL", *["BYTES"] * 3, "FP64", "FP64"]
    assert found["inputs"][-1]["shape"] == [-1, 2, 3]
    assert found["outputs"] == [
        {"name": "predictions", "datatype": "BYTES", "shape": [-1]},
        {"name": "probabilities", "datatype": "FP64", "shape": [-1, 3]},
    ]


@pytest.mark.parametrize(
    ("binary", "compression"), [(True, None), (False, None), (True, "gzip"), (False, "deflate"), (None, None)]
)
def test_a_tensor_for_each_column(fitd, client, served, binary, compression):
    inputs = [
        tensor(name, column(name), binary_data=at % 2 if binary is None else binary) for at, name in enumerate(FEATURES)
    ]
    result = client.infer(
        "protocol-grades",
        [tensor("extra", np.arange(5)), *reversed(inputs)],
        request_id="r7",
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    wanted, header = fitd.predict(served["grade"], ROWS), result.get_response()
    assert [label.decode() for label in result.as_numpy("predictions")] == wanted["predictions"]
    assert result.as_numpy("probabilities").tolist() == wanted["probabilities"]
    assert (header["id"], header["model_name"], header["model_version"]) == ("r7", "protocol-grades", wanted["model"])
    assert all(one["message"] in header["parameters"][one["code"]] for one in wanted["warnings"])
    assert "Atlantis" in header["parameters"]["unseen_category"]


def test_named_outputs_come_in_their_order_and_form(fitd, client, served):
    outputs = [triton.InferRequestedOutput("probabilities"), triton.InferRequestedOutput("predictions", False)]
    result = client.infer("protocol-grades", columns(FEATURES), "1", outputs)
    assert [(one["name"], "data" in one) for one in result.get_response()["outputs"]] == [
        ("probabilities", False),
        ("predictions", True),
    ]
    assert result.as_numpy("predictions").tolist() == fitd.predict(served["grade"], ROWS)["predictions"]
    assert client.infer("protocol-grades", columns(FEATURES), outputs=outputs[1:]).as_numpy("probabilities") is None


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16, np.uint8])
def test_one_tensor_of_all_features(fitd, client, served, binary, dtype):
    matrix = (MATRIX if dtype in (np.float64, np.float32) else np.nan_to_num(MATRIX).clip(0, 255)).astype(dtype)
    rows = [
        {name: None if cell != cell else cell for name, cell in zip(NUMBERS, row, strict=True)}
        for row in matrix.tolist()
    ]
    result = client.infer(
        served["price"]["model"], [tensor("input-0", matrix, binary_data=binary)], parameters={"interval": 0.8}
    )
    wanted = fitd.predict(served["price"], rows, interval=0.8)
    for name in ("predictions", "lower", "upper"):
        assert result.as_numpy(name).tolist() == wanted[name]


@pytest.mark.parametrize(("name", "shape"), [("patch", (2, 3)), ("patch", (6,)), ("images", (2, 3)), ("x", (6,))])
def test_arrays_and_whole_number_labels(fitd, client, served, name, shape):
    result = client.infer(served["stars"]["model"], [tensor(name, column("patch").reshape(-1, *shape))])
    assert result.as_numpy("predictions").dtype == np.int64
    assert result.as_numpy("predictions").tolist() == fitd.predict(served["stars"], ROWS)["predictions"]


def test_the_stored_threshold_holds_unless_another_is_given(client, served):
    for parameters, threshold in ((None, 0.8), ({"threshold": 0.35}, 0.35)):
        result = client.infer(served["sold"]["model"], columns(["size", "town"]), parameters=parameters)
        wanted = result.as_numpy("probabilities")[:, 1] >= threshold
        np.testing.assert_array_equal(result.as_numpy("predictions"), wanted, strict=True)
    assert 0 < wanted.sum() < len(wanted)


def test_json_as_mlserver_writes_it_nested_json_and_no_rows(fitd, served):
    frame = [{"name": "size", "datatype": "FP64", "shape": [2, 1], "data": [70, None]}]
    wanted = fitd.predict(served["both"], [{"size": 70}, {"size": None}])["predictions"]
    for inputs in (frame, [frame[0] | {"name": "x", "data": [[70], [None]]}]):
        answer = reply(post(fitd, served["both"], {"inputs": inputs, "parameters": {"content_type": "pd"}}))
        assert answer["outputs"] == [
            {"name": "predictions", "datatype": "FP64", "shape": [2, 2], "data": [*wanted[0], *wanted[1]]}
        ]
    nothing = {"name": "x", "datatype": "FP64", "shape": [0, 6], "data": []}
    assert [one["shape"] for one in reply(post(fitd, served["stars"], {"inputs": [nothing]}))["outputs"]] == [
        [0],
        [0, 3],
    ]


def test_a_large_body_gets_the_same_answer(fitd, client, served):
    result = client.infer(served["price"]["model"], [tensor("x", np.tile(MATRIX, (3000, 1)))])
    wanted = np.tile(fitd.predict(served["price"], ROWS)["predictions"], 3000)
    np.testing.assert_allclose(result.as_numpy("predictions"), wanted, rtol=1e-5)


@pytest.mark.parametrize("nested", [False, True])
def test_long_json_is_read_as_short_json_is(fitd, served, nested):
    matrix = np.random.default_rng(0).normal(50, 20, (400, 3)).astype(object)

    def ask(**change):
        data = matrix.tolist() if nested else matrix.ravel().tolist()
        inputs = [{"name": "x", "datatype": "FP64", "shape": [400, 3], "data": data} | change]
        options = {"id": "7", "outputs": [{"name": "upper"}], "parameters": {"interval": 0.8}}
        return post(fitd, served["price"], {"inputs": inputs} | options)

    for cell, meaning in ((7, 7), (None, None), (float("nan"), None), ("8.5", 8.5)):
        matrix[399, 1] = meaning
        rows = [dict(zip(NUMBERS, row, strict=True)) for row in matrix]
        matrix[399, 1] = cell
        answer = reply(ask())
        assert (answer["id"], answer["outputs"][0]["data"]) == (
            "7",
            fitd.predict(served["price"], rows, interval=0.8)["upper"],
        )
    matrix[399, 1] = True
    assert "row 400, column 'gappy': True" in refusal(ask())
    matrix[399, 1] = 1
    assert "nested as [3, 400]" in refusal(ask(data=matrix.T.tolist()))
    assert "different lengths" in refusal(ask(data=[[1, 2], [3, 4, 5, 6], *matrix[2:].tolist()]))
    assert "has 1,200 values" in refusal(ask(shape=[400, 4]))
    assert "'FP64'" in refusal(ask(datatype=7))


def test_labels_of_mixed_types_are_text_and_long_codes_keep_their_digits(fitd, client):
    codes, labels = [2**60 + 1, 2**60 + 2, 2**60 + 3], [1, True, "many"]
    rows = [{"code": str(codes[at % 3]), "y": labels[at % 3]} for at in range(60)]
    job = fitd.train(fitd.upload(rows), "y", features=["code"], model={"type": "softmax_regression"})
    result = client.infer(job["model"], [tensor("code", np.array(codes * 100), binary_data=False)])
    assert result.as_numpy("predictions").tolist() == [b"1", b"true", b"many"] * 100


def test_the_client_can_read_errors(client, served):
    for call, status, cause in (
        (lambda: client.infer("nothing", columns(["size"])), "404", "'nothing'"),
        (lambda: client.infer("protocol-grades", columns(FEATURES), "7"), "404", "no version '7'"),
        (lambda: client.infer(served["sold"]["model"], columns(["size"])), "400", "lacks the column 'town'"),
        (lambda: client.get_model_metadata("nothing"), "404", "'nothing'"),
        (lambda: client.get_model_config("protocol-grades", "7"), "404", "no version '7'"),
        (client.get_model_repository_index, "404", "is not served"),
    ):
        with pytest.raises(InferenceServerException, match=cause) as caught:
            call()
        assert caught.value.status() == status


GOOD = {"name": "x", "datatype": "FP64", "shape": [2, 3], "data": [1, 2, 3, 4, 5, 6]}


def sized(size, datatype="FP64"):
    return {"datatype": datatype, "data": None, "parameters": {"binary_data_size": size}}


@pytest.mark.parametrize(
    ("change", "binary", "cause"),
    [
        ({"shape": [3, 2]}, b"", "shape [rows, 3], for 'size', 'gappy', 'floor'"),
        ({"shape": [3, 3]}, b"", "has 6 values"),
        ({"shape": [-1, 3]}, b"", "shape"),
        ({"shape": [9, 0], "data": []}, b"", "cannot have the shape"),
        ({"shape": [0, 2**30, 2**30, 2**30], "data": []}, b"", "cannot have the shape"),
        ({"datatype": "FLOAT"}, b"", "'FP64'"),
        ({"data": None}, b"", "needs a list"),
        ({"data": [[1, 2], [3, 4], [5, 6]]}, b"", "nested as [3, 2]"),
        ({"data": [[1, 2, 3, 4], [5, 6]]}, b"", "different lengths"),
        ({"data": [1, 2, 3, 4, "five", 6]}, b"", "row 2, column 'gappy': 'five'"),
        ({"data": [1, 2, 3, 4, True, 6]}, b"", "row 2, column 'gappy': True"),
        ({"data": [1, 2, 3, 4, 5, float("inf")]}, b"", "row 2, column 'floor'"),
        (sized(48), bytes(40), "only 40 bytes"),
        (sized(48), bytes(50), "2 bytes that belong to no input"),
        (sized(47), bytes(47), "middle of a FP64"),
        (sized(5, "BYTES"), struct.pack("<I", 2**32 - 1) + b"a", "middle of a BYTES"),
        (sized(2, "BYTES"), b"ab", "middle of a BYTES"),
        (sized(30, "BYTES"), (struct.pack("<I", 1) + b"\xff") * 6, "not UTF-8"),
    ],
)
def test_a_bad_tensor_is_named(fitd, served, change, binary, cause):
    assert cause in refusal(post(fitd, served["price"], {"inputs": [GOOD | change]}, binary))


def test_a_bad_request_is_named(fitd, served):
    job, good = served["price"], {"inputs": [GOOD]}
    assert "given twice" in refusal(post(fitd, job, {"inputs": [GOOD, GOOD]}))
    assert "inputs" in refusal(post(fitd, job, {}))
    assert "'predictions'" in refusal(post(fitd, job, good | {"outputs": [{"name": "predict"}]}))
    assert "two classes" in refusal(post(fitd, job, good | {"parameters": {"threshold": 0.5}}))
    assert "interval" in refusal(post(fitd, job, good | {"parameters": {"interval": 90}}))
    for length in ("x", "-1", "9999"):
        assert "length of the JSON" in refusal(post(fitd, job, good, **{"Inference-Header-Content-Length": length}))
    assert "gzip data" in refusal(post(fitd, job, good, **{"Content-Encoding": "gzip"}))
    assert "'br'" in refusal(post(fitd, job, good, **{"Content-Encoding": "br"}), 415)
    huge = GOOD | {"shape": [1, 6], "data": [1e308] * 6}
    assert "Row 1 has numbers too large" in refusal(post(fitd, served["stars"], {"inputs": [huge]}))


def test_limits_hold(fitd, served):
    path, packed = f"/v2/models/{served['price']['model']}/infer", gzip.compress(bytes(JSON_BYTES + 1), 1)
    assert "128 MiB" in refusal(fitd.http.post(path, content=packed, headers={"Content-Encoding": "gzip"}), 413)
    assert "rows" in refusal(post(fitd, served["price"], {"inputs": [GOOD | {"shape": [10**8, 3]}]}), 413)


CELLS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3), st.lists, max_leaves=8
)
TENSORS = st.fixed_dictionaries(
    {
        "name": st.sampled_from(["x", "size", "town", "patch"]),
        "datatype": st.sampled_from(["FP16", "FP64", "INT64", "BOOL", "BYTES"]),
        "shape": st.lists(st.sampled_from([0, 1, 2, 6]), min_size=1, max_size=3),
    }
)


@settings(max_examples=80)
@given(st.sampled_from(["sold", "stars", "both"]), st.lists(TENSORS, max_size=2), st.data())
def test_no_request_is_a_server_error(fitd, served, target, tensors, data):
    sizes = [int(np.prod(one["shape"])) for one in tensors]
    inputs = [
        one | {"data": (data.draw(st.lists(CELLS, min_size=1, max_size=2)) * size)[:size]}
        for one, size in zip(tensors, sizes, strict=True)
    ]
    assert post(fitd, served[target], {"inputs": inputs}).status_code in (200, 400)


def test_both_protocols_need_a_token_once_there_is_one(fitd, served, tmp_path):
    with Service(tmp_path, "--workers", "0", FITD_ADMIN_TOKEN="root") as service:
        admin, file = {"Authorization": "Bearer root"}, {"file": ("m.fitd", export(fitd, served["price"], "fitd"))}
        model_id = reply(service.http.post("/v1/models", files=file, headers=admin), 201)["id"]
        secret = reply(service.http.post("/v1/tokens", json={"role": "predict"}, headers=admin), 201)["secret"]
        bearer = {"Authorization": f"Bearer {secret}"}
        with triton.InferenceServerClient(f"127.0.0.1:{service.port}") as client:
            with pytest.raises(InferenceServerException, match=r"401.*needs a token"):
                client.infer(model_id, [tensor("x", MATRIX)])
            assert (client.is_model_ready(model_id), client.is_model_ready(model_id, headers=bearer)) == (False, True)
            answer = client.infer(model_id, [tensor("x", MATRIX)], headers=bearer.copy()).as_numpy("predictions")
        path, payload = f"/endpoints/{model_id}/invocations", {"dataframe_records": ROWS}
        assert reply(service.http.post(path, json=payload), 401)["error_code"] == "UNAUTHENTICATED"
        assert reply(service.http.post(path, json=payload, headers=bearer))["predictions"] == answer.tolist()
        assert reply(service.http.get("/api/2.0/endpoints/", headers=bearer), 403)["error_code"] == "PERMISSION_DENIED"
        assert service.http.get(f"/v1/models/{model_id}/export?format=onnx", headers=bearer).status_code == 403
