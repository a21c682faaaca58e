"""Watching a model in use: drift, an alias's log of requests, their outcomes, and how well it did."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from fitd.specs.base import Name, Notice, Request, Schema
from fitd.specs.metrics import Scores

Measure = Literal["value", "category", "length", "common_words", "mean", "deviation"]
PeriodLength = Literal["hour", "day", "week", "month"]


class ColumnDrift(Schema):
    name: str
    """The feature, or the target."""
    measure: Measure
    """What was compared. A text has a `length` and `common_words`, and a picture or array a `mean` and `deviation`."""
    distance: float | None
    """The size of the clearest change in a share of the rows: Cohen's h, from 0 to 3.14. Null without rows."""
    drifted: bool
    """The change is both large enough to matter and larger than chance would make it in this many rows."""
    change: str | None
    """That change in words."""


class Drift(Schema):
    model: str
    """The model's id."""
    rows: int
    """How many rows were compared. Under 20, nothing counts as drifted."""
    since: datetime | None = None
    """From when live traffic was counted; null for a dataset."""
    drifted: bool
    """Whether any feature has, or the prediction."""
    features: list[ColumnDrift]
    """Those that drifted first, then by distance."""
    prediction: ColumnDrift
    """The answers, against those for held-out rows. Of several targets, the one that moved most."""


class LogSettings(Request):
    key: str = Field(min_length=1, max_length=1000)
    """The column by which outcomes will name a request's row. It need not be a feature."""
    days: float = Field(default=30, gt=0, le=3650)
    """How long requests and outcomes are kept. An outcome that comes later finds nothing to join."""
    max_mb: int = Field(default=2048, ge=1, le=10_000_000)
    """Beyond this many MiB, the oldest requests are erased early."""


class RequestLog(Schema):
    alias: str
    """Requests that name this alias are kept."""
    key: str
    """The column that joins outcomes to requests."""
    days: float
    """How long both are kept."""
    max_mb: int
    """The most MiB that are kept."""
    rows: int
    """The predicted rows that it holds."""
    rows_without_key: int
    """Those of them that no outcome can join."""
    rows_dropped: int
    """Rows that were answered and are not held: erased early for `max_mb`, or lost while the database was away."""
    outcomes: int
    """The outcomes that it holds."""
    bytes: int
    """Its size."""
    created_at: datetime
    """When it was started."""


class OutcomesRequest(Request):
    rows: list[dict[str, Any]]
    """One object a row, with the log's key and the model's target. Other columns are ignored."""


class AddedOutcomes(Schema):
    rows: int
    """How many outcomes were kept."""
    warnings: list[Notice]
    """About rows that lack a key or a target, and classes that the model does not know."""


class Period(Schema):
    start: datetime
    """When it began, in UTC."""
    rows: int
    """The joined rows that were predicted in it."""
    metrics: Scores
    """On those rows."""


class ModelPerformance(Schema):
    model: str
    """Its id. It may have been deleted since."""
    rows: int
    """The joined rows that it answered."""
    metrics: Scores
    """On those rows."""
    promised: Scores | None
    """Its job's scores on held-out rows; null if it had none, or was deleted."""


class Performance(Schema):
    rows: int
    """Logged rows that have an outcome."""
    unmatched_outcomes: int
    """Outcomes whose key had no prediction before them."""
    metrics: Scores | None
    """Of the answers as they were served, by whichever model; null without rows."""
    promised: Scores | None
    """The scores on held-out rows of the model that the alias points at; null if it had none."""
    periods: list[Period]
    """Oldest first, and at most the latest 400."""
    models: list[ModelPerformance]
    """Each model that answered, the latest last."""


class LogDataset(Request):
    name: Name | None = None
    """Stands for the dataset's id in any request."""
    since: datetime | None = None
    """Only rows that were predicted from then on. Without a zone it is UTC."""
