"""Dates and times, which become a trend, the season, the weekday and the time of day."""

from dataclasses import replace
from typing import Any, Literal, Self, get_args

import numpy as np

from fitd.columns import Array, Values, numbers
from fitd.data.parsing.values import as_value
from fitd.encoding.base import FitOptions, TrainingColumn
from fitd.encoding.number import Scalar, fit_scalar
from fitd.encoding.onnx_graph import Graph, OnnxValue
from fitd.errors import quoted
from fitd.specs.dataset import Column, ColumnSchema
from fitd.specs.job import JobSpec, Preprocessing

Wave = Literal["year_sin", "year_cos", "day_sin", "day_cos", "half_day_sin", "half_day_cos"]
Weekday = Literal["tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]  # Monday is the reference.
PartName = Literal["days"] | Wave | Weekday

_DAY_SECONDS = 86_400
_YEAR_DAYS = 365.2425
_EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday, and Monday is 0.
_WEEKDAYS: dict[str, int] = {name: index + 1 for index, name in enumerate(get_args(Weekday))}
_PERIOD_DAYS = {"year": _YEAR_DAYS, "day": 1.0, "half_day": 0.5}
_CYCLES = Preprocessing(scale="none")  # A cycle already lies within ±1, and needs no bins or flag.


class DatePart(Scalar):
    """One of the numbers that a date becomes. The first is always `days`, since 1970."""

    fixed_width = False
    derived = True

    kind: Literal["date"] = "date"
    part: PartName

    @classmethod
    def takes(cls, schema: ColumnSchema, spec: JobSpec) -> bool:
        return schema.type == "datetime"

    @classmethod
    def estimate_width(cls, column: Column, preprocessing: Preprocessing) -> int:
        return super().estimate_width(column, preprocessing) + len(get_args(Wave)) + len(_WEEKDAYS)

    @classmethod
    def fit(cls, column: TrainingColumn, options: FitOptions) -> list[Self]:
        seconds, trend = numbers(column.values()), options.preprocessing
        if trend.scale == "pixel":
            trend = trend.changed(scale="standard")
        parts: dict[PartName, Preprocessing] = {"days": trend, **dict.fromkeys(_useful_cycles(seconds), _CYCLES)}
        fields = {
            part: fit_scalar(_part(seconds, part), replace(options, preprocessing=own), fill_with_mean=part != "days")
            for part, own in parts.items()
        }
        return [cls(name=column.name, part=part, **own) for part, own in fields.items()]

    @property
    def input_name(self) -> str:
        return f"{self.name}:{self.part}"

    @property
    def usual_range(self) -> tuple[float, float]:
        return super().usual_range if self.part == "days" else (-np.inf, np.inf)

    @property
    def nonlinearity(self) -> str:
        return f"derives its inputs from the date {quoted(self.name)}"

    def example(self, schema: ColumnSchema) -> Any:
        return as_value(schema, round(self.fill) * _DAY_SECONDS)

    def check(self, schema: ColumnSchema) -> bool:
        return schema.type == "datetime" and super().check(schema)

    def scalars(self, values: Values) -> Array:
        return _part(numbers(values), self.part)

    def scalars_onnx(self, graph: Graph, schema: ColumnSchema) -> OnnxValue:
        days, part = super().scalars_onnx(graph, schema) / float(_DAY_SECONDS), self.part
        if part == "days":
            return days
        if part in _WEEKDAYS:
            since_monday = days.apply("Floor") + float(_EPOCH_WEEKDAY)
            weekday = since_monday - (since_monday / 7.0).apply("Floor") * 7.0
            return days.apply("IsNaN").choose(days, weekday.apply("Equal", float(_WEEKDAYS[part])).cast(np.float64))
        period, _, wave = part.rpartition("_")
        angle = days * (2 * np.pi / _PERIOD_DAYS[period])
        # ONNX Runtime had a float64 sine years before it had the cosine.
        return (angle if wave == "sin" else angle + np.pi / 2).apply("Sin")


def _part(seconds: Array, part: PartName) -> Array:
    """NaN stays NaN."""
    days: Array = seconds / _DAY_SECONDS
    if part == "days":
        return days
    if part in _WEEKDAYS:
        return np.where(np.isnan(days), np.nan, (np.floor(days) + _EPOCH_WEEKDAY) % 7 == _WEEKDAYS[part])
    period, _, wave = part.rpartition("_")
    angle = days * (2 * np.pi / _PERIOD_DAYS[period])
    return np.sin(angle) if wave == "sin" else np.cos(angle)


def _useful_cycles(seconds: Array) -> list[PartName]:
    """A cycle can be learned only if the dates go round it, in more than a few places."""
    known = seconds[~np.isnan(seconds)]
    parts: list[PartName] = []
    if not len(known):
        return parts
    days = np.unique(known // _DAY_SECONDS)
    span = days[-1] - days[0]
    if span >= 0.9 * _YEAR_DAYS and len(np.unique(np.round(days % _YEAR_DAYS / 30.4) % 12)) > 2:
        parts += ["year_sin", "year_cos"]
    weekdays = np.unique((days + _EPOCH_WEEKDAY) % 7)
    # Monthly or yearly dates fall on weekdays by chance.
    if span >= 14 and np.median(np.diff(days)) < 7:
        parts += [name for name in get_args(Weekday) if _WEEKDAYS[name] in weekdays[1:]]
    hours = len(np.unique(known % _DAY_SECONDS // 3600))
    if span >= 1 and hours > 2:
        parts += ["day_sin", "day_cos"]
    if span >= 1 and hours > 4:
        parts += ["half_day_sin", "half_day_cos"]
    return parts
