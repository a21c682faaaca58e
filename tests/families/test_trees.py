"""`trees`, against LightGBM itself, a walk through `/weights`, and problems whose answer is known."""

from dataclasses import replace

import lightgbm
import numpy as np
import pytest

from fitd.errors import InvalidInput
from fitd.exports import export
from fitd.families.trees.forest import Generated, Trees
from fitd.model import archive
from fitd_workers.training.small_trees import forest_of
from tests.exports.samples import run_onnx
from tests.in_process import NO_SPLIT, Local
from tests.unwatched import Unwatched

RANDOM = np.random.default_rng(0)
X, FRESH = RANDOM.normal(size=(2, 1200, 4)).round(2)
NOISE = RANDOM.normal(size=1200)


def named(x):
    return {f"x{index}": column for index, column in enumerate(x.T)}


def step(x):
    return 4.0 * ((x[:, 0] > 0.3) & (x[:, 1] < 0)) + 2 * (x[:, 2] > -1)


def trees(**options):
    return {"type": "trees", "trees": options}


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    y, counts = step(X) + NOISE / 3, RANDOM.poisson(1 + step(X))
    columns = {"y": y, "other": X[:, 3] + NOISE / 9, "counts": counts, "cost": RANDOM.gamma(4, (1 + step(X)) / 4)}
    classes = {"two": y > 2.5, "three": np.array(list("abc"))[np.digitize(y, [1, 4])]}
    return Local.of(tmp_path_factory.mktemp("trees"), **named(X), **columns, **classes)


def train(local, target="y", **spec):
    return local.train(target, features=list(named(X)), **{"model": trees()} | spec)


@pytest.mark.parametrize("seed", range(4))
def test_the_stored_arrays_answer_as_lightgbm_does(seed):
    random = np.random.default_rng(seed)
    x = (random.normal(size=(400, 5)) * 10.0 ** random.integers(-3, 6, 5)).astype(np.float32)
    x[:, 0] = random.integers(0, 2, 400)
    options = {"objective": "multiclass", "num_class": 3, "min_data_in_leaf": 2, "use_missing": False, "verbose": -1}
    booster = lightgbm.train(options | {"num_threads": 1}, lightgbm.Dataset(x, random.integers(0, 3, 400)), 8)
    forest = forest_of(booster, np.arange(5), np.arange(3))
    ours = Trees(5, np.zeros(3, np.float32), forest, Generated.none())
    on_thresholds = np.tile(x[:1], (len(forest.inputs), 1))
    on_thresholds[np.arange(len(forest.inputs)), forest.inputs] = forest.thresholds
    asked = np.vstack([x, on_thresholds, np.nextafter(on_thresholds, np.float32(np.inf))])
    asked = asked[(np.abs(asked[:, 1:]) > 1e-30).all(axis=1) & np.isin(asked[:, 0], [0, 1])]  # LightGBM rounds to 0.
    assert ours.check(5, 3)
    np.testing.assert_allclose(ours.outputs(asked)[0], booster.predict(asked, raw_score=True), atol=1e-5)
    whole = ours.outputs(asked)[0]
    assert len(asked) > 1_024  # more than two blocks
    for rows in (0, 1, 2, 5, 16, 17, 512, 513):  # The fewest are walked, and the others go as vectors.
        np.testing.assert_array_equal(ours.outputs(asked[7 : 7 + rows])[0], whole[7 : 7 + rows])


@pytest.mark.parametrize(("target", "loss"), [("y", "l2"), ("counts", "poisson"), ("cost", "gamma"), ("two", "binary")])
def test_a_loss_is_minimised_as_well_as_by_lightgbms_own(local, target, loss):
    from fitd.data.table import Table
    from fitd.metrics.loss import deviance

    column = next(one for one in local.dataset.columns if one.name == target)
    y = Table(local.table, local.dataset).read([column])[target]
    options = {"rounds": 100, "learning_rate": 0.2, "depth": 2, "row_share": 1, "column_share": 1, "generated": 0}
    given = {"loss": loss} if loss in ("poisson", "gamma") else {}
    ours = train(local, target, model=trees(**options), hyperparameters=given, split=NO_SPLIT).metrics.train
    same = {"learning_rate": 0.2, "max_depth": 2, "num_leaves": 4, "min_data_in_leaf": 5, "lambda_l2": 2}
    same |= {"objective": loss, "verbose": -1, "num_threads": 1, "poisson_max_delta_step": 1e-3, "path_smooth": 10}
    theirs = lightgbm.train(same, lightgbm.Dataset(X, y), 100).predict(X)
    if loss == "l2":
        assert ours.rmse == pytest.approx(np.sqrt(np.mean((theirs - y) ** 2)), rel=0.02)
    elif loss == "binary":
        assert ours.log_loss == pytest.approx(-np.log(np.where(y, theirs, 1 - theirs)).mean(), rel=0.05)
    else:
        assert ours.deviance == pytest.approx(deviance(y, theirs, 1 + (loss == "gamma")).mean(), rel=0.03)


@pytest.mark.parametrize(("loss", "share"), [("mae", 0.5), ("huber", 0.5), ("quantile", 0.9), ("quantile", 0.2)])
def test_the_asked_share_of_rows_lies_below_the_prediction(local, loss, share):
    result = train(local, hyperparameters={"loss": loss} | ({"quantile": share} if loss == "quantile" else {}))
    predicted = result.model.predict(named(FRESH)).predictions
    assert np.mean(step(FRESH) + NOISE[::-1] / 3 < predicted) == pytest.approx(share, abs=0.08)
    assert np.median(np.abs(predicted - step(FRESH))) < 0.7


def test_each_round_is_in_the_history_and_the_best_one_is_kept(local):
    result = train(local, model=trees(learning_rate=0.3), hyperparameters={"early_stopping": {"patience": 7}})
    losses = [one.validation_loss for one in result.history]
    assert [one.epoch for one in result.history] == list(range(1, np.argmin(losses) + 9))
    assert (result.outcome.stopped_by, result.outcome.engine) == ("early_stopping", "trees")
    assert result.metrics.validation.loss == pytest.approx(min(losses), rel=1e-4)
    assert result.metrics.train.loss == pytest.approx(result.history[np.argmin(losses)].train_loss, rel=1e-4)


def test_the_weights_can_be_walked_by_hand(local):
    model = train(local, "three", model=trees(rounds=5)).model
    weights, x = model.weights().trees, model.encoder.encode(named(FRESH[:20]), np.float32)
    for row, expected in zip(x, model.predictor.outputs(x)[0], strict=True):
        sides = [(row[one.inputs] * one.weights).sum(axis=1) + one.offsets for one in weights.generated]
        inputs, outputs = [*row, *(above / below for above, below in sides)], np.array(weights.base)
        for tree in weights.trees:
            node = 0 if tree.inputs else -1
            while node >= 0:
                node = tree.children[node][int(inputs[tree.inputs[node]] > tree.thresholds[node])]
            outputs[tree.output] += tree.values[-1 - node]
        np.testing.assert_allclose(outputs, expected, atol=1e-5)


def test_several_targets_get_trees_of_their_own(local):
    assert [one.r2 > 0.9 for one in train(local, ["y", "other"]).metrics.test.targets.values()] == [True, True]


@pytest.mark.parametrize(
    ("target", "spec"),
    [
        ("y", {}),
        ("y", {"hyperparameters": {"loss": "quantile", "quantile": 0.8}}),
        ("counts", {"hyperparameters": {"loss": "poisson"}}),
        ("two", {"positive_class": False}),
    ],
)
def test_monotone_holds_exactly_even_against_the_data(local, target, spec):
    model = train(local, target, model={"monotone": {"x0": -1, "x2": 1}}, **spec).model
    assert model.spec.model.type == "trees"
    for column, sign in ((0, -1), (2, 1)):
        lines = np.repeat(FRESH[:30], 60, axis=0)
        lines[:, column] = np.tile(np.linspace(-5, 5, 60), 30)
        answer = model.predict(named(lines))
        values = answer.probabilities[:, answer.classes.index(False)] if answer.classes else answer.predictions
        assert (sign * np.diff(values.reshape(30, 60)) >= 0).all()


def test_a_threshold_on_a_sum_of_columns_is_found_as_one_input(tmp_path):
    def total(x):
        return 5.0 * (3 * x[:, 0] + x[:, 1] + 2 * x[:, 2] > 1)

    scales = np.array([3, 1, 2, 1])
    local = Local.of(tmp_path, **named(X * scales), y=total(X) + NOISE / 5)
    found, plain = (local.train(model=trees(**options)).model for options in ({}, {"generated": 0}))
    errors = [np.abs(one.predict(named(FRESH * scales)).predictions - total(FRESH)).mean() for one in (found, plain)]
    assert errors[0] < 0.5 * errors[1]
    rows = [dict(zip(named(X), row, strict=True)) for row in (FRESH * scales)[:200].tolist()]
    np.testing.assert_allclose(run_onnx(export(found, "onnx"), rows)[-1], found.predict_rows(rows).predictions, 1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_an_interaction_among_idle_columns_is_learned_to_well_within_the_noise(tmp_path, seed):
    random = np.random.default_rng(seed)
    x, fresh = random.normal(size=(2, 3000, 16)).round(1)
    local = Local.of(tmp_path, **named(x), y=2 * step(x) + random.normal(0, 0.5, len(x)))
    predicted = local.train(model=trees(), seed=seed).model.predict(named(fresh)).decoded[:, 0]
    assert np.sqrt(np.mean((predicted - 2 * step(fresh)) ** 2)) < 0.3


def test_continued_trees_keep_theirs_and_add_more(local):
    parent = train(local, model=trees(rounds=10))
    child = local.train(parent=parent, model={"init": {"model": "m"}}, hyperparameters={"epochs": 15})
    before, after = (one.model.weights().trees.trees for one in (parent, child))
    assert (after[:10], len(after)) == (before, 25)
    assert child.metrics.test.rmse < 0.7 * parent.metrics.test.rmse


def test_the_number_of_threads_changes_nothing(tmp_path):
    x = RANDOM.normal(size=(6000, 40)).round(2)
    local = Local.of(tmp_path, **named(x), y=step(x))
    one, two = (local.train(model=trees(rounds=8), monitor=Unwatched(threads)).outcome.model for threads in (1, 2))
    assert one == two


def test_many_rows_get_the_same_answers_and_warnings_on_several_threads(local):
    model = train(local, model={"type": "auto"}, effort="quick").model
    x = np.resize(FRESH, (5 * model.chunk_rows + 3, 4))
    x[[model.chunk_rows, -1], 0] = 1e6, 1e7
    alone, together = (model.predict(named(x), threads=threads) for threads in (1, 3))
    np.testing.assert_array_equal(together.decoded, alone.decoded)
    assert [one.code for one in together.warnings] == ["out_of_range"]
    assert together.warnings == alone.warnings


def test_max_seconds_keeps_the_rounds_so_far(local):
    result = train(local, model=trees(rounds=5000), max_seconds=1e-6)
    assert result.outcome.stopped_by == "max_seconds"
    assert result.metrics.test.r2 > 0.3


def test_a_constant_input_gives_the_mean(tmp_path):
    local = Local.of(tmp_path, a=np.ones(40), y=NOISE[:40])
    result = local.train(model=trees(rounds=3), features=["a"], split=NO_SPLIT)
    assert result.predict({"a": 1}).predictions == pytest.approx([NOISE[:40].mean()], abs=1e-6)


@pytest.mark.parametrize(
    ("array", "value"), [("children", 0), ("children", 10**6), ("children", -1), ("inputs", 99), ("values", np.nan)]
)
def test_an_uploaded_model_with_a_broken_tree_is_refused(local, array, value):
    model = train(local, model=trees(rounds=2)).model
    old, broken = model.predictor, getattr(model.predictor.forest, array).copy()
    broken[0] = value
    predictor = Trees(old.width, old.base, replace(old.forest, **{array: broken}), old.generated)
    with pytest.raises(InvalidInput, match="damaged"):
        archive.load_foreign(archive.dump(replace(model, predictor=predictor)))


@pytest.mark.parametrize(
    ("spec", "path"),
    [
        ({"model": trees() | {"layers": [{"units": 2}]}}, "model.layers"),
        ({"hyperparameters": {"batch_size": 8}}, "hyperparameters.batch_size"),
        ({"effort": "best"}, "effort"),
        ({"device": "cuda"}, "device"),
        ({"model": {"type": "mlp", "trees": {}}}, "model.trees"),
        ({"model": {"type": "mlp", "monotone": {"x0": 1}}}, "model.monotone"),
        ({"model": {"monotone": {"other": 1}}}, "model.monotone"),
        ({"model": {"monotone": {"x0": 1}}, "target": "three"}, "model.monotone"),
    ],
)
def test_an_option_that_cannot_hold_is_refused(local, spec, path):
    with pytest.raises(InvalidInput, match=f"^{path}: "):
        train(local, **spec)
