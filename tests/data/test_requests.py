"""Later rows and datasets, read with the types and spellings of an earlier upload."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitd.columns import Coded
from fitd.data.parsing.json_values import numeric_array
from fitd.data.parsing.requests import RowParser
from fitd.data.parsing.values import as_label
from fitd.errors import InvalidInput
from tests.data.files import column_of, npz

COMMAS, GROUPED, POINTS = ["1,5", "2,25"], ["1.234,5", "2,25"], ["1.5", "2.25"]
DAY_FIRST, ISO, ZIPS, WORDS = ["31/01/2024"], ["2024-01-31"], ["00501", "02134"], ["7", "a", "b"]
FEBRUARY_1 = 1_706_745_600


def listed(values):
    if isinstance(values, Coded):
        return [None if code < 0 else values.levels[code] for code in values.codes]
    return np.where(np.isnan(values), None, values).tolist()


@pytest.mark.parametrize(
    ("trained", "cell", "value"),
    [
        (COMMAS, "1.5", 1.5),
        (COMMAS, "1,234", 1.234),
        (COMMAS, 1.234, 1.234),
        (GROUPED, "1.234", 1234),
        (GROUPED, 1.234, 1.234),
        (POINTS, "1,5", 1.5),
        (POINTS, " $2 ", 2),
        (POINTS, "n/a", None),
        (POINTS, float("nan"), None),
        (DAY_FIRST, "01/02/2024", FEBRUARY_1),
        (DAY_FIRST, "2024-02-01", FEBRUARY_1),
        (ZIPS, 501, "00501"),
        (ZIPS, "501.0", "00501"),
        (["00501", "501"], 501, "501"),
        (WORDS, 7, "7"),
        (WORDS, 7.0, "7"),
        (WORDS, 2**70 + 1, str(2**70 + 1)),
        (WORDS, "e\u0301 ", "é"),
        (WORDS, "NA", None),
        (["US", "DE"], "NA", "NA"),
        (["TRUE", "FALSE"], "yes", 1),
        (["TRUE", "FALSE"], 0, 0),
    ],
)
def test_a_request_gives_the_right_value(upload, trained, cell, value):
    parser = RowParser([upload(column_of(*trained))["v"]])
    assert listed(parser.parse([{"v": cell}])["v"]) == [value]
    assert listed(parser.parse([{"v": None}, {"v": cell}, {"v": cell}])["v"]) == [None, value, value]
    assert listed(parser.parse_columns({"v": np.array([[cell]])})["v"]) == [value]


@pytest.mark.parametrize(
    ("trained", "cell", "why"),
    [
        (POINTS, "seven", "not a number"),
        (POINTS, True, "not a number"),
        (POINTS, "1_000", "not a number"),
        (POINTS, [1], "not a single value"),
        (POINTS, float("inf"), "not a finite"),
        (POINTS, 10**400, "not a finite"),
        (POINTS, "1,234", "could be 1234 or 1.234"),
        (COMMAS, "1.234", "could be 1.234 or 1234"),
        (POINTS, "50%", "no unit"),
        (["$1", "$2"], "€1", "are in '\\$'"),
        (ISO, "01/02/2024", "day-first or month-first"),
        (ISO, 45322, "not a date"),
        (DAY_FIRST, "01/31/2024", "not day-first"),
        (WORDS, 1.2345678901234568e19, "lost digits"),
        (["true", "false"], 2, "not true or false"),
    ],
)
def test_a_request_is_refused_by_row_column_and_value(upload, trained, cell, why):
    parser = RowParser([upload(column_of(*trained))["v"]])
    with pytest.raises(InvalidInput, match=f"In row 2, column 'v': .+ {why}|{why}") as caught:
        parser.parse([{"v": None}, {"v": cell}])
    assert caught.value.loc == ("rows", 1, "v")


@pytest.mark.parametrize(
    ("trained", "content", "value"),
    [
        (GROUPED, "v\n1.5\n1.234\n", 1.234),
        (GROUPED, "v;w\n1.234;1\n", 1234),
        (GROUPED, "v,w\n1.234,0.5\n", 1.234),
        (POINTS, "v;w\n1,234;1\n", 1.234),
        (POINTS, "v;w\n1.234;0,5\n", 1234),
        (POINTS, 'v,w\n"1,234",1\n', 1234),
        (DAY_FIRST, "v\n01/02/2024\n", "2024-02-01"),
        (DAY_FIRST, "v\n01/31/2024\n01/02/2024\n", "2024-01-02"),
        (GROUPED, "v,w\n1.234,1\n", InvalidInput),
        (COMMAS, "v;w\n1.234;1\n", InvalidInput),
        (ISO, "v\n01/02/2024\n", InvalidInput),
    ],
)
def test_a_later_file_is_read_by_its_own_spelling_before_the_earlier_one(upload, trained, content, value):
    earlier = upload(column_of(*trained))
    if value is InvalidInput:
        with pytest.raises(InvalidInput, match="set the option"):
            upload(content, like=earlier)
    else:
        assert upload(content, like=earlier).cells["v"][-1] == value


def test_rows_bind_by_name(upload):
    parser = RowParser(upload([{"a": 1, "b": {"c": 2}, "word": "x"}]).profile.columns)
    rows = [{"word": "y", "b.c": 4, "a": 3, "extra": []}, {" a": "5", "b": {"c": 6}, "word": None}]
    assert {name: listed(values) for name, values in parser.parse(rows).items()} == {
        "a": [3, 5],
        "b.c": [4, 6],
        "word": ["y", None],
    }
    assert [len(values) for values in parser.parse([]).values()] == [0, 0, 0]
    with pytest.raises(InvalidInput, match="Row 2 lacks the column 'word'; is 'Words' meant"):
        parser.parse([rows[0], {"a": 1, "b.c": 2, "Words": "x"}])
    with pytest.raises(InvalidInput, match="Row 1 must be an object"):
        parser.parse([[1, 2, "x"]])
    with pytest.raises(InvalidInput, match="'a' has 1 and 'word' has 2"):
        parser.parse_columns({"a": [1], "b.c": [2], "word": [b"x", b"y"]})


def test_arrays_may_be_bare_or_flat_but_not_transposed(upload):
    parser = RowParser(upload(npz(x=np.zeros((1, 2, 3)))).profile.columns)
    nested = [[1, 2, 3], [4, 5, None]]
    assert listed(parser.parse([nested, {"x": nested}, [1, 2, 3, 4, 5, None]])["x"]) == [nested] * 3
    for wrong in ([[1, 2], [3, 4], [5, 6]], [[1, 2, 3], [4, 5]], [[1, 2, 3], [4, 5, "6"]]):
        with pytest.raises(InvalidInput, match=r"row 2.*shape \[2, 3\]"):
            parser.parse([nested, wrong])


@pytest.mark.parametrize(
    "labels",
    [[False, True], [2, 10], [0.5, 1.5], ["1", "2"], ["1.0", "2.50"], ["True", "False"], ["NA", "?"], [2**63 + 1, 1]],
)
def test_labels_come_back_as_they_went_in(upload, labels):
    read = upload([{"y": label} for label in labels])
    stored = listed(read.table.read([read["y"]])["y"])
    assert json.dumps([as_label(read["y"], value) for value in stored]) == json.dumps(labels)


def test_a_table_converts_to_another_datasets_types_where_that_is_exact(upload, small_batches):
    model = upload("zip,ok,n,gone,word\n00501,true,1.5,x,a\n").profile.columns
    table = upload("zip,ok,n,gone,Word\n" + "501,1,007,,b\n2134,0,010,,c\n" * 100).table
    expected = {"zip": ["00501", "02134"], "ok": [1, 0], "n": [7, 10], "gone": [None] * 2, "word": ["b", "c"]}
    assert {name: listed(values) for name, values in table.read(model).items()} == {
        name: values * 100 for name, values in expected.items()
    }
    assert [cell for batch in table.batches(model) for cell in listed(batch["zip"])] == expected["zip"] * 100


@pytest.mark.parametrize(
    ("trained", "later", "why"),
    [(POINTS, ["high", "low"], "'high' is not a number"), (ISO, ["1", "2"], "not a date"), (["1 kg"], ["1 g"], "'g'")],
)
def test_a_table_refuses_what_it_cannot_convert(upload, trained, later, why):
    with pytest.raises(InvalidInput, match=f"column 'v'.*{why}"):
        upload(column_of(*later)).table.read([upload(column_of(*trained))["v"]])


JSON_CELLS = st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | st.just("1") | st.just([1])


@given(st.lists(st.lists(JSON_CELLS, min_size=2, max_size=2), min_size=1, max_size=2))
def test_nested_lists_become_numpys_array_if_all_are_numbers_or_all_booleans(rows):
    types = {type(cell) for row in rows for cell in row}
    if types <= {int, float, type(None)} or types in ({bool}, {list}):
        np.testing.assert_array_equal(numeric_array(rows), np.array(rows, np.float64), strict=True)
    else:
        assert numeric_array(rows) is None
