"""Aliases, and the history of their moves."""

from collections.abc import Collection
from functools import partial
from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy import Connection, Row, select

from fitd.errors import Conflict, NotFound, quoted
from fitd.planning.contract import about_move
from fitd.specs.alias import SHOWN_MOVES, Alias, Move, MovedAlias, Reason
from fitd.specs.base import Notice, Page
from fitd.store import refs, tables
from fitd.store.database.dialects import NOW, advisory_lock
from fitd.store.resources import listing, models, tokens
from fitd.store.resources.ownership import Caller
from fitd.store.tables import aliases, logs, moves


def find(connection: Connection, name: str) -> Row[Any] | None:
    return connection.execute(select(aliases).where(aliases.c.name == name)).first()


def lock(connection: Connection, name: str) -> Row[Any] | None:
    """As `find`, and nobody else creates, moves or deletes it until this transaction ends."""
    advisory_lock(connection, f"alias {name}")
    return find(connection, name)


def check_movable(connection: Connection, name: str, caller: Caller) -> None:
    refs.check_name(name, "m", "alias")
    if row := find(connection, name):
        caller.must_own(row.created_by, "alias", name)


def move(connection: Connection, name: str, model_ref: str, caller: Caller, reason: Reason = "request") -> MovedAlias:
    row = lock(connection, name)
    check_movable(connection, name, caller)
    model_id = models.hold(connection, model_ref)
    if row is None:
        connection.execute(sa.insert(aliases).values(name=name, model=model_id, created_at=NOW, created_by=caller.name))
    if row is None or row.model != model_id:  # A repeated request must not become the move that a rollback undoes.
        _record(connection, name, model_id, caller, reason, back_to=connection.scalar(_newest(name, 1)))
    return MovedAlias(**dict(get(connection, name)), warnings=_about_move(connection, row, model_id))


def rollback(connection: Connection, name: str, caller: Caller) -> MovedAlias:
    """Undo the last move that is not yet undone, so a second rollback goes further back and not to the bad model."""
    row = _found(lock(connection, name), name)
    caller.must_own(row.created_by, "alias", name)
    back_to = connection.execute(_newest(name, 1)).one().back_to
    if back_to is None:
        raise Conflict(f"The alias {quoted(name)} has no earlier model to return to.", code="no_previous_model")
    earlier = connection.execute(select(moves).where(moves.c.seq == back_to)).one()
    try:
        models.hold(connection, earlier.model)
    except NotFound:
        raise Conflict(
            f"The previous model of {quoted(name)}, {earlier.model}, was deleted; point the alias at another.",
            code="no_previous_model",
        ) from None
    _record(connection, name, earlier.model, caller, "rollback", back_to=earlier.back_to)
    return MovedAlias(**dict(get(connection, name)), warnings=_about_move(connection, row, earlier.model))


def get(connection: Connection, name: str) -> Alias:
    return _from_row(connection, _found(find(connection, name), name))


def page(connection: Connection, *, limit: int, cursor: str | None = None) -> Page[Alias]:
    return listing.page(connection, aliases, partial(_from_row, connection), limit, cursor)


def delete(connection: Connection, name: str, caller: Caller) -> None:
    caller.must_own(_found(lock(connection, name), name).created_by, "alias", name)
    connection.execute(sa.delete(aliases).where(aliases.c.name == name))
    connection.execute(sa.delete(moves).where(moves.c.alias == name))
    connection.execute(sa.update(logs).where(logs.c.alias == name).values(alias=None))  # as `logs.stop`


def _about_move(connection: Connection, before: Row[Any] | None, model: str) -> list[Notice]:
    if before is None:
        return []
    return about_move(before.name, models.get(connection, before.model), models.get(connection, model))


def _record(connection: Connection, name: str, model: str, caller: Caller, reason: Reason, back_to: int | None) -> None:
    connection.execute(sa.update(aliases).where(aliases.c.name == name).values(model=model))
    entry = {"alias": name, "model": model, "reason": reason, "back_to": back_to, "created_by": caller.name}
    connection.execute(sa.insert(moves).values(created_at=NOW), entry)


def _newest(name: str, limit: int) -> sa.Executable:
    return select(moves).where(moves.c.alias == name).order_by(moves.c.seq.desc()).limit(limit)


def _found(row: Row[Any] | None, name: str) -> Row[Any]:
    if row is None:
        raise NotFound(f"There is no alias {quoted(name)}.")
    return row


def _from_row(connection: Connection, row: Row[Any]) -> Alias:
    made = connection.execute(_newest(row.name, SHOWN_MOVES)).all()
    history = [
        Move(model=one.model, reason=one.reason, moved_at=one.created_at, moved_by=one.created_by) for one in made
    ]
    previous = None
    if made and made[0].back_to is not None:
        kept = select(moves.c.model).join(tables.models, tables.models.c.id == moves.c.model)
        previous = connection.scalar(kept.where(moves.c.seq == made[0].back_to))
    return Alias.model_validate({**row._asdict(), "previous": previous, "history": history})


def promote(
    connection: Connection,
    row: Row[Any],
    noun: Literal["job", "sweep"],
    model: str,
    compared: bool,
    incumbent: str | None,
    fail_on: Collection[str],
) -> tuple[bool, list[Notice]]:
    """Move the alias of a job's or sweep's `row` to its model. Returns whether it moved, and the warnings.

    If the model was `compared` with the alias's model, `incumbent`, the alias must still point there.
    """
    alias, caller, name = lock(connection, row.alias), Caller(row.created_by, row.by_admin), quoted(row.alias)
    if tokens.is_revoked(connection, row, hold=True):
        reason = f"the token that posted this {noun} has been revoked"
    elif alias and not caller.owns(alias.created_by):
        reason = f"another token has created it since this {noun} was accepted"
    elif compared and (alias.model if alias else None) != incumbent:
        reason = f"it changed while this {noun} ran; run it again to compare anew"
    elif "alias_changes_contract" in fail_on and (warnings := _about_move(connection, alias, model)):
        return False, warnings
    else:
        return True, move(connection, row.alias, model, caller, "job").warnings
    return False, [Notice(code="alias_not_moved", message=f"The alias {name} was not moved, as {reason}.")]
