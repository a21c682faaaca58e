"""How a route is declared: who may call it, how its errors are worded, and how its JSON body is read."""

from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from fastapi import APIRouter, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from starlette.datastructures import MutableHeaders

from fitd.data.limits import MIB
from fitd.specs.token import Role
from fitd_app.http.bodies import Body
from fitd_app.http.problems import ErrorShape, as_problem_json
from fitd_app.http.validation import parse_storable_json, refuse_unknown_parameters

MAX_SPEC_BYTES = 32 * MIB  # Room for over a million given weights.
MAX_PARSED_BYTES = MIB  # of a body that FastAPI reads, which holds up all other requests

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])


@dataclass(frozen=True)
class Policy:
    role: Role | Literal["anyone"] = "admin"
    """The least role that may call the route."""
    direct: bool = False
    """The endpoint is `async (request) -> Response` and is called without FastAPI's handling or a log line."""
    errors: ErrorShape = as_problem_json


def allow(
    role: Role | Literal["anyone"], *, direct: bool = False, errors: ErrorShape = as_problem_json
) -> Callable[[Endpoint], Endpoint]:
    """Give an endpoint its policy. Without one, it is for admins alone."""

    def declare(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["policy"] = Policy(role, direct, errors)
        return endpoint

    return declare


def policy_of(endpoint: object) -> Policy:
    return getattr(endpoint, "policy", Policy())


class _ParsedRequest(Request):
    def __init__(self, request: Request, body: bytes) -> None:
        # `curl -d` labels JSON as a form. Labels are no guard against other sites' pages here: access checks Origin.
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        super().__init__(request.scope, request.receive)
        self._body = body
        self._json = parse_storable_json(body)


def _query_names(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for dependency in dependant.dependencies:
        yield from _query_names(dependency)


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, known = super().get_route_handler(), list(_query_names(self.dependant))

        async def check_and_handle(request: Request) -> Response:
            refuse_unknown_parameters(request.query_params, known)
            if self.body_field is not None:
                request = _ParsedRequest(request, await Body(request, MAX_PARSED_BYTES).read_all())
            return await handle(request)

        return check_and_handle


def new_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=_Route)
