"""How a route is declared, and what runs between the router's match and the endpoint."""

from collections.abc import Callable, Coroutine, Iterator
from copy import copy
from dataclasses import dataclass
from inspect import iscoroutinefunction, signature
from operator import attrgetter
from typing import Any, Literal, NoReturn, TypeVar

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from fitd.data.limits import MIB
from fitd.errors import InvalidInput, NotFound, quoted
from fitd.specs.token import Role
from fitd_app.http.access import authorize
from fitd_app.http.bodies import BodyReader
from fitd_app.http.problems import ErrorFormat, as_problem_json
from fitd_app.http.validation import parse_storable_json, refuse_unknown_parameters

MAX_SPEC_BYTES = 32 * MIB  # Room for over a million given weights.
MAX_PARSED_BYTES = MIB  # of a body that FastAPI reads, which holds up all other requests

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Policy:
    role: Role | Literal["anyone"] = "admin"
    """The least role that may call the route."""
    log: bool = True
    """Whether each request gets a line in the log. One that fails with a 5xx always does."""
    errors: ErrorFormat = as_problem_json


UNMATCHED = Policy("predict")  # of a request that no route takes


def allow(
    role: Role | Literal["anyone"], *, log: bool = True, errors: ErrorFormat = as_problem_json
) -> Callable[[Function], Function]:
    """Give an endpoint a policy other than its router's."""

    def declare(endpoint: Function) -> Function:
        vars(endpoint)["policy"] = Policy(role, log, errors)
        return endpoint

    return declare


def policy_of(route: BaseRoute) -> Policy:
    """The endpoint's own, else its router's, else admins alone."""
    return getattr(getattr(route, "endpoint", None), "policy", getattr(route, "policy", Policy()))


def new_router(prefix: str, tag: str, role: Role, errors: ErrorFormat = as_problem_json) -> APIRouter:
    class RouteWithPolicy(_StrictRoute):
        policy = Policy(role, errors=errors)

    return APIRouter(
        prefix=prefix, tags=[tag], route_class=RouteWithPolicy, generate_unique_id_function=attrgetter("name")
    )


def guard_routes(api: FastAPI) -> None:
    """Put each route's policy in front of it. The routes must be listed in `api.routes`, not in included routers."""
    if api.router.dependencies:
        raise TypeError("The FastAPI object's dependencies would not run; declare them on a router or a route.")
    routes: list[Route | Mount] = []
    for route in api.routes:
        if not isinstance(route, Route | Mount):
            raise TypeError(f"{route} would be served without a policy; list its routes in `api.routes`.")
        routes.append(route)
    # The router tries the routes in turn, so those for which microseconds count come first.
    api.router.routes = sorted(map(_guarded, routes), key=lambda route: not _needs_only_the_request(route))


def _guarded(declared: Route | Mount) -> Route | Mount:
    is_public = declared.path == "/openapi.json" or isinstance(declared.app, StaticFiles)
    policy = Policy("anyone") if is_public else policy_of(declared)
    template, methods, endpoint = declared.path or "/", _methods(declared), None
    fastapi_handler: ASGIApp = AsyncExitStackMiddleware(declared.app)
    route = copy(declared)
    if isinstance(declared, Route) and _needs_only_the_request(declared):
        endpoint = declared.endpoint
        route = APIRoute(declared.path, endpoint, methods=methods)  # The router matches this very class soonest.

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] not in methods:  # The router gives a mount every method.
            raise HTTPException(405)
        scope["policy"], scope["template"] = policy, template
        await authorize(scope, scope["headers_by_name"], policy.role)
        _refuse_nul(scope)
        if endpoint is None:
            await fastapi_handler(scope, receive, send)
        else:
            response = await endpoint(Request(scope, receive))
            await response(scope, receive, send)

    # `handle` would only check the method again, but for FastAPI's handler it also notes a HEAD.
    vars(route)["app" if endpoint is None else "handle"] = app
    return route


def _needs_only_the_request(route: BaseRoute) -> bool:
    """Then FastAPI has nothing to solve or serialise, and its handler, which costs more than a prediction, is spared.

    A route that declares a dependency, or whose router does, is therefore always handled by FastAPI.
    """
    return (
        isinstance(route, APIRoute)
        and not route.dependant.dependencies
        and iscoroutinefunction(route.endpoint)
        and [one.annotation for one in signature(route.endpoint).parameters.values()] == [Request]
        and signature(route.endpoint).return_annotation is Response
    )


def _methods(route: Route | Mount) -> set[str]:
    methods: set[str] = getattr(route, "methods", None) or {"GET"}
    return methods | {"HEAD"} if "GET" in methods else methods


def _refuse_nul(scope: Scope) -> None:
    if "\0" in scope["path"] or b"%00" in scope["query_string"]:
        raise InvalidInput("The URL holds a NUL character (%00), which no name or value may have.")


async def refuse_unmatched(scope: Scope) -> NoReturn:
    """Words the router's 404 or 405, for a caller who may know which routes there are."""
    await authorize(scope, scope["headers_by_name"], UNMATCHED.role)
    _refuse_nul(scope)
    path = scope["path"]
    routes = [route for route in scope["app"].routes if route.path_regex.match(path)]
    if allowed := ", ".join(sorted({method for route in routes for method in _methods(route)})):
        raise HTTPException(405, f"{quoted(path)} takes {allowed}, not {scope['method']}.", {"Allow": allowed})
    raise NotFound(f"There is no route {quoted(path)}; /docs lists them all.")


class _StrictRoute(APIRoute):
    """Refuses unknown query parameters, and reads a JSON body with fitd's own limit and messages."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, documented = super().get_route_handler(), (self.openapi_extra or {}).get("parameters", [])
        known = [*_query_names(self.dependant), *(one["name"] for one in documented if one["in"] == "query")]

        async def check_and_handle(request: Request) -> Response:
            refuse_unknown_parameters(request.query_params, known)
            if self.body_field is not None:
                request = _ParsedRequest(request, await BodyReader(request, MAX_PARSED_BYTES).read_all())
            return await handle(request)

        return check_and_handle


def _query_names(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for dependency in dependant.dependencies:
        yield from _query_names(dependency)


class _ParsedRequest(Request):
    def __init__(self, request: Request, body: bytes) -> None:
        # `curl -d` labels JSON as a form. Labels are no guard against other sites' pages here: access checks Origin.
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        super().__init__(request.scope, request.receive)
        self._body = body
        self._json = parse_storable_json(body)
