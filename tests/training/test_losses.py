"""Log links, exposure and quantiles, through whole jobs. statsmodels and scikit-learn are the references."""

import numpy as np
import onnxruntime
import pytest
import statsmodels.api as sm
from sklearn import metrics
from sklearn.linear_model import TweedieRegressor

from fitd.errors import InvalidInput
from fitd.exports import npz, onnx
from fitd.model import archive
from fitd.model.evaluation import evaluate
from fitd.model.importance import importance
from fitd_workers.trainers.exact import fit as solver
from tests.in_process import NO_SPLIT, Local

POWERS = {"poisson": 1, "gamma": 2, "tweedie": 1.3}
LINEAR = {"model": {"type": "linear_regression"}, "features": ["a", "b"], "split": NO_SPLIT}


def loss_named(loss, **more):
    return {"loss": loss, **({"tweedie_power": POWERS[loss]} if loss == "tweedie" else {}), **more}


class Policies:
    def __init__(self, folder, loss="poisson", rows=400):
        random = np.random.default_rng(0)
        self.x, self.years = random.normal([50, 0], [10, 1], (rows, 2)), random.uniform(0.2, 3, rows)
        self.weight, mean = random.integers(1, 5, rows), np.exp(self.x @ [0.03, -0.4] - 1) * self.years
        counts = mean if loss == "gamma" else random.poisson(mean)
        self.y = counts * (1 if loss == "poisson" else random.gamma(3, 70, rows))
        columns = {"a": self.x[:, 0], "b": self.x[:, 1], "years": self.years, "w": self.weight, "y": self.y}
        self.local = Local.of(folder, **columns, key=np.arange(rows), twice=2 * self.y)
        self.rows = [
            {"a": a, "b": b, "years": years} for (a, b), years in zip(self.x.tolist(), self.years.tolist(), strict=True)
        ]


def figures(result, name):
    return np.array([getattr(one, name) for one in result.model.coefficients().coefficients], float)


@pytest.mark.parametrize("loss", POWERS)
@pytest.mark.parametrize(("exposed", "weighted", "bias"), [(0, 0, True), (1, 0, True), (0, 1, True), (1, 1, False)])
def test_an_exact_fit_equals_statsmodels(tmp_path, loss, exposed, weighted, bias):
    data, log = Policies(tmp_path, loss), sm.families.links.Log()
    family = {"poisson": sm.families.Poisson(), "gamma": sm.families.Gamma(log)}.get(loss)
    expected = sm.GLM(
        data.y,
        sm.add_constant(data.x) if bias else data.x,
        family or sm.families.Tweedie(log, POWERS[loss]),
        exposure=data.years if exposed else None,
        var_weights=data.weight if weighted else None,
    ).fit(atol=1e-12, tol_criterion="params", maxiter=500)
    spec = LINEAR | {"exposure": "years"} if exposed else dict(LINEAR)
    spec |= {"sample_weight": "w"} if weighted else {}
    result = data.local.train(
        hyperparameters=loss_named(loss), **spec | {"model": {"type": "linear_regression", "bias": bias}}
    )
    assert (result.outcome.engine, result.warnings) == ("exact", {})
    np.testing.assert_allclose(figures(result, "estimate"), expected.params, rtol=1e-7)
    np.testing.assert_allclose(figures(result, "std_error"), expected.bse, rtol=1e-6)
    np.testing.assert_allclose(figures(result, "ci_low"), expected.conf_int()[:, 0], rtol=1e-5)
    np.testing.assert_allclose(result.predict(*data.rows).predictions, expected.fittedvalues, rtol=1e-6)
    total = data.weight.sum() if weighted else len(data.y)
    assert result.metrics.train.deviance == pytest.approx(expected.deviance / total)


@pytest.mark.parametrize("loss", POWERS)
@pytest.mark.parametrize("wide", [False, True])
def test_a_ridge_penalty_equals_scikit_learn(tmp_path, monkeypatch, loss, wide):
    if wide:
        monkeypatch.setattr(solver, "MOST_NEWTON_COEFFICIENTS", 0)
    data, unscaled = Policies(tmp_path, loss), {"scale": "none", "scale_target": False}
    expected = TweedieRegressor(power=POWERS[loss], link="log", alpha=0.4, solver="newton-cholesky", tol=1e-12)
    expected.fit(data.x, data.y, data.weight)
    result = data.local.train(
        hyperparameters=loss_named(loss, l2=0.8), preprocessing=unscaled, sample_weight="w", **LINEAR
    )
    np.testing.assert_allclose(figures(result, "estimate"), [expected.intercept_, *expected.coef_], rtol=1e-4)


def test_a_lasso_meets_its_optimality_conditions(tmp_path):
    data, unscaled = Policies(tmp_path), {"scale": "none", "scale_target": False}
    result = data.local.train(hyperparameters={"loss": "poisson", "l1": 3}, preprocessing=unscaled, **LINEAR)
    x, estimates = sm.add_constant(data.x), figures(result, "estimate")
    slopes = 2 * (np.exp(x @ estimates) - data.y) @ x / len(x)
    assert slopes[:2] == pytest.approx([0, -3], abs=1e-6)
    assert estimates[2] == 0
    assert abs(slopes[2]) < 3


def test_several_targets_are_fitted_as_if_alone(tmp_path):
    data, options = Policies(tmp_path), {"hyperparameters": {"loss": "poisson"}, **LINEAR}
    both, alone = (
        data.local.train(["y", "twice"], **options),
        [data.local.train(one, **options) for one in ("y", "twice")],
    )
    for name in ("estimate", "std_error"):
        np.testing.assert_allclose(
            figures(both, name), np.concatenate([figures(one, name) for one in alone]), rtol=1e-6
        )
    assert both.metrics.train.total_ratio == pytest.approx(1)


def test_a_category_without_events_costs_the_others_nothing(tmp_path):
    kind = np.repeat(["a", "b", "c"], 50)
    y = np.random.default_rng(0).poisson(np.repeat([2, 5, 0], 50))
    result = Local.of(tmp_path, kind=kind, y=y).train(model=LINEAR["model"], hyperparameters={"loss": "poisson"})
    assert "c" in result.warnings["separation"]
    expected = sm.GLM(y[:100], sm.add_constant(1.0 * (kind == "b")[:100]), sm.families.Poisson()).fit()
    np.testing.assert_allclose(figures(result, "std_error"), [*expected.bse, np.nan], rtol=1e-5)


@pytest.mark.parametrize("engine", ["kernel", "torch"])
@pytest.mark.parametrize("loss", POWERS)
def test_gradient_training_reaches_the_exact_fit(tmp_path, loss, engine):
    data, spec = Policies(tmp_path, loss), LINEAR | {"exposure": "years", "sample_weight": "w"}
    steps = loss_named(loss, optimizer="sgd", learning_rate=0.2, batch_size="full", epochs=80)
    exact, trained = (
        data.local.train(hyperparameters=loss_named(loss), **spec),
        data.local.train(hyperparameters=steps, engine=engine, **spec),
    )
    np.testing.assert_allclose(figures(trained, "estimate"), figures(exact, "estimate"), atol=1e-4)
    assert trained.history[-1].train_loss == pytest.approx(exact.metrics.train.loss, rel=1e-4)


def test_an_exposure_is_needed_wherever_the_model_goes(tmp_path):
    data = Policies(tmp_path)
    result = data.local.train(
        exposure="years",
        exclude=["w", "twice", "key"],
        model={"layers": [{"units": 4}], "ensemble": 2},
        hyperparameters={"epochs": 3},
    )
    model = archive.load_foreign(result.outcome.model)
    assert (model.spec.features, model.spec.hyperparameters.loss) == (["a", "b"], "poisson")
    assert [one.name for one in model.info().features] == list(model.info().example["rows"][0]) == ["a", "b", "years"]
    none, one, three = result.predict(*({"a": 50, "b": 0, "years": years} for years in (0, 1, 3))).predictions
    assert (none, three) == (0, pytest.approx(3 * one))
    for row in ({}, {"years": None}, {"years": -1}):
        with pytest.raises(InvalidInput, match="years"):
            result.predict({"a": 50, "b": 0} | row)
    predictions = result.predict(*data.rows).predictions
    feed = {"a": data.x[:, 0], "b": data.x[:, 1], "years": data.years}
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(onnx.dump(model)).run(None, feed)[0], predictions, rtol=1e-5
    )
    scores = evaluate(model, data.local.dataset, data.local.table)
    assert scores.deviance == pytest.approx(metrics.mean_poisson_deviance(data.y, predictions))
    assert scores.total_ratio == pytest.approx(predictions.sum() / data.y.sum())
    assert {one.name for one in importance(model, data.local.dataset, data.local.table).features} == {"a", "b"}
    continued = data.local.train(parent=result, model={"init": {"model": "m"}}, hyperparameters={"epochs": 1}).model
    assert (continued.spec.exposure, continued.spec.hyperparameters.loss) == ("years", "poisson")
    with pytest.raises(InvalidInput, match="another link"):
        data.local.resolve(parent=result, model={"init": {"model": "m"}}, hyperparameters={"loss": "mse"})


def test_the_baseline_and_the_summary_allow_for_the_exposure(tmp_path):
    data = Policies(tmp_path)
    result = data.local.train(exposure="years", **LINEAR)
    guess = data.years * data.y.sum() / data.years.sum()
    assert result.metrics.baseline.deviance == pytest.approx(metrics.mean_poisson_deviance(data.y, guess))
    assert "for each unit of" in result.model.info().summary
    with pytest.raises(InvalidInput, match="years"):
        npz.dump(result.model)


def test_rows_without_an_exposure_are_left_out(tmp_path):
    local = Local.of(tmp_path, x=[1, 2, 3, 4, 5, 7], years=[1, 0, None, 2, 1, 1], y=[1, 0, 4, 2, 3, 5])
    result = local.train(exposure="years", model=LINEAR["model"], split=NO_SPLIT)
    assert (result.metrics.train.rows, "2 rows" in result.warnings["rows_dropped"]) == (4, True)


def test_a_log_link_exports_as_a_network_of_logarithms(tmp_path):
    data = Policies(tmp_path, "gamma")
    result = data.local.train(hyperparameters={"loss": "gamma"}, **LINEAR)
    (tmp_path / "model.npz").write_bytes(npz.dump(result.model))
    with np.load(tmp_path / "model.npz") as arrays:
        outputs = data.x @ arrays["0.weight"][0] + arrays["0.bias"]
    np.testing.assert_allclose(np.exp(outputs), result.predict(*data.rows).predictions, rtol=1e-5)


def test_a_quantile_is_scored_and_described_as_one(tmp_path):
    random = np.random.default_rng(0)
    x = random.uniform(1, 10, 2000)
    y = x * random.normal(5, 1, 2000)
    options = {"loss": "quantile", "quantile": 0.9, "learning_rate": 0.01, "epochs": 30}
    result = Local.of(tmp_path, x=x, y=y).train(model=LINEAR["model"], hyperparameters=options, split=NO_SPLIT)
    predictions = result.predict(*({"x": one} for one in x.tolist())).predictions
    assert np.mean(y <= predictions) == pytest.approx(0.9, abs=0.03)
    assert result.metrics.train.pinball == pytest.approx(metrics.mean_pinball_loss(y, predictions, alpha=0.9))
    constant = metrics.mean_pinball_loss(y, np.full(2000, np.quantile(y, 0.9)), alpha=0.9)
    assert result.metrics.baseline.pinball == pytest.approx(constant)
    assert "90% of such rows should stay below" in result.model.info().summary


@pytest.mark.parametrize("metric", ["deviance", "total_ratio"])
def test_promotion_compares_by_the_new_models_loss(tmp_path, metric):
    data = Policies(tmp_path, "gamma")
    spec = LINEAR | {"split": {"key": "key", "test": 0.5}, "alias": "a", "refit": False}
    shrunk = data.local.train(**spec | {"preprocessing": {"target_transform": "log"}})
    result = data.local.train(exposure="years", incumbent=shrunk, promote_if={"metric": metric}, **spec)
    assert result.outcome.promotion.moved
    assert result.outcome.promotion.candidate == pytest.approx(getattr(result.metrics.test, metric))


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"hyperparameters": {"loss": "gamma"}}, "has zeros"),
        ({"target": "b", "features": ["a"], "hyperparameters": {"loss": "poisson"}}, "goes down to"),
        ({"exposure": "years", "hyperparameters": {"loss": "mse"}}, "needs a log link"),
        ({"exposure": "b"}, "from 0 up"),
        ({"exposure": "y"}, "is the target"),
        ({"exposure": "years", "task": "classification"}, "means regression"),
        ({"hyperparameters": {"quantile": 0.9}}, "applies where the loss"),
        ({"hyperparameters": {"loss": "poisson", "tweedie_power": 1.2}}, "applies where the loss"),
        ({"hyperparameters": {"loss": "poisson"}, "preprocessing": {"target_transform": "log1p"}}, "already"),
        ({"alias": "a", "split": {"key": "key"}, "promote_if": {"metric": "pinball"}}, "does not compare"),
    ],
)
def test_refusals_name_their_cause(tmp_path, spec, cause):
    with pytest.raises(InvalidInput, match=cause):
        Policies(tmp_path, rows=60).local.resolve(**LINEAR | spec)
