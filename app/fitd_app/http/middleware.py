"""What every request passes first: its route's policy, then FastAPI or a direct endpoint, then metrics and the log."""

import asyncio
import itertools
import logging
import re
import secrets
from dataclasses import dataclass
from time import perf_counter
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import Message, Receive, Scope, Send

from fitd.errors import InvalidInput, NotFound, quoted
from fitd_app.http.access import authorize
from fitd_app.http.monitoring import count_request
from fitd_app.http.problems import error_response
from fitd_app.http.routing import Policy, policy_of

CLIENT_LEFT = 499  # nginx's status for it; seen only in metrics and the log
GIVEN_ID = re.compile(rb"[\w.:-]{1,100}")
SECRET = re.compile(r"fitd_[\w-]{30,}")
DOCS = ("/docs", "/openapi.json")
PROBES = ("/health", "/ready", "/metrics")

logger = logging.getLogger("fitd.http")


@dataclass(frozen=True, slots=True)
class _Entry:
    template: str
    pattern: re.Pattern[str]
    methods: frozenset[str]
    policy: Policy
    endpoint: Any


UNKNOWN = _Entry("unknown", re.compile(""), frozenset(), Policy("predict"), None)


def _entries(api: FastAPI) -> list[_Entry]:
    entries = []
    for route in iter_route_contexts(api.routes):
        methods = route.methods or {"GET"}
        static = isinstance(route.original_route, Mount) and isinstance(route.app, StaticFiles)
        policy = Policy("anyone") if static or route.path in DOCS else policy_of(route.endpoint)
        methods = methods | {"HEAD"} if "GET" in methods else methods
        entries.append(_Entry(route.path or "/", route.path_regex, frozenset(methods), policy, route.endpoint))
    return sorted(entries, key=lambda entry: not entry.policy.direct)


class Gateway:
    def __init__(self, api: FastAPI) -> None:
        self._api = api
        self._entries = _entries(api)
        self._ids = map(f"{secrets.token_hex(4)}-{{}}".format, itertools.count(1))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._api(scope, receive, send)
        began, status = perf_counter(), 0
        headers = scope["headers_by_name"] = dict(scope["headers"])
        given = headers.get(b"x-request-id")
        request_id = given.decode() if given and GIVEN_ID.fullmatch(given) else next(self._ids)

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                own = (b"x-request-id", request_id.encode()), (b"x-content-type-options", b"nosniff")
                message["headers"] = [*message["headers"], *own]
            await send(message)

        entry = self._find(scope)
        try:
            await authorize(scope, headers, entry.policy.role)
            if "\0" in scope["path"] or b"%00" in scope["query_string"]:
                raise InvalidInput("The URL holds a NUL character (%00), which no name or value may have.")
            if entry.policy.direct:
                response = await entry.endpoint(Request(scope, receive))
                await response(scope, receive, send_with_id)
            elif entry is UNKNOWN:
                raise self._refusal(scope)
            else:
                await self._api(scope, receive, send_with_id)
        except ClientDisconnect:
            status = CLIENT_LEFT
        except (Exception, asyncio.CancelledError) as error:
            if status:
                raise
            await error_response(error, entry.policy.errors, request_id)(scope, receive, send_with_id)

        seconds = perf_counter() - began
        count_request("" if entry is UNKNOWN else scope["method"], entry.template, status, seconds)
        if status >= 500 or not (entry.policy.direct or entry.template in PROBES):
            _log(scope, request_id, status, seconds)
        return None

    def _find(self, scope: Scope) -> _Entry:
        method, path = scope["method"], scope["path"]
        for entry in self._entries:
            if method in entry.methods and (match := entry.pattern.match(path)):
                if entry.policy.direct:
                    scope["path_params"] = match.groupdict()
                return entry
        return UNKNOWN

    def _refusal(self, scope: Scope) -> Exception:
        path = scope["path"]
        allowed = ", ".join(sorted({m for entry in self._entries if entry.pattern.match(path) for m in entry.methods}))
        if allowed:
            return HTTPException(405, f"{quoted(path)} takes {allowed}, not {scope['method']}.", {"Allow": allowed})
        return NotFound(f"There is no route {quoted(path)}; /docs lists them all.")


def _log(scope: Scope, request_id: str, status: int, seconds: float) -> None:
    # People put a secret in a URL by mistake, so the query is left out and the path is checked.
    path = SECRET.sub("fitd_***", scope["path"])
    if admin_secret := scope["state"]["backend"].admin_secret:
        path = path.replace(admin_secret.decode(), "***")
    path = quote(path[:300], safe="/*", errors="replace")
    job = f" job={scope['job']}" if "job" in scope else ""
    logger.info("request=%s %s %s %d %.1f ms%s", request_id, scope["method"], path, status, seconds * 1000, job)
