from fractions import Fraction

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet, Ridge

from fitd.errors import JobFailure
from tests.exact.fitting import assert_table_equals, fitted

seeds = st.integers(0, 10**6)


def table(seed, rows=80, inputs=4):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, inputs)) @ rng.normal(size=(inputs, inputs)) + rng.normal(0, 5, inputs)
    return x, x @ rng.normal(size=inputs) + rng.normal(3, 1, rows), rng


@settings(max_examples=40)
@given(seeds, st.integers(1, 6), st.booleans(), st.booleans(), st.booleans(), st.sampled_from([None, 7]))
def test_the_table_equals_statsmodels(seed, inputs, bias, weighted, scale, block):
    x, y, rng = table(seed, inputs=inputs)
    x *= 10.0 ** rng.integers(-2, 3, inputs)
    weight = rng.uniform(0.2, 5, len(y)) if weighted else None
    expected = sm.WLS(y, sm.add_constant(x) if bias else x, weight if weighted else 1).fit(method="qr")
    found = fitted(x, y, weight=weight, bias=bias, scale=scale, block=block)
    assert_table_equals(found, expected, 1e-7)
    assert not found.warnings


def test_each_of_several_targets_is_fitted_as_if_alone():
    x, y, rng = table(0)
    other = 1000 * x[:, 0] + rng.normal(size=len(y))
    found = fitted(x, np.column_stack([y, other]))
    assert [one.target for one in found.table] == ["y0"] * 5 + ["y1"] * 5
    for figure in ("estimate", "std_error"):
        np.testing.assert_allclose(found[figure], np.append(fitted(x, y)[figure], fitted(x, other)[figure]))


def rational_least_squares(x, y):
    design = np.array([[Fraction(value) for value in [1, *row, target]] for row, target in zip(x, y, strict=True)])
    system = design[:, :-1].T @ design
    for at in range(len(system)):
        pivot = system[at] / system[at, at]
        system = system - np.outer(system[:, at], pivot)
        system[at] = pivot
    return system[:, -1].astype(float)


@pytest.mark.parametrize("block", [None, 9])
def test_a_polynomial_of_degree_ten_keeps_every_column_and_six_digits(block):
    rng = np.random.default_rng(0)
    t = rng.uniform(-9, -3, 82)
    x, y = t[:, None] ** np.arange(1, 11), np.tanh(t + 6) + rng.normal(0, 0.01, 82)
    found = fitted(x, y, block=block)
    np.testing.assert_allclose(found["estimate"], rational_least_squares(x.tolist(), y.tolist()), rtol=1e-6)
    assert list(found.warnings) == ["nearly_collinear"]


@settings(max_examples=25)
@given(seeds, st.booleans(), st.sampled_from([None, 7]))
def test_later_collinear_columns_are_dropped_and_named(seed, scale, block):
    x, y, _ = table(seed)
    wider = np.column_stack([x[:, :2], x[:, 0] * 1.8 + 32, np.full(len(x), 0.1), x[:, 2:], x[:, 2] - x[:, 0] / 3])
    found, plain = fitted(wider, y, scale=scale, block=block), fitted(x, y)
    assert np.flatnonzero(np.isnan(found["estimate"])).tolist() == [3, 4, 7]
    np.testing.assert_allclose(found["estimate"][[0, 1, 2, 5, 6]], plain["estimate"], rtol=1e-7)
    assert np.flatnonzero(~np.isnan(found["p_value"])).tolist() == [2, 6]
    np.testing.assert_allclose(found["std_error"][[2, 6]], plain["std_error"][[2, 4]], rtol=1e-7)
    assert "'x2', 'x3', 'x6' as constant or collinear with 'x0', 'x4'" in found.warnings["collinear"]


def test_a_difference_of_large_numbers_is_collinear_despite_their_rounding():
    rng = np.random.default_rng(0)
    start, length = 1.7e9 + rng.uniform(0, 1e4, 200), rng.uniform(0, 10, 200)
    found = fitted(np.column_stack([start, start + length, length]), length + rng.normal(size=200))
    assert np.isnan(found["estimate"]).tolist() == [False, False, False, True]


def test_more_columns_than_rows_interpolates_and_claims_nothing():
    x, y, _ = table(0, rows=12, inputs=30)
    found = fitted(x, y)
    np.testing.assert_allclose(found.answer[:, 0], y)
    assert np.isnan(found["estimate"]).tolist() == [False] * 12 + [True] * 19
    assert np.isnan(found["std_error"]).all()
    assert "l2" in found.warnings["collinear"]


def test_a_perfect_fit_makes_no_p_value_out_of_rounding():
    x, _, _ = table(0)
    found = fitted(x, 2 + 3 * x[:, 0])
    np.testing.assert_allclose(found["estimate"], [2, 3, 0, 0, 0], atol=1e-12)
    assert not found["std_error"].any()
    assert np.isnan(found["p_value"]).all()


@pytest.mark.parametrize("options", [{}, {"l1": 0.1}, {"l2": 0.1}, {"bias": False}, {"bias": False, "l2": 1}], ids=str)
@pytest.mark.parametrize("x", [[[0.0]], [[0.0], [0.0], [0.0]], np.empty((3, 0))], ids=["one row", "zeros", "no input"])
def test_inputs_that_say_nothing_give_the_mean(x, options):
    y = np.arange(len(x)) + 2.0
    np.testing.assert_allclose(fitted(x, y, **options).answer, y.mean() * options.get("bias", True))


@settings(max_examples=30)
@given(seeds, st.sampled_from([(80, 6), (15, 40)]), st.floats(0.01, 3), st.sampled_from([0, 0.3]), st.booleans())
def test_lasso_and_elastic_net_equal_scikit_learns_with_true_zeros(seed, shape, l1, l2, bias):
    rng = np.random.default_rng(seed)
    x, weight = rng.normal(0.5, 1, shape), rng.uniform(0.5, 2, shape[0])
    y = x[:, :3] @ [3, -2, 1] + rng.normal(size=len(x))
    expected = ElasticNet((l1 + l2) / 2, l1_ratio=l1 / (l1 + l2), fit_intercept=bias, tol=1e-13, max_iter=10**6)
    expected.fit(x, y, weight)
    found = fitted(x, y, weight=weight, l1=l1, l2=l2, bias=bias, scale=False)
    np.testing.assert_allclose(found["estimate"][bias:], expected.coef_, atol=1e-6)
    np.testing.assert_array_equal(found["estimate"][bias:] == 0, expected.coef_ == 0)
    np.testing.assert_allclose(found.answer[:, 0], expected.predict(x), atol=1e-6)
    assert np.isnan(found["std_error"]).all()
    assert not found.warnings


def test_lasso_on_repeated_columns_shares_out_one_coefficient():
    x, y, _ = table(1)
    twice, once = fitted(np.hstack([x, x]), y, l1=0.02), fitted(x, y, l1=0.02)
    np.testing.assert_allclose(twice["estimate"][1:].reshape(2, -1).sum(axis=0), once["estimate"][1:], atol=1e-8)
    assert twice.fit.stopped_by == "solved"


@pytest.mark.parametrize("shape", [(80, 6), (15, 40)])
def test_ridge_on_two_targets_equals_scikit_learns(shape):
    x, y, rng = table(0, *shape)
    y = np.column_stack([y, rng.normal(size=len(y))])
    expected = Ridge(alpha=y.size * 0.3 / 2).fit(x, y)
    found = fitted(x, y, l2=0.3, scale=False)["estimate"].reshape(2, -1)
    np.testing.assert_allclose(found, np.column_stack([expected.intercept_, expected.coef_]), atol=1e-9)


def test_unscaled_numbers_too_large_to_square_fail_with_the_way_out():
    x, y, _ = table(0)
    with pytest.raises(JobFailure, match=r"preprocessing\.scale"):
        fitted(x * 1e200, y, scale=False)
