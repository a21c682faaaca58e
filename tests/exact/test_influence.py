import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.exact.fitting import fitted


def houses(seed, rows):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.uniform(40, 200, rows), rng.integers(1, 6, rows), rng.uniform(20, 60, rows)])
    return x, x @ [3, 10, 0] + rng.normal(50, 20, rows), rng


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([(12, 1), (60, 1), (60, 2), (900, 3)]), st.integers(0, 3))
def test_typos_of_a_hundredfold_are_found_in_any_column(seed, size, column):
    rows, typos = size
    x, y, rng = houses(seed, rows)
    wrong = sorted(rng.choice(rows, typos, replace=False).tolist())
    (y if column == 3 else x[:, column])[wrong] *= 100
    assert fitted(x, y, block=50).fit.dominant_rows == wrong


@pytest.mark.parametrize("options", [{}, {"l2": 0.1}, {"head": "sigmoid"}], ids=str)
@pytest.mark.parametrize("value", [15_000, 999_999_999])
def test_a_far_value_is_found_in_every_kind_of_fit(value, options):
    x, y, _ = houses(0, 500)
    x[321, 0] = value
    assert fitted(x, y > 450, **options).fit.dominant_rows == [321]


def test_one_typo_on_a_perfect_line_is_found():
    y = 2.0 * np.arange(1, 21)
    y[7] *= 100
    assert fitted(np.arange(1, 21)[:, None], y).fit.dominant_rows == [7]


def test_long_tails_rare_levels_and_few_rows_raise_no_alarm():
    alarms = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        rows = [10, 30, 300, 2000][seed % 4]
        x = np.column_stack([rng.lognormal(0, 1, (rows, 2)), rng.normal(size=rows), np.arange(rows) == 3])
        alarms += bool(fitted(x, (1 + x[:, 0]) * rng.lognormal(0, 0.5, rows)).fit.dominant_rows)
    assert alarms <= 4
