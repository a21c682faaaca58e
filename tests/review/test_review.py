"""Calibration, costs, segments, held-out rows, copies and effects, against independent references."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.calibration import calibration_curve

from fitd.columns import Coded
from fitd.metrics.calibration import CostCurve, calibration
from fitd.model import held_out
from fitd.model.effects import Effects
from fitd.model.held_out import HeldOut
from fitd.model.review import segmented
from fitd.model.threshold import with_threshold
from fitd.specs.review import Costs
from tests.in_process import NO_SPLIT, Local

LINEAR, LOGISTIC = {"type": "linear_regression"}, {"type": "logistic_regression"}
NETWORK = {"model": {"type": "mlp", "layers": [{"units": 4}]}, "hyperparameters": {"epochs": 3}}
RANDOM = np.random.default_rng(0)
X, Z, NOISE = RANDOM.normal(size=(3, 400))
SHOP = RANDOM.choice(["north", "south"], 400)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    y = 2 * X - Z + 3 * (SHOP == "south") + NOISE
    columns = {"x": X, "z": Z, "shop": SHOP, "y": y, "left": np.where(X + NOISE > 1, "yes", "no")}
    extras = {"w": RANDOM.uniform(0.5, 2, 400), "who": np.arange(400) // 4, "count": RANDOM.poisson(np.exp(X))}
    return Local.of(tmp_path_factory.mktemp("data"), **columns, **extras)


def train(data, target, **spec):
    result = data.train(target, features=["x", "z", "shop"], **spec)
    return result, HeldOut.load(result.artifacts["held_out"]) if "held_out" in result.artifacts else None


@pytest.mark.parametrize("decimals", [1, 9])
def test_calibration_is_scikit_learns(decimals):
    probability = RANDOM.beta(1, 3, 503).round(decimals)
    actual = RANDOM.random(503) < probability
    bins, (observed, predicted) = (
        calibration(probability, actual, None),
        calibration_curve(actual, probability, n_bins=10, strategy="quantile"),
    )
    assert [one.predicted for one in bins] == pytest.approx(predicted)
    assert [one.observed for one in bins] == pytest.approx(observed)
    assert sum(one.rows for one in bins) == 503


@pytest.mark.parametrize("seed", range(12))
def test_no_threshold_is_cheaper_than_the_best(seed):
    random = np.random.default_rng(seed)
    probability, weight = random.random(40).round(1 + seed % 3), random.uniform(0.1, 3, 40)
    actual = random.random(40) < (probability if seed > 1 else seed)  # The first two have one class.
    costs = Costs(false_negative=random.lognormal(0, 2), false_positive=1)

    def cost(threshold):
        said = probability >= threshold
        return np.average(costs.false_negative * (actual & ~said) + (said & ~actual), weights=weight)

    curve = CostCurve(actual, probability, weight, costs)
    best = curve.best_threshold()
    assert cost(best) == pytest.approx(min(map(cost, [0, 1, *probability])))
    assert curve.at(np.array([0.3, best])) == pytest.approx([cost(0.3), cost(best)])


def test_in_a_gap_the_threshold_is_the_one_for_true_probabilities():
    curve = CostCurve(np.array([False, True]), np.array([0.01, 0.99]), None, Costs(false_negative=4))
    assert curve.best_threshold() == 0.2


def test_each_row_is_in_one_segment(data):
    column = next(one for one in data.dataset.columns if one.name == "x")

    def sizes(values, codes=()):
        found = segmented([column], lambda _: values, codes)
        assert sorted(np.concatenate([rows for *_, rows in found])) == list(range(len(values)))
        return {value: len(rows) for _, value, rows in found}

    assert sizes(np.array([2.5, np.nan, 1, 1])) == {1: 2, 2.5: 1, None: 1}
    assert sizes(np.append(np.zeros(50), np.arange(1.0, 51))) == {0: 50, "1 to 10": 10, "11 to 30": 20, "31 to 50": 20}
    assert len(sizes(np.arange(50.0), ["x"])) == 50
    assert sizes(np.full(3, np.nan)) == {None: 3}
    many = sizes(Coded(np.arange(-1, 130, dtype=np.int32), [f"c{at}" for at in range(200)]))
    assert (len(many), many["(30 more)"], many[None]) == (102, 30, 1)


@pytest.mark.parametrize(
    ("target", "spec"),
    [
        ("y", {"model": LINEAR, "refit": True, "sample_weight": "w", "split": {"key": "who", "folds": 2}}),
        ("count", {"model": LINEAR, "exposure": "w"}),
        (["y", "w"], NETWORK),
        ("left", {"model": LOGISTIC, "threshold": "best_f1", "hyperparameters": {"class_weight": "balanced"}}),
    ],
    ids=str,
)
def test_the_held_out_rows_give_the_jobs_own_metrics(data, target, spec):
    result, rows = train(data, target, **spec)
    assert list(rows.parts) == ["validation", "test"]
    for name, part in rows.parts.items():
        reported = getattr(result.metrics, name)
        assert part.scores(result.spec.hyperparameters).model_dump() == reported.model_dump(exclude={"ci"})
        assert part.intervals() == (reported.ci or {})


def test_they_are_recomputed_only_from_the_model_that_was_scored(data):
    result, rows = train(data, "y", **NETWORK)
    again = held_out.recomputed(result.model, data.dataset, data.table)
    assert again.parts["test"].decoded == pytest.approx(rows.parts["test"].decoded, abs=1e-5)
    assert held_out.recomputed(train(data, "y", model=LINEAR, refit=True)[0].model, data.dataset, data.table) is None
    assert train(data, "y", model=LINEAR, split=NO_SPLIT)[1] is None


def test_of_too_many_a_sample_is_kept(data, monkeypatch):
    monkeypatch.setattr(held_out, "MOST_VALUES", 25)
    result, rows = train(data, "left", model=LOGISTIC)
    assert (len(rows.parts["test"]), rows.totals["test"]) == (25, 40)
    assert with_threshold(result.model, 0.2, rows).description.metrics.test.accuracy is None


def test_a_copy_has_the_figures_of_a_job_with_that_threshold_or_none(data):
    spec = {"model": LOGISTIC, "split": {"folds": 2}}
    (result, rows), direct = train(data, "left", **spec), train(data, "left", threshold=0.15, **spec)[0].model
    copy = with_threshold(result.model, 0.15, rows).description
    assert (copy.metrics.test, copy.metrics.validation) == (
        direct.description.metrics.test,
        direct.description.metrics.validation,
    )
    assert (copy.target, copy.spec) == (direct.description.target, direct.description.spec)
    assert (
        copy.summary.split(". ")[2]
        == direct.description.summary.split(". ")[2]
        != result.model.description.summary.split(". ")[2]
    )
    assert (copy.metrics.train.recall, copy.metrics.train.roc_auc) == (None, result.metrics.train.roc_auc)
    assert "f1" not in copy.metrics.cross_validation
    assert "f1" in result.model.description.metrics.cross_validation

    warned = result.model.description.model_copy(update={"summary": "Right for all. Beware: a leak (target_leak)."})
    blind = with_threshold(replace(result.model, description=warned), 0.15, None).description
    assert (blind.metrics.test.accuracy, "accuracy" in blind.metrics.test.ci) == (None, False)
    assert blind.summary.endswith("evaluate it to see how often it is right. Beware: a leak (target_leak).")


def test_a_linear_models_effects_are_its_coefficients(data):
    result, _ = train(data, "y", model=LINEAR)
    effects, slope = Effects(result.model, data.dataset, data.table), result.estimates()
    x, z, shop = (effects.axis(name, 5) for name in ("x", "z", "shop"))
    assert (x.grid[0], x.grid[-1]) == (X.min(), X.max())
    surface = effects.over(x, z)[:, :, 0]
    assert surface - surface[0, 0] == pytest.approx(
        slope["x"] * (x.grid - x.grid[0])[:, None] + slope["z"] * (z.grid - z.grid[0])
    )
    by_shop = dict(zip(shop.labels, effects.over(shop)[:, 0], strict=True))
    assert by_shop["south"] - by_shop["north"] == pytest.approx(slope["shop=south"])
