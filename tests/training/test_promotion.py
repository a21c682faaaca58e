from dataclasses import replace

import numpy as np
import pytest

from tests.in_process import Local

A, B, NOISE = np.random.default_rng(0).normal(size=(3, 1000))
COLUMNS = {"customer": [f"c{index // 2}" for index in range(1000)], "week": np.arange(1000) // 10, "a": A, "b": B}
WEEKLY = {"model": {"type": "linear_regression"}, "alias": "live", "promote_if": {"metric": "rmse"}}


@pytest.fixture(scope="module")
def sales(tmp_path_factory):
    return Local.of(tmp_path_factory.mktemp("sales"), **COLUMNS, y=A + B + NOISE / 4)


@pytest.mark.parametrize("split", [{"key": "customer"}, {"order_by": "week"}])
def test_only_a_better_model_moves_the_alias(sales, split):
    weak = sales.train(features=["a"], split=split, **WEEKLY)
    strong = sales.train(features=["a", "b"], split=split, incumbent=weak, **WEEKLY)
    verdicts = [sales.train(features=names, split=split, incumbent=strong, **WEEKLY) for names in (["a"], ["a", "b"])]
    assert (weak.outcome.promotion.moved, weak.outcome.promotion.incumbent) == (True, None)
    assert strong.outcome.promotion.moved
    assert strong.outcome.promotion.incumbent == pytest.approx(weak.metrics.test.rmse)
    assert [one.outcome.promotion.moved for one in verdicts] == [False, False]


@pytest.mark.parametrize("split", [{"key": "customer"}, {"order_by": "week"}])
def test_rows_that_the_aliased_model_saw_do_not_judge(sales, split):
    old = sales.train(features=["a"], split=split | {"test": 0.1}, **WEEKLY)
    new = sales.train(features=["a", "b"], split=split | {"test": 0.4}, incumbent=old, **WEEKLY)
    assert new.outcome.promotion.incumbent == pytest.approx(old.metrics.test.rmse)


def test_a_gain_must_pass_min_delta(sales):
    old = sales.train(features=["a"], split={"key": "customer"}, **WEEKLY)
    rule = WEEKLY | {"promote_if": {"metric": "r2", "min_delta": 0.9}}
    verdict = sales.train(features=["a", "b"], split={"key": "customer"}, incumbent=old, **rule).outcome.promotion
    assert (verdict.candidate > verdict.incumbent, verdict.moved) == (True, False)


def test_a_model_that_cannot_be_compared_keeps_its_alias(sales, tmp_path):
    old = Local.of(tmp_path, gone=A, y=NOISE).train(model={"type": "linear_regression"})
    new = sales.train(features=["a", "b"], split={"key": "customer"}, incumbent=old, **WEEKLY)
    assert not new.outcome.promotion.moved
    assert "'gone'" in new.warnings["not_comparable"]
    assert "incumbent_may_have_seen_rows" in new.warnings


@pytest.mark.parametrize("split", [{"key": "customer"}, {"order_by": "week"}])
def test_refitted_models_are_compared_as_they_were_scored(sales, split):
    old = sales.train(features=["a"], split=split, refit=True, **WEEKLY)
    new = sales.train(features=["a", "b"], split=split, refit=True, incumbent=old, **WEEKLY)
    verdict = new.outcome.promotion
    assert (verdict.candidate, verdict.incumbent) == pytest.approx((new.metrics.test.rmse, old.metrics.test.rmse))
    assert (verdict.moved, new.model.coefficients().rows_used) == (True, 1000)
    assert "incumbent_may_have_seen_rows" not in new.warnings


def test_an_imported_refit_is_judged_on_later_rows_or_else_favoured(sales, tmp_path):
    spec = {"split": {"order_by": "week"}, **WEEKLY}
    earlier = Local.of(tmp_path, week=COLUMNS["week"][:950], a=A[:950], y=(A + B + NOISE / 4)[:950])
    for data, rows, is_favoured in [(earlier, slice(950, None), False), (sales, slice(900, None), True)]:
        old = data.train(features=["a"], **spec)
        old.outcome = replace(old.outcome, scored_model=None)
        new = sales.train(features=["a", "b"], incumbent=old, **spec)
        errors = old.predict(*({"a": a} for a in A[rows].tolist())).predictions - (A + B + NOISE / 4)[rows]
        assert new.outcome.promotion.incumbent == pytest.approx(np.sqrt(np.mean(errors**2)))
        assert ("incumbent_may_have_seen_rows" in new.warnings) == is_favoured
