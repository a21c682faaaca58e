"""What `auto` makes of a number target: the task, the link, and values that are far off."""

import numpy as np
import onnxruntime
import pytest

from fitd.exports import onnx
from fitd.exports.sequential import sequential
from fitd.sampling.extremes import extreme_rows
from tests.in_process import Local

SMALL = {"model": {"ensemble": 1}}


def named(x):
    return {f"x{at}": column for at, column in enumerate(x.T)}


def task_of(folder, y, name="y", x=None):
    x = np.random.default_rng(0).normal(size=len(y)) if x is None else x
    return Local.of(folder, x=x, **{name: np.asarray(y)}).resolve(name)[0].task


def histogram(*counts, values=None):
    return np.repeat(range(len(counts)) if values is None else values, counts)


@pytest.mark.parametrize(
    ("task", "y"),
    [
        ("regression", histogram(600, 300, 80, 15, 3)),
        ("regression", histogram(950, 47, 3)),
        ("regression", histogram(700, 20, 60, 90, 70, 40, 15, 5)),  # more zeros than Poisson's
        ("regression", histogram(400, 300, 150, 60, 20, 70)),  # "five or more"
        ("regression", histogram(4, 30, 290, 440, 170, 35, values=range(3, 9))),  # ratings
        ("regression", histogram(20, 12, 5, 2)),
        ("regression", histogram(*[12] * 63, values=range(18, 81))),  # ages
        ("classification", histogram(500, 500)),
        ("classification", histogram(900, 100)),
        ("classification", histogram(50, 50, 50)),
        ("classification", histogram(700, 200, 100)),
        ("classification", histogram(4, 4, 4)),
        ("classification", histogram(*[60] * 10)),
        ("classification", histogram(360, 490, 60, 5, 16, 30, 35, values=range(1, 8))),
        ("classification", histogram(700, 150, 100, 10, values=[200, 301, 404, 500])),
    ],
)
def test_counts_are_amounts_and_codes_are_classes_give_or_take_a_row(tmp_path, task, y):
    for values in (y, y[:-1], y[1:], np.append(y, y.max() + 1), np.append(y, 999)):
        assert task_of(tmp_path, values) == task


def test_numbers_that_do_not_repeat_are_amounts(tmp_path):
    for y in ([2, 4, 6], [1, 1, 2, 2, 3, 5], range(0, 200, 10)):
        assert task_of(tmp_path, list(y)) == "regression"


def test_a_name_decides_where_the_histogram_cannot(tmp_path):
    many, few = histogram(*[12] * 30), histogram(*[12] * 6)
    assert [task_of(tmp_path, many, name) for name in ("productCode", "class_id", "label")] == ["classification"] * 3
    assert task_of(tmp_path, few, "item_count") == "regression"
    assert task_of(tmp_path, np.random.default_rng(0).poisson(30, 1000), "label") == "regression"


@pytest.mark.parametrize("seed", range(3))
def test_features_tell_codes_from_a_price_list(tmp_path, seed):
    random = np.random.default_rng(seed)
    values, which = random.choice(np.arange(100, 999), 30, replace=False), random.integers(0, 30, 900)
    x = which + random.normal(0, 0.5, 900)
    assert task_of(tmp_path, values[which], x=x) == "classification"
    assert task_of(tmp_path, np.sort(values)[which], x=x) == "regression"
    people = random.integers(0, 300, 1500)  # Their visits repeat an age, which their other features do not follow.
    assert task_of(tmp_path, random.integers(20, 60, 300)[people], x=random.normal(size=300)[people]) == "regression"


@pytest.mark.parametrize(
    ("loss", "make"),
    [
        ("poisson", lambda x, random: random.poisson(np.exp(x[:, 0] / 2) / 2)),
        ("poisson", lambda x, random: random.poisson(np.exp(x[:, 0] - 2)) * random.gamma(4, 100, len(x))),
        ("tweedie", lambda x, random: np.exp(8 + x @ [1.5, 1.2] + random.normal(0, 0.1, len(x)))),
        ("mse", lambda x, random: 100 + x @ [3, 2]),
        ("mse", lambda x, random: np.exp(x[:, 0]) - 1),
    ],
)
def test_the_loss_follows_the_target_and_the_spec_repeats(tmp_path, loss, make):
    random = np.random.default_rng(0)
    local = Local.of(tmp_path, **named(x := random.normal(size=(600, 2))), y=make(x, random))
    spec, _ = local.resolve()
    assert (spec.task, spec.hyperparameters.loss) == ("regression", loss)
    assert local.resolve(**spec.document())[0] == spec
    assert local.resolve(model={"type": "mlp"})[0].hyperparameters.loss == "mse"
    assert local.resolve(preprocessing={"target_transform": "log1p"})[0].hyperparameters.loss == "mse"


def test_a_sum_of_skewed_parts_keeps_the_identity_link(tmp_path):
    random = np.random.default_rng(0)
    x = random.lognormal(size=(600, 2))
    spec, _ = Local.of(tmp_path, **named(x), y=x @ [50, 30] + random.uniform(0, 20, 600)).resolve()
    assert (spec.hyperparameters.loss, spec.preprocessing.non_negative) == ("mse", True)


@pytest.mark.parametrize("spec", [{}, {"hyperparameters": {"loss": "tweedie"}}, {"exposure": "years"}])
def test_far_inputs_are_bent_under_a_log_link(tmp_path, spec):
    random = np.random.default_rng(0)
    x, idle = random.normal(size=(2, 600))
    columns = {"x": x, "years": random.uniform(1, 2, 600), "y": random.poisson(np.exp(x))}
    assert Local.of(tmp_path, idle=idle, **columns).resolve(**spec)[0].preprocessing.clip is None
    idle[0] = 100
    assert Local.of(tmp_path, idle=idle, **columns).resolve(**spec)[0].preprocessing.clip == 5


def test_a_long_tail_is_right_for_the_cheap_half_and_in_total(tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=(1000, 2))
    y = np.exp(8 + 2 * np.sin(x[:, 0]) + x[:, 1] + random.normal(0, 0.05, 1000))
    result = Local.of(tmp_path, **named(x[:600]), y=y[:600]).train(**SMALL)
    errors = np.abs(result.model.predict(named(x[600:])).predictions / y[600:] - 1)
    assert np.median(errors[y[600:] < np.median(y)]) < 0.15
    assert result.metrics.train.total_ratio == pytest.approx(1, abs=1e-4)
    assert "extreme_target" not in result.warnings


def test_few_counts_are_never_negative_but_a_line_may_be(tmp_path):
    x = np.arange(20) / 2
    model = Local.of(tmp_path, x=x, y=np.maximum(0, x - 4) * 1.1).train().model
    assert model.predict({"x": np.array([-5.0])}).predictions == [0]
    assert onnxruntime.InferenceSession(onnx.dump(model)).run(None, {"x": np.array([-5.0])})[0] == [0]
    assert sequential(model).about["activations"] == ["relu"]
    assert Local.of(tmp_path, x=x, y=1.8 * x + 32).train().predict({"x": -40}).predictions == pytest.approx([-40])


@pytest.mark.parametrize(("rows", "typos", "factor"), [(30, 1, 100), (300, 1, 10), (300, 3, 1000), (300, 1, -100)])
def test_typos_do_not_steer_auto_and_are_named(tmp_path, rows, typos, factor):
    random = np.random.default_rng(0)
    area = random.uniform(30, 130, rows)
    rent = 12 * area + random.normal(0, 30, rows)
    rent[17 : 17 + typos] *= factor
    local = Local.of(tmp_path, area=area, y=rent)
    result = local.train(**SMALL if rows > 50 else {})
    assert result.predict({"area": 50}, {"area": 120}).predictions == pytest.approx([600, 1440], abs=40)
    assert " 18" in result.warnings["extreme_target"]
    assert "extreme_target" not in local.train(model={"type": "linear_regression"}).warnings


def test_a_far_target_stays_if_a_feature_explains_it(tmp_path):
    random, options = (
        np.random.default_rng(0),
        {"model": {"type": "linear_regression"}, "preprocessing": {"extreme_targets": "drop"}},
    )
    area, kind = random.uniform(30, 130, 300), np.where(np.arange(300) < 3, "palace", "flat")
    rent = 12 * area * np.where(kind == "palace", 50, 1)
    assert "extreme_target" in Local.of(tmp_path, area=area, y=rent).train(**options).warnings
    assert "extreme_target" not in Local.of(tmp_path, area=area, kind=kind, y=rent).train(**options).warnings
    area[0] = 9000
    assert "extreme_target" not in Local.of(tmp_path, area=area, y=12 * area).train(**options).warnings


@pytest.mark.parametrize("rows", [40, 300, 3000])
@pytest.mark.parametrize(
    "draw",
    [
        lambda random, rows: random.lognormal(0, 2, rows),
        lambda random, rows: random.pareto(1, rows),
        lambda random, rows: random.standard_t(2, rows),
        lambda random, rows: random.poisson(0.05, rows) * random.lognormal(7, 1.5, rows),
        lambda random, rows: random.negative_binomial(0.3, 0.2, rows) * 1.0,
        lambda random, rows: np.where(random.random(rows) < 0.1, 999, random.uniform(0, 50, rows)),
    ],
)
def test_true_tails_and_caps_are_seldom_taken_for_typos(draw, rows):
    random = np.random.default_rng(0)
    flagged = np.mean([len(extreme_rows(draw(random, rows))) > 0 for _ in range(200)])
    assert flagged <= (0.01 if rows > 100 else 0.08)
