"""Rows that are meant to judge a model are never trained on unasked, and a split that cannot work is refused early."""

import numpy as np
import pytest

from fitd.errors import InvalidInput
from tests.in_process import Local

X, NOISE = np.random.default_rng(0).normal(size=(2, 200))
LINEAR, CONTINUED = {"type": "linear_regression"}, {"init": {"model": "m"}}
STOPPING = {"model": LINEAR, "hyperparameters": {"epochs": 2, "early_stopping": {}}}


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    # The hashes of these three keys all lie above 0.2.
    columns = {"shop": np.resize(["north", "south", "east"], 200), "year": np.repeat([2023, 2024], 100)}
    return Local.of(
        tmp_path_factory.mktemp("shops"), x=X, y=X + NOISE, part=np.resize(["train", "val"], 200), **columns
    )


def test_a_datasets_own_test_rows_are_not_refitted_on(tmp_path):
    marked = Local.of(tmp_path, x=X, y=X + NOISE, split=["train"] * 150 + ["test"] * 50)
    assert marked.train(model=LINEAR).model.coefficients().rows_used == 150
    assert marked.resolve(split={"test": 0.2})[0].features == ["x"]


def test_a_split_column_with_blanks_is_not_silently_ignored(tmp_path):
    marked = Local.of(tmp_path, x=X, y=X + NOISE, split=["train"] * 150 + ["test"] * 49 + [None])
    with pytest.raises(InvalidInput, match="has blanks"):
        marked.resolve()


def test_few_keys_still_give_validation_rows(shops):
    result = shops.train(split={"key": "shop"}, **STOPPING)
    assert (result.metrics.validation.rows in (66, 67), result.metrics.test) == (True, None)
    assert "No row fell into the test part" in result.warnings["few_held_out_rows"]


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"split": {"key": "shop", "folds": 4}}, "need 4 different values, and 'shop' has 3"),
        ({"split": {"order_by": "year"}, **STOPPING}, "need 3 different values, and 'year' has 2"),
        ({"split": {"column": "part"}, "promote_if": {"metric": "rmse"}}, "this split has none"),
    ],
)
def test_a_split_that_cannot_work_is_refused(shops, spec, reason):
    with pytest.raises(InvalidInput, match=reason):
        shops.resolve(**spec)


def test_a_continued_model_is_tested_on_its_parents_test_rows(shops):
    parent = shops.train(model=LINEAR, split={"test": 0.3}, seed=7)
    still = {"model": CONTINUED, "hyperparameters": {"epochs": 1, "learning_rate": 1e-12}}
    child = shops.train(parent=parent, **still)
    assert child.metrics.test.rmse == pytest.approx(parent.metrics.test.rmse, rel=1e-5)
    assert "parent_may_have_seen_rows" not in child.warnings
    assert "parent_may_have_seen_rows" in shops.train(parent=parent, seed=8, **still).warnings
    assert "parent_may_have_seen_rows" in shops.train(parent=shops.train(model=LINEAR), **still).warnings
