from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler

from fitd.columns import Coded, take
from fitd.encoding.array import FlatArray
from fitd.encoding.base import UnusualInputs
from fitd.encoding.category import Category
from fitd.encoding.date import DatePart
from fitd.encoding.encoder import Encoder
from fitd.encoding.number import Number
from tests.encoding.columns import fitted


def categories(*values):
    levels = sorted({value for value in values if value is not None}, reverse=True)
    return Coded(np.array([-1 if value is None else levels.index(value) for value in values], np.int32), levels)


def encoded(encodings, clip=None, **columns):
    return Encoder(encodings, clip).encode(columns, np.float64)


@pytest.mark.parametrize(
    ("scale", "scaler"), [("standard", StandardScaler()), ("robust", RobustScaler(unit_variance=True))]
)
def test_numbers_and_arrays_are_filled_and_scaled_as_scikit_learn_does(scale, scaler):
    random = np.random.default_rng(0)
    table = random.lognormal(size=(200, 2))
    table[random.random(table.shape) < 0.1] = np.nan
    expected = make_pipeline(SimpleImputer(strategy="median"), scaler).fit_transform(table)
    columns = {"a": table[:, 0], "b": table[:, 1]}
    by_column = [fitted(Number, name, values, scale=scale)[0] for name, values in columns.items()]
    as_array = fitted(FlatArray, "x", table, scale=scale)
    np.testing.assert_allclose(encoded(by_column, **columns), expected, rtol=1e-4)
    np.testing.assert_allclose(encoded(as_array, x=table), expected, rtol=1e-4)


def test_a_constant_is_not_amplified_by_rounding():
    (encoding,) = fitted(Number, "k", np.full(1000, 0.1))
    np.testing.assert_allclose(encoded([encoding], k=np.array([0.1, 0.6])), [[0], [0.5]])


def test_an_image_gets_one_mean_and_deviation():
    images = np.random.default_rng(0).integers(0, 256, (30, 4, 4), np.uint8)
    images[:, 0] = 0
    x = encoded(fitted(FlatArray, "x", images), x=images)
    np.testing.assert_allclose(x, (images.reshape(30, -1) - images.mean()) / images.std())


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("scale", ["auto", "standard", "pixel", "none"])
def test_bytes_get_the_figures_of_the_same_numbers_as_floats(scale, intercept):
    random = np.random.default_rng(0)
    images = random.integers(0, 256, (1500, 3, 2), np.uint8)
    images[:, 0], images[:, 1, 0] = [0, 255], 255 - (np.arange(1500) == 700)
    options = {"rows": np.flatnonzero(np.arange(1500) % 3), "scale": scale, "intercept": intercept}
    (ours,), (expected,) = (fitted(FlatArray, "x", values, **options) for values in (images, images.astype(float)))
    for figure in ("fill", "centre", "scale", "low", "high"):
        np.testing.assert_allclose(getattr(ours, figure), getattr(expected, figure), rtol=1e-13)


@pytest.mark.parametrize("seed", range(5))
def test_bins_land_in_their_own_inputs_whatever_stands_between(seed):
    random = np.random.default_rng(seed)
    columns, encodings, expected = {}, [], []
    for name in "abcdefgh":
        if random.random() < 0.3:
            columns[name] = categories(*random.choice(["p", "q"], 50))
            (one,) = fitted(Category, name, columns[name])
            expected.append(encoded([one], **{name: columns[name]}))
        else:
            columns[name] = np.where(random.random(50) < random.choice([0, 0.2]), np.nan, random.normal(size=50))
            (one,) = fitted(
                Number, name, columns[name], scale="none", bins=int(random.choice([0, 4])), missing="indicate"
            )
            filled = np.nan_to_num(columns[name], nan=one.fill)
            bins = [np.interp(filled, edges, [0, 1]) for edges in pairwise(one.edges)]
            expected.append(np.column_stack([filled, *bins, *[np.isnan(columns[name])] * one.flag]))
        encodings.append(one)
    np.testing.assert_allclose(encoded(encodings, **columns), np.hstack(expected), atol=1e-12)


def test_bins_climb_between_their_edges_and_the_flag_marks_gaps():
    (encoding,) = fitted(Number, "a", np.array([0, 1, 2, 6, 10, np.nan]), scale="none", bins=2, missing="indicate")
    assert [one.name for one in encoding.inputs()] == ["a", "a:bin 1", "a:bin 2", "a:missing"]
    assert encoded([encoding], a=np.array([-5, 1, 6, np.nan])).tolist() == [
        [-5, 0, 0, 0],
        [1, 0.5, 0, 0],
        [6, 1, 0.5, 0],
        [2, 1, 0, 1],
    ]


def test_clipping_is_soft_and_bounded():
    x = encoded(fitted(Number, "a", np.zeros(2), scale="none"), clip=3, a=np.array([0.01, 4, -1e300]))
    np.testing.assert_allclose(x[:, 0], [0.01, 2.4, -3], rtol=1e-5)


def test_an_unseen_category_is_the_average_row_and_is_reported():
    encoder = Encoder(fitted(Category, "c", categories("a", "b", "b", "c"), reference=True), None)
    unusual = UnusualInputs()
    x = encoder.encode({"c": categories("a", "c", "new", None)}, np.float32, unusual)
    assert x.tolist() == [[0, 0], [0, 1], [0.5, 0.25], [0.5, 0.25]]
    assert list(unusual.unseen["c"]) == ["new"]


def test_rare_categories_share_an_input_and_missing_has_its_own():
    (encoding,) = fitted(Category, "c", categories("z", "z", "y", "y", "a", "b", None), max_categories=2)
    assert [one.name for one in encoding.inputs()] == ["c=y", "c=z", "c:other", "c:missing"]
    assert encoded([encoding], c=categories("y", "z", "a", None, "new")).argmax(axis=1).tolist() == [0, 1, 2, 3, 2]


def test_dates_give_the_weekday_hour_and_season_of_the_calendar():
    moments = pd.date_range("1968-01-01", "1971-01-01", freq="7h")
    seconds = (moments - pd.Timestamp(0)).total_seconds().to_numpy()
    encoder = Encoder(fitted(DatePart, "t", seconds), None)
    x = pd.DataFrame(encoder.encode({"t": seconds}, np.float64), columns=[one.name for one in encoder.inputs()])
    assert x["t:saturday"].tolist() == (moments.day_name() == "Saturday").tolist()
    np.testing.assert_allclose(x["t:day_cos"], np.cos(moments.hour / 24 * 2 * np.pi), atol=1e-9)
    np.testing.assert_allclose(x["t:year_sin"], np.sin((moments.day_of_year - 1) / 365 * 2 * np.pi), atol=0.04)


def test_yearly_dates_give_a_trend_alone():
    seconds = (pd.date_range("1990", periods=30, freq="YS") - pd.Timestamp(0)).total_seconds().to_numpy()
    assert [one.part for one in fitted(DatePart, "t", seconds)] == ["days"]


@given(st.integers(0, 10_000))
def test_a_row_is_encoded_the_same_whatever_rows_come_with_it(seed):
    random = np.random.default_rng(seed)
    columns = {
        "a": np.where(random.random(20) < 0.2, np.nan, random.normal(size=20)),
        "c": categories(*random.choice(np.array(["p", "q", "r", "s", None]), 20)),
        "t": random.uniform(0, 1e8, 20),
        "x": random.normal(size=(20, 3)),
    }
    kinds = {"a": Number, "c": Category, "t": DatePart, "x": FlatArray}
    options = {"rows": np.arange(6), "bins": 3, "missing": "indicate", "max_categories": 2, "reference": seed % 2 == 0}
    encodings = [one for name, kind in kinds.items() for one in fitted(kind, name, columns[name], **options)]
    alone = np.concatenate([encoded(encodings, 3, **take(columns, slice(row, row + 1))) for row in range(20)])
    np.testing.assert_allclose(alone, encoded(encodings, 3, **columns), rtol=1e-12)
    assert alone.shape[1] == len(Encoder(encodings, 3).inputs())
