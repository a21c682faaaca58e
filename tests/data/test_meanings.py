"""Columns that would lose their meaning if they were read cell by cell, and others like them that must stay."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitd.data.parsing.flat_rows import FlatRows
from fitd.data.parsing.requests import RowParser
from fitd.errors import InvalidInput
from fitd.exports import onnx
from fitd.model.evaluation import evaluate
from fitd.specs.dataset import ColumnSchema, Reading
from tests.data.files import column_of, parquet
from tests.data.test_properties import assert_agree
from tests.data.test_requests import listed
from tests.exports.samples import onnx_session
from tests.in_process import Local

LOGISTIC = {"model": {"type": "logistic_regression"}}


def requested(column, *cells):
    return listed(RowParser([column]).parse([{"v": cell} for cell in cells])["v"])


def read_as(read, schema):
    return listed(read.table.read([schema])["v"])


@pytest.mark.parametrize(
    "spellings",
    [
        ["Yes", "yes", "YES", "Yes.", "Ｙｅｓ", "yes!"],
        ["New York", "new  york", "NEW-YORK", "new_york"],
        ["İzmir", "İZMİR", "izmir"],
        ["Straße", "STRASSE"],
        ["Room 12", "room 12"],
        ["Si", "SI", "si"],
        [">50K", ">50K."],
    ],
    ids=str,
)
def test_spellings_of_one_word_become_the_commonest(upload, small_batches, spellings):
    read = upload(column_of(*spellings[::-1], *["No"] * 200, spellings[0]))
    assert [(one.value, one.count) for one in read["v"].values] == [("No", 200), (spellings[0], len(spellings) + 1)]
    assert set(read.cells["v"]) == {"No", spellings[0]}
    assert "spellings" in read.notes


@pytest.mark.parametrize(
    "cells",
    [
        ["a", "A", "other"],
        ["AA", "Aa", "aa", "unknown"],
        ["AaBb", "AABB", "aabb"],
        ["xK3f", "xk3F"],
        ["5 mW", "5 MW"],
        ["Co", "CO", "Fe", "Ni"],
        ["Co", "CO", "Fe", "Ni", "other"],
        ["C", "C++", "C#"],
        ["A+", "A-", "A"],
        ["resume", "résumé"],
    ],
    ids=str,
)
def test_letters_and_codes_keep_their_case(upload, cells):
    assert upload(column_of(*cells * 3)).cells["v"] == cells * 3


@pytest.mark.parametrize(("others", "word"), [(["CO", "Fe", "Ni"], "Other"), (["1", "2", "3", "Often"], "No")])
def test_a_word_among_codes_or_numbers_has_spellings(upload, others, word):
    assert set(upload(column_of(*[*others, word, word, word.upper()] * 3)).cells["v"]) == {*others, word}


def test_a_later_file_spells_words_as_the_one_that_it_is_like(upload):
    earlier = upload(column_of("Yes", "Yes", "yes", "No"))
    assert upload(column_of("YES", "YES", "no", "Maybe"), like=earlier).cells["v"] == ["Yes", "Yes", "No", "Maybe"]


@pytest.fixture(scope="module")
def renewals(folder):
    draw = np.random.default_rng(0)
    city, x = draw.choice(["Lyon", "lyon.", "Paris"], 300, p=[0.4, 0.1, 0.5]), draw.normal(size=300)
    yes = x + 2 * (city == "Paris") + draw.normal(size=300) > 1
    y = np.where(yes, draw.choice(["Yes", "yes"], 300, p=[0.8, 0.2]), "No")
    return {"city": city, "x": x, "y": y}, Local.of(folder, city=city, x=x, y=y)


def test_a_model_takes_any_spelling(renewals):
    result = renewals[1].train(**LOGISTIC, positive_class="YES")
    assert result.model.description.target.labels == ["No", "Yes"]
    cities = ["Lyon", "LYON", "lyon.", "Lyon "]
    answer = result.predict(*({"city": city, "x": 0} for city in [*cities, "Ｌｙｏｎ"]))
    assert (np.ptp(answer.probabilities, axis=0).max(), answer.warnings) == (0, [])
    session = onnx_session(onnx.dump(result.model))
    (exported,) = session.run(["probabilities"], {"city": np.array(cities, object), "x": np.zeros(4)})
    np.testing.assert_allclose(exported, answer.probabilities[:4], atol=1e-6)


def test_another_dataset_may_spell_everything_otherwise(folder, renewals):
    columns, first = renewals
    shouted = Local.of(folder, **columns | {name: np.char.upper(columns[name]) for name in ("city", "y")})
    result = first.train(model={"type": "mlp"}, hyperparameters={"epochs": 2})
    assert evaluate(result.model, shouted.dataset, shouted.table) == evaluate(result.model, first.dataset, first.table)
    continued = shouted.train(parent=result, hyperparameters={"epochs": 1})
    assert continued.model.description.target.labels == ["No", "Yes"]


def test_what_was_stored_earlier_tells_spellings_apart_as_it_did(upload, folder, renewals):
    assert read_as(upload(column_of("Yes", "Yes", "yes")), ColumnSchema(name="v", type="category"))[2] == "yes"
    stored = Local(renewals[1].dataset.model_copy(deep=True), renewals[1].table)
    stored.dataset.columns[0].reading.variants = None
    result = stored.train(**LOGISTIC)
    assert {"city=lyon.", "city=Paris"} <= result.estimates().keys()
    assert [one.code for one in result.predict({"city": "LYON", "x": 0}).warnings] == ["unseen_category"]


QUANTITIES = [
    (["01:23:45", "0:02:00", "27:00:01", "-0:00:30", "0:00:01.25"], [5025, 120, 97201, -30, 1.25]),
    (["1 days 02:00:00", "0 days 00:00:05.5", "2 days, 0:01:00", "-1 days +23:00:00"], [93600, 5.5, 172860, -3600]),
    (["2h 50m", "19h", "5m", "1h30min", "1.5h", "0"], [10200, 68400, 300, 5400, 5400, 0]),
    (["1 hour, 5 minutes", "45 min", "2 hrs", "1 day"], [3900, 2700, 7200, 86400]),
    (["PT1H30M", "P1DT5S", "PT45M"], [5400, 86405, 2700]),
    (["59:30", "1:02:10", "7:05"], [3570, 3730, 425]),
    (["08:30", "17:45", "1:05 PM", "12:10 am"], [30600, 63900, 47100, 600]),
    (["1:23.456", "1:19.5"], [83.456, 79.5]),
    (["8.73M", "512.5K", "1.2B", "850", "-3k"], [8.73e6, 512500, 1.2e9, 850, -3000]),
    (["8,73M", "512K", "1,1 Mio."], [8.73e6, 512000, 1.1e6]),
    (["$1.2m", "($300k)", "$950", "$1,200K"], [1.2e6, -3e5, 950, 1.2e6]),
    (["1,5 Mio. €", "2 Mrd. €"], [1.5e6, 2e9]),
    (["1.2 M", "850000", "3 M"], [1.2e6, 850000, 3e6]),
    (["12K", "850", "3K"], [12000, 850, 3000]),
    (["1.2 Cr", "85 Lakh"], [1.2e7, 8.5e6]),
    (["$\t-", "$\u2007 -  ", "$   1,200.50", "-\t$", "$\t(3.00)"], [0, 0, 1200.5, 0, -3]),
    (["20210101", "20211231", "20200229"], ["2021-01-01", "2021-12-31", "2020-02-29"]),
    (["202101010030", "202101010100", "202101010130"], [f"2021-01-01T0{at}:00" for at in ("0:30", "1:00", "1:30")]),
    (["20210101T123005", "20210102T000000Z"], ["2021-01-01T12:30:05", "2021-01-02"]),
]


@pytest.mark.parametrize("repeats", [1, 60])
@pytest.mark.parametrize(("cells", "values"), QUANTITIES, ids=str)
def test_cells_are_read_as_what_they_are(upload, cells, values, repeats):
    content = column_of(*(f'"{cell}"' for cell in cells * repeats))
    read = upload(content)
    assert read.cells["v"] == values * repeats
    assert requested(read["v"], *cells) == requested(read["v"], *values) == read_as(read, read["v"])[: len(cells)]
    assert upload(content, like=read).cells == read.cells


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        (lambda at: f"{at // 3600}:{at // 60 % 60:02}:{at % 60:02}", lambda at: at),
        (lambda at: f"{at // 60}m {at % 60}s", lambda at: at),
        (lambda at: f"{at / 100}{'KM'[at % 2]}", lambda at: at * (10, 10_000)[at % 2]),
        (lambda at: f"{at}K", lambda at: at * 1000),
    ],
)
def test_so_are_many_that_all_differ(upload, cell, value):
    assert upload(column_of(*map(cell, range(0, 9000, 7)))).cells["v"] == list(map(value, range(0, 9000, 7)))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["90 min", "120 min"], [90, 120]),
        (["5 m", "1.5 m"], [5, 1.5]),
        (["5m", "1.5m"], None),
        (["273.5 K", "300 K"], [273.5, 300]),
        (["1B", "2B", "3B"], None),
        (["4K", "8K"], None),
        (["100m", "400m", "5k", "10k"], None),
        (["7", "8.5", "9M", "10", "9.5M"], None),
        (["3M", "6M", "12M"], None),
        (["12M", "18M", "2T"], None),
        (["2", "3", "1h 30m", "2h 15m", "45m"], None),
        (["5 t", "7 t", "6"], [5, 7, 6]),
        (["1w", "1m", "3m"], None),
        (["80s", "90s"], None),
        (["2D", "3D"], None),
        (["16:9", "4:3", "16:10"], None),
        (["20210101", "20210199", "20215501"], [20210101, 20210199, 20215501]),
        (["20000101", "20000102"], [20000101, 20000102]),
    ],
    ids=str,
)
def test_what_only_looks_like_them_stays(upload, cells, values):
    assert upload(column_of(*cells * 10)).cells["v"] == (values or cells) * 10


@settings(max_examples=150)
@given(
    st.lists(
        st.lists(st.sampled_from([*"0159::.,- ", "12", "30", ":05", " days ", "pm", "h", "m"]), max_size=6).map(
            "".join
        ),
        min_size=1,
    ),
    st.sampled_from([None, "h:mm", "m:ss"]),
)
def test_the_shortcut_for_clocks_agrees_with_the_parser(cells, short_clock):
    reading = Reading(notation="duration", short_clock=short_clock)
    cells += [f"1:{cell}" for cell in cells] + [f"13:30{cell}" for cell in cells]
    assert_agree(cells, ColumnSchema(name="v", type="number", reading=reading))


def test_a_short_clock_is_refused_where_training_did_not_show_what_it_counts(upload):
    with pytest.raises(InvalidInput, match="hours and minutes, or minutes and seconds"):
        requested(upload(column_of("1:02:10", "0:59:30"))["v"], "12:30")


def test_digits_are_dates_in_any_format_unless_they_are_ids(upload):
    days = [20240128 + at for at in range(4)] * 10
    assert upload(parquet(v=[*days, 0])).cells["v"][3::37] == ["2024-01-31", None]
    assert upload(column_of(*(f"{day}.0" for day in days), "")).types["v"] == "datetime"
    assert upload(parquet(student_id=days, date_id=days)).types == {"student_id": "number", "date_id": "datetime"}
    assert set(upload(parquet(candidate_id=days, student_no=days, AccountNumber=days)).types.values()) == {"number"}
    assert upload(parquet(v=days), types={"v": "number"}).cells["v"] == days


def test_a_dataset_reaches_a_model_in_the_models_terms(upload):
    number = ColumnSchema(name="v", type="number")
    assert read_as(upload(column_of(20240129, 20240130, 20240131)), number) == [20240129, 20240130, 20240131]
    assert read_as(upload(column_of("90 min", "2 min")), upload(column_of("1h", "5m"))["v"]) == [5400, 120]
    with pytest.raises(InvalidInput, match="read as magnitudes"):
        read_as(upload(column_of("1.5K", "2M")), upload(column_of("1.5 K", "2 K"))["v"])


@pytest.mark.parametrize("rows", [1, 200])
@pytest.mark.parametrize("cell", ["2024-03-05T01:00:00+09:00", "5 Mar 2024 01:00 +0900"])
def test_a_time_is_local_but_in_utc_for_what_was_stored_earlier(upload, cell, rows):
    read, earlier = upload(column_of(*[cell] * rows)), ColumnSchema(name="v", type="datetime")
    local = np.datetime64("2024-03-05T01:00:00").astype(float)
    assert requested(read["v"], cell, "2024-03-05T01:00") == [local] * 2
    assert read_as(read, read["v"]) == [local] * rows
    assert read_as(read, earlier) == requested(earlier, cell) * rows == [local - 9 * 3600] * rows


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["75", "13", "69"] * 60 + ["2A"], "category"),
        ([*range(1, 96)] * 20 + ["2A", "2B"], "category"),
        ([*range(1, 300), "12b", "7A", "103a"] * 2, "category"),
        ([*range(400, 900), "250.83", "V57", "V45", "E909", "V10", "E885", "V58"] * 2, "category"),
        ([*range(85000, 85400), "85123A", "85123B", "85124C", "85124K", "85125M"] * 3, "category"),
        ([*range(18, 90), "4O", "2I"], "number"),
        ([*range(18, 90), "3A"], "number"),
        ([*range(1, 3000), "3A", "12X"], "number"),
        ([*range(18, 90), "25y", "30y"], "number"),
    ],
)
def test_lettered_codes_make_codes_and_slips_do_not(upload, cells, kind):
    column = upload(column_of(*cells))["v"]
    assert (column.type, column.missing > 0) == (kind, kind == "number")


DRAW = np.random.default_rng(0)
READINGS, SCALE = DRAW.uniform(0, 12, 500).round(1), DRAW.integers(1, 6, 500)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (READINGS, [-200]),
        (READINGS - 6, [-9999, -99]),
        (READINGS + 1000, [-999]),
        (READINGS * 100 + 600, [-200]),
        (READINGS * 10, [-9999.9, 999.9]),
        (READINGS, [32767]),
        (SCALE, [97, 98, 99]),
        (SCALE > 3, [-9999]),
        (SCALE * 7 + READINGS.round() + 1970, [9999]),
    ],
)
def test_a_code_for_no_data_is_missing_and_named(upload, small_batches, values, codes):
    values = values.astype(float).round(1)
    read = upload(column_of(*values, *codes * 10))
    column = read["v"]
    assert (column.reading.no_data, column.missing) == (codes, 10 * len(codes))
    assert (column.min, column.max, read.cells["v"][-1]) == (values.min(), values.max(), None)
    assert str(codes[0]) in read.notes["no_data_code"]


@pytest.mark.parametrize(
    "values",
    [
        np.minimum(READINGS * 100, 999),
        np.maximum(READINGS * 100 - 700, -500),
        [*READINGS + 500, *[0] * 50],
        [*READINGS, -9999],
        [*READINGS, *[2499] * 20],
        [*READINGS + 80, *[-100] * 400],
        [*(READINGS * 10).round(), *[-1] * 20],
        [9, 19, 49, 999] * 20,
        [200, 201, 202, 500] * 20,
        [*DRAW.lognormal(3, 2, 500).round(), *[99_999] * 3],
    ],
    ids=["cap", "floor", "zero", "once", "price", "stake", "next to zero", "plans", "statuses", "long tail"],
)
def test_a_real_extreme_stays(upload, values):
    assert upload(column_of(*np.round(values, 1)))["v"].missing == 0


@pytest.mark.parametrize(
    ("values", "amount"),
    [
        (SCALE, 100),
        (READINGS, 90),
        (READINGS * 20, 5000),
        (READINGS * 100, 9500),
        (READINGS + 15, -20),
        (READINGS - 5, -100),
        (np.arange(9, 200, 10), 999),
    ],
    ids=["order", "days", "gift", "salary", "frost", "total loss", "price"],
)
def test_a_round_amount_or_a_price_is_no_code(upload, values, amount):
    assert upload(column_of(*values.round(1), *[amount] * 5))["v"].missing == 0


def test_a_code_for_no_data_is_missing_wherever_it_is_sent(upload):
    content = column_of(*READINGS, *[-200] * 5)
    read = upload(content)
    column, flat = read["v"], FlatRows([read["v"]])
    assert requested(column, -200) == requested(column, "-200.0") == [None]
    assert requested(column, *[-200, 1] * 20) == [None, 1] * 20
    assert listed(flat.columns(flat.decode(b'{"rows": [{"v": -200}, {"v": 1}]}'))["v"]) == [None, 1]
    assert listed(RowParser([column]).parse_matrix(np.array([[-200], [1]]))["v"]) == [None, 1]
    assert listed(RowParser([column]).parse_columns({"v": np.array([-200, 1])})["v"]) == [None, 1]
    later = column_of(-200, 1)
    assert read_as(upload(later), column) == upload(later, like=read).cells["v"] == [None, 1]
    assert "no_data_code" in upload(later, like=read).notes
    assert "no_data_code" not in upload(column_of("NA", 1), like=read).notes
    assert upload(content, missing_values=[])["v"].min == -200


def test_a_job_does_not_learn_the_code_and_says_so(folder):
    x, y = READINGS.copy(), 2 * READINGS + 20
    x[:20], y[:40] = -200, -9999
    result = Local.of(folder, x=x, y=y + DRAW.normal(0, 0.01, 500) * (y > 0)).train(model={"type": "linear_regression"})
    assert result.estimates()["x"] == pytest.approx(2, abs=0.01)
    assert "no_data_code" in result.warnings
    (exported,) = onnx_session(onnx.dump(result.model)).run(None, {"x": np.array([-200, np.nan])})
    assert exported[0] == exported[1]
