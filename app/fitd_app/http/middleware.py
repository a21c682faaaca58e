"""What surrounds every request: its id, the wording of its errors, the metrics and the log."""

import asyncio
import itertools
import logging
import re
import secrets
from collections.abc import Awaitable
from time import perf_counter
from urllib.parse import quote

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from fitd_app.http.monitoring import count_request
from fitd_app.http.problems import error_response
from fitd_app.http.routing import UNMATCHED, guard_routes, refuse_unmatched
from fitd_app.state import request_receive

CLIENT_LEFT = 499  # nginx's status for it; seen only in metrics and the log
NO_SNIFFING = (b"x-content-type-options", b"nosniff")
VALID_REQUEST_ID = re.compile(rb"[\w.:-]{1,100}")
TOKEN_SECRET = re.compile(r"fitd_[\w-]{30,}")

logger = logging.getLogger("fitd.http")


class RequestMiddleware:
    """Stands in for FastAPI's own stack of middleware, whose five layers would slow each one-row prediction."""

    def __init__(self, api: FastAPI) -> None:
        if api.user_middleware:
            raise TypeError("Middleware that is added to the FastAPI object would not run; add it to this class.")
        guard_routes(api)
        self._api, self._router = api, api.router.app
        self._ids = map(f"{secrets.token_hex(4)}-%d".encode().__mod__, itertools.count(1))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._api(scope, receive, send)
        began, status = perf_counter(), 0
        scope["app"], scope["policy"], scope["template"] = self._api, UNMATCHED, "unknown"  # until a route matches
        request_receive.set(receive)
        headers = scope["headers_by_name"] = dict(scope["headers"])
        given = headers.get(b"x-request-id")
        request_id = given if given and VALID_REQUEST_ID.fullmatch(given) else next(self._ids)

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id), NO_SNIFFING]
            return send(message)

        try:
            try:
                await self._router(scope, receive, send_with_id)
            except HTTPException:
                if scope["policy"] is UNMATCHED:
                    await refuse_unmatched(scope)
                raise
        except ClientDisconnect:
            status = CLIENT_LEFT
        except (Exception, asyncio.CancelledError) as error:
            if status:
                raise
            await error_response(error, scope["policy"].errors, request_id.decode())(scope, receive, send_with_id)

        seconds, policy = perf_counter() - began, scope["policy"]
        method = "" if policy is UNMATCHED else scope["method"]
        count_request(method, scope["template"], status, seconds, scope.get("alias"))
        if policy.log or status >= 500:
            _log(scope, request_id.decode(), status, seconds)
        return None


def _log(scope: Scope, request_id: str, status: int, seconds: float) -> None:
    # People put a secret in a URL by mistake, so the query is left out and the path is checked.
    path = TOKEN_SECRET.sub("fitd_***", scope["path"])
    if admin_secret := scope["state"]["app"].admin_secret:
        path = path.replace(admin_secret.decode(), "***")
    path = quote(path[:300], safe="/*", errors="replace")
    job = f" job={scope['job']}" if "job" in scope else ""
    logger.info("request=%s %s %s %d %.1f ms%s", request_id, scope["method"], path, status, seconds * 1000, job)
