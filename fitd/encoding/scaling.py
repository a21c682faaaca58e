"""Centring, scaling and clipping, which numbers, arrays and regression targets share."""

import math

import numpy as np

from fitd.columns import Array
from fitd.encoding.onnx_graph import OnnxValue

_NORMAL_QUARTILE_RANGE = 1.349  # so that `robust` and `standard` agree on normal data
_SQUARABLE = 1e150  # The square of a larger float64 overflows.


def centre_and_scale(values: Array, method: str, intercept: bool) -> tuple[Array, Array]:
    """For each column of `values`, which has no missing values. Every scale is positive."""
    zeros = np.zeros(values.shape[1:])
    if method in ("none", "pixel"):
        return zeros, zeros + (255 if method == "pixel" else 1)
    values = values.astype(np.float64, copy=False)
    if not intercept:
        spread = np.sqrt(np.mean(np.square(values), axis=0))
        return zeros, np.where(spread > 0, spread, 1)
    # Rounding leaves a constant column a tiny deviation, which must not become its scale.
    varies = values.min(axis=0) < values.max(axis=0)
    centre, spread = np.where(varies, values.mean(axis=0), values[0]), values.std(axis=0)
    if method == "robust":
        lower, centre, upper = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
        spread = np.where(upper > lower, (upper - lower) / _NORMAL_QUARTILE_RANGE, spread)
    return centre, np.where(varies & (spread > 0), spread, 1)


def soft_clip(scaled: Array, clip: float | None) -> Array:
    if clip is None:
        return scaled
    clipped: Array = scaled * clip / np.hypot(scaled, clip)
    return clipped


def soft_clip_onnx(scaled: OnnxValue, clip: float | None) -> OnnxValue:
    if clip is None:
        return scaled
    bounded = scaled.apply("Clip", -_SQUARABLE, _SQUARABLE)
    return bounded * clip / (bounded * bounded + clip * clip).apply("Sqrt")


def usual_range(low: float, high: float) -> tuple[float, float]:
    """The training range, widened by itself on both sides. A value outside it gets a warning."""
    return low - (high - low), high + (high - low)


def sample_range(typical: list[float], low: float, high: float, random: np.random.Generator, reach: Array) -> Array:
    """[rows, inputs]: each row goes its `reach` of the way from the typical values to random ones in the range."""
    share = random.random((len(reach), len(typical)))
    sampled: Array = typical + reach * (low * (1 - share) + high * share - typical)
    return sampled


def all_finite(*figures: float) -> bool:
    return all(map(math.isfinite, figures))


def all_positive(*figures: float) -> bool:
    return all(0 < figure < math.inf for figure in figures)
