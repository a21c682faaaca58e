"""Who is asking, and whether their role is enough. The body plays no part."""

import hmac
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from time import monotonic
from typing import Annotated, Literal

from fastapi import Depends, Request
from starlette.types import Scope

from fitd.errors import Forbidden, Unauthorized
from fitd.specs.token import Role, Token
from fitd.store.resources.ownership import FROM_SETTINGS, LOCAL, Caller
from fitd_app.http.lookups import LIFETIME
from fitd_app.state import AppState

RANKS: dict[Role, int] = {"predict": 0, "train": 1, "admin": 2}
FORWARDING_HEADERS = frozenset(
    (b"forwarded", b"via", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip")
)
HOST = re.compile(r"(?:\[(?P<ip6>[^]]*)\]|(?P<name>[^:]*))(?::\d*)?")
MAKE_A_TOKEN = "run `fitd token create --role admin` on the server and send that as `Authorization: Bearer`."


async def authorize(scope: Scope, headers: Mapping[bytes, bytes], needed: Role | Literal["anyone"]) -> None:
    """Refuse the request, or note in `scope` who made it."""
    scope["authorized_at"] = monotonic()
    if needed == "anyone":
        return
    state: AppState = scope["state"]["app"]
    scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
    secret = secret.strip() if scheme.lower() == b"bearer" else b""
    if state.admin_secret and hmac.compare_digest(secret, state.admin_secret):
        scope["caller"] = FROM_SETTINGS
    elif isinstance(found := await state.token(secret), Token):
        if RANKS[found.role] < RANKS[needed]:
            raise Forbidden(f"This needs a token with the role `{needed}`, and this one has `{found.role}`.")
        scope["caller"], scope["role"] = Caller(found.name, admin=found.role == "admin"), found.role
    elif not found and state.admin_secret is None:
        _require_local(scope, headers)
        scope["caller"] = LOCAL
    elif secret:
        raise Unauthorized("The token is unknown or was deleted; `fitd token create` makes a new one.")
    else:
        raise Unauthorized("This needs a token, sent as `Authorization: Bearer`; `fitd token create` makes one.")


async def authorize_again(scope: Scope) -> None:
    """For a request that has waited, on its body or on a job: its token may have been revoked meanwhile."""
    if monotonic() - scope["authorized_at"] > LIFETIME:
        await authorize(scope, scope["headers_by_name"], scope["policy"].role)


def _require_local(scope: Scope, headers: Mapping[bytes, bytes]) -> None:
    host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin")
    if not (scope["client"] and _is_loopback(scope["client"][0])):
        cause = "comes from another machine or container"
    elif not FORWARDING_HEADERS.isdisjoint(headers):
        cause = "was forwarded by a proxy"
    elif not _names_loopback(host):  # A site's own name can be made to resolve to 127.0.0.1.
        cause = "names a Host other than localhost"
    elif origin not in (None, b"http://" + host) or headers.get(b"sec-fetch-site") == b"cross-site":
        raise Forbidden(f"fitd has no token yet, and this request comes from another site's page; {MAKE_A_TOKEN}")
    else:
        return
    raise Unauthorized(f"fitd has no token yet, and this request {cause}; {MAKE_A_TOKEN}", code="local_only")


@lru_cache(maxsize=64)
def _is_loopback(address: str) -> bool:
    with suppress(ValueError):
        return ip_address(address.removeprefix("::ffff:")).is_loopback
    return False


@lru_cache(maxsize=64)
def _names_loopback(host: bytes) -> bool:
    match = HOST.fullmatch(host.decode("latin-1").lower())
    return match is not None and (match["name"] == "localhost" or _is_loopback(match["ip6"] or match["name"] or ""))


async def _caller(request: Request) -> Caller:
    caller: Caller = request.scope["caller"]
    return caller


CallerDep = Annotated[Caller, Depends(_caller)]
