"""Errors as users see them."""

from pydantic import ConfigDict

from fitd.specs.base import Schema


class Fault(Schema):
    loc: list[str | int]
    """The path to the field, such as `["model", "layers", 0, "units"]`."""
    msg: str
    """What is wrong with it."""


class ProblemDetails(Schema):
    """An error, in the form of RFC 9457."""

    model_config = ConfigDict(title="Problem")  # its name in the OpenAPI document

    title: str
    """The name of the status."""
    status: int
    """The HTTP status."""
    code: str
    """A stable name for the kind of error."""
    detail: str
    """One sentence that names the cause and, where it can, the way out."""
    errors: list[Fault]
    """The fields at fault, where the cause lies in fields."""
