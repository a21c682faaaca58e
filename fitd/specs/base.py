"""What all schemas share, and the schemas of notices, pages and errors."""

import operator
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictFloat, StrictInt, StrictStr, model_validator

from fitd.errors import quoted, suggestion

MAX_COLUMNS = 32_768
Label = StrictBool | StrictInt | StrictFloat | StrictStr
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^/\x00-\x1f]+$")]
"""A name that a user chooses and that later stands in a URL path."""
Item = TypeVar("Item")
Items = Annotated[list[Item], Field(fail_fast=True)]
"""A list in a request. Validation stops at its first bad item, as an error for each would take gigabytes."""
Mapped = Annotated[dict[str, Item], Field(fail_fast=True)]
"""The same for an object with any keys."""


class Schema(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, serialize_by_alias=True, validate_by_name=True)


class Request(Schema):
    """A schema that users write: every field must be a known one."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, given: Any) -> Any:
        if isinstance(given, dict):
            known = cls.model_fields
            for name in given:
                if name not in known:
                    raise ValueError(f"unknown field {quoted(name)}; {suggestion(str(name), known)}")
        return given


def _without_defaults(schema: dict[str, Any]) -> None:
    for field in schema["properties"].values():
        field.pop("default", None)


class Options(Request):
    """Part of a job spec. A field reads as its plain default until it is set, and only set fields are stored.

    The schema shows no defaults, as a generated client would send them all, and a given option must apply.
    """

    model_config = ConfigDict(json_schema_extra=_without_defaults)

    @property
    def given(self) -> set[str]:
        return {name for name in self.model_fields_set if getattr(self, name) is not None}

    def changed(self, **values: object) -> Self:
        return self.model_copy(update=values)

    def filled(self, *names: str, **defaults: object) -> Self:
        """With `defaults`, and the plain defaults of `names`, for those options that were not given."""
        defaults = {name: getattr(self, name) for name in names} | defaults
        given = self.given
        return self.changed(**{name: value for name, value in defaults.items() if name not in given})

    def without(self, *names: str) -> Self:
        return self.model_validate({name: getattr(self, name) for name in self.model_fields_set.difference(names)})

    def document(self) -> dict[str, Any]:
        """As a user would write it."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True)


class Notice(Schema):
    """A warning, a note, or the reason that a job failed."""

    code: str
    """A stable name for the kind of notice."""
    message: str
    """What happened and, where there is one, the way out."""
    column: str | None = None
    """The column that it concerns."""
    routine: bool = Field(default=False, exclude_if=operator.not_)
    """It tells of an ordinary choice, such as leaving out an id, and of no danger. These come last."""


class Page(Schema, Generic[Item]):
    items: list[Item]
    """Newest first."""
    next: str | None = None
    """Pass it as `cursor` for the next page; null on the last."""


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
