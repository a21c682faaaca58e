"""Explanations of trained models, and the background that they store."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fitd.errors import InvalidInput
from fitd.model import archive
from tests.in_process import NO_SPLIT, Local

LINEAR, LOGISTIC = {"type": "linear_regression"}, {"type": "logistic_regression"}
NETWORK = {"model": {"type": "mlp", "layers": [{"units": 8}]}, "hyperparameters": {"epochs": 5}}
RANDOM = np.random.default_rng(0)
A, NOISE = RANDOM.lognormal(size=600), RANDOM.normal(size=600)
B, SHOP = A + RANDOM.normal(0, 0.3, 600), RANDOM.choice(["north", "south", "west"], 600, p=[0.6, 0.33, 0.07])
Y = 5 * A - 2 * B + 3 * (SHOP == "west") + 0.1 * NOISE
ROWS = [{"a": 2.5, "b": 0.5, "shop": "west"}, {"a": None, "b": 1, "shop": "unheard of"}]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    columns = {"a": A, "b": B, "shop": SHOP, "y": Y, "z": B - A, "years": RANDOM.uniform(0.5, 2, 600)}
    columns |= {"high": np.where(Y + 2 * NOISE > 4, "yes", "no"), "grade": np.array([*"abc"])[np.digitize(Y, [2, 5])]}
    return Local.of(tmp_path_factory.mktemp("data"), **columns, claims=RANDOM.poisson(np.minimum(A, 3)))


def train(data, target="y", **spec):
    return data.train(target, **{"features": ["a", "b", "shop"]} | spec)


def explained(model, rows, most=99):
    columns = model.parser.parse(rows)
    prediction = model.predict(columns)
    return prediction, model.explainer.explain(columns, prediction, most)


def by_feature(explanation):
    return {one["feature"]: one["contribution"] for one in explanation["contributions"]}


def total(explanation):
    return explanation["base"] + sum(by_feature(explanation).values()) + explanation["rest"]


@pytest.mark.parametrize(("stored", "scale"), [(True, "standard"), (True, "none"), (False, "standard")])
def test_a_linear_model_gets_the_closed_form_with_or_without_a_stored_background(data, stored, scale):
    result = train(data, model=LINEAR, preprocessing={"scale": scale})
    model, slope = result.model if stored else replace(result.model, background=None), result.estimates()
    why = explained(model, ROWS)[1][0]
    shop = slope["shop=west"] * np.mean(SHOP != "west") - slope["shop=south"] * np.mean(SHOP == "south")
    expected = {"a": slope["a"] * (2.5 - A.mean()), "b": slope["b"] * (0.5 - B.mean()), "shop": shop}
    assert by_feature(why) == pytest.approx(expected, abs=1e-9)
    assert (why["base"], why["rest"]) == pytest.approx((Y.mean(), 0), abs=1e-9)


@pytest.mark.parametrize(
    ("target", "spec"),
    [
        ("y", NETWORK),
        ("high", {"model": LOGISTIC, "positive_class": "no"}),
        ("grade", NETWORK),
        (["y", "z"], NETWORK),
        (["y", "z"], {"model": LINEAR}),
        ("claims", {"model": LINEAR, "exposure": "years"}),
        ("y", {**NETWORK, "features": ["a"]}),
    ],
    ids=str,
)
def test_it_adds_up_and_repeats_whatever_the_task(data, target, spec):
    model, rows = train(data, target, **spec).model, [ROWS[0] | {"years": 3}, ROWS[1] | {"years": 0}]
    prediction, found = explained(model, rows, 2)
    if prediction.classes:
        assert [one["class"] for one in found] == (["no", "no"] if target == "high" else prediction.predictions)
        expected = [
            row[prediction.classes.index(one["class"])]
            for one, row in zip(found, prediction.probabilities, strict=True)
        ]
    else:
        expected = prediction.predictions.ravel()
    assert [total(one) for one in np.ravel(found)] == pytest.approx(expected, rel=1e-12)
    assert [one["rest"] for one in np.ravel(explained(model, rows)[1])] == pytest.approx([0] * len(expected), abs=1e-9)
    for one in np.ravel(found):
        sizes = np.abs(list(by_feature(one).values())).tolist()
        assert sizes == sorted(sizes, reverse=True)
    assert explained(archive.load_foreign(archive.dump(model)), rows, 2)[1] == found
    assert explained(model, [])[1] == []


def test_values_are_the_users_own_and_a_date_or_array_is_one_feature(tmp_path):
    days = (np.datetime64("2023-01-01") + np.arange(600)).astype(str)
    columns = {"day": days, "on": NOISE > 0, "scan": RANDOM.normal(size=(600, 2, 3)), "shop": SHOP, "y": Y}
    model = Local.of(tmp_path, **columns).train(**NETWORK).model
    row = {"day": "2024-02-03", "on": True, "scan": np.ones((2, 3)).tolist(), "shop": None}
    for one in (model, replace(model, background=None)):
        prediction, (why,) = explained(one, [row])
        assert {each["feature"]: each["value"] for each in why["contributions"]} == row | {"scan": None}
        assert total(why) == pytest.approx(prediction.predictions[0])


@pytest.mark.parametrize("rows", [7, 40, 600])
def test_the_background_holds_nobodys_values(tmp_path, rows):
    columns = {"a": A[:rows], "b": B[:rows], "scan": RANDOM.normal(size=(rows, 4))}
    model = Local.of(tmp_path, **columns, y=Y[:rows]).train(split=NO_SPLIT, **NETWORK).model
    assert not np.isin(model.background.rows(np.float32), model.encoder.encode(columns, np.float32)).any()


def test_the_background_keeps_shares_and_correlations_so_that_the_base_is_the_average(data):
    model = train(data, "high", model=LOGISTIC).model
    rows = model.background.rows(np.float64)
    assert np.corrcoef(rows[:, 0], rows[:, 1])[0, 1] > 0.85
    assert sorted(set(rows[:, 2:].ravel())) == [0, 1]
    assert rows[:, 2:].mean(axis=0) == pytest.approx([np.mean(SHOP == "south"), np.mean(SHOP == "west")], abs=1 / 32)
    assert explained(model, ROWS)[1][0]["base"] == pytest.approx(np.mean(Y + 2 * NOISE > 4), abs=0.01)


def test_a_very_wide_table_is_explained_against_its_mean(tmp_path):
    x = RANDOM.normal(size=(60, 650)).round(2)
    columns = {f"x{at}": values for at, values in enumerate(x.T)}
    model = Local.of(tmp_path, **columns, y=x[:, 0]).train(**NETWORK).model
    prediction, (why,) = explained(model, model.info().example["rows"], 650)
    assert (len(model.background.varied), len(why["contributions"])) == (1, 650)
    assert (total(why), why["rest"]) == pytest.approx((prediction.predictions[0], 0), abs=1e-6)


def test_a_model_of_format_1_is_explained():
    model = archive.load(Path(__file__).parents[1] / "formats/1/model.fitd")
    prediction, (why,) = explained(model, model.info().example["rows"])
    assert by_feature(why).keys() == set(model.spec.features)
    outputs = prediction.predictions if prediction.classes is None else prediction.probabilities[:, 1]
    assert (total(why), why["rest"]) == pytest.approx((outputs[0], 0), abs=1e-6)


@pytest.mark.parametrize("damage", [{"mean": np.zeros(2)}, {"inputs": np.full(5, 99)}, {"varied": np.zeros((99, 5))}])
def test_an_import_with_a_background_that_does_not_fit_is_refused(data, damage):
    model = train(data, **NETWORK).model
    with pytest.raises(InvalidInput, match="damaged"):
        archive.load_foreign(archive.dump(replace(model, background=replace(model.background, **damage))))
