from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from fitd.errors import InvalidInput
from fitd.specs.sweep import Dimension
from tests.sweeps.samples import MOMENTUM, OPTIMIZER, RATE, UNITS, planned, variants

RATES = {RATE: [0.1, 0.01]}
SCHEDULE = "hyperparameters.schedule"


def params(found):
    return [one.params for one in found]


def test_a_grid_is_every_combination_in_order(local):
    found = variants(local.dataset, {**RATES, UNITS: {"int_uniform": [3, 4]}}, search="grid")
    ran = [(one.spec.hyperparameters.learning_rate, one.spec.model.layers[0].units) for one in found]
    assert ran == [(0.1, 3), (0.1, 4), (0.01, 3), (0.01, 4)]
    assert str(params(found)) == str([{RATE: rate, UNITS: units} for rate, units in ran])


def test_an_option_is_left_out_where_it_does_not_apply(local):
    found = variants(local.dataset, {OPTIMIZER: ["sgd", "adam"], MOMENTUM: [0.5, 0.9]})
    sgd = [{OPTIMIZER: "sgd", MOMENTUM: momentum} for momentum in (0.5, 0.9)]
    assert params(found) == [*sgd, {OPTIMIZER: "adam"}]

    base = {"hyperparameters": {"momentum": 0.9, "nesterov": True}}
    sgd, adam = (one.spec.hyperparameters for one in variants(local.dataset, {OPTIMIZER: ["sgd", "adam"]}, base))
    assert (sgd.momentum, sgd.nesterov, adam.given & {"momentum", "nesterov"}) == (0.9, True, set())


@pytest.mark.parametrize(
    ("space", "base", "count"),
    [
        ({"model.layers": [[{"units": 4}], [{"units": 4}] * 2], "model.layers.1.dropout": [0.1, 0.2]}, {}, 3),
        ({f"{SCHEDULE}.type": ["cosine", "exponential"], f"{SCHEDULE}.gamma": [0.5, 0.9]}, {}, 3),
        ({"model.type": ["linear_regression", "mlp"], UNITS: [4, 8]}, {}, 3),
        ({OPTIMIZER: ["sgd"], MOMENTUM: [0, 0.9], "hyperparameters.nesterov": [True, False]}, {}, 4),
        ({"hyperparameters.solver": ["exact", "gradient"], **RATES}, {"model": {"type": "linear_regression"}}, 3),
    ],
)
def test_points_that_run_the_same_are_one_trial(local, space, base, count):
    assert len(variants(local.dataset, space, base)) == count


def test_a_grid_says_what_it_leaves_out(local):
    space = {"engine": ["kernel", "torch"], "hyperparameters.precision": ["float32", "bfloat16"]}
    plan, warnings = planned(local.dataset, space, search="grid", max_trials=2)
    assert (plan.planned, [one.code for one in warnings]) == (2, ["points_skipped", "grid_not_covered"])
    drawn = params(variants(local.dataset, space, search="random", max_trials=30))
    assert len({str(one) for one in drawn}) == 3


def test_a_range_on_an_option_of_whole_numbers_gives_those(local):
    space = {UNITS: {"log_uniform": [1.5, 4]}, "hyperparameters.batch_size": {"uniform": [8, 9]}}
    found = params(variants(local.dataset, space, search="grid"))
    assert [tuple(one.values()) for one in found] == [(units, batch) for units in (2, 3, 4) for batch in (8, 9)]


def test_a_random_trial_depends_only_on_the_seed_and_its_number(local):
    space = {RATE: {"log_uniform": [1e-4, 1]}, UNITS: {"int_uniform": [1, 50]}}
    first = params(variants(local.dataset, space, search="random", max_trials=4))
    turned = dict(reversed(space.items()))
    assert params(variants(local.dataset, turned, search="random", max_trials=9))[:4] == first
    assert params(variants(local.dataset, space, search="random", max_trials=4, seed=1)) != first
    assert len({one[RATE] for one in first}) == 4


@pytest.mark.parametrize("split", [{}, {"test": 0.2}, {"test": 0.2, "folds": 3}, {"order_by": "day", "test": 0.2}])
def test_all_trials_have_the_same_validation_rows(local, split):
    space = {"hyperparameters.early_stopping": [None, {"patience": 2}]}
    plain, stopping = (one.spec for one in variants(local.dataset, space, {"split": split}))
    assert plain.split == stopping.split
    assert (plain.split.validation, plain.hyperparameters.early_stopping) == (0.1, None)


def test_the_shown_spec_repeats_the_sweep(local):
    plan, _ = planned(local.dataset, {UNITS: {"uniform": [2, 9]}}, {"hyperparameters": {"early_stopping": None}})
    again, _ = planned(local.dataset, **plan.spec())
    assert again.spec() == plan.spec()
    assert (plan.search, plan.planned, plan.metric, plan.prune) == ("tpe", 32, "rmse", True)


def test_unlike_losses_are_not_compared_for_pruning(local):
    plan, warnings = planned(local.dataset, {"hyperparameters.loss": ["mse", "mae"]}, prune=True)
    assert (plan.prune, [one.code for one in warnings]) == (False, ["pruning_off"])


@pytest.mark.parametrize(
    ("space", "options", "path", "words"),
    [
        ({"hyperparameters.learningrate": [0.1], **RATES}, {}, None, "did you mean 'learning_rate'"),
        ({"learning_rate": [0.1]}, {}, None, "unknown field 'learning_rate'"),
        ({"": [1]}, {}, None, "unknown field"),
        ({RATE: [0.1, -1], UNITS: [4]}, {}, None, "-1 is refused"),
        ({RATE: {"uniform": [0, 1]}}, {}, None, "greater than 0"),
        ({OPTIMIZER: ["sgd", "adamm"]}, {}, None, "'adamm' is refused"),
        ({OPTIMIZER: {"uniform": [0, 1]}}, {}, None, "is refused"),
        ({UNITS: {"uniform": [0.1, 0.9]}}, {}, None, "whole numbers"),
        ({"model.layers.3.units": [4]}, {}, None, "no model.layers.3"),
        ({"model.type.x": [4]}, {}, None, "no model.type.x"),
        ({MOMENTUM: [0.9], OPTIMIZER: ["adam", "adamw"]}, {}, None, "applies to sgd"),
        ({"features": [["a"], ["a", "sop"]]}, {}, None, "did you mean 'shop'"),
        ({"seed": [1, 2]}, {}, None, "same rows"),
        ({"split.test": [0.1, 0.2]}, {}, None, "same rows"),
        ({"target": ["y", "a"]}, {}, None, "mean the same"),
        ({"preprocessing.missing": ["impute", "drop"]}, {}, None, "same rows"),
        ({"features": [["a"], ["b"]]}, {"base": {"preprocessing": {"missing": "drop"}}}, None, "same rows"),
        ({"hyperparameters.loss": ["mse", "mae"]}, {"metric": "loss"}, None, "other than loss"),
        ({"model.init": [{"model": "other"}]}, {}, None, "model.init in the base"),
        ({RATE: {"uniform": [0.1, 0.2]}}, {"search": "grid"}, None, "a grid cannot"),
        ({UNITS: {"int_uniform": [1, 1001]}}, {"search": "grid"}, ("space",), "limit is 1,000"),
        (RATES, {"metric": "accuracy"}, ("metric",), "no metric 'accuracy'"),
        (RATES, {"base": {"target": "yy"}}, ("base", "target"), "did you mean 'y'"),
        (RATES, {"base": {"split": {"validation": 0}}}, ("base", "split", "validation"), "ranked on validation"),
        (RATES, {"base": {"split": {"key": "day", "order_by": "day"}}}, ("base", "split", "order_by"), "not both"),
        (RATES, {"base": {"hyperparameters": {"momentum": 0.9}}}, ("base", "hyperparameters", "momentum"), "sgd"),
    ],
)
def test_what_is_wrong_is_refused_by_name(local, space, options, path, words):
    with pytest.raises(InvalidInput) as refused:
        planned(local.dataset, space, **options)
    assert words in refused.value.detail
    assert refused.value.loc == (path or ("space", next(iter(space))))


PATHS = [
    *("model", "model.layers", "model.layers.0", UNITS, "model.init", "model.init.type", "model.init.layers.0"),
    *("hyperparameters", RATE, OPTIMIZER, SCHEDULE, f"{SCHEDULE}.type", f"{SCHEDULE}.gamma", "preprocessing"),
    *("hyperparameters.early_stopping", "hyperparameters.early_stopping.patience", "features.0", "types.a", "."),
]
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 3, 0.5, 10**400, "", "a", "step", "sgd", "normal", "category"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "units", "layers"]), inner),
    max_leaves=3,
)


@settings(max_examples=60)
@given(st.dictionaries(st.sampled_from(PATHS), st.lists(VALUES, min_size=1, max_size=2), min_size=1, max_size=2))
def test_any_space_is_refused_or_gives_all_its_trials(local, space):
    accepted = None
    with suppress(InvalidInput):
        accepted = planned(local.dataset, space)
    assert accepted is None or variants(local.dataset, space)


@pytest.mark.parametrize(
    "kinds", [{}, {"choice": []}, {"uniform": [2, 1]}, {"log_uniform": [0, 1]}, {"choice": [1], "uniform": [0, 1]}]
)
def test_a_dimension_is_one_sound_kind(kinds):
    with pytest.raises(ValidationError):
        Dimension.model_validate(kinds)
