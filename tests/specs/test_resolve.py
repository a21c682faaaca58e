from contextlib import suppress
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from fitd.errors import InvalidInput
from fitd.families.registry import cost_of
from fitd.specs.warnings import WarningCode
from tests.in_process import NO_SPLIT, Local

LINEAR, MLP = {"type": "linear_regression"}, {"type": "mlp", "layers": [{"units": 4}]}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    random, rows = np.random.default_rng(0), 400
    return Local.of(
        tmp_path_factory.mktemp("shop"),
        order_id=[f"A-{random.integers(10**9)}" for _ in range(rows)],
        price=random.normal(size=rows),
        size=random.choice(["S", "M", "L"], rows),
        stars=random.integers(1, 6, rows),
        returned=random.choice(["no", "yes"], rows),
        paid=random.random(rows) < 0.5,
        country=["NO"] * rows,
        day=[f"2024-03-{day:02}" for day in random.integers(1, 29, rows)],
        y=random.normal(size=rows),
    )


@pytest.mark.parametrize(
    ("target", "spec", "task", "kind", "solver"),
    [
        ("y", {}, "regression", "blend", "gradient"),
        ("stars", {}, "classification", "blend", "gradient"),
        ("stars", {"model": LINEAR}, "regression", "linear_regression", "exact"),
        ("stars", {"hyperparameters": {"loss": "huber"}}, "regression", "blend", "gradient"),
        ("paid", {"model": {"type": "logistic_regression"}}, "classification", "logistic_regression", "exact"),
        ("size", {"model": {"type": "logistic_regression"}}, "classification", "softmax_regression", "exact"),
        ("size", {"hyperparameters": {"solver": "exact"}}, "classification", "softmax_regression", "exact"),
        ("y", {"model": LINEAR, "hyperparameters": {"l1": 0.1}}, "regression", "linear_regression", "exact"),
        ("y", {"model": LINEAR, "hyperparameters": {"epochs": 3}}, "regression", "linear_regression", "gradient"),
        (["y", "price"], {}, "regression", "blend", "gradient"),
    ],
)
def test_task_type_and_solver_follow_from_what_was_given(shop, target, spec, task, kind, solver):
    resolved, _ = shop.resolve(target, **spec)
    assert (resolved.task, resolved.model.type, resolved.hyperparameters.solver) == (task, kind, solver)


def test_a_started_recipe_is_finished_with_textbook_values(shop):
    document = shop.resolve(model={"layers": [{"units": 8}]}, hyperparameters={"epochs": 7})[0].document()
    assert document["model"] == {
        "type": "mlp",
        "layers": [{"units": 8, "activation": "relu", "dropout": 0}],
        "output_activation": "identity",
        "bias": True,
        "ensemble": 1,
    }
    assert document["hyperparameters"] == {
        "solver": "gradient",
        "loss": "mse",
        "l1": 0,
        "l2": 0,
        "optimizer": "adam",
        "learning_rate": 0.001,
        "weight_decay": 0,
        "batch_size": 64,
        "epochs": 7,
        "shuffle": True,
        "schedule": {"type": "constant"},
        "precision": "float32",
    }
    assert "clip" not in document["preprocessing"]
    assert document["preprocessing"]["bins"] == 0


def test_an_exact_fit_shows_no_gradient_option_and_uses_all_rows(shop):
    document = shop.resolve(model=LINEAR)[0].document()
    assert document["hyperparameters"] == {"solver": "exact", "loss": "mse", "l1": 0, "l2": 0}
    assert (document["refit"], "engine" in document) == (True, False)
    assert shop.resolve(model=LINEAR, split={"test": 0.2})[0].refit is False


@pytest.mark.parametrize(
    ("options", "split", "expected"),
    [
        ({"epochs": 1}, {}, (0.1, 0.1)),
        ({"epochs": 1}, {"test": 0.2}, (0, 0.2)),
        ({"epochs": 1}, {"validation": 0.3}, (0.3, 0)),
        ({"early_stopping": {}}, {"test": 0.2}, (0.1, 0.2)),
    ],
)
def test_naming_one_share_zeroes_the_other_unless_it_is_needed(shop, options, split, expected):
    resolved, _ = shop.resolve(model=MLP, hyperparameters=options, split=split)
    assert (resolved.split.validation, resolved.split.test) == expected


def test_early_stopping_is_the_default_only_without_a_given_length(shop):
    def stopping(**options):
        return shop.resolve(model=MLP, hyperparameters=options)[0].hyperparameters.early_stopping

    assert stopping().patience == 10
    assert [stopping(epochs=5), stopping(early_stopping=None), stopping(max_steps=9)] == [None] * 3


def test_max_steps_alone_gets_enough_epochs(shop):
    options = {"max_steps": 2000, "batch_size": "full"}
    assert shop.resolve(model=MLP, hyperparameters=options)[0].hyperparameters.epochs == 2000


def test_useless_columns_are_left_out_with_a_warning_unless_named(shop):
    resolved, warnings = shop.resolve(exclude=["day"])
    assert resolved.features == ["price", "size", "stars", "returned", "paid"]
    assert {(one.code, one.column) for one in warnings} == {
        ("identifier_left_out", "order_id"),
        ("constant_left_out", "country"),
    }
    assert shop.resolve(features=["country", "order_id"])[0].features == ["country", "order_id"]


def test_a_counter_is_used_when_there_is_nothing_else(tmp_path):
    line = Local.of(tmp_path, x=np.arange(1, 101), y=np.arange(100) * 1.5)
    assert line.resolve()[0].features == ["x"]


@pytest.mark.parametrize(
    ("target", "spec", "named"),
    [
        ("prize", {}, "did you mean 'price'"),
        ("y", {"features": ["y", "price"]}, "'y' is the target"),
        ("y", {"features": ["price", "price"]}, "twice"),
        ("size", {"model": LINEAR}, "'size' holds categories"),
        ("y", {"model": {"type": "softmax_regression"}}, "not classes"),
        ("country", {}, "only one value"),
        ("day", {}, "datetime"),
        ("y", {"task": "classification", "model": LINEAR}, "linear_regression means regression"),
        ("y", {"hyperparameters": {"momentum": 0.9}}, "momentum: it applies to sgd, not to adam"),
        ("y", {"hyperparameters": {"optimizer": "sgd", "nesterov": True}}, "momentum above 0"),
        ("y", {"model": LINEAR, "hyperparameters": {"solver": "exact", "epochs": 2}}, "epochs: this needs gradient"),
        ("y", {"model": LINEAR | {"layers": [{"units": 2}]}}, "no hidden layers"),
        ("y", {"hyperparameters": {"early_stopping": {}}, "split": NO_SPLIT}, "needs validation rows"),
        ("y", {"hyperparameters": {"class_weight": "balanced"}}, "class_weight"),
        ("y", {"preprocessing": {"target_transform": "log"}}, "values above 0"),
        ("y", {"sample_weight": "price"}, "from 0 up"),
        ("y", {"split": {"validation": 0.5, "test": 0.5}}, "no rows to train on"),
        ("y", {"split": {"column": "size"}}, "train, validation or test"),
        ("y", {"split": {"order_by": "size"}}, "date or a number"),
        ("y", {"engine": "kernel", "device": "cuda"}, "torch"),
        ("y", {"alias": "a", "promote_if": {"metric": "rmse"}}, "split.key"),
        ("y", {"fail_on": ["target_leek"]}, "did you mean 'target_leak'"),
        ("y", {"model": {"layers": [{"units": 900}] * 2}, "hyperparameters": {"trace_steps": 5}}, "1 steps"),
        ("y", {"features": ["price"], "model": LINEAR | {"init": {"layers": [{"weight": [[1, 2]]}]}}}, "of 1 (inputs)"),
        ("size", {"threshold": 0.3}, "two classes"),
        ("returned", {"positive_class": "maybe"}, "'no', 'yes'"),
        ("returned", {"preprocessing": {"scale_target": False}}, "regression"),
    ],
)
def test_a_wrong_spec_is_refused_by_name(shop, target, spec, named):
    with pytest.raises(InvalidInput) as refusal:
        shop.resolve(target, **spec)
    assert named in refusal.value.detail


def test_an_unknown_field_is_refused_with_the_nearest(shop):
    with pytest.raises(ValidationError, match="did you mean 'learning_rate'"):
        shop.resolve(hyperparameters={"learning_rat": 1})


def test_the_memory_estimate_grows_with_the_network(shop):
    def estimate(units):
        return cost_of(shop.resolve(model={"layers": [{"units": units}] * 2})[0], shop.dataset).memory_bytes

    assert estimate(10) < 2**30 < 4 * 10**12 < estimate(10**6)


def some_of(**options):
    return st.fixed_dictionaries({}, optional={name: st.sampled_from(values) for name, values in options.items()})


@settings(max_examples=300)
@given(
    st.sampled_from(["y", "stars", "returned", "paid"]),
    some_of(
        model=[LINEAR, MLP, {"type": "logistic_regression"}, {"ensemble": 3}, {"init": {"type": "normal"}}],
        hyperparameters=[
            *({"optimizer": name} for name in ("sgd", "adamw")),
            *({"schedule": {"type": name}} for name in ("cosine", "plateau", "one_cycle")),
            *({"batch_size": "full"}, {"early_stopping": None}, {"l2": 1}, {"loss": "nll"}, {"max_steps": 5}),
        ],
        split=[NO_SPLIT, {"key": "size"}, {"order_by": "day"}, {"folds": 3}, {"test": 0.3}],
        preprocessing=[{"bins": 4}, {"scale": "none"}],
        threshold=["best_f1"],
    ),
)
def test_a_resolved_spec_resolves_to_itself(shop, target, spec):
    first = None
    with suppress(InvalidInput):
        first = shop.resolve(target, **spec)[0].document()
    if first is not None:
        assert shop.resolve(**first)[0].document() == first


@pytest.mark.parametrize(("device", "warned"), [("auto", True), ("cuda", False)])
def test_bfloat16_draws_a_warning_where_it_may_be_slower(shop, device, warned):
    _, warnings = shop.resolve(hyperparameters={"precision": "bfloat16"}, device=device)
    assert ("bfloat16_on_cpu" in {one.code for one in warnings}) == warned


def test_every_warning_code_is_documented():
    page = (Path(__file__).parents[2] / "docs/jobs.md").read_text()
    assert [code for code in get_args(WarningCode) if f"`{code}`" not in page] == []
