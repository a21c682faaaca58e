"""`/v1/aliases`."""

from typing import Annotated

from fastapi import Body, Path
from sqlalchemy import Connection

from fitd.specs.alias import Alias, AliasTarget, MovedAlias
from fitd.specs.base import Page
from fitd.store.resources import aliases, idempotency
from fitd_app.http import examples
from fitd_app.http.access import CallerDep
from fitd_app.http.lookups import wait_for_cache_expiry
from fitd_app.http.parameters import IdempotencyKey, PagingDep, example
from fitd_app.http.routing import new_router
from fitd_app.state import StateDep

router = new_router("/v1/aliases", "aliases", "train")
AliasName = Annotated[str, Path(description="The alias.", openapi_examples=example(examples.ALIAS))]


@router.put("/{name}")
async def move_alias(
    name: AliasName,
    target: Annotated[AliasTarget, Body(openapi_examples=example({"model": examples.id_of("m")}))],
    state: StateDep,
    caller: CallerDep,
) -> MovedAlias:
    """Create or move an alias. Once this has answered, every process serves the new model."""
    alias = await state.write(aliases.move, name, target.model, caller)
    await wait_for_cache_expiry()
    return alias


@router.get("")
async def list_aliases(paging: PagingDep, state: StateDep) -> Page[Alias]:
    """List aliases, newest first."""
    return await state.read(aliases.page, **paging)


@router.get("/{name}")
async def get_alias(name: AliasName, state: StateDep) -> Alias:
    """Show an alias with its history."""
    return await state.read(aliases.get, name)


@router.post("/{name}/rollback")
async def roll_back_alias(name: AliasName, state: StateDep, caller: CallerDep, key: IdempotencyKey) -> MovedAlias:
    """Return an alias to its previous model. Each call goes one move further back."""

    def roll_back(connection: Connection) -> MovedAlias:
        warnings = []  # A repeated request moves nothing.

        def move() -> str:
            warnings.extend(aliases.rollback(connection, name, caller).warnings)
            return name

        idempotency.once(connection, key, move)
        return MovedAlias(**dict(aliases.get(connection, name)), warnings=warnings)

    alias = await state.write(roll_back)
    await wait_for_cache_expiry()
    return alias


@router.delete("/{name}", status_code=204)
async def delete_alias(name: AliasName, state: StateDep, caller: CallerDep) -> None:
    """Remove an alias, and erase its log. Its model stays."""
    await state.write(aliases.delete, name, caller)
    await state.in_thread(state.context.writer.erase_due)
    await wait_for_cache_expiry()
