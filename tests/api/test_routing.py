"""Whatever a route declares is run, or the server refuses to start."""

import asyncio
from types import SimpleNamespace

import httpx
import pytest
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.middleware.gzip import GZipMiddleware

from fitd.errors import Conflict
from fitd_app.application import ROUTES, create_api
from fitd_app.http.middleware import RequestMiddleware
from fitd_app.http.routing import allow, new_router


def call(api, method, url, token="secret"):
    async def no_such_token(_):
        return True

    middleware, state = RequestMiddleware(api), SimpleNamespace(admin_secret=b"secret", token=no_such_token)

    async def app(scope, receive, send):
        await middleware(scope | {"state": {"app": state}}, receive, send)

    async def send():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client:
            return await client.request(method, url, headers={"Authorization": f"Bearer {token}"})

    return asyncio.run(send())


async def refuse():
    raise Conflict("The dependency ran.")


@allow("anyone")
async def needs_only_the_request(request: Request) -> Response:
    return Response("answered")


@pytest.mark.parametrize("place", ["route", "router", None])
def test_a_declared_dependency_runs(place):
    router = new_router("", "any", "predict")
    router.dependencies = [Depends(refuse)] * (place == "router")
    router.add_api_route("/x", needs_only_the_request, dependencies=[Depends(refuse)] * (place == "route"))
    assert ("The dependency ran." if place else "answered") in call(FastAPI(routes=router.routes), "GET", "/x").text


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("predict", "/v1/models/live/predict?threshold=0.5"),
        ("infer", "/v2/models/live/infer"),
        ("invoke_endpoint", "/endpoints/live/invocations"),
    ],
)
def test_a_dependency_that_a_prediction_route_is_given_runs(name, url):
    real = [route for module in ROUTES for route in module.router.routes if route.name == name][-1]
    router = new_router("", "any", "predict")
    router.post(real.path, dependencies=[Depends(refuse)], openapi_extra=real.openapi_extra)(real.endpoint)
    assert "The dependency ran." in call(FastAPI(routes=router.routes), "POST", url).text


def test_what_would_be_skipped_stops_the_start():
    with_router, with_middleware = FastAPI(), FastAPI()
    with_router.include_router(APIRouter())
    with_middleware.add_middleware(GZipMiddleware)
    for api in (with_router, with_middleware, FastAPI(dependencies=[Depends(refuse)])):
        with pytest.raises(TypeError, match="would"):
            RequestMiddleware(api)


@pytest.mark.parametrize(("token", "status"), [("secret", 200), ("other", 401)])
def test_a_route_without_a_policy_is_for_admins(token, status):
    api = create_api()
    api.get("/added")(lambda: "answered")
    assert call(api, "GET", "/added", token).status_code == status
