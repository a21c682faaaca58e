import numpy as np
import pytest
from scipy.special import softmax

from fitd.families.dense.network import Layer, forward
from fitd.metrics.loss import combine


@pytest.mark.parametrize("shape", [(1, 1, 2), (1, 50, 2), (3, 50, 7), (1, 50, 8), (2, 5, 40), (1, 0, 3)])
def test_softmax_agrees_with_scipy_and_leaves_its_input(shape):
    logits = np.random.default_rng(0).normal(800, 5, shape)
    given = logits.copy()
    probabilities = combine(given, "softmax")
    np.testing.assert_allclose(probabilities, softmax(logits, axis=2).mean(axis=0), rtol=1e-12)
    np.testing.assert_array_equal(given, logits)
    assert probabilities.flags.c_contiguous  # orjson writes no other


@pytest.mark.parametrize("repeats", [1, 5000])
def test_relu_passes_on_what_is_not_finite(repeats):
    layer = Layer(np.ones((1, 1), np.float32), np.zeros(1, np.float32), "relu")
    x = np.tile(np.float32([-np.inf, -2, 3, np.inf, np.nan]), repeats)[:, None]
    np.testing.assert_array_equal(forward([layer], x)[:, 0], np.tile([0, 0, 3, np.inf, np.nan], repeats))
