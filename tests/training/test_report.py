"""What a job says of its model: weighted metrics, the summary, and classes that it never predicts."""

import re

import numpy as np
import pytest
from sklearn import metrics

from fitd.errors import InvalidInput
from fitd.model.evaluation import evaluate
from tests.in_process import NO_SPLIT, Local

RANDOM = np.random.default_rng(0)
X, NOISE, LUCK, WEIGHT = (
    RANDOM.normal(size=2000),
    RANDOM.normal(size=2000),
    RANDOM.random(2000),
    RANDOM.gamma(1, 5, 2000),
)
LINEAR, LOGISTIC = ({"type": name} for name in ("linear_regression", "logistic_regression"))
SHARES = {"validation": 0.2, "test": 0.2}


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_metrics_of_classes_are_weighted_as_scikit_learns_and_not_by_class_weights(tmp_path, class_weight):
    y = (X + NOISE > 1).astype(int)
    local = Local.of(tmp_path, x=X, w=WEIGHT, y=y)
    result = local.train(
        model=LOGISTIC, sample_weight="w", split=NO_SPLIT, hyperparameters={"class_weight": class_weight}
    )
    answer = result.model.predict({"x": X})
    labels, probability = answer.predictions, answer.probabilities[:, 1]
    expected = {
        **{
            name: getattr(metrics, f"{name}_score")(y, labels, sample_weight=WEIGHT)
            for name in ("accuracy", "balanced_accuracy", "precision", "recall", "f1")
        },
        **{
            name: getattr(metrics, f"{name}_score")(y, probability, sample_weight=WEIGHT)
            for name in ("roc_auc", "average_precision")
        },
        "log_loss": metrics.log_loss(y, probability, sample_weight=WEIGHT),
    }
    for scores in (result.metrics.train, evaluate(result.model, local.dataset, local.table)):
        assert scores.model_dump(include=expected.keys()) == pytest.approx(expected)
        assert scores.confusion_matrix == metrics.confusion_matrix(y, labels).tolist()


def test_metrics_of_a_regression_and_its_baseline_are_weighted(tmp_path):
    y = X + NOISE + WEIGHT / 5
    result = Local.of(tmp_path, x=X, w=WEIGHT, y=y).train(model=LINEAR, sample_weight="w", split=NO_SPLIT)
    predicted, scores = result.model.predict({"x": X}).predictions, result.metrics.train
    references = (metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
    assert [scores.rmse, scores.mae, scores.r2] == pytest.approx(
        [one(y, predicted, sample_weight=WEIGHT) for one in references]
    )
    assert result.metrics.baseline.r2 == pytest.approx(0, abs=1e-9)

    unweighted, broken = Local.of(tmp_path, x=X, y=y), Local.of(tmp_path, x=X, w=-WEIGHT, y=y)
    assert evaluate(result.model, unweighted.dataset, unweighted.table).r2 == pytest.approx(
        metrics.r2_score(y, predicted)
    )
    with pytest.raises(InvalidInput, match="'w' weighs the rows"):
        evaluate(result.model, broken.dataset, broken.table)


@pytest.mark.parametrize("rare", ["fraud", "unpaid"])  # the first class, and the last
def test_the_threshold_that_is_named_finds_a_class_that_is_never_predicted(tmp_path, rare):
    local = Local.of(tmp_path, x=X, y=np.where(1 / (1 + np.exp(3 - 0.7 * X)) > LUCK, rare, "paid"))
    result = local.train(model=LOGISTIC, split=SHARES)
    (threshold,) = re.findall(
        rf"never predicts '{rare}'; a threshold of (\S+)", result.warnings["class_never_predicted"]
    )
    assert "class_never_predicted" in result.outcome.info.summary
    again = local.train(model=LOGISTIC, split=SHARES, threshold=float(threshold))
    assert "class_never_predicted" not in again.warnings
    assert {one.label: one.recall for one in again.metrics.test.per_class}[rare] > 0.1


@pytest.mark.parametrize(
    ("split", "words"),
    [
        (SHARES, "Scored on 400 rows held out at random."),
        ({"key": "shop"}, "whose 'shop' it had never seen"),
        ({"order_by": "day"}, "the latest 200 rows by 'day'"),
        (NO_SPLIT, "the 2,000 rows that it learned from"),
    ],
)
def test_the_summary_says_what_was_held_out_and_how_far_off_the_model_is(tmp_path, split, words):
    local = Local.of(tmp_path, x=X, shop=np.arange(2000) % 100, day=np.arange(2000), y=9000 * X + 3000 * NOISE)
    result = local.train(model=LINEAR, features=["x"], split=split, refit=False)
    scores, summary = result.metrics.test or result.metrics.train, result.model.info().summary
    assert words in summary
    assert summary.endswith(
        f"off by {scores.mae:,.0f}; always guessing the average is off by {result.metrics.baseline.mae:,.0f}."
    )
    assert (scores.ci is None) == (split is NO_SPLIT)


def test_a_leak_is_the_gravest_warning_and_an_id_is_routine(tmp_path):
    parts = {"a": X.round(2), "b": NOISE.round(2)}
    local = Local.of(tmp_path, order_id=[f"A{row:05}" for row in range(2000)], **parts, y=parts["a"] + parts["b"])
    result = local.train(model=LINEAR)
    assert [(one.code, one.routine) for one in local.resolve(model=LINEAR)[1]] == [("identifier_left_out", True)]
    assert "'a', 'b'; exclude every one of them" in result.warnings["target_leak"]
    assert result.outcome.info.summary.endswith("(target_leak).")


def test_a_leaking_key_is_to_be_split_by_and_not_excluded(tmp_path):
    who = np.arange(2000) % 200
    local = Local.of(tmp_path, owner=[f"name {one}" for one in who], y=X[who] > 0)
    assert (
        "make it split.key" in local.train(model=LOGISTIC, features=["owner"], split=NO_SPLIT).warnings["target_leak"]
    )
