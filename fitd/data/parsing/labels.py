"""Stored values as they went in."""

from pydantic_core import from_json

from fitd.data.parsing.dates import iso
from fitd.data.parsing.numbers import plain
from fitd.specs.base import Label
from fitd.specs.dataset import ColumnSchema


def as_value(schema: ColumnSchema, value: Label) -> Label:
    """A stored value in its column's type: True, 2, 2.5, "007", or ISO text for a datetime."""
    if isinstance(value, str):
        return value
    if schema.type == "boolean":
        return bool(value)
    return iso(float(value)) if schema.type == "datetime" else plain(float(value))


def as_label(schema: ColumnSchema, value: Label) -> Label:
    """As `as_value`, but what was a string in JSON is that string again, and what was not is not."""
    if isinstance(value, str):
        if schema.reading.quoted is False and schema.type in ("category", "text"):
            return _unquoted(value)
        return value
    label = as_value(schema, value)
    return as_written(schema, label) if schema.reading.quoted and schema.type != "datetime" else label


def as_written(schema: ColumnSchema, label: Label) -> str:
    """A label as the training file spelled it."""
    text = as_text(label)
    return (schema.reading.spellings or {}).get(text, text)


def as_text(label: Label) -> str:
    if isinstance(label, bool):
        return "true" if label else "false"
    return str(plain(label) if isinstance(label, float) else label)


def _unquoted(text: str) -> Label:
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError:
        return text
    # A longer integer stays a string, since few JSON libraries would take it.
    return value if isinstance(value, float) or (isinstance(value, int) and -(2**63) <= value < 2**64) else text
