"""Aliases: names that point at a model, and can move."""

from datetime import datetime
from typing import Literal

from fitd.specs.base import Name, Notice, Request, Schema

Reason = Literal["request", "job", "rollback"]
SHOWN_MOVES = 100


class AliasTarget(Request):
    model: Name
    """The model's id, or another alias that points at it now."""


class Move(Schema):
    model: str
    """The model that the alias pointed at from then on, which may have been deleted since."""
    reason: Reason
    """What moved it: a request, a job's success, or a rollback."""
    moved_at: datetime
    """When."""
    moved_by: str | None
    """The name of the token behind the move."""


class Alias(Schema):
    name: str
    """Stands for the model's id in any request."""
    model: str
    """The model that it points at."""
    previous: str | None
    """The model that a rollback would return to; null if there is none, or it was deleted."""
    history: list[Move]
    """Its last 100 moves, newest first."""
    created_at: datetime
    """When it was first set."""
    created_by: str | None
    """The name of the token that first set it."""


class MovedAlias(Alias):
    warnings: list[Notice]
    """What this move changes for the alias's callers."""
