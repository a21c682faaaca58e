import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import make_classification, make_regression
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fitd import Classifier, FitdError, Regressor

X, Y = make_regression(90, 3, noise=5, random_state=0)


@pytest.fixture(autouse=True)
def no_dataset_is_left(client):
    before = client.datasets.list(limit=1)
    yield
    assert client.datasets.list(limit=1) == before


def test_cross_validation_in_a_pipeline_equals_scikit_learns(client):
    ours, theirs = (
        cross_val_score(make_pipeline(StandardScaler(), last), X, Y, cv=3)
        for last in (Regressor("linear_regression", client=client), LinearRegression())
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-9)


@pytest.mark.parametrize("y", [Y, Y[:, None], np.c_[Y, -Y], pd.DataFrame({"x0": Y, "b": Y**2})])
def test_weights_and_several_targets(client, y):
    weights = np.linspace(0.1, 2, len(X))
    ours = Regressor("linear_regression", client=client).fit(X, y, weights).predict(X)
    np.testing.assert_allclose(ours, LinearRegression().fit(X, y, weights).predict(X), atol=1e-8, strict=True)


@pytest.mark.parametrize(
    "labels",
    [
        ["10", "9", "007"],
        [True, False],
        np.array([5, -1, 2], np.int8),
        [1.0, 2.0],
        ["", " a", "a"],
        [2**60, 2**60 + 1],
        ["true", "NA"],
    ],
)
def test_labels_keep_their_type_and_probabilities_their_order(client, labels):
    x, codes = make_classification(
        150, 4, n_informative=4, n_redundant=0, n_classes=len(labels), flip_y=0.2, random_state=0
    )
    y = np.array(labels)[codes]
    ours = Classifier("logistic_regression", client=client).fit(x, y)
    theirs = LogisticRegression(C=np.inf, tol=1e-10).fit(x, y)
    np.testing.assert_array_equal(ours.classes_, theirs.classes_, strict=True)
    np.testing.assert_array_equal(ours.predict(x), theirs.predict(x), strict=True)
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-5)


def test_a_grid_search_over_a_network(client):
    network = Classifier(hidden_layer_sizes=[8], activation="tanh", epochs=20, random_state=1, client=client)
    search = GridSearchCV(network, {"learning_rate": np.array([1e-9, 0.05])}, cv=2, scoring="neg_log_loss")
    spec = search.fit(X, Y > 0).best_estimator_.job_.spec
    assert (spec["hyperparameters"]["learning_rate"], spec["seed"]) == (0.05, 1)
    assert spec["model"]["layers"][0].items() >= {"units": 8, "activation": "tanh"}.items()
    assert search.best_estimator_.job_.metrics.train.rows == len(X)


def test_a_raw_frame_a_clone_and_a_pickle(fitd, shop, monkeypatch):
    monkeypatch.setenv("FITD_URL", fitd.url)
    monkeypatch.delenv("FITD_TOKEN", raising=False)
    inputs = shop[["size", "colour"]].rename(columns={"size": "y"})
    spec = {"tags": {"mine": "yes"}}
    fitted = Regressor("linear_regression", spec=spec).fit(inputs, shop["price"].to_numpy())
    assert pickle.loads(pickle.dumps(fitted)).score(inputs, shop["price"]) > 0.999
    assert spec == {"tags": {"mine": "yes"}}
    assert is_regressor(fitted)
    assert is_classifier(Classifier())
    with pytest.raises(NotFittedError):
        clone(fitted).predict(inputs)
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(inputs.iloc[:, ::-1])
    with pytest.warns(UserWarning, match="green"):
        fitted.predict(inputs.assign(colour="green"))


def test_a_spec_may_exclude_columns_and_a_refused_one_leaves_nothing(client):
    fitted = Regressor("linear_regression", spec={"exclude": ["x1"]}, client=client).fit(X, Y)
    assert fitted.job_.spec["features"] == ["x0", "x2"]
    with pytest.raises(ValueError, match="has 2 features"):
        fitted.predict(X[:, :2])
    with pytest.raises(FitdError, match="optimizer"):
        Regressor(optimizer="adan", client=client).fit(X, Y)


WITHOUT_AN_OPTIMUM = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "15 rows of 30 columns separate the classes, so the fit depends on where it stops.",
)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("estimator", "exceptions"),
    [(Regressor("linear_regression"), {}), (Classifier("logistic_regression"), WITHOUT_AN_OPTIMUM)],
    ids=["regressor", "classifier"],
)
def test_scikit_learns_own_checks(fitd, monkeypatch, estimator, exceptions):
    monkeypatch.setenv("FITD_URL", fitd.url)
    monkeypatch.delenv("FITD_TOKEN", raising=False)
    results = check_estimator(estimator, expected_failed_checks=exceptions, on_skip=None)
    assert sum(one["status"] == "passed" for one in results) > 50
