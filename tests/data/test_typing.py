"""Types and spellings, decided on whole columns."""

import numpy as np
import pytest

from fitd.errors import InvalidInput
from tests.data.files import column_of


@pytest.mark.parametrize("repeats", [1, 60], ids=["one by one", "in bulk"])
@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "1.234,5", "2.000"], [1.5, 1234.5, 2000]),
        (["1,234.5", "2,000", "6,52,230"], [1234.5, 2000, 652230]),
        (["1 234,5", "1\xa0000", "1'234.25"], [1234.5, 1000, 1234.25]),
        (["$1,200.50 ", "-$3", "($4.25)", "$-5"], [1200.5, -3, -4.25, -5]),
        (["58.1%", "3 %", "-0.5%"], [58.1, 3, -0.5]),
        (["12,5 €", "7 €"], [12.5, 7]),
        (["−1.5", "2-", "(3)", "+4", "１２"], [-1.5, -2, -3, 4, 12]),
        (["1e3", "1,5E-2", ".5", "5."], [1000, 0.015, 0.5, 5]),
        (["12.5 m2", "30 m2"], [12.5, 30]),
        (["12,-", "1.234,-- €", "-5,-", "7,50-"], [12, 1234, -5, -7.5]),
        (["CHF 1’234.–", "CHF 9.50"], [1234, 9.5]),
        (["Rs. 1,50,000/-", "500/-"], [150000, 500]),
        ([" $ -   ", "$1,200.50", "$-"], [0, 1200.5, 0]),
        (["- €", "2,50 €"], [0, 2.5]),
        (["1.5", "NA", "n/a", "-", "?", "null", " ", "NaN", "#N/A"], [1.5, *[None] * 8]),
    ],
)
def test_numbers_as_people_write_them(upload, cells, values, repeats):
    distinct = [str(1000 + at) + (cells[0][-1] if cells[0][-1] == "%" else "") for at in range(repeats - 1)]
    distinct = [one + " m2" for one in distinct] if "m2" in cells[0] else distinct
    read = upload(column_of(*cells * repeats, *distinct))
    assert read.cells["v"][: len(cells)] == values
    assert "stray_values" not in read.notes


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["01/02/2024", "31/01/2024"], ["2024-02-01", "2024-01-31"]),
        (["1/2/24", "1/31/24"], ["2024-01-02", "2024-01-31"]),
        (["01.02.2024 13:30", "13.02.2024 00:00"], ["2024-02-01T13:30:00", "2024-02-13"]),
        (
            ["2024/1/2", "5-Feb-24", "March 3rd, 2024", "2024-04"],
            ["2024-01-02", "2024-02-05", "2024-03-03", "2024-04-01"],
        ),
        (
            ["2024-01-02T10:00:00+02:00", "2024-01-02T10:00:00.25Z"],
            ["2024-01-02T10:00:00", "2024-01-02T10:00:00.250000"],
        ),
        (["1/13/2024 12:05 AM", "1/2/2024 1:05 pm"], ["2024-01-13T00:05:00", "2024-01-02T13:05:00"]),
        (["01/01/2024", "02/02/2024"], ["2024-01-01", "2024-02-02"]),
        (
            ["2024/01/10 3:15:22 PM GMT+1", "2024/01/10 3:15:22 a.m. GMT-530", "10JAN2024:10:00:00"],
            ["2024-01-10T15:15:22", "2024-01-10T03:15:22", "2024-01-10T10:00:00"],
        ),
        (
            ["3. März 2024", "4 juil. 2024", "5 de enero de 2024", "6-Okt-24", "août 2024"],
            ["2024-03-03", "2024-07-04", "2024-01-05", "2024-10-06", "2024-08-01"],
        ),
    ],
)
def test_dates_as_people_write_them(upload, cells, values):
    assert upload(column_of(*cells)).cells["v"] == values
    assert upload(column_of(*cells * 100)).cells["v"] == values * 100


@pytest.mark.parametrize(
    ("content", "option", "settled", "first"),
    [
        (column_of("01/02/2024", "03/04/2024"), "date_format", "%d/%m/%Y", "2024-02-01"),
        (column_of("01/02/2024 10:00", "03/04/2024"), "date_format", "%m/%d/%Y", "2024-01-02T10:00:00"),
        (column_of("01/02/2024", "13/02/2024", "02/13/2024"), "date_format", "%d/%m/%Y", "2024-02-01"),
        (column_of("1,234", "850"), "decimal", ",", 1.234),
        ("v;n\n1.234;1\n850;2\n", "decimal", ",", 1234),
        (column_of("1.234", "1,5", "2,5", "3.5"), "decimal", ".", 1.234),
    ],
)
def test_two_plausible_readings_are_refused_until_an_option_settles_it(upload, content, option, settled, first):
    with pytest.raises(InvalidInput, match=f"column 'v'.*`{option}`"):
        upload(content)
    assert upload(content, **{option: settled}).cells["v"][0] == first


@pytest.mark.parametrize("rows", [2, 200])
def test_a_debit_is_negative(upload, rows):
    read = upload(column_of(*(f"1,{at:03}.50 {'Dr' if at % 2 else 'Cr'}" for at in range(rows))))
    assert read.cells["v"][:2] == [1000.5, -1001.5]


def test_other_columns_settle_what_one_leaves_open(upload):
    read = upload("a;b;c;d\n1.234;0,5;01/02/2024;13/01/2024\n")
    assert (read.cells["a"], read.cells["c"]) == ([1234], ["2024-02-01"])


@pytest.mark.parametrize(
    "cells",
    [
        ["00501", "501", "02134"],
        ["12345678901234567891", "12345678901234567892"],
        ["0", "1", "2", "3+"] * 5,
        ["1.2.10", "1.3.11"],
        ["1.2 m", "850", "3 m"],
        ["3A", "4A", "5A"],
        ["None", "Low", "-", "Na"],
        ["NA", "US", "DE"],
        ["NA", "EMEA", "APAC"],
        ["Yes", "No"],
    ],
    ids=str,
)
def test_codes_and_words_stay_as_written(upload, cells):
    assert upload(column_of(*cells)).cells["v"] == cells


def test_na_is_missing_among_ordinary_words(upload):
    assert upload(column_of("M", "NA", "F", "?")).cells["v"] == ["M", None, "F", None]


def test_given_missing_values_replace_the_usual_ones_in_categories(upload):
    read = upload("v,c\n-999,NA\n-999.0,x\n3,-999\n", missing_values=[-999])
    assert read.cells == {"v": [None, None, 3], "c": ["NA", "x", None]}


def test_stray_cells_become_missing_and_are_reported(upload):
    read = upload(column_of(*np.arange(50) / 4, "about 3", "inf", "#DIV/0!", "5 kg"))
    assert read.cells["v"][49:] == [12.25, None, None, None, None]
    assert "4 cells" in read.notes["stray_values"]
    assert "'about 3' in row 51 (line 52)" in read.notes["stray_values"]


@pytest.mark.parametrize(
    ("early", "late", "first"),
    [("501", "00501", "501"), ("1.234", "0,5", 1234), ("01/02/2024", "01/13/2024", "2024-01-02"), ("", "word", None)],
)
def test_the_last_row_can_decide(upload, small_batches, early, late, first):
    read = upload(column_of(*[early] * 400, late))
    assert read.cells["v"][:400] == [first] * 400
    assert read.cells["v"][400] is not None


def test_given_types(upload):
    types = {"zip": "category", "code": "number", "day": "datetime"}
    read = upload("zip,code,day,compact\n501,007,45322,20240131\n", types=types, date_format="%Y%m%d")
    assert read.cells == {"zip": ["501"], "code": [7], "day": ["2024-01-31"], "compact": ["2024-01-31"]}
    with pytest.raises(InvalidInput, match="did you mean 'zip'"):
        upload("zip\n1\n", types={"zap": "category"})
    with pytest.raises(InvalidInput, match="'word' is not a number"):
        upload("v\nword\n", types={"v": "number"})


def test_like_holds_a_later_file_to_earlier_types(upload):
    earlier = upload("zip,day,amount,land\n00501,31/01/2024,1.5,DE\n02134,01/02/2024,2,US\n")
    later = upload("ZIP,day,amount,land\n501,03/04/2024,,NA\n", like=earlier)
    assert later.cells == {"zip": ["00501"], "day": ["2024-04-03"], "amount": [None], "land": ["NA"]}
    assert later.types == earlier.types
    with pytest.raises(InvalidInput, match=r"'amount' must be of type number.*'high'"):
        upload("zip,amount\n501,high\n501,low\n", like=earlier)


def test_the_profile_agrees_with_numpy(upload, small_batches):
    values = np.random.default_rng(0).normal(1e6, 50, 501).round(1)
    column = upload(column_of(*values, "", "NA"))["v"]
    assert (column.missing, column.distinct, column.whole) == (2, len(set(values)), False)
    assert [column.min, column.median, column.max] == np.percentile(values, [0, 50, 100]).tolist()
    assert column.mean == pytest.approx(values.mean(), rel=1e-14)


def test_many_distinct_values_are_estimated_closely(upload):
    read = upload("a,b\n" + "".join(f"{at % 50_000 / 7},k{at % 30_000}\n" for at in range(100_000)))
    assert [read["a"].distinct, read["b"].distinct] == pytest.approx([50_000, 30_000], rel=0.03)
    assert read.table.rows(99_999, 5) == [{"a": 49_999 / 7, "b": "k9999"}]


def test_the_commonest_values_are_listed(upload):
    read = upload("c,n,b\nx,2,TRUE\ny,2,FALSE\ny,10,FALSE\n")
    listed = [[(one.value, one.count) for one in read[name].values] for name in "cnb"]
    assert listed == [[("y", 2), ("x", 1)], [(2, 2), (10, 1)], [(False, 2), (True, 1)]]


@pytest.mark.parametrize(
    ("name", "cell", "role"),
    [
        ("", lambda at: at, "counter"),
        ("PassengerId", lambda at: at + 1, "counter"),
        ("instant", lambda at: at + 1, "counter"),
        ("customer_id", lambda at: at * 7919 % 1009, "identifier"),
        ("code", lambda at: f"K-{at}", "identifier"),
        ("store_id", lambda at: at % 5, None),
        ("year", lambda at: 1900 + at, None),
        ("day_number", lambda at: at + 1, None),
        ("x", lambda at: at, None),
        ("paid", lambda at: at * 7919 % 1009, None),
    ],
)
def test_roles(upload, name, cell, role):
    read = upload(f"{name},a,b,c\n" + "".join(f"{cell(at)},1.5,2,3\n" for at in range(120)))
    assert read.profile.columns[0].role == role


def test_free_text_is_no_category(upload):
    read = upload("remark,kind\n" + "".join(f"seen at gate {at},k{at % 30}\n" for at in range(200)))
    assert read.types == {"remark": "text", "kind": "category"}
