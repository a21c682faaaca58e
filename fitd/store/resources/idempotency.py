"""Idempotency keys: a retried request gets what the first one made."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy import Connection, delete, select, update

from fitd.errors import Conflict, quoted
from fitd.store.database.dialects import NOW, insert_if_new
from fitd.store.tables import idempotency_keys as keys

_KEPT_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Key:
    scope: str  # the token and the route
    key: str
    fingerprint: str  # of the request's body

    @property
    def hash(self) -> str:
        return hashlib.sha256(ascii((self.scope, self.key)).encode()).hexdigest()


def find(connection: Connection, key: Key) -> str | None:
    row = connection.execute(select(keys).where(keys.c.hash == key.hash)).first()
    if row and row.fingerprint != key.fingerprint:
        raise Conflict(
            f"The Idempotency-Key {quoted(key.key)} was used for a different request; use a new key.",
            code="idempotency_key_reused",
        )
    return row.result if row else None


def once(connection: Connection, key: Key | None, make: Callable[[], str]) -> str:
    """The id that `make` returns, now or for an earlier request. The key commits with what `make` writes."""
    if key is None:
        return make()
    new = {"hash": key.hash, "fingerprint": key.fingerprint, "expires_at": NOW + _KEPT_SECONDS}
    connection.execute(insert_if_new(connection, keys).values(new))
    if (result := find(connection, key)) is None:
        result = make()
        connection.execute(update(keys).where(keys.c.hash == key.hash).values(result=result))
    return result


def forget_expired(connection: Connection) -> None:
    connection.execute(delete(keys).where(keys.c.expires_at < NOW))
