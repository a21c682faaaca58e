import io
import os
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from fitd.errors import InvalidInput


def read_back(client, *data, **options):
    """Each column's type and values, as the service holds them."""
    dataset = client.upload(*data, **options)
    rows = client.get(f"/v1/datasets/{dataset.id}/rows")["rows"]
    return {column.name: (column.type, [row[column.name] for row in rows]) for column in dataset.columns}


TYPED = {
    "code": ["007", "010", None],
    "zip": ["10001", "94103", "10001"],
    "word": ["NA", "true", "null"],
    "amount": [0.1 + 0.2, float("nan"), 1e-300],
    "count": [1, None, 3],
    "flag": [True, False, None],
    "when": [datetime(2024, 2, 1, 12, 30), None, datetime(2024, 3, 4, 5, 6, 7)],
}


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, dict, lambda d: pd.DataFrame(d).convert_dtypes()]
)
def test_a_frame_keeps_its_types_and_values(client, make):
    found = read_back(client, make(TYPED))
    kind, times = found.pop("when")
    assert kind == "datetime"
    assert [time and datetime.fromisoformat(time).replace(tzinfo=None) for time in times] == TYPED["when"]
    assert found == {
        "code": ("category", ["007", "010", None]),
        "zip": ("category", ["10001", "94103", "10001"]),
        "word": ("category", ["NA", "true", "null"]),
        "amount": ("number", [0.1 + 0.2, None, 1e-300]),
        "count": ("number", [1, None, 3]),
        "flag": ("boolean", [True, False, None]),
    }


def test_the_rarer_dtypes_of_pandas(client):
    frame = pd.DataFrame(
        {
            "grade": pd.Categorical([3, 1]),
            "band": pd.cut([1, 9], [0, 5, 10]),
            "month": pd.period_range("2024-01", periods=2, freq="M"),
            "day": [date(2024, 1, 2), date(2024, 1, 3)],
            "iso": ["2024-01-02", "2024-01-03"],
            "zoned": pd.to_datetime(["2024-01-02 00:00+01:00", "2024-01-03 00:00+01:00"]),
            "lasted": pd.to_timedelta([1.5, 60], "s"),
            "mixed": [1, "two"],
            "money": [Decimal("1.10"), Decimal("2.25")],
            "sparse": pd.arrays.SparseArray([0.0, 2.0]),
            "half": np.array([0.5, 2], np.float16),
            "picture": [np.eye(2), np.ones((2, 2))],
        }
    )
    found = read_back(client, frame)
    assert found["day"] == found["iso"] == found["zoned"]
    assert [day[:10] for day in found["day"][1] + found["month"][1]] == [
        "2024-01-02",
        "2024-01-03",
        "2024-01-01",
        "2024-02-01",
    ]
    assert found["grade"][0] == "category"
    assert list(map(str, found["grade"][1])) == ["3", "1"]
    assert found["band"] == ("category", ["(0, 5]", "(5, 10]"])
    assert found["mixed"] == ("category", ["1", "two"])
    assert [found[name][1] for name in ("lasted", "money", "sparse", "half")] == [
        [1.5, 60],
        [1.1, 2.25],
        [0, 2],
        [0.5, 2],
    ]
    assert found["picture"] == ("array", [[[1, 0], [0, 1]], [[1, 1], [1, 1]]])


def test_names_become_strings_and_a_named_index_a_column(client):
    frame = pd.DataFrame([[1, 2, "03", 4]], columns=[0, ("a", "b"), " x ", "x"], index=pd.Index([7], name="key"))
    assert {name: values for name, (_, values) in read_back(client, frame).items()} == {
        "key": [7],
        "0": [1],
        "a.b": [2],
        "x": ["03"],
        "x_2": [4],
    }
    assert list(read_back(client, pd.DataFrame({"a": [1, 2, 3]}).iloc[[2, 0]])) == ["a"]


def test_free_text_is_still_text_and_types_override(client):
    frame = pd.DataFrame({"note": [f"a few words on {n}" for n in range(30)], 5: [str(n % 3) for n in range(30)]})
    assert [kind for kind, _ in read_back(client, frame, types={5: "number"}).values()] == ["text", "number"]


@pytest.mark.parametrize("make", [np.array, np.asfortranarray, sparse.csr_array, list, lambda x: np.array(x, ">f8")])
def test_a_matrix_becomes_columns(client, make):
    assert read_back(client, make([[1.5, 0], [2, 3]]), ["a", "b"]) == {
        "x0": ("number", [1.5, 2]),
        "x1": ("number", [0, 3]),
        "y": ("category", ["a", "b"]),
    }


@pytest.mark.parametrize("labels", [["01", "02"], ["01", None], [True, False]])
def test_pictures_become_one_column(client, labels):
    pictures = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    found = read_back(client, pictures, labels)
    assert (found["x"], found["y"][1]) == (("array", pictures.tolist()), labels)


def test_the_parts_of_a_keras_dataset_are_joined(client):
    parts = {"x_train": np.ones((3, 2)), "y_train": [1, 2, 3], "x_test": np.zeros((1, 2)), "y_test": [4]}
    found = read_back(client, parts)
    assert (found["y"][1], found["split"][1]) == ([1, 2, 3, 4], ["train"] * 3 + ["test"])


def test_a_series_keeps_its_name_and_months_are_dates(client):
    assert list(read_back(client, pd.Series([1, 2], name="size"), pl.Series("price", [3, 4]))) == ["size", "price"]
    kind, (month, gap) = read_back(client, np.array(["2024-02", "NaT"], "M8[M]"))["x"]
    assert (kind, month[:10], gap) == ("datetime", "2024-02-01", None)


def test_masked_and_structured_arrays(client):
    assert read_back(client, np.ma.masked_equal([[1, -9], [2, 3]], -9))["x1"] == ("number", [None, 3])
    assert read_back(client, np.array([(1, "07")], [("n", "i4"), ("s", "U2")])) == {
        "n": ("number", [1]),
        "s": ("category", ["07"]),
    }


@settings(max_examples=15)
@given(st.lists(st.floats(-1e150, 1e150), min_size=1, max_size=20), st.data())
def test_numbers_and_codes_arrive_exactly(client, numbers, data):
    code = st.text("0123456789.,-e%", min_size=1, max_size=6)
    codes = data.draw(st.lists(code, min_size=len(numbers), max_size=len(numbers)))
    found = read_back(client, pl.DataFrame({"n": numbers, "c": codes}))
    assert (found["n"][1], found["c"][1]) == (numbers, codes)


def test_a_path_an_open_file_and_a_pipe_are_alike(client, tmp_path):
    content = b"a;b\n1,5;x\n2,5;y\n"
    (tmp_path / "d.csv").write_bytes(content)
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    partly_read = io.BytesIO(b"skip" + content)
    partly_read.read(4)
    with os.fdopen(reading, "rb") as pipe:
        for source in (tmp_path / "d.csv", str(tmp_path / "d.csv"), io.BytesIO(content), partly_read, pipe):
            assert read_back(client, source) == {"a": ("number", [1.5, 2.5]), "b": ("category", ["x", "y"])}


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ((np.ones((3, 2)), [1, 2]), "has 3 rows, but 'y' has 2"),
        (({"a": 1},), "put a single row in a list"),
        ((5,), "is no table"),
        (([[1, 2], [3]],), "differ in length"),
        ((io.StringIO("a\n1"),), "open as text"),
        (({"y": [1]}, [2]), "already have a column 'y'"),
        ((pd.DataFrame({"a": []}),), "no rows"),
    ],
)
def test_what_is_no_table_is_refused_in_a_sentence(client, data, said):
    with pytest.raises(InvalidInput, match=said):
        client.upload(*data)
