"""`/v1/aliases/{name}/log`: starting, showing and erasing it."""

from typing import Annotated

from fastapi import Body

from fitd.specs.watching import LogSettings, RequestLog
from fitd.store.resources import logs
from fitd_app.http import examples
from fitd_app.http.access import CallerDep
from fitd_app.http.lookups import wait_for_cache_expiry
from fitd_app.http.parameters import example
from fitd_app.http.routing import new_router
from fitd_app.routes.aliases import AliasName
from fitd_app.state import StateDep

router = new_router("/v1/aliases", "request logs", "train")


@router.put("/{name}/log")
async def start_log(
    name: AliasName,
    settings: Annotated[LogSettings, Body(openapi_examples=example({"key": examples.KEY, "days": 30}))],
    state: StateDep,
    caller: CallerDep,
) -> RequestLog:
    """Keep the requests that name this alias, with their answers, so that outcomes can join them."""
    await state.write(logs.start, name, settings, caller)
    await state.in_thread(state.context.writer.erase_due)
    await wait_for_cache_expiry()
    return await state.read(logs.get, name)


@router.get("/{name}/log")
async def get_log(name: AliasName, state: StateDep) -> RequestLog:
    """Show what an alias's log keeps, and how much it holds."""
    await state.in_thread(state.context.writer.store)
    return await state.read(logs.get, name)


@router.delete("/{name}/log", status_code=204)
async def erase_log(name: AliasName, state: StateDep, caller: CallerDep) -> None:
    """Stop the log, and erase its requests and outcomes. Datasets that were made of it stay."""
    await state.write(logs.stop, name, caller)
    await state.in_thread(state.context.writer.erase_due)
