"""The estimator, against the definition and against the `shap` package."""

import itertools
import math

import numpy as np
import pytest

from fitd.families.blend import Blend
from fitd.families.dense.network import DenseNetworks, Layer
from fitd.metrics.loss import combine
from fitd.model import shapley
from fitd.model.mixing import Mixer, PredictorMixer


def by_definition(function, background, widths, x):
    feature_of, count = np.repeat(np.arange(len(widths)), widths), len(widths)
    subsets = [one for size in range(count + 1) for one in itertools.combinations(range(count), size)]
    worth = {one: function(np.where(np.isin(feature_of, one), x, background)).mean(axis=0) for one in subsets}
    return np.array(
        [
            sum(
                (worth[tuple(sorted((*one, at)))] - worth[one]) / (count * math.comb(count - 1, len(one)))
                for one in subsets
                if at not in one
            )
            for at in range(count)
        ]
    )


def network(random, inputs):
    first, last = random.normal(size=(inputs, 12)) / math.sqrt(inputs), random.normal(size=(12, 2))
    return lambda x: np.maximum(x @ first, 0) @ last


def values(function, background, widths, x, link=None):
    (at_x,) = function(x[None])
    return shapley.Shapley(Mixer(function, background, widths), 300, link).values(x, at_x, list(range(len(at_x))))


@pytest.mark.parametrize("features", range(1, 7))
def test_few_features_are_exact(features):
    random = np.random.default_rng(features)
    widths = random.integers(1, 4, features)
    function, (x, *background) = network(random, widths.sum()), random.normal(size=(33, widths.sum()))
    background = np.array(background)
    assert values(function, background, widths, x) == pytest.approx(by_definition(function, background, widths, x))


@pytest.mark.parametrize("seed", range(3))
def test_sampling_is_exact_for_pairs_and_near_for_a_network(seed):
    random, widths = np.random.default_rng(seed), [1, 2, 1, 1, 3, 1, 1, 1, 1]
    rows = random.integers(0, 3, (33, 12)).astype(float)  # so that many steps change nothing
    x, background, pairs = rows[0], rows[1:], random.normal(size=(12, 12))

    def quadratic(x):
        return ((x @ pairs) * np.sin(x)).sum(axis=1, keepdims=True)

    assert values(quadratic, background, widths, x) == pytest.approx(by_definition(quadratic, background, widths, x))
    function = network(random, 12)
    found, exact = values(function, background, widths, x), by_definition(function, background, widths, x)
    assert np.linalg.norm(found - exact) < 0.04 * np.linalg.norm(exact)
    assert found.sum(axis=0) == pytest.approx(exact.sum(axis=0))


@pytest.mark.parametrize("link", [shapley.LOGIT, shapley.LOG], ids=["logit", "log"])
def test_a_link_adds_little_error(link):
    random, widths = np.random.default_rng(0), [1] * 9
    weight, rows = random.normal(0, 0.7, (9, 1)), random.normal(size=(36, 9))

    def function(x):
        return link.inverse(x @ weight)

    exact = np.array([by_definition(function, rows[4:], widths, x) for x in rows[:4]])
    plain, linked = (np.array([values(function, rows[4:], widths, x, one) for x in rows[:4]]) for one in (None, link))
    assert np.linalg.norm(linked - exact) < np.linalg.norm(plain - exact) / 2
    assert linked.sum(axis=1) == pytest.approx(exact.sum(axis=1))


@pytest.mark.parametrize(("features", "rows"), [(2, 32), (6, 32), (7, 32), (20, 32), (11, 1), (700, 1)])
def test_the_work_is_as_announced_and_an_idle_feature_gets_nothing(features, rows):
    random, asked = np.random.default_rng(0), []

    def function(x):
        asked.append(len(x))
        return np.tanh(x[:, 1:].sum(axis=1, keepdims=True))

    x, background = random.normal(size=features), random.normal(size=(rows, features))
    found = values(function, background, [1] * features, x)
    assert sum(asked) == shapley.evaluations(features, rows) + rows + 1
    assert max(asked) <= 300
    assert found[0, 0] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("features", [3, 9])
@pytest.mark.parametrize("blended", [False, True])
def test_a_wide_first_layer_is_summed_by_feature_to_the_same_values(monkeypatch, features, blended):
    random, widths = np.random.default_rng(0), [40 + 30 * at for at in range(features)]

    def layer(inputs, units, activation, dtype=np.float32):
        weight = random.normal(size=(units, inputs)) / math.sqrt(inputs)
        return Layer(weight.astype(dtype), random.normal(size=units).astype(dtype), activation)

    networks = DenseNetworks([[layer(sum(widths), 64, "tanh"), layer(64, 3, "identity")] for _ in range(2)])
    linear = DenseNetworks([[layer(sum(widths), 3, "identity", np.float64)]])
    predictor = Blend([networks, linear], [0.7, 0.3]) if blended else networks
    rows = random.normal(size=(9, sum(widths))).astype(predictor.dtype)
    rows[:, : widths[0]] = 1
    mixer = PredictorMixer(predictor, lambda outputs: combine(outputs, "softmax"), rows[1:], widths)
    expected, (at_x,) = values(mixer.function, rows[1:], widths, rows[0]), mixer.function(rows[:1])
    estimator = shapley.Shapley(mixer, 100)
    monkeypatch.setattr(networks, "outputs", None)
    found = estimator.values(rows[0], at_x, [0, 1, 2])
    assert found == pytest.approx(expected, abs=1e-6)
    assert np.abs(found).max() > 0.01


def test_a_row_that_equals_the_whole_background_has_no_reasons():
    assert not values(network(np.random.default_rng(0), 9), np.ones((32, 9)), [1] * 9, np.ones(9)).any()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("features", "tolerance"), [(5, 1e-9), (10, 0.04)])
def test_it_agrees_with_shap(features, tolerance):
    import shap

    random = np.random.default_rng(0)
    function, background, x = (
        network(random, features),
        random.normal(size=(32, features)),
        random.normal(size=features),
    )
    exact = shap.KernelExplainer(function, background).shap_values(x, nsamples=2**features, l1_reg=False, silent=True)
    assert np.linalg.norm(values(function, background, [1] * features, x) - exact) < tolerance * np.linalg.norm(exact)
