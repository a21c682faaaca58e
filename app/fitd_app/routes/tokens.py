"""`/v1/tokens`."""

from typing import Annotated

from fastapi import Body, Path, Response

from fitd.specs.base import Page
from fitd.specs.token import NewToken, Token, TokenRequest
from fitd.store.resources import tokens
from fitd_app.http import examples
from fitd_app.http.access import CallerDep
from fitd_app.http.lookups import wait_for_cache_expiry
from fitd_app.http.parameters import PagingDep, example
from fitd_app.http.routing import new_router
from fitd_app.state import StateDep

router = new_router("/v1/tokens", "tokens", "admin")

EXAMPLES = {
    "admin": {"summary": "Make this one first", "value": {"role": "admin", "name": "ops"}},
    "predict": {"summary": "For a program that only predicts", "value": {"role": "predict", "name": "shop"}},
}


@router.post("", status_code=201)
async def create_token(
    wanted: Annotated[TokenRequest, Body(openapi_examples=EXAMPLES)],
    response: Response,
    state: StateDep,
    caller: CallerDep,
) -> NewToken:
    """Make a token; its secret is shown this once. From the first token on, for good, every caller needs one."""
    token = await state.write(tokens.create, wanted, caller.name)
    await wait_for_cache_expiry()
    response.headers["Cache-Control"] = "no-store"
    return token


@router.get("")
async def list_tokens(paging: PagingDep, state: StateDep) -> Page[Token]:
    """List tokens, newest first, without their secrets."""
    return await state.read(tokens.page, **paging)


@router.delete("/{ref}", status_code=204)
async def delete_token(
    ref: Annotated[str, Path(description="The token's id or name.", openapi_examples=example(examples.id_of("tok")))],
    state: StateDep,
) -> None:
    """Revoke a token. The last admin token cannot be deleted."""
    await state.write(tokens.delete, ref)
    await wait_for_cache_expiry()
