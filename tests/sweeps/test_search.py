import math
import subprocess
import sys
from collections import Counter
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fitd.search.pruning import LossTracker
from fitd.search.space import PastTrial, draw
from fitd.search.tpe import Tpe
from fitd.specs.sweep import Dimension


def drawn(count, **kind):
    return [draw({"x": Dimension(**kind)}, 0, number)["x"] for number in range(count)]


@given(st.sampled_from(list(Dimension.model_fields)[1:]), st.integers(1, 10**15), st.integers(1, 10**15))
def test_draws_stay_in_their_range(kind, one, other):
    low, high = sorted([one, other])
    values = drawn(5, **{kind: (low, high)})
    assert all(low <= value <= high and isinstance(value, int) == kind.startswith("int") for value in values)


def test_draws_follow_their_distributions():
    assert stats.kstest(drawn(2000, uniform=(-1, 3)), stats.uniform(-1, 4).cdf).pvalue > 0.01
    assert stats.kstest(drawn(2000, log_uniform=(1e-4, 1)), stats.loguniform(1e-4, 1).cdf).pvalue > 0.01
    for counts in (Counter(drawn(2000, int_uniform=(1, 4))), Counter(drawn(2000, choice=list("abcd")))):
        assert len(counts) == 4
        assert stats.chisquare(list(counts.values())).pvalue > 0.01


@pytest.mark.parametrize("sign", [1, -1])
def test_tpe_closes_in_on_the_best_and_shuns_failures(sign):
    space = {"x": Dimension(log_uniform=(1e-6, 1e2)), "n": Dimension(int_uniform=(1, 3)), "c": Dimension(choice=[1])}

    def outcome(point):
        distance = abs(math.log10(point["x"]) + 3)
        return PastTrial(point, "failed", None) if point["x"] > 0.1 else PastTrial(point, "succeeded", sign * distance)

    tpe, tried = Tpe(space, lambda value: sign * value), [outcome(draw(space, number)) for number in range(10)]
    for number in range(30):
        (point,) = tpe.suggest(tried, number)
        tried.append(PastTrial(point, None, None))
        if number % 5 == 0:  # Another worker, which was not there from the start, suggests the same.
            assert list(Tpe(space, lambda value: sign * value).suggest(tried, 7)) == list(tpe.suggest(tried, 7))
        tried[-1] = outcome(point)
    # At random, the median distance is 2 and 11 of 30 fail.
    assert median(abs(math.log10(one.point["x"]) + 3) for one in tried[20:]) < 1
    assert sum(one.status == "failed" for one in tried[10:]) < 8


def pruned_at(losses, peers):
    tracker = LossTracker(len(losses))
    stops = (
        epoch for epoch, loss in enumerate(losses, 1) if tracker.observe(epoch, loss) and tracker.should_prune(peers)
    )
    return next(stops, None)


def test_only_a_trial_that_lags_and_cannot_catch_up_is_pruned():
    peers = [[floor + 1 / tenth for tenth in range(1, 11)] for floor in (0.1, 0.2, 0.3)]
    assert pruned_at([2.0] * 100, peers) == 20
    assert pruned_at([2.0] * 100, peers[:2]) is None
    assert pruned_at([2.0] * 4, peers) == 2
    assert pruned_at([2.0], peers) is None
    assert pruned_at([0.15 + 10 / epoch for epoch in range(1, 101)], peers) is None
    for epochs in range(1, 60):  # a slow starter that ends best
        assert pruned_at([5 - 4.9 * epoch / epochs for epoch in range(1, epochs + 1)], peers) is None


def test_the_app_does_not_load_optuna():
    check = "import sys, fitd_app.application; sys.exit('optuna' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
