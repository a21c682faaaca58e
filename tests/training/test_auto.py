"""`auto` on generated problems whose best answer is known."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

from fitd.families.blend import Blend
from fitd.families.dense.network import DenseNetworks, Layer, forward
from fitd_workers.training.guidance import relevance
from tests.in_process import NO_SPLIT, Local

RANDOM = np.random.default_rng(0)
X, FRESH = RANDOM.normal(size=(2, 1500, 12))
NOISE, LUCK = RANDOM.normal(size=1500), RANDOM.random(1500)


def named(x):
    return {f"x{index}": column for index, column in enumerate(x.T)}


@pytest.mark.parametrize("noise", [0.01, 1])
def test_it_is_about_as_good_as_least_squares_on_a_plane(tmp_path, noise):
    local = Local.of(tmp_path, **named(X), y=X @ np.arange(12) + noise * NOISE)
    exact = local.train(model={"type": "linear_regression"})
    assert local.train().metrics.test.rmse < 1.05 * exact.metrics.test.rmse


def test_it_beats_boosted_trees_where_thresholds_decide_among_idle_columns(tmp_path):
    def chance(x):
        return np.where(((x[:, 0] > 0.3) & (x[:, 1] < 0.5)) | (x[:, 2] > 1.3), 0.95, 0.05)

    y, fresh_y = chance(X) > LUCK, chance(FRESH) > LUCK
    ours = Local.of(tmp_path, **named(X), y=y).train().model.predict(named(FRESH)).probabilities
    assert log_loss(fresh_y, ours) < log_loss(fresh_y, HistGradientBoostingClassifier().fit(X, y).predict_proba(FRESH))


def test_its_probabilities_are_close_to_the_true_ones(tmp_path):
    def chance(x):
        return expit(x[:, 0] * x[:, 1] + x[:, 2])

    random = np.random.default_rng(1)
    x = random.normal(size=(8000, 4))
    model = Local.of(tmp_path, **named(x), y=chance(x) > random.random(8000)).train().model
    said, true = model.predict(named(FRESH)).probabilities[:, 1], chance(FRESH)
    for fifth in np.array_split(np.argsort(said), 5):
        assert said[fifth].mean() == pytest.approx(true[fifth].mean(), abs=0.04)


@pytest.mark.parametrize(
    "spec", [{"split": NO_SPLIT}, {"refit": True, "split": {"folds": 2}}, {"model": {"bias": False, "ensemble": 1}}]
)
def test_it_works_with_other_options(tmp_path, spec):
    local = Local.of(tmp_path, **named(X[:300, :2]), y=X[:300, 0] + X[:300, 1] + NOISE[:300] / 10)
    assert local.train(**spec).predict({"x0": 1, "x1": 0.5}).predictions == pytest.approx([1.5], abs=0.25)


def test_a_blended_model_can_be_continued(tmp_path):
    local = Local.of(tmp_path, **named(X[:300, :2]), y=X[:300, 0] + NOISE[:300] / 10)
    parent, row = local.train(), {"x0": 1, "x1": 0.5}
    child = local.train(
        parent=parent, model={"init": {"model": "m"}}, hyperparameters={"epochs": 1, "learning_rate": 1e-9}
    )
    assert child.predict(row).predictions == pytest.approx(parent.predict(row).predictions, abs=0.02)


def test_a_few_rows_get_an_exact_fit(tmp_path):
    assert Local.of(tmp_path, a=X[:20, 0], y=NOISE[:20]).resolve()[0].model.type == "linear_regression"


def test_the_trees_find_the_column_and_the_place_of_a_jump():
    found = relevance(list(X.T), [(X[:, 3] > 0.5) + NOISE / 10])
    below, above = found[3].jumps[:2]
    assert (found[3].gain, max(one.gain for one in found[:3] + found[4:]) < 0.02) == (1, True)
    assert 0.48 < below < above < 0.52
    assert not any(one.jumps for one in relevance(list(X.T), [NOISE]))


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_blend_is_the_weighted_sum_of_its_parts(depth):
    def layer(inputs, outputs, activation):
        return Layer(RANDOM.normal(size=(outputs, inputs)), RANDOM.normal(size=outputs), activation)

    network = [layer(12, 5, "relu"), *(layer(5, 5, "relu") for _ in range(depth - 1)), layer(5, 3, "identity")]
    linear = layer(12, 3, "identity")
    expected = 0.9 * forward(network, X) + 0.4 * forward([linear], X)
    (folded,) = Blend([DenseNetworks([network]), DenseNetworks([[linear]])], [0.9, 0.4]).as_networks()
    np.testing.assert_allclose(forward(folded, X), expected, atol=1e-4)


def test_few_rows_of_many_columns_are_not_fitted_to_their_noise(tmp_path):
    noise = np.random.default_rng(2).normal(size=(30, 27))
    model = Local.of(tmp_path, **named(noise[:, 1:]), y=noise[:, 0]).train().model
    assert model.predict(named(np.hstack([X, FRESH, X[::-1]]))).predictions.std() < 0.8


def test_turning_early_stopping_off_is_heeded(tmp_path):
    spec, _ = Local.of(tmp_path, a=X[:, 0], y=NOISE).resolve(hyperparameters={"early_stopping": None})
    assert spec.hyperparameters.early_stopping is None
