"""Tokens. Only a hash of each secret is stored."""

import hashlib
import secrets
from typing import Any

from sqlalchemy import Connection, Row, bindparam, insert, select, update

from fitd.errors import Conflict, NotFound, quoted
from fitd.specs.base import Page
from fitd.specs.token import NewToken, Token, TokenRequest
from fitd.store import refs
from fitd.store.database.dialects import NOW, advisory_lock
from fitd.store.resources import listing
from fitd.store.resources.ownership import FROM_SETTINGS, LOCAL
from fitd.store.tables import tokens

_FIND = select(tokens).where(tokens.c.hash == bindparam("hash"))
_ANY = select(tokens.c.seq).limit(1)
_LIVE = select(tokens).where(tokens.c.hash.is_not(None))
# A name passes to a new token once its last holder is deleted, so the holder must also be older than the work.
_POSTER = _ANY.where(tokens.c.name == bindparam("name"), tokens.c.created_at <= bindparam("posted_at"))
_POSTER_HELD = _POSTER.with_for_update(read=True)


def create(connection: Connection, request: TokenRequest, created_by: str | None = None) -> NewToken:
    name = request.name or f"{request.role}-{secrets.token_hex(4)}"
    refs.check_name(name, "tok")
    advisory_lock(connection, "tokens")
    if name == FROM_SETTINGS.name or connection.scalar(_ANY.where(tokens.c.name == name)):
        raise Conflict(f"A token is already named {quoted(name)}; choose another name.", code="name_taken")
    secret = f"fitd_{secrets.token_urlsafe(32)}"
    new = {"id": refs.new_id("tok"), "name": name, "role": request.role, "hash": _hash(secret)}
    row = connection.execute(insert(tokens).values(created_at=NOW, created_by=created_by).returning(tokens), new).one()
    return NewToken.model_validate({**row._asdict(), "secret": secret})


def find(connection: Connection, secret: str) -> Token | None:
    row = connection.execute(_FIND, {"hash": _hash(secret)}).first()
    return None if row is None else _from_row(row)


def is_revoked(connection: Connection, posted: Row[Any], *, hold: bool = False) -> bool:
    """Whether the token that posted this job or sweep has been deleted. With `hold`, deleting waits for our commit."""
    if posted.created_by in (LOCAL.name, FROM_SETTINGS.name):  # They have no row.
        return False
    poster = {"name": posted.created_by, "posted_at": posted.created_at}
    return connection.scalar(_POSTER_HELD if hold else _POSTER, poster) is None


def ever_made(connection: Connection) -> bool:
    """Deleted tokens count, so that deleting the last one does not open the service to everyone."""
    return connection.scalar(_ANY) is not None


def page(connection: Connection, *, limit: int, cursor: str | None = None) -> Page[Token]:
    return listing.page(connection, tokens, _from_row, limit, cursor, where=[tokens.c.hash.is_not(None)])


def delete(connection: Connection, ref: str) -> None:
    advisory_lock(connection, "tokens")  # Or two admins could delete each other.
    row = connection.execute(_LIVE.where((tokens.c.id == ref) | (tokens.c.name == ref))).first()
    if row is None:
        raise NotFound("There is no token with that id or name.")  # Not quoted: it could be a secret, sent by mistake.
    if row.role == "admin" and not connection.scalar(_LIVE.where(tokens.c.role == "admin", tokens.c.id != row.id)):
        raise Conflict(f"{quoted(row.name)} is the last admin token; create another first.", code="last_admin")
    connection.execute(update(tokens).where(tokens.c.id == row.id).values(name=None, hash=None))


def _hash(secret: str) -> str:
    # A secret is 256 random bits, so it needs neither salt nor a slow hash.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _from_row(row: Row[Any]) -> Token:
    return Token.model_validate(row._asdict())
