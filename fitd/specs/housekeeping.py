"""Tags and notes, and clearing up."""

import re
from typing import Annotated

from pydantic import Field, field_validator

from fitd.errors import quoted
from fitd.specs.base import Request, Schema
from fitd.specs.job import MAX_TAGS, TagText

# Not `m`, which is minutes to some and months to others.
_UNIT_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_AGE = re.compile(rf"([0-9]{{1,9}}(?:\.[0-9]{{1,9}})?) ?({'|'.join(_UNIT_SECONDS)})")


class Changes(Request):
    """A merge patch, as in RFC 7396: what it does not name stays as it is."""

    tags: Annotated[dict[TagText, TagText | None], Field(fail_fast=True)] | None = Field(None, max_length=2 * MAX_TAGS)
    """Tags to set. Null for one removes it, and null in place of the object removes all."""
    note: str | None = Field(None, max_length=10_000, pattern=r"^[^\x00]*$")
    """Your own remarks. Null or an empty text removes them."""


class PruneRequest(Request):
    older_than: str = Field(max_length=30)
    """A number and one of the units `s`, `min`, `h`, `d` and `w`, such as `30d`."""
    dry_run: bool = False
    """Only list what would go."""

    @field_validator("older_than")
    @classmethod
    def _is_an_age(cls, given: str) -> str:
        if not _AGE.fullmatch(given):
            raise ValueError(f"{quoted(given)} is no age; give a number and s, min, h, d or w, such as 30d")
        return given

    @property
    def seconds(self) -> float:
        found = _AGE.fullmatch(self.older_than)
        assert found
        return float(found[1]) * _UNIT_SECONDS[found[2]]


class Pruned(Schema):
    dry_run: bool
    """If so, nothing was deleted, and the lists say what would be."""
    sweeps: list[str]
    """The ids of the deleted sweeps, oldest first."""
    jobs: list[str]
    """The ids of the deleted jobs."""
    models: list[str]
    """The ids of the deleted models."""
    datasets: list[str]
    """The ids of the deleted datasets."""
