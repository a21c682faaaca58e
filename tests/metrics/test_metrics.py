import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import huber
from sklearn import metrics as reference

from fitd.metrics import curves
from fitd.metrics.confusion import matrix_of, with_matrix
from fitd.metrics.loss import mean_loss
from fitd.metrics.scores import best_f1_threshold, class_scores, regression_scores
from fitd.specs.hyperparameters import Hyperparameters

seeds = st.integers(0, 10**6)


def guesses(seed, rows, count):
    """Every class is present, and the probabilities have many ties."""
    rng = np.random.default_rng(seed)
    actual = np.r_[np.arange(count), rng.integers(count, size=rows)].astype(np.int32)
    votes = rng.integers(1, 5, size=(len(actual), count)) + 2 * np.eye(count)[actual]
    probabilities = votes / votes.sum(axis=1, keepdims=True)
    return actual, probabilities.argmax(axis=1), probabilities


@settings(max_examples=20)
@given(seeds, st.integers(0, 60), st.integers(3, 6))
def test_scores_of_many_classes_equal_scikit_learns(seed, rows, count):
    actual, predicted, probabilities = guesses(seed, rows, count)
    scores = class_scores(actual, predicted, probabilities, list(range(count)), None)
    macro = reference.precision_recall_fscore_support(actual, predicted, average="macro", zero_division=0)
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx(macro[:3])
    assert scores.accuracy == pytest.approx(reference.accuracy_score(actual, predicted))
    assert scores.balanced_accuracy == pytest.approx(reference.balanced_accuracy_score(actual, predicted))
    assert scores.roc_auc == pytest.approx(reference.roc_auc_score(actual, probabilities, multi_class="ovr"))
    assert scores.average_precision == pytest.approx(reference.average_precision_score(actual, probabilities))
    assert scores.log_loss == pytest.approx(reference.log_loss(actual, probabilities))
    assert scores.confusion_matrix == reference.confusion_matrix(actual, predicted).tolist()
    assert "positive_class" not in scores.model_dump()


@pytest.mark.parametrize("count", [100, 101])
def test_the_matrix_and_areas_of_a_hundred_classes_equal_scikit_learns(count):
    actual, predicted, probabilities = guesses(0, 300, count)
    scores = class_scores(actual, predicted, probabilities, list(range(count)), None)
    matrix = reference.confusion_matrix(actual, predicted).tolist()
    assert (scores.confusion_matrix is None) == (count > 100)
    assert matrix_of(scores).tolist() == matrix
    assert orjson.loads(orjson.dumps(with_matrix(scores.model_dump())))["confusion_matrix"] == matrix
    assert scores.roc_auc == pytest.approx(reference.roc_auc_score(actual, probabilities, multi_class="ovr"))


@settings(max_examples=20)
@given(seeds, st.integers(20, 60), st.integers(0, 1))
def test_scores_of_two_classes_speak_of_the_positive_one(seed, rows, positive):
    actual, predicted, probabilities = guesses(seed, rows, 2)
    scores = class_scores(actual, predicted, probabilities, ["no", "yes"], positive)
    truth, score = actual == positive, probabilities[:, positive]
    expected = reference.precision_recall_fscore_support(truth, predicted == positive, average="binary")
    assert (scores.precision, scores.recall, scores.f1) == pytest.approx(expected[:3])
    assert scores.roc_auc == pytest.approx(reference.roc_auc_score(truth, score))
    assert scores.average_precision == pytest.approx(reference.average_precision_score(truth, score))
    assert scores.positive_class == ["no", "yes"][positive]
    (curve,) = curves.roc(actual, probabilities, ["no", "yes"], positive)
    assert np.trapezoid(curve.y, curve.x) == pytest.approx(scores.roc_auc)
    best = max(reference.f1_score(truth, score >= threshold) for threshold in np.unique(score))
    assert reference.f1_score(truth, score >= best_f1_threshold(truth, score)) == pytest.approx(best)


def test_undefined_figures_are_none():
    zeros = np.zeros(3, dtype=np.int32)
    scores = class_scores(zeros, zeros, np.tile([1.0, 0.0], (3, 1)), [False, True], 1)
    assert (scores.precision, scores.recall, scores.f1, scores.roc_auc, scores.average_precision) == (None,) * 5
    assert (scores.accuracy, scores.log_loss) == (1, 0)
    assert class_scores(zeros[:0], zeros[:0], np.empty((0, 3)), [1, 2, 3], None).accuracy is None
    assert regression_scores(np.full((3, 1), 0.1), np.ones((3, 1)), ["y"]).r2 is None
    assert regression_scores(np.ones((1, 1)), np.full((1, 1), np.inf), ["y"]).rmse is None
    assert regression_scores(np.empty((0, 1)), np.empty((0, 1)), ["y"]).mae is None


@pytest.mark.parametrize("unit", [1, 1e200, 1e-200])
def test_regression_scores_equal_scikit_learns_in_any_unit(unit):
    actual, noise = np.random.default_rng(0).normal(size=(2, 50, 2))
    scores = regression_scores(actual * unit, (actual + noise) * unit, ["a", "b"])
    assert scores.rmse / unit == pytest.approx(reference.root_mean_squared_error(actual, actual + noise))
    assert scores.mae / unit == pytest.approx(reference.mean_absolute_error(actual, actual + noise))
    assert scores.r2 == pytest.approx(reference.r2_score(actual, actual + noise))
    assert scores.targets["b"].r2 == pytest.approx(reference.r2_score(actual[:, 1], (actual + noise)[:, 1]))


def test_mean_loss_weighs_rows_and_averages_outputs():
    rng = np.random.default_rng(0)
    weight = rng.dirichlet(np.ones(33)) * 33
    y, answer = rng.normal(size=(2, 33, 2))
    for loss, each in {"mse": (y - answer) ** 2, "mae": abs(y - answer), "huber": huber(1, y - answer)}.items():
        assert mean_loss(Hyperparameters(loss=loss), "values", answer, y, weight) == pytest.approx(
            np.average(each.mean(1), weights=weight)
        )
    actual, _, probabilities = guesses(0, 30, 3)
    expected = reference.log_loss(actual, probabilities, sample_weight=weight)
    assert mean_loss(Hyperparameters(loss="cross_entropy"), "softmax", probabilities, actual, weight) == pytest.approx(
        expected
    )
    squared = reference.mean_squared_error(np.eye(3)[actual], probabilities)
    assert mean_loss(Hyperparameters(loss="mse"), "softmax", probabilities, actual, None) == pytest.approx(squared)
    first = (actual == 0)[:, None].astype(float)
    expected = reference.log_loss(first, probabilities[:, 0])
    assert mean_loss(Hyperparameters(loss="nll"), "sigmoid", probabilities[:, :1], first, None) == pytest.approx(
        expected
    )


def test_curves_stay_small_and_keep_what_matters():
    rng = np.random.default_rng(0)
    actual = rng.normal(size=(50_000, 1))
    predicted = actual.copy()
    predicted[123] = 99
    (pairs,) = curves.predicted_vs_actual(actual, predicted, ["y"])
    assert len(pairs.x) <= curves.MOST_POINTS
    assert 99 in pairs.y
    score = rng.random(50_000)
    truth = (rng.random(50_000) < score).astype(np.int32)
    (curve,) = curves.roc(truth, np.column_stack([1 - score, score]), [0, 1], 1)
    assert len(curve.x) <= curves.MOST_POINTS
    assert np.trapezoid(curve.y, curve.x) == pytest.approx(reference.roc_auc_score(truth, score), abs=1e-4)
