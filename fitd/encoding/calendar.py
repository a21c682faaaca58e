"""The numbers that a date becomes: a trend, the season, the weekday and the time of day."""

from typing import Literal, get_args

import numpy as np

from fitd.columns import Array

DAY_SECONDS = 86_400
YEAR_DAYS = 365.2425
EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday, and Monday is 0.

Wave = Literal["year_sin", "year_cos", "day_sin", "day_cos", "half_day_sin", "half_day_cos"]
Weekday = Literal["tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]  # against Monday
DatePart = Literal["days"] | Wave | Weekday

WEEKDAYS: dict[str, int] = {name: index + 1 for index, name in enumerate(get_args(Weekday))}
PERIOD_DAYS = {"year": YEAR_DAYS, "day": 1.0, "half_day": 0.5}


def date_part(seconds: Array, part: DatePart) -> Array:
    """NaN stays NaN."""
    days: Array = seconds / DAY_SECONDS
    if part == "days":
        return days
    if part in WEEKDAYS:
        return np.where(np.isnan(days), np.nan, (np.floor(days) + EPOCH_WEEKDAY) % 7 == WEEKDAYS[part])
    period, _, wave = part.rpartition("_")
    angle = days * (2 * np.pi / PERIOD_DAYS[period])
    return np.sin(angle) if wave == "sin" else np.cos(angle)


def useful_parts(seconds: Array) -> list[DatePart]:
    """The parts that these dates can teach: a cycle counts only if they go round it, in more than a few places."""
    known = seconds[~np.isnan(seconds)]
    parts: list[DatePart] = ["days"]
    if not len(known):
        return parts
    days = np.unique(known // DAY_SECONDS)
    span = days[-1] - days[0]
    if span >= 0.9 * YEAR_DAYS and len(np.unique(np.round(days % YEAR_DAYS / 30.4) % 12)) > 2:
        parts += ["year_sin", "year_cos"]
    weekdays = np.unique((days + EPOCH_WEEKDAY) % 7)
    # Monthly or yearly dates fall on weekdays by chance.
    if span >= 14 and np.median(np.diff(days)) < 7:
        parts += [name for name in get_args(Weekday) if WEEKDAYS[name] in weekdays[1:]]
    hours = len(np.unique(known % DAY_SECONDS // 3600))
    if span >= 1 and hours > 2:
        parts += ["day_sin", "day_cos"]
    if span >= 1 and hours > 4:
        parts += ["half_day_sin", "half_day_cos"]
    return parts
