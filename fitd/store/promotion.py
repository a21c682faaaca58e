"""Moving an alias for a job or a sweep that has succeeded."""

from typing import Any, Literal

from sqlalchemy import Connection, Row

from fitd.errors import quoted
from fitd.store import aliases
from fitd.store.ownership import Caller


def move_alias(
    connection: Connection,
    row: Row[Any],
    noun: Literal["job", "sweep"],
    model: str,
    compared: bool,
    incumbent: str | None,
) -> str | None:
    """Why it was not moved, if it was not. `incumbent` is the model that this one was `compared` with."""
    alias, caller, name = aliases.lock(connection, row.alias), Caller(row.created_by, row.by_admin), quoted(row.alias)
    if alias and not caller.owns(alias.created_by):
        return f"The alias {name} was not moved, as another token has created it since this {noun} was accepted."
    if compared and (alias.model if alias else None) != incumbent:
        return f"The alias {name} was not moved, as it changed while this {noun} ran; run it again to compare anew."
    aliases.move(connection, row.alias, model, caller, "job")
    return None
