"""JSON, Parquet, workbooks and arrays, and the limits on them."""

import gzip
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fitd.data.ingest import ingest_request
from fitd.errors import InvalidInput, TooLarge, UnsupportedFile
from tests.data.files import filled, npz, parquet, picture, saved, workbook, zipped


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table", "lines"])
def test_each_json_layout_of_pandas(upload, orient):
    columns = {"a": [1.5, None, 3], "b": ["x", "y", None]}
    options = {"orient": "records", "lines": True} if orient == "lines" else {"orient": orient}
    cells = upload(pd.DataFrame(columns).to_json(**options)).cells
    assert {name: cells[name] for name in columns} == columns


def test_json_values_keep_their_types(upload):
    rows = [
        {
            "id": 2**60 + at,
            "longer": 2**70 + at,
            "n": n,
            "word": word,
            "v": [at, 2],
            "in": {"a": at > 0},
            "tags": ["x"] * at,
        }
        for at, (n, word) in enumerate([(1.234, "NA"), ("2,5", "007")])
    ]
    assert upload(rows).cells == {
        "id": [2**60, 2**60 + 1],
        "longer": [str(2**70), str(2**70 + 1)],
        "n": [1.234, 2.5],
        "word": ["NA", "007"],
        "v": [[0, 2], [1, 2]],
        "in.a": [False, True],
        "tags": ["[]", '["x"]'],
    }


def test_a_key_may_first_appear_in_the_last_line(upload, small_batches):
    lines = [{"a": at} for at in range(300)] + [{"a": float("nan"), "b": "late"}]
    assert upload("\n".join(map(json.dumps, lines))).cells == {"a": [*range(300), None], "b": [None] * 300 + ["late"]}


def test_a_json_body(folder):
    name, profile = ingest_request(saved(folder, {"name": "n", "rows": [{"a": 1}, {}]}), folder / "table")
    assert (name, profile.rows, profile.columns[0].missing) == ("n", 2, 1)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"rows": []}, "no rows"),
        ({"rows": [{}]}, "no columns"),
        ({"rows": [{"a": 1}, 2]}, "Row 2 must be an object"),
        ({"rows": [{"a": 1}], "nmae": "x"}, "did you mean 'name'"),
        ({"rows": [{"a": 1}], "name": "a/b"}, "'name'"),
        ([1], '"rows"'),
        ('{"rows": [', "not valid JSON"),
    ],
)
def test_a_bad_json_body_leaves_nothing(folder, body, cause):
    with pytest.raises(InvalidInput, match=cause):
        ingest_request(saved(folder, body), folder / "refused")
    assert not (folder / "refused").exists()


def test_parquet_types(upload):
    content = parquet(
        n=[1, None],
        id=[2**60 + 1, None],
        money=[Decimal("1.234"), None],
        ok=[True, None],
        day=[date(2024, 1, 2), None],
        at=pa.array([datetime(2024, 1, 2, 10, tzinfo=UTC), None], pa.timestamp("ns", "Asia/Tokyo")),
        zip=pa.array(["00501", None]).dictionary_encode(),
        v=[[[1, 2]], None],
        s=[{"a": 1.5}, None],
    )
    first, second = upload(content).table.rows(0, 2)
    assert first == {
        "n": 1,
        "id": 2**60 + 1,
        "money": 1.234,
        "ok": True,
        "day": "2024-01-02",
        "at": "2024-01-02T19:00:00",
        "zip": "00501",
        "v": [[1, 2]],
        "s.a": 1.5,
    }
    assert second == dict.fromkeys(first) | {"v": [[None, None]]}


def test_a_frames_index_is_a_column_only_if_it_means_something(upload):
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5], "year": [2020, 2023, 2021]})
    for index in ([2, 0, 1], [[1, 1, 0], [0, 1, 0]]):
        assert list(upload(frame.set_axis(index).to_parquet()).cells) == ["x", "year"]
    named = upload(frame.set_index("year").to_parquet())
    assert (named.cells["year"], named["year"].role) == ([2020, 2023, 2021], None)
    labelled = upload(frame.set_axis(["a", "b", "a"]).to_parquet())
    assert (labelled.cells["column_3"], labelled["column_3"].role) == (["a", "b", "a"], "identifier")
    stored_with_it = upload(frame.assign(column_3=[5, 9, 7]).to_parquet())
    assert upload(frame.set_axis([2, 0, 1]).to_parquet(), like=stored_with_it).cells["column_3"] == [2, 0, 1]


def test_sparks_far_dates_stay_far(upload):
    days = ["0001-01-01", "1600-02-29", "2020-01-01", "9999-12-31"]
    table = pa.table({"end": np.array(days, "M8[us]")})
    pq.write_table(table, file := io.BytesIO(), use_deprecated_int96_timestamps=True, store_schema=False)
    assert upload(file.getvalue()).cells == {"end": days}


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Kolkata", "-03:00"])
def test_a_zoned_timestamp_is_its_local_time_unless_an_earlier_dataset_had_utc(upload, zone):
    moments = pd.date_range("2024-01-01 01:10", periods=9, freq="1001h", tz="UTC")
    content = parquet(at=pa.array(moments).cast(pa.timestamp("ns", zone)))
    read = upload(content)
    assert read.cells["at"] == moments.tz_convert(zone).strftime("%FT%T").tolist()
    read["at"].reading.local_time = False
    assert upload(content, like=read).cells["at"] == moments.strftime("%FT%T").tolist()


def test_a_workbook_reads_as_excel_shows_it(upload):
    rows = [
        ["Report"],
        [],
        ["zip", "share", "day", "n", "ok"],
        [501, 0.581, date(2024, 1, 2), 1.234, True],
        [2134, 0.01234, datetime(2024, 1, 3, 9, 30), "2,5", False],
        ["Total", None, None, 3.734],
    ]
    content = workbook({"A": "00000", "B": "0.0%"}, about=[["Read me"]], data=rows)
    assert upload(content).cells == {
        "zip": ["00501", "02134"],
        "share": [58.1, 1.234],
        "day": ["2024-01-02", "2024-01-03T09:30:00"],
        "n": [1.234, 2.5],
        "ok": [True, False],
    }


def test_the_sheet_can_be_chosen(upload):
    content = workbook(one=[["a", "b"], [1, 2]], two=[["c"], [3]])
    assert "'one' of 'one', 'two'" in upload(content).notes["sheet"]
    assert upload(content, sheet="two").cells == upload(content, sheet=1).cells == {"c": [3]}
    with pytest.raises(InvalidInput, match="did you mean 'two'"):
        upload(content, sheet="twoo")


def test_keras_arrays_become_x_y_and_split(upload):
    x = np.arange(30, dtype=np.uint8).reshape(5, 2, 3)
    read = upload(npz(x_test=x[3:], y_test=[[0], [1]], x_train=np.asfortranarray(x[:3]), y_train=[[1], [0], [1]]))
    stored = read.table.read([read["x"]])["x"]
    assert (stored.dtype, stored.tolist(), read["split"].role) == (np.uint8, x.tolist(), "split")
    assert (read.cells["y"], read.cells["split"]) == ([1, 0, 1, 0, 1], ["train"] * 3 + ["test"] * 2)


def test_other_arrays_are_one_column_each(upload):
    read = upload(npz(x=np.array([[1.5, np.nan]], ">f4"), y=["cat"], t=np.array(["2024-01-02"], "M8[D]"), version=3))
    assert read.cells == {"x": [[1.5, None]], "y": ["cat"], "t": ["2024-01-02"]}
    assert "'version'" in read.notes["skipped_arrays"]


@pytest.mark.parametrize(
    ("content", "error", "cause"),
    [
        (npz(x=np.array([{}], object)), InvalidInput, "pickle"),
        (npz(x=np.zeros((3, 2)), y=np.zeros(2)), InvalidInput, "'y' has 2 and 'x' has 3"),
        (npz(x=np.zeros((3, 2)))[:-30], InvalidInput, "damaged"),
        (parquet(a=[1])[:-9], InvalidInput, "damaged"),
        (gzip.compress(b"a\n1\n" * 99)[:-9], InvalidInput, "damaged"),
        ('// exported\n[{"a": 1}]', InvalidInput, "comment"),
        ('{"a": 1}\n{"a": }\n', InvalidInput, "Line 2"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", UnsupportedFile, "save it as .xlsx"),
        ("<!DOCTYPE html>\n<p>Sign in</p>", UnsupportedFile, "web page"),
        (bytes(range(8)) * 40, UnsupportedFile, "not text"),
        (zipped({"a.csv": "a\n1", "b.csv": "b\n1"}), UnsupportedFile, "'a.csv', 'b.csv'"),
        (picture(filled(0, 2, 2)), UnsupportedFile, "zip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_are_refused_by_cause(upload, content, error, cause):
    with pytest.raises(error, match=cause):
        upload(content)


@pytest.mark.parametrize(
    ("limit", "value", "content"),
    [
        ("UPLOAD_BYTES", 5, "a\n1\n2\n"),
        ("UNPACKED_BYTES", 1000, gzip.compress(b"1\n" * 1000)),
        ("UNPACKED_BYTES", 1000, npz(x=np.zeros(1000))),
        ("UNPACKED_BYTES", 1000, parquet(x=[0] * 2000)),
        ("WORKBOOK_BYTES", 1000, workbook(a=[["a"], [1]])),
        ("JSON_BYTES", 5, [{"a": 1}]),
        ("ROW_BYTES", 5, "abcdefg\n1\n"),
        ("COLUMNS", 2, "a,b,c\n1,2,3\n"),
        ("COLUMNS", 2, [{"a": 1}, {"b": 1}, {"c": 1}]),
        ("CELLS", 3, "a,b\n1,2\n3,4\n"),
        ("ARCHIVE_FILES", 1, zipped({"a/1.png": "", "a/2.png": ""})),
        ("IMAGE_PIXELS", 3, zipped({"a/1.png": picture(filled(0, 2, 2))})),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isupper() else "",
)
def test_limits(upload, monkeypatch, limit, value, content):
    monkeypatch.setattr(f"fitd.data.limits.{limit}", value)
    with pytest.raises(TooLarge, match="limit"):
        upload(content)


def test_a_small_file_cannot_stand_for_a_vast_empty_table(upload):
    with pytest.raises(TooLarge, match="1 in 1,000"):
        upload([{f"key {at}": 1} for at in range(5000)])
