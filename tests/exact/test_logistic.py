import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression

from fitd.encoding.base import Input
from fitd.families.dense.network import Layer
from fitd_workers.trainers.exact.glm import MANY_ROWS
from fitd_workers.trainers.exact.likelihood import Likelihood
from fitd_workers.trainers.linear import coefficient_table
from tests.exact.fitting import assert_table_equals, classes_from, fitted

seeds = st.integers(0, 10**6)


def table(seed, classes=2, rows=300, inputs=3):
    rng = np.random.default_rng(seed)
    x = rng.normal(0.5, 1, (rows, inputs))
    return x, classes_from(x, classes, rng), rng


def newton(model):
    return model.fit(disp=False, tol=1e-9)


@settings(max_examples=25)
@given(seeds, st.integers(1, 5), st.booleans(), st.booleans(), st.sampled_from([0, 300]), st.sampled_from([None, 70]))
def test_logistic_regression_equals_statsmodels(seed, inputs, bias, scale, offset, block):
    x, y, _ = table(seed, inputs=inputs)
    x += offset
    found = fitted(x, y, "sigmoid", bias=bias, scale=scale, block=block)
    assert_table_equals(found, newton(sm.Logit(y, sm.add_constant(x) if bias else x)), 1e-5)
    assert (found.warnings, found.fit.stopped_by) == ({}, "solved")


@settings(max_examples=15)
@given(seeds, st.integers(2, 5), st.integers(0, 4), st.booleans())
def test_softmax_regression_equals_statsmodels_against_any_reference(seed, classes, reference, scale):
    x, y, _ = table(seed, classes)
    reference %= classes
    found = fitted(x + 100, y, "softmax", reference=reference, scale=scale)
    assert_table_equals(found, newton(sm.MNLogit(np.where(y == reference, -1, y), sm.add_constant(x + 100))), 1e-5)
    assert [one.class_ for one in found.table[::4]] == [label for label in range(classes) if label != reference]


def test_nearly_separable_classes_get_their_exact_fit_in_few_passes(monkeypatch):
    rng, passes, sums = np.random.default_rng(0), [], Likelihood._sums
    x = rng.normal(size=(MANY_ROWS, 2))
    y = x @ [1, -1] + 0.005 * rng.logistic(size=len(x)) > 0
    monkeypatch.setattr(
        Likelihood,
        "_sums",
        lambda one, *rest: passes.append(len(next(one.problem.passes.blocks()))) or sums(one, *rest),
    )
    found, near = fitted(x, y, "sigmoid"), np.abs(x @ [1, -1]) < 0.5  # The others' odds are beyond e^100.
    assert_table_equals(found, newton(sm.Logit(y[near], sm.add_constant(x[near]))), 1e-4)
    assert not found.warnings
    assert passes.count(MANY_ROWS) < 12


def test_many_rows_start_from_a_sample_and_end_at_the_same_place():
    x, y, _ = table(0, rows=MANY_ROWS, inputs=2)
    assert_table_equals(fitted(x, y, "sigmoid", block=70_001), newton(sm.Logit(y, sm.add_constant(x))), 1e-4)


@pytest.mark.parametrize("head", ["sigmoid", "softmax"])
def test_weights_repeat_rows_and_give_sandwich_errors(head):
    x, y, rng = table(0)
    weight, design = rng.integers(1, 6, len(y)), sm.add_constant(x)
    found = fitted(x, y, head, weight=weight)
    repeated = newton(sm.Logit(y.repeat(weight), design.repeat(weight, axis=0)))
    np.testing.assert_allclose(found["estimate"], repeated.params)
    scores = design * (weight * (y - repeated.predict(design)))[:, None] @ repeated.cov_params()
    np.testing.assert_allclose(found["std_error"], np.linalg.norm(scores, axis=0), rtol=1e-5)


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(("l1", "l2"), [(0, 0.05), (0.03, 0), (0.03, 0.02)])
@pytest.mark.parametrize(("head", "classes"), [("sigmoid", 2), ("softmax", 3)])
def test_penalised_fits_equal_scikit_learns(head, classes, l1, l2, bias):
    x, y, _ = table(1, classes, inputs=6)
    expected = LogisticRegression(
        C=1 / (len(y) * (l1 + l2)), l1_ratio=l1 / (l1 + l2), solver="saga", tol=1e-10, max_iter=10**4, random_state=0,
        fit_intercept=bias,
    ).fit(x, y)  # fmt: skip
    found = fitted(x, y, head, l1=l1, l2=l2, bias=bias, scale=False)
    np.testing.assert_allclose(found.fit.network[0].weight, expected.coef_, atol=1e-6)
    np.testing.assert_array_equal(found.fit.network[0].weight == 0, expected.coef_ == 0)
    np.testing.assert_allclose(found.answer[:, -1], expected.predict_proba(x)[:, -1], atol=1e-6)
    assert np.isnan(found["p_value"]).all()
    assert not found.warnings


def test_a_collinear_column_is_dropped():
    x, y, _ = table(0)
    found, plain = fitted(np.column_stack([x, 2 * x[:, 0]]), y, "sigmoid"), fitted(x, y, "sigmoid")
    np.testing.assert_allclose(found["estimate"], [*plain["estimate"], np.nan])
    np.testing.assert_allclose(found["p_value"], np.append(plain["p_value"] * [1, np.nan, 1, 1], np.nan), rtol=1e-5)
    assert "'x3'" in found.warnings["collinear"]


@settings(max_examples=20)
@given(seeds, st.sampled_from([("sigmoid", 2), ("softmax", 3)]), st.sampled_from([30, 400]))
def test_complete_separation_gives_a_finite_model_and_no_p_value(seed, kind, rows):
    head, classes = kind
    x, _, _ = table(seed, rows=rows)
    y = x[:, 1].argsort().argsort() * classes // rows
    found = fitted(x, y, head)
    assert np.isfinite(found["estimate"]).all()
    assert np.isnan(found["p_value"]).all()
    assert "perfectly separated by 'x1'" in found.warnings["separation"]
    np.testing.assert_array_equal(found.answer[:, 0] > 0.5 if head == "sigmoid" else found.answer.argmax(axis=1), y)


@settings(max_examples=20)
@given(seeds, st.integers(1, 20), st.booleans())
def test_a_rare_level_that_separates_leaves_the_others_their_inference(seed, members, scale):
    x, y, _ = table(seed)
    rare = np.isin(np.arange(len(y)), np.flatnonzero(y == 0)[:members])
    found = fitted(np.column_stack([x, rare]), y, "sigmoid", scale=scale)
    others = newton(sm.Logit(y[~rare], sm.add_constant(x[~rare])))
    np.testing.assert_allclose(found["estimate"][:4], others.params, atol=1e-6)
    np.testing.assert_allclose(found["std_error"], [*others.bse, np.nan], rtol=1e-4)
    assert -10 < found["estimate"][4] < 0
    assert "by 'x3', so" in found.warnings["separation"]


def test_one_class_that_separates_leaves_the_others_their_inference():
    x, y, _ = table(0)
    y[x[:, 2] > 1.5] = 2
    found, rest = fitted(x, y, "softmax"), y < 2
    others = newton(sm.Logit(y[rest], sm.add_constant(x[rest])))
    np.testing.assert_allclose(found["std_error"], [*others.bse, *[np.nan] * 4], rtol=1e-4)
    assert "by 'x2', so" in found.warnings["separation"]


def test_a_far_row_predicted_with_certainty_is_not_separation():
    x, y, _ = table(0)
    slope = fitted(x, y, "sigmoid")["estimate"][1]
    x[5, 0], y[5] = 1e5 * np.sign(slope), 1
    found = fitted(x, y, "sigmoid")
    np.testing.assert_allclose(
        found["std_error"], fitted(np.delete(x, 5, 0), np.delete(y, 5), "sigmoid")["std_error"], 1e-4
    )
    assert not found.warnings


@pytest.mark.parametrize("penalty", [{}, {"l1": 0.01}, {"l2": 0.01}], ids=str)
@pytest.mark.parametrize("absent", [0, 1])
def test_a_class_without_rows_gets_a_small_probability(absent, penalty):
    x, y, _ = table(0)
    found = fitted(x, np.where(y, 2, 1 - absent), "softmax", **penalty)
    assert found.answer[:, absent].max() < 1e-3
    assert found.answer[:, 2].mean() == pytest.approx(y.mean())
    assert penalty or "no training rows" in found.warnings["separation"]
    assert found.fit.stopped_by == "solved"


@pytest.mark.parametrize("penalty", [{}, {"l1": 0.1}, {"l2": 0.1}], ids=str)
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("inputs", [0, 1])
def test_inputs_that_say_nothing_give_the_share(inputs, bias, penalty):
    found = fitted(np.zeros((4, inputs)), [0, 1, 1, 1], "sigmoid", bias=bias, **penalty)
    np.testing.assert_allclose(found.answer, 0.75 if bias else 0.5)


def test_an_ensembles_table_is_its_mean_in_own_units():
    networks = [[Layer(np.float32([[1], [slope]]), np.float32([0, 1]), "identity")] for slope in (3, 7)]
    outputs = [Input("y", "y", "a"), Input("y", "y", "b")]
    rows = coefficient_table(networks, "softmax", [Input("x", "x", None, 10, 2)], outputs, bias=True, reference=0)
    found = [(one.name, one.class_, one.estimate, one.p_value) for one in rows]
    assert found == [("intercept", "b", -19, None), ("x", "b", 2, None)]


@pytest.mark.parametrize("gap", [1e-3, 1e-4, 1e-5, 1e-6, 1e-7])
@pytest.mark.parametrize("tied", [False, True])
def test_separation_by_a_hair_or_with_ties_on_the_boundary_is_found(gap, tied):
    x = np.r_[np.linspace(-1, -gap, 40), np.linspace(gap, 2, 60), [0] * 4 * tied]
    found = fitted(x[:, None], np.r_[[0] * 40, [1] * 60, [0, 1] * 2 * tied], "sigmoid")
    assert list(found.warnings) == ["separation"]
    assert np.isnan(found["p_value"][1])
    np.testing.assert_array_equal(found.answer[:100, 0] > 0.5, x[:100] > 0)


def separable(x, y):
    """Whether some direction lowers no row's margin over any other class, and raises one."""
    classes = np.eye(y.max() + 1)
    margins = np.array(
        [np.kron(classes[own] - other, [1, *row]) for row, own in zip(x, y, strict=True) for other in classes]
    )
    return -linprog(-margins.sum(axis=0), A_ub=-margins, b_ub=np.zeros(len(margins)), bounds=(-1, 1)).fun > 1e-6


@settings(max_examples=150)
@given(seeds, st.integers(2, 4), st.integers(6, 40), st.booleans())
def test_separation_is_reported_exactly_when_a_linear_program_finds_it(seed, classes, rows, scale):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=rows), rng.integers(4, size=rows), rng.random((rows, 2)) < 0.3])
    y = classes_from(x * 2, classes, rng)
    found = fitted(x, y, "sigmoid" if classes == 2 else "softmax", scale=scale)
    assert found.fit.stopped_by == "solved"
    assert ("separation" in found.warnings) == separable(x, y)
    assert "no training rows" not in found.warnings.get("separation", "")
