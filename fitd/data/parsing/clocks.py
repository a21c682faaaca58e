"""Reading many dates and times at once."""

import math
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitd.columns import Array
from fitd.data.parsing.dates import FIRST_MOMENT, LAST_MOMENT, moments
from fitd.data.parsing.strings import Strings, distinct, spread, try_cast

SHORTCUT_ROWS = 100  # Fewer are read one by one.


def iso_moments(text: Strings) -> Array | None:
    """Seconds since 1970, if every cell is a date or time in ISO 8601."""
    if len(text) < SHORTCUT_ROWS or not all(None in moments(cell) for cell in spread(text, 3)):
        return None
    for zone in (None, "UTC"):
        if (found := try_cast(text, pa.timestamp("us", zone))) is not None:
            ticks = found.cast(pa.int64()).cast(pa.float64(), safe=False)
            seconds: Array = ticks.to_numpy(zero_copy_only=False) / 1e6
            return None if ((seconds < FIRST_MOMENT) | (seconds > LAST_MOMENT)).any() else seconds
    return None


def days_and_clocks(text: Strings) -> tuple[Strings, Array] | None:
    """Moments seldom repeat, but their days and their times of day do. Null and NaN for a cell that has not both."""
    if len(text) < SHORTCUT_ROWS or not any(":" in cell and moments(cell) for cell in spread(text, 3)):
        return None
    days, clocks = pc.extract_regex(text, r"^(?P<day>[^:]{7,}\d) (?P<clock>\d\d?:.{2,30})$").flatten()
    codes, levels = distinct(clocks)
    seconds = np.array([*map(_time_of_day, levels.to_pylist()), math.nan])[codes]
    return pc.if_else(np.isnan(seconds), None, days), seconds


@lru_cache(maxsize=100_000)
def _time_of_day(clock: str) -> float:
    return moments(f"1970-01-01 {clock}").get(None, math.nan)
