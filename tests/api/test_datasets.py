import json
import resource
import socket

import pytest

from fitd.data.limits import JSON_BYTES, UPLOAD_BYTES
from fitd_app.state import LARGE_PROFILE_BYTES
from tests.api.samples import LINEAR, ROW, WAITS_FOR_A_GPU, fresh_name, houses
from tests.service import eventually, problem, reply

CSV = "zip;price\n" + "".join(f"{10_000 + row % 3};{row},5\n" for row in range(30))


def scratch_files(service):
    return list(service.data_dir.glob("scratch/*/*"))


def begin_upload(service, length, media_type="multipart/form-data; boundary=b", body=b""):
    connection = socket.create_connection(("127.0.0.1", service.port), timeout=10)
    head = f"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Type: {media_type}\r\nContent-Length: {length}"
    connection.sendall(head.encode() + b"\r\n\r\n" + body)
    return connection


def test_a_table_that_is_stored_as_it_grows_is_whole_though_its_last_row_retypes_it(api):
    rows = 120_000
    content = "zip,word\n" + "".join(f"{10_000 + at % 9},w{at:0100}\n" for at in range(rows)) + "00501,last\n"
    path = f"/v1/datasets/{api.upload(content)['id']}"
    (kept,) = api.data_dir.glob(f"cache/*/{path.rpartition('/')[2]}")
    written = kept.read_bytes()
    kept.unlink()
    assert api.get(f"{path}/rows", offset=rows)["rows"] == [{"zip": "00501", "word": "last"}]
    assert kept.read_bytes() == written
    api.http.delete(path).raise_for_status()


def test_a_file_is_read_with_its_name_and_options(api):
    name = f"{fresh_name()} ёж"
    dataset = api.upload(CSV, name=name, types={"zip": "category"})
    assert [(one["name"], one["type"]) for one in dataset["columns"]] == [("zip", "category"), ("price", "number")]
    assert api.get(f"/v1/datasets/{name}") == api.get(f"/v1/datasets/{dataset['id']}") == dataset
    assert [row["price"] for row in api.get(f"/v1/datasets/{name}/rows", offset=28, limit=5)["rows"]] == [28.5, 29.5]


def test_like_holds_a_file_to_another_datasets_types(api):
    first = api.upload(CSV, types={"zip": "category"})
    assert api.upload(CSV, like=first["id"])["columns"][0]["type"] == "category"


def test_a_file_of_several_blocks_arrives_whole(api):
    dataset = api.upload("x,y\n" + "".join(f"{row}.25,{row % 7}\n" for row in range(300_000)))
    assert (dataset["rows"], dataset["columns"][0]["mean"]) == (300_000, pytest.approx(149_999.75, abs=1e-6))


def test_a_dataset_too_wide_to_handle_inline_is_shown_listed_and_trained_on(fitd):
    dataset = fitd.upload(
        [{f"{column:0200}": (row * column) % 13 + row / 4 for column in range(700)} for row in range(20)]
    )
    assert len(json.dumps(dataset, separators=(",", ":"))) > 1.2 * LARGE_PROFILE_BYTES
    assert fitd.get(f"/v1/datasets/{dataset['id']}") == fitd.get("/v1/datasets", limit=1)["items"][0] == dataset
    target, feature = (column["name"] for column in dataset["columns"][1:3])
    assert fitd.train(dataset, target, features=[feature], model={"type": "linear_regression"})["model"]
    assert "nowhere" in problem(fitd.post_job(dataset, "nowhere"))


def test_a_taken_name_moves_only_on_request(api):
    name = fresh_name()
    first = api.upload(houses(5), name=name)
    assert "replace=true" in problem(api.post_file(CSV, name=name), 409)
    second = reply(api.http.post("/v1/datasets?replace=true", json={"name": name, "rows": houses(6)}), 201)
    assert api.get(f"/v1/datasets/{name}")["id"] == second["id"]
    assert api.get(f"/v1/datasets/{name}@1") == first
    assert (second["name"], second["version"]) == (name, 2)


def test_pages_run_from_the_newest(api):
    ids = [api.upload(houses(3))["id"] for _ in range(3)]
    first = api.get("/v1/datasets", limit=2)
    second = api.get("/v1/datasets", limit=1, cursor=first["next"])
    assert [one["id"] for one in first["items"] + second["items"]] == ids[::-1]


def test_a_retried_upload_makes_one_dataset(api):
    key, name = {"Idempotency-Key": fresh_name()}, fresh_name()

    def post(text):  # Each call has another multipart boundary.
        return api.http.post("/v1/datasets", files={"file": ("a.csv", text)}, data={"name": name}, headers=key)

    assert reply(post(CSV), 201) == reply(post(CSV), 201)
    assert "Idempotency-Key" in problem(post(CSV + "1;2\n"), 409)


def test_a_needed_dataset_stays_and_a_model_outlives_it(api):
    dataset = api.upload(houses())
    path, trained = f"/v1/datasets/{dataset['id']}", api.train(dataset, "price", **LINEAR)
    waiting = api.submit(dataset, "price", **WAITS_FOR_A_GPU)
    assert waiting["id"] in problem(api.http.delete(path), 409)
    reply(api.http.post(f"/v1/jobs/{waiting['id']}/cancel"))
    assert api.http.delete(path).status_code == 204
    assert dataset["id"] in problem(api.http.get(path), 404)
    assert not list(api.data_dir.rglob(dataset["id"]))
    assert len(api.predict(trained, [ROW])["predictions"]) == 1
    assert "deleted" in problem(api.http.get(f"/v1/models/{trained['model']}/importance"), 409)


FILE = {"file": ("a.csv", CSV)}
FORM = {"content-type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'


@pytest.mark.parametrize(
    ("sent", "status", "named"),
    [
        ({"files": {"fil": ("a.csv", CSV)}}, 422, "did you mean 'file'"),
        ({"files": {"file": (None, "a.csv")}}, 422, "file=@"),
        ({"files": [*FILE.items(), *FILE.items()]}, 422, "twice"),
        ({"files": FILE, "data": {"options": "{"}}, 422, "`options` is not valid JSON"),
        ({"files": FILE, "data": {"options": '{"delimeter": ";"}'}}, 422, "delimiter"),
        ({"files": FILE, "data": {"options": '{"skip_rows": -1}'}}, 422, "options.skip_rows"),
        ({"files": FILE, "data": {"name": "a\0b"}}, 422, "control character"),
        ({"files": FILE, "data": {"name": b"\xff"}}, 422, "UTF-8"),
        ({"files": {"file": ("a.csv", b"")}}, 422, "empty"),
        ({"content": PART + b"x,y\n1,2\n3,", "headers": FORM}, 422, "cut short"),
        ({"content": b"nonsense", "headers": FORM}, 422, "multipart"),
        ({"content": PART, "headers": {"content-type": "multipart/form-data"}}, 422, "boundary"),
        ({"content": CSV, "headers": {"content-type": "text/csv"}}, 415, "file=@"),
        ({"content": '{"rows": [{"a": 1'}, 422, "JSON"),
    ],
)
def test_a_bad_upload_is_refused_by_name_and_leaves_nothing(api, sent, status, named):
    before = api.get("/v1/datasets", limit=1)["items"]
    assert named in problem(api.http.post("/v1/datasets", **sent), status)
    assert api.get("/v1/datasets", limit=1)["items"] == before
    assert not scratch_files(api)


@pytest.mark.parametrize(
    ("media_type", "length"), [(FORM["content-type"], 2 * UPLOAD_BYTES), ("application/json", JSON_BYTES + 1)]
)
def test_a_body_past_the_limit_is_refused_unread(fitd, media_type, length):
    with begin_upload(fitd, length, media_type) as connection:
        assert connection.recv(1000).startswith(b"HTTP/1.1 413")


def test_a_body_of_undeclared_length_has_the_limit_too(fitd):
    assert "32 MiB" in problem(fitd.http.post("/v1/jobs", content=(b" " * 2**20 for _ in range(34))), 413)
    assert "1 MiB" in problem(fitd.http.put("/v1/aliases/a", content=(b" " * 2**20 for _ in range(2))), 413)


def test_an_upload_with_no_room_is_a_507(fitd):
    server = fitd.processes()[0]
    soft, hard = server.rlimit(resource.RLIMIT_FSIZE)
    server.rlimit(resource.RLIMIT_FSIZE, (20 * 2**20, hard))
    try:
        assert "disk is full" in problem(fitd.post_file(b"1,2\n" * 6 * 2**20), 507)
    finally:
        server.rlimit(resource.RLIMIT_FSIZE, (soft, hard))
    assert not scratch_files(fitd)


def test_an_abandoned_upload_leaves_nothing(fitd):
    with begin_upload(fitd, 10**7, body=PART + b"1,2\n" * 500_000):
        eventually(lambda: list(fitd.data_dir.glob("scratch/*/*/*")))
    eventually(lambda: not scratch_files(fitd))
