"""Datasets and their profiles."""

import operator
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field

from fitd.specs.base import MAX_COLUMNS, Items, Label, Mapped, Name, Notice, Request, Schema

ColumnType = Literal["number", "boolean", "category", "datetime", "text", "array"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]
Notation = Literal["duration", "magnitude"]
ShortClock = Literal["h:mm", "m:ss"]
MOST_SIDE = 1024  # of a stored picture
Side = Annotated[int, Field(ge=1, le=MOST_SIDE)]
LISTED_VALUES = 20
LISTED_TEXT = 500  # characters of a listed value


def _is_unset(value: object) -> bool:
    return value is None


class Reading(Schema):
    """How a column's cells were spelled. It is fixed at upload, and reads every later request."""

    decimal: DecimalMark = "."
    """The decimal mark of a number that could be read either way, such as `1,234`."""
    thousands: bool = Field(default=False, exclude_if=operator.not_)
    """The other mark separates thousands."""
    unit: str | None = Field(default=None, exclude_if=_is_unset)
    """The currency, percent sign or unit beside the numbers. A number with another one is refused."""
    notation: Notation | None = Field(default=None, exclude_if=_is_unset)
    """The numbers are durations such as `1:30:00` or `1h 30m`, held as seconds, or have multipliers, as in `8.7M`."""
    short_clock: ShortClock | None = Field(default=None, exclude_if=_is_unset)
    """What a duration of two figures, such as `12:30`, counts."""
    date_order: DateOrder | None = Field(default=None, exclude_if=_is_unset)
    """The order of day, month and year in a date such as `01/02/2024`."""
    date_format: str | None = Field(default=None, exclude_if=_is_unset)
    """The `strptime` format that was given for the dates."""
    serial_dates: bool = Field(default=False, exclude_if=operator.not_)
    """A number is a date as spreadsheets count it, in days."""
    date_digits: int | None = Field(default=None, exclude_if=_is_unset)
    """The dates were written as this many digits and nothing else, such as `20240131`."""
    has_zones: bool = Field(default=False, exclude_if=operator.not_)
    """The times named zones other than UTC."""
    local_time: bool = Field(default=False, exclude_if=operator.not_)
    """A time is taken as its clock showed it, whatever its zone. Otherwise one with a zone is converted to UTC."""
    missing: list[str] | None = Field(default=None, exclude_if=_is_unset)
    """Spellings of a missing value, where they are not the usual ones."""
    no_data: list[float] | None = Field(default=None, exclude_if=_is_unset)
    """Numbers such as -9999 that were found to stand for a missing value."""
    variants: dict[str, str] | None = Field(default=None, exclude_if=_is_unset)
    """From other spellings of a word, such as `yes.`, to the one that stands for them all."""
    strays: list[str] | None = Field(default=None, exclude_if=_is_unset)
    """The forms of cells that could not be read and became missing, with `0` for any number. A file to score may
    hold such cells too. An empty form stands for any."""
    width: int | None = Field(default=None, exclude_if=_is_unset)
    """Codes have this many digits, so a shorter one has lost its leading zeros."""
    quoted: bool | None = Field(default=None, exclude_if=_is_unset)
    """Whether the values were strings, in a format such as JSON that tells; they come back the same way."""
    spellings: dict[str, str] | None = Field(default=None, exclude_if=_is_unset)
    """How the file wrote each of a few numbers, booleans or dates, where that differs from JSON."""
    white: float | None = Field(default=None, exclude_if=_is_unset)
    """The value of a white pixel, 255 or 1, in an array that pictures can be converted to."""
    keeps_contrast: bool = Field(default=False, exclude_if=operator.not_)
    """Pictures of more than 8 bits are scaled to their range, and light shapes on a clear ground are laid on black."""
    pixel_ranges: dict[str, tuple[float, float]] | None = Field(default=None, exclude_if=_is_unset)
    """The values that became black and white, in pictures of `uint16`, `int32` or `float`."""
    frame: tuple[Side, Side] | None = Field(default=None, exclude_if=_is_unset)
    """The height and width that a picture is fitted into, keeping its proportions. Without it, it is stretched."""
    small: tuple[Side, Side] | None = Field(default=None, exclude_if=_is_unset)
    """The smaller height and width at which models of raw pixels, and pages of rows, take large pictures."""


class ValueCount(Schema):
    value: Label
    """The value."""
    count: int
    """How many rows hold it."""


class ColumnSchema(Schema):
    """All that it takes to read a column's cells."""

    name: str
    """Unique in its dataset."""
    type: ColumnType
    """Decided on the whole column."""
    shape: list[int] | None = None
    """The shape of one cell of an array column."""
    reading: Reading = Field(default_factory=Reading)
    """How its cells are spelled."""

    def with_reading(self, **changes: object) -> Self:
        return self.model_copy(update={"reading": self.reading.model_copy(update=changes)})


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
    """The 20 commonest values of categories and booleans, and of numbers that have at most 20, unless those are
    fractions that all differ."""
    role: Literal["identifier", "counter", "split"] | None = None
    """Why it is no feature by default: it names its row, counts rows, or holds the split that came with the file."""


class DatasetOptions(Request):
    """Overrides of what fitd would detect in a file."""

    delimiter: str | None = Field(None, pattern=r'^[^"\r\n\x00]$')
    """The one character between cells. A space stands for any run of spaces."""
    decimal: DecimalMark | None = None
    """The decimal mark; the other mark then separates thousands."""
    encoding: str | None = Field(None, max_length=40)
    """A text encoding, such as `utf-8`, `cp1251` or `latin-1`."""
    header: bool | None = None
    """Whether the first row that is read holds the column names. Without one they are `column_1`, `column_2`, …"""
    skip_rows: int | None = Field(None, ge=0, le=100_000)
    """How many lines, empty ones included, lie above the table."""
    last_line: int | None = Field(None, ge=1, le=4_000_000_000)
    """The line, from 1, in which the table ends. With it, no line is taken for the start of a second table."""
    sheet: str | int | None = None
    """A workbook's sheet, by name or by position from 0. Default: the first visible one that holds a table."""
    date_format: str | None = Field(None, max_length=100, pattern="%")
    """A `strptime` format, such as `%d/%m/%Y`."""
    missing_values: Items[Annotated[str, Field(coerce_numbers_to_str=True)]] | None = Field(None, max_length=100)
    """What stands for a missing value, such as `-999`. In categories and text these replace the usual spellings, and
    among numbers the codes that fitd would find."""
    types: Mapped[ColumnType] = Field(default_factory=dict, max_length=MAX_COLUMNS)
    """The types of some columns, such as `{"zip": "category"}`."""
    image_size: Side | tuple[Side, Side] | None = None
    """The side, or `[height, width]`, that pictures are fitted into, for every model."""
    like: str | None = None
    """A dataset whose column types this one must have."""


class DatasetRequest(Request):
    """A dataset given as JSON."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"rows": [{"x": x / 2, "y": 6.5 * x + 2} for x in range(12)]}]}
    )

    name: Name | None = None
    """Stands for the id in any request."""
    rows: list[dict[str, Any]]
    """One object a row. A key that a row lacks is a missing value."""


class AppendedRows(Request):
    rows: list[dict[str, Any]]
    """One object a row. Each of the dataset's columns must be a key of some row, and null is a missing value."""


class DatasetRows(Schema):
    rows: list[dict[str, Any]]
    """In the file's order and typed as read; null is a missing value."""


class Profile(Schema):
    rows: int
    """How many rows were read."""
    columns: list[Column]
    """In the file's order."""
    notes: list[Notice]
    """What was detected and what was skipped."""


class Preview(Profile):
    first_rows: list[dict[str, Any]]
    """Up to ten, typed as read; null is a missing value."""
    unused_options: list[str]
    """The options that this kind of file does not take."""
    sheets: list[str]
    """The sheets of a workbook, in order."""
    sheet: str | None
    """The one that was read."""


class Dataset(Profile):
    id: str
    """Starts with `ds_`."""
    name: str | None
    """Stands for the id of its newest version in any request, and `NAME@3` for that of version 3."""
    version: int = 1
    """From 1. Appending and `replace=true` make the next, and a name never gives a number twice."""
    appended_to: str | None = None
    """The version whose rows it starts with, which may have been deleted since."""
    sha256: str | None = None
    """Of the bytes that were uploaded or appended; null for a dataset from release 0.2.0 or earlier."""
    filename: str | None = None
    """Of the file that was uploaded or appended; null for rows that came as JSON."""
    tags: dict[str, str] = Field(default_factory=dict)
    """Your own labels, to filter lists by."""
    note: str | None = None
    """Your own remarks."""
    created_at: datetime
    """When it was uploaded."""
    created_by: str | None = None
    """The name of the token that uploaded it."""
