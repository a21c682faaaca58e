"""Tokens: who may do what."""

from datetime import datetime
from typing import Literal

from fitd.specs.base import Name, Request, Schema

Role = Literal["predict", "train", "admin"]


class TokenRequest(Request):
    role: Role
    """`predict` only predicts; `train` also reads, creates, and changes what it created; `admin` does everything."""
    name: Name | None = None
    """Recorded as `created_by`; no two tokens share one. Default: the role and a random suffix."""


class Token(Schema):
    id: str
    """Starts with `tok_`."""
    name: str
    """Recorded as `created_by` on all that it creates."""
    role: Role
    """What it may do."""
    created_at: datetime
    """When it was made."""
    created_by: str | None
    """The name of the token that made it."""


class NewToken(Token):
    secret: str
    """Send it as `Authorization: Bearer`. It is shown this once: only its hash is stored."""


class Identity(Schema):
    name: str | None
    """The token's name, as `created_by` records it; null while the service has no token."""
    role: Role
    """What it may do."""
