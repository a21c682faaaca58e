"""Prediction intervals are held to how often they cover new rows, in each fifth of the predictions."""

import numpy as np
import pytest

from fitd.metrics.intervals import calibrate
from tests.in_process import Local

NOISES = {
    "even": lambda mean, random: mean - 5 + random.normal(0, 1, mean.shape),
    "proportional": lambda mean, random: mean * random.lognormal(-0.02, 0.2, mean.shape),
    "shrinking": lambda mean, random: mean + random.standard_t(4, mean.shape) / (1 + mean),
    "counts": lambda mean, random: random.poisson(mean) * 1.0,
    "claims": lambda mean, random: random.poisson(mean / 2) * random.gamma(4, 0.5, mean.shape),
}


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("held_out", "reach"), [(300, 0.07), (3000, 0.04)])
def test_each_fifth_of_the_predictions_is_covered(noise, held_out, reach):
    random = np.random.default_rng(0)

    def pairs(rows):
        mean = np.sort(random.lognormal(0.5, 1, (rows, 1)), axis=0)
        return mean - 5 * (noise == "even"), NOISES[noise](mean, random)

    (spread,), calibration = calibrate(pairs(held_out), pairs(4 * held_out))
    predicted, actual = (one[:, 0] for one in pairs(20_000))
    lower, upper = spread.bounds(predicted, spread.half_widths(calibration[:, 0], 0.9), 0.9)
    assert ((lower <= actual) & (actual <= upper)).reshape(5, -1).mean(axis=1) == pytest.approx([0.9] * 5, abs=reach)
    assert ((lower <= predicted) & (predicted <= upper)).all()
    assert (lower.min() >= 0) == (actual.min() >= 0)


@pytest.mark.parametrize("error", [0, 1])
def test_equal_predictions_and_perfect_ones_get_an_interval(error):
    predicted = np.full((400, 1), 0.1)
    (spread,), calibration = calibrate((predicted, predicted - error), (predicted, predicted - error))
    bounds = spread.bounds(np.array([0.1, 7]), spread.half_widths(calibration[:, 0], 0.9), 0.9)
    assert spread.check()
    assert np.array(bounds) == pytest.approx(np.array([0.1, 7]) + np.array([[-error], [error]]))


def test_a_refit_keeps_each_targets_own_intervals(tmp_path):
    random = np.random.default_rng(0)
    x = random.uniform(1, 20, 9000)
    y = np.column_stack([x * random.normal(50, 5, 9000), random.normal(-x, 0.01)])
    local = Local.of(tmp_path, x=x[:3000], a=y[:3000, 0], b=y[:3000, 1])
    model = local.train(["a", "b"], model={"type": "linear_regression"}, refit=True).model
    order = 3000 + np.argsort(x[3000:])
    answer = model.predict({"x": x[order]}, interval=0.9)
    covered = ((answer.lower <= y[order]) & (y[order] <= answer.upper)).reshape(5, -1, 2).mean(axis=1)
    np.testing.assert_allclose(covered, 0.9, atol=0.07)


def test_under_a_time_order_the_latest_errors_size_the_intervals(tmp_path):
    random, day = np.random.default_rng(0), np.arange(2200)
    x = random.normal(size=2200)
    y = 3 * x + random.normal(0, np.where(day < 1780, 1, 3))
    local = Local.of(tmp_path, day=day[:2000], x=x[:2000], y=y[:2000])
    split = {"order_by": "day", "validation": 0.1, "test": 0.1}
    model = local.train(features=["x"], model={"layers": [{"units": 8}]}, split=split).model
    answer = model.predict({"x": x[2000:]}, interval=0.9)
    assert np.mean((answer.lower <= y[2000:]) & (y[2000:] <= answer.upper)) == pytest.approx(0.9, abs=0.06)
