"""The intervals are held to how often they cover the truth, and to independent references."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import bootstrap
from sklearn.metrics import roc_auc_score
from statsmodels.stats.proportion import proportion_confint

from fitd.metrics import confidence
from fitd.metrics.scores import class_scores, regression_scores


def regression(random, rows, copies=1):
    signal, noise = np.repeat(random.normal(size=(2, rows, 1)), copies, axis=1)
    return 2 * signal + noise, 2 * signal


def classes(random, rows, copies=1):
    probability = expit(2 * random.normal(size=rows) - 1)
    actual, probability = np.repeat(random.random(rows) < probability, copies), np.repeat(probability, copies)
    return actual.astype(int), (probability > 0.5).astype(int), np.column_stack([1 - probability, probability])


KINDS = {
    "regression": (regression, lambda *given: regression_scores(*given, ["y"]), confidence.for_regression),
    "classes": (
        classes,
        lambda *given: class_scores(*given, [0, 1], 1),
        lambda *given: confidence.for_classes(*given[:3], 1, *given[3:]),
    ),
}


@pytest.mark.parametrize("how", ["plain", "weighted", "grouped"])
@pytest.mark.parametrize("kind", KINDS)
def test_they_cover_the_truth_95_times_in_100(kind, how):
    (draw, score, intervals), random, rows = KINDS[kind], np.random.default_rng(0), 150
    truth, copies, covered = score(*draw(random, 300_000)), 5 if how == "grouped" else 1, []
    for _ in range(500):
        weight = random.uniform(0.1, 2, rows) if how == "weighted" else None
        found = intervals(*draw(random, rows, copies), weight, np.arange(rows).repeat(copies) if copies > 1 else None)
        covered.append([low <= getattr(truth, name) <= high for name, (low, high) in found.items()])
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 3, abs=0.03)


def test_they_agree_with_wilson_and_the_bootstrap():
    actual, predicted, probabilities = classes(np.random.default_rng(1), 1500)
    found = confidence.for_classes(actual, predicted, probabilities, 1, None, None)
    wilson = proportion_confint((actual == predicted).sum(), 1500, method="wilson")
    resampled = bootstrap(
        (actual, probabilities[:, 1]), roc_auc_score, paired=True, n_resamples=300, method="percentile", rng=0
    )
    assert found["accuracy"] == pytest.approx(wilson, abs=1e-4)
    assert found["roc_auc"] == pytest.approx(resampled.confidence_interval, abs=4e-3)


def test_a_perfect_score_on_few_rows_is_not_certain():
    actual = np.arange(20) % 2
    found = confidence.for_classes(actual, actual, np.eye(2)[actual] * 0.98 + 0.01, 1, None, None)
    assert 0.6 < found["roc_auc"][0] < found["accuracy"][0] < 0.9
    assert found["accuracy"][1] == pytest.approx(1)


def test_one_group_gives_none():
    assert confidence.for_regression(*regression(np.random.default_rng(0), 50), None, np.zeros(50)) == {}
