"""Input that has changed its meaning is named, ordinary input is not, and the example is nobody's row."""

from pathlib import Path

import numpy as np
import pytest

from fitd.columns import take
from fitd.encoding.base import RowSample, UnusualInputs
from fitd.model import archive
from fitd.model.evaluation import evaluate
from tests.in_process import Local

LINEAR = {"model": {"type": "linear_regression"}}


def customers(rows, seed):
    random = np.random.default_rng(seed)
    months = random.integers(1, 73, rows).astype(float)
    return {
        "months": months,
        "paid": months * random.uniform(20, 100, rows),
        "share": random.uniform(0, 100, rows),
        "discount": np.where(random.random(rows) < 0.7, 0, random.integers(5, 31, rows)),
        "height": random.normal(172, 9, rows),
        "day": random.integers(1, 366, rows).astype(float),
        "signed": (np.datetime64("2021-01-01") + random.integers(0, 700, rows)).astype(str),
        "plan": random.choice(["basic", "plus"], rows),
        "age": np.where(random.random(rows) < 0.2, None, random.integers(18, 80, rows)),
        "fax": np.where(random.random(rows) < 0.8, None, random.choice(["home", "work"], rows)),
        "y": random.normal(size=rows),
    }


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return Local.of(tmp_path_factory.mktemp("customers"), **customers(1000, 0)).train(**LINEAR).model


def named(model, columns):
    rows = [
        dict(zip(columns, row, strict=True)) for row in zip(*(one.tolist() for one in columns.values()), strict=True)
    ]
    return found(model.predict_rows(rows).warnings)


def found(warnings):
    return {(one.code, one.column) for one in warnings if one.code != "out_of_range"}


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize("name", ["months", "signed", "plan"])
def test_a_gap_is_named_where_training_had_none(model, name, rows):
    batch = customers(rows, 1)
    for column in (name, "age", "fax"):
        batch[column] = np.array([None, *batch[column][1:].tolist()])
    assert named(model, batch) == {("unexpected_missing", name)}


@pytest.mark.parametrize("rows", [50, 2000])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("months", lambda months: months / 12),
        ("months", lambda months: np.round(months / 12)),
        ("months", lambda months: months * 30),
        ("share", lambda percent: percent / 100),
        ("discount", lambda percent: percent / 100),
        ("paid", lambda paid: paid * 100),
        ("height", lambda centimetres: centimetres / 2.54),
        ("height", lambda centimetres: centimetres * 0),
    ],
)
def test_another_unit_is_named(model, name, change, rows):
    batch = customers(rows, 2)
    assert named(model, batch | {name: change(batch[name])}) == {("shifted_input", name)}


@pytest.mark.parametrize("rows", [20, 200])
def test_ordinary_batches_stay_quiet(model, rows):
    later = customers(3000, 3)
    later["signed"] = (later["signed"].astype("M8[D]") + 900).astype(str)
    later["day"] += 365
    for name in ("y", "months", "paid", "share", "discount", "height", "signed"):
        order = np.argsort(later[name], kind="stable")
        for part in (order[:rows], order[1500 : 1500 + rows], order[-rows:]):
            assert named(model, take(later, part)) == set(), name


def test_a_file_is_judged_whole_however_it_is_cut(model):
    batch = customers(300, 4)
    batch["months"] /= 12
    columns = model.parser.parse_columns({name: one.tolist() for name, one in batch.items()})
    for step in (1, 7):
        unusual = UnusualInputs()
        *_, last = (model.predict(take(columns, slice(at, at + step)), unusual=unusual) for at in range(0, 300, step))
        assert last.warnings == model.predict(columns).warnings
    assert found(last.warnings) == {("shifted_input", "months")}
    assert not model.predict(columns, apart=True).warnings  # These would be the rows of 300 requests.


def test_the_sample_is_bounded_and_evenly_spaced():
    random, sample = np.random.default_rng(0), RowSample(["a"])
    for part in np.split(np.arange(50_000.0), np.sort(random.integers(0, 50_000, 40))):
        sample.add({"a": part})
    assert sample.values.tolist() == [list(range(0, 50_000, 16))]


def test_evaluation_warns_as_prediction_does(model, tmp_path):
    batch, unusual = customers(100, 5), UnusualInputs()
    later = Local.of(tmp_path, **batch | {"share": batch["share"] / 100, "plan": [None, "plus"] * 50})
    evaluate(model, later.dataset, later.table, unusual=unusual)
    assert found(model.warnings(unusual)) == {("shifted_input", "share"), ("unexpected_missing", "plan")}


@pytest.mark.parametrize(("white", "wrong"), [(255, 1), (1, 255)])
def test_pixels_on_the_other_scale_are_named_even_in_one_picture(tmp_path, white, wrong):
    pixels = np.random.default_rng(0).integers(0, 256, (60, 4, 4))
    trained = pixels if white == 255 else pixels / 255
    model = Local.of(tmp_path, x=trained, y=np.arange(60) / 7).train(**LINEAR).model
    for rows in (1, 30):
        assert named(model, {"x": trained[:rows]}) == named(model, {"x": trained[:1] / 8}) == set()
        assert named(model, {"x": pixels[:rows] * (wrong / 255)}) == {("shifted_input", "x")}
    assert named(model, {"x": np.full((1, 4, 4), None)}) == {("unexpected_missing", "x")}


def test_a_gap_in_one_element_of_an_array_is_expected_once_training_had_one(tmp_path):
    x = np.random.default_rng(0).normal(size=(60, 3))
    x[7, 1] = np.nan
    assert not Local.of(tmp_path, x=x, y=np.arange(60) / 7).train(**LINEAR).predict({"x": [None, 1, 1]}).warnings


def test_a_model_of_format_1_stays_quiet():
    model = archive.load((Path(__file__).parents[1] / "formats/1/model.fitd").read_bytes())
    (row,) = model.info().example["rows"]
    smaller = {name: cell / 1000 if type(cell) in (int, float) else cell for name, cell in row.items()}
    assert found(model.predict_rows([dict.fromkeys(row), *[smaller] * 30]).warnings) == set()


def test_the_example_is_typical_and_shows_no_rare_value(tmp_path):
    columns = customers(301, 6) | {"email": [f"p{at // 2}@example.org" for at in range(301)]}
    columns["bonus"] = np.where(np.arange(301) % 3, None, columns["paid"])
    job = Local.of(tmp_path, **columns).train(features=[name for name in columns if name != "y"], **LINEAR)
    (row,) = job.model.info().example["rows"]
    assert (row["email"], row["fax"], row["bonus"], row["discount"]) == (None, None, None, 0)
    assert row["plan"] in ("basic", "plus")
    for name in ("paid", "share", "height"):
        assert row[name] not in columns[name]
        assert abs(row[name] - np.median(columns[name])) < columns[name].std() / 5
    assert not job.predict(row).warnings
