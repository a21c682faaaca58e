"""`/v1/tokens`. No role is declared, so these are for admins."""

from typing import Annotated

from fastapi import Body, Path, Response

from fitd.specs.base import Page
from fitd.specs.token import NewToken, Token, TokenRequest
from fitd.store.resources import tokens
from fitd_app.http.access import Who
from fitd_app.http.lookups import settle
from fitd_app.http.parameters import Paged, example
from fitd_app.http.routing import new_router
from fitd_app.state import Fitd

router = new_router("/v1/tokens", "tokens")

EXAMPLES = {
    "admin": {"summary": "Make this one first", "value": {"role": "admin", "name": "ops"}},
    "predict": {"summary": "For a program that only predicts", "value": {"role": "predict", "name": "shop"}},
}


@router.post("", status_code=201)
async def create_token(
    wanted: Annotated[TokenRequest, Body(openapi_examples=EXAMPLES)],
    response: Response,
    backend: Fitd,
    caller: Who,
) -> NewToken:
    """Make a token; its secret is shown this once. From the first token on, for good, every caller needs one."""
    token = await backend.write(tokens.create, wanted, caller.name)
    await settle()
    response.headers["Cache-Control"] = "no-store"
    return token


@router.get("")
async def list_tokens(paging: Paged, backend: Fitd) -> Page[Token]:
    """List tokens, newest first, without their secrets."""
    return await backend.read(tokens.page, **paging)


@router.delete("/{ref}", status_code=204)
async def delete_token(
    ref: Annotated[str, Path(description="The token's id or name.", openapi_examples=example("shop"))], backend: Fitd
) -> None:
    """Revoke a token. The last admin token cannot be deleted."""
    await backend.write(tokens.delete, ref)
    await settle()
