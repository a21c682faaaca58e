"""Reading a file without keeping it."""

import json

from tests.service import eventually, problem, reply

CSV = "zip;price\n" + "".join(f"{10_000 + row % 3};{row},5\n" for row in range(30))


def preview(api, content, filename="data.csv", **options):
    return api.http.post(
        "/v1/datasets/preview", files={"file": (filename, content)}, data={"options": json.dumps(options)}
    )


def test_a_preview_is_what_the_upload_would_be_and_leaves_nothing(api):
    dataset = api.upload(CSV, name="preview", types={"zip": "category"})
    for options in ({"types": {"zip": "category"}}, {"like": "preview"}):
        shown = reply(preview(api, CSV, **options))
        assert [shown[name] for name in ("rows", "columns", "notes")] == [
            dataset[name] for name in ("rows", "columns", "notes")
        ]
        assert shown["first_rows"] == api.get("/v1/datasets/preview/rows", limit=10)["rows"]
    assert (shown["unused_options"], shown["sheets"]) == (["sheet", "image_size"], [])
    assert reply(api.http.post("/v1/datasets/preview", json={"rows": [{"x": 1.5}]}))["first_rows"] == [{"x": 1.5}]
    assert problem(preview(api, CSV, sheet="a")) == problem(api.post_file(CSV, sheet="a"))
    assert api.get("/v1/datasets", limit=1)["items"] == [api.get("/v1/datasets/preview")]
    eventually(lambda: not list(api.data_dir.glob("scratch/*/*")))
