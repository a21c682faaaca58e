"""Datasets and their profiles."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from fitd.specs.base import Label, Notice, Request, Shape

ColumnType = Literal["number", "boolean", "category", "datetime", "text", "array"]
LISTED_VALUES = 20


class Reading(Shape):
    """How a column's cells were spelled. It is fixed at upload, and reads every later request."""


class ValueCount(Shape):
    value: Label
    """The value."""
    count: int
    """How many rows hold it."""


class ColumnSchema(Shape):
    """All that it takes to read a column's cells."""

    name: str
    """Unique in its dataset."""
    type: ColumnType
    """Decided on the whole column."""
    shape: list[int] | None = None
    """The shape of one cell of an array column."""
    reading: Reading = Field(default_factory=Reading)
    """How its cells are spelled."""


class Column(ColumnSchema):
    missing: int
    """Rows without a value."""
    distinct: int | None = None
    """Distinct values, missing left out; an estimate above 10,000, and null for arrays."""
    mean: float | None = None
    """Of numbers and booleans."""
    median: float | None = None
    """Of numbers."""
    min: float | str | None = None
    """The least number, array element or date."""
    max: float | str | None = None
    """The greatest number, array element or date."""
    whole: bool = False
    """Every number or array element is a whole number."""
    values: list[ValueCount] | None = None
    """The 20 commonest values of categories and booleans, and of numbers that have at most 20."""
    role: Literal["identifier", "counter", "split"] | None = None
    """Why it is no feature by default: it names its row, counts rows, or holds the split that came with the file."""


class DatasetOptions(Request):
    """Overrides of what fitd would detect in a file."""

    like: str | None = None
    """A dataset whose column types this one must have."""


class Profile(Shape):
    rows: int
    """How many rows were read."""
    columns: list[Column]
    """In the file's order."""
    notes: list[Notice]
    """What was detected and what was skipped."""


class Dataset(Profile):
    id: str
    """Starts with `ds_`."""
    name: str | None
    """Stands for the id in any request."""
    created_at: datetime
    """When it was uploaded."""
    created_by: str | None = None
    """The name of the token that uploaded it."""
