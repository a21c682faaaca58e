import numpy as np
import pytest

from fitd.errors import JobFailure
from tests.in_process import Local

LINEAR, LOGISTIC = {"type": "linear_regression"}, {"type": "logistic_regression"}
A, B, NOISE = np.random.default_rng(0).normal(size=(3, 600))
LEFT = A + NOISE > 1


@pytest.mark.parametrize(
    ("column", "target"),
    [
        (np.where(LEFT, "closed", "open"), LEFT),
        (np.where(LEFT, 5 + B, -5 + B), LEFT),
        ([value if left else None for value, left in zip(B.tolist(), LEFT, strict=True)], LEFT),
        (np.exp(A + NOISE), A + NOISE),
        (NOISE, A + NOISE),
    ],
    ids=["a category", "a number", "a gap", "a curve of the target", "a part of a total"],
)
def test_a_feature_that_gives_the_target_away_is_named(tmp_path, column, target):
    result = Local.of(tmp_path, a=A, telltale=column, y=target).train(hyperparameters={"epochs": 1})
    assert "'telltale'" in result.warnings["target_leak"]


@pytest.mark.parametrize("target", [A + NOISE / 5, A + NOISE / 3 > 0, np.arange(600) < 3])
def test_a_strong_feature_or_a_rare_class_is_no_leak(tmp_path, target):
    local = Local.of(tmp_path, a=A, shop=[f"s{index % 200}" for index in range(600)], y=target)
    assert "target_leak" not in local.train(hyperparameters={"epochs": 1}).warnings


def test_a_rare_class_stays_in_training_and_its_figures_are_doubted(tmp_path):
    result = Local.of(tmp_path, a=A, y=["rare", *np.where(LEFT, "p", "q")[1:].tolist()]).train(
        hyperparameters={"epochs": 1}
    )
    assert [one.rows for one in result.metrics.train.per_class if one.label == "rare"] == [1]
    assert "'rare'" in result.warnings["few_held_out_rows"]


def test_a_typo_that_dominates_a_line_is_named_by_its_row(tmp_path):
    area = 100 + 20 * A
    price = 3 * area + 10 * NOISE
    area[41] *= 100
    assert Local.of(tmp_path, area=area, y=price).train(model=LINEAR).warnings["dominant_row"].endswith(": 42.")


def test_many_categories_cost_a_bounded_number_of_inputs(tmp_path):
    local = Local.of(tmp_path, town=[f"t{index % 1500}" for index in range(6000)], y=np.tile(A, 10))
    result = local.train(hyperparameters={"epochs": 1})
    assert result.model.encoder.width == 257
    assert "categories_pooled" in result.warnings


@pytest.mark.parametrize("code", ["constant_left_out", "no_better_than_baseline"])
def test_fail_on_turns_a_warning_into_a_failure(tmp_path, code):
    local = Local.of(tmp_path, a=A, k=[1] * 600, y=NOISE)
    with pytest.raises(JobFailure) as failure:
        local.train(
            model=LINEAR | {"init": {"type": "uniform", "low": 3, "high": 4}},
            hyperparameters={"epochs": 1},
            fail_on=[code],
        )
    assert failure.value.code == code
