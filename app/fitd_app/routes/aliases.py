"""`/v1/aliases`."""

from typing import Annotated

from fastapi import Body, Path
from sqlalchemy import Connection

from fitd.specs.alias import Alias, AliasTarget
from fitd.specs.base import Page
from fitd.store.resources import aliases, idempotency
from fitd_app.http.access import Who
from fitd_app.http.lookups import settle
from fitd_app.http.parameters import Once, Paged, example
from fitd_app.http.routing import allow, new_router
from fitd_app.state import Fitd

router = new_router("/v1/aliases", "aliases")
AliasName = Annotated[str, Path(description="The alias.", openapi_examples=example("prices"))]


@router.put("/{name}")
@allow("train")
async def move_alias(
    name: AliasName,
    target: Annotated[AliasTarget, Body(openapi_examples=example({"model": "line"}))],
    backend: Fitd,
    caller: Who,
) -> Alias:
    """Create or move an alias. Once this has answered, every process serves the new model."""
    alias = await backend.write(aliases.move, name, target.model, caller)
    await settle()
    return alias


@router.get("")
@allow("train")
async def list_aliases(paging: Paged, backend: Fitd) -> Page[Alias]:
    """List aliases, newest first."""
    return await backend.read(aliases.page, **paging)


@router.get("/{name}")
@allow("train")
async def get_alias(name: AliasName, backend: Fitd) -> Alias:
    """Show an alias with its history."""
    return await backend.read(aliases.get, name)


@router.post("/{name}/rollback")
@allow("train")
async def roll_back_alias(name: AliasName, backend: Fitd, caller: Who, key: Once) -> Alias:
    """Return an alias to its previous model. Each call goes one move further back."""

    def roll_back(connection: Connection) -> Alias:
        idempotency.once(connection, key, lambda: aliases.rollback(connection, name, caller).name)
        return aliases.get(connection, name)

    alias = await backend.write(roll_back)
    await settle()
    return alias


@router.delete("/{name}", status_code=204)
@allow("train")
async def delete_alias(name: AliasName, backend: Fitd, caller: Who) -> None:
    """Remove an alias. Its model stays."""
    await backend.write(aliases.delete, name, caller)
    await settle()
