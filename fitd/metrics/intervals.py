"""Split conformal prediction: an interval as wide as the errors on rows that the model never saw."""

import math

import numpy as np

from fitd.columns import Array
from fitd.errors import InvalidInput

_MOST_ERRORS = 5_000


def calibrate(errors: Array) -> Array:
    """What a model keeps of its held-out errors, [rows, targets]: their sizes, sorted."""
    if len(errors) > _MOST_ERRORS:
        errors = np.random.default_rng(0).choice(errors, _MOST_ERRORS, replace=False)
    return np.sort(np.abs(errors), axis=0)


def half_width(calibration: Array, level: float) -> Array:
    """For each target."""
    rows = len(calibration)
    rank = math.ceil(round((rows + 1) * level, 9))
    if not 0 < level < 1:
        raise InvalidInput(f"interval must lie between 0 and 1, like 0.9, not {level}.", loc=["interval"])
    if rank > rows:
        raise InvalidInput(
            f"An interval of {level} needs {math.ceil(round(level / (1 - level), 9)):,} held-out rows and this model "
            f"has {rows:,}; ask for less, or train with a larger split.test.",
            loc=["interval"],
        )
    width: Array = calibration[max(rank, 1) - 1]
    return width
