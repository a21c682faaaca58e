"""What is asked of a trained model."""

from typing import Any, Literal

from pydantic import Field

from fitd.specs.base import Name, Request, Schema


class PredictionRequest(Request):
    rows: list[dict[str, Any] | list[Any]]
    """An object for each row, with a value for each of the model's features; null is a missing value.
    Where the model's one feature is an array, a row may be the bare array."""


class DecisionOptions(Schema):
    threshold: float | None = Field(None, ge=0, le=1)
    """With two classes: the least probability that predicts the positive one. Default: the model's own."""
    interval: float | None = Field(None, gt=0, lt=1)
    """Regression: adds `lower` and `upper`, between which this share of actual values is expected to fall."""


class PredictionOptions(DecisionOptions, Request):
    keep: str | None = None
    """Input columns to copy into a table answer, as written: names between commas, or `*` for all."""
    format: Literal["json", "csv", "xlsx"] | None = None
    """`csv` or `xlsx` answers a table. Default: as the `Accept` header asks, else `json`."""


class Evaluation(Request):
    dataset: Name
    """The id or name of a dataset that holds the model's features and target."""
