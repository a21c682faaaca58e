"""For operators: health, readiness, metrics, workers, who is asking, and clearing up."""

from typing import Annotated, Literal

from fastapi import Body, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from sqlalchemy import Connection

from fitd.errors import Unavailable
from fitd.specs.base import Page, Schema
from fitd.specs.housekeeping import Pruned, PruneRequest
from fitd.specs.job import Worker
from fitd.specs.token import Identity
from fitd.store.resources import jobs, workers
from fitd.store.resources.listing import part_of
from fitd_app.http.access import CallerDep
from fitd_app.http.lookups import wait_for_cache_expiry
from fitd_app.http.monitoring import exposition
from fitd_app.http.parameters import JSON, PagingDep, example
from fitd_app.http.routing import allow, new_router
from fitd_app.state import StateDep
from fitd_app.tasks import housekeeping

router = new_router("", "operations", "train")


class Health(Schema):
    status: Literal["ok"]
    """Always `ok`: trouble is a 503."""


@router.get("/health")
@allow("anyone", log=False)
async def health() -> Health:
    """The process is up."""
    return Health(status="ok")


@router.get("/ready")
@allow("anyone", log=False)
async def ready(state: StateDep) -> Health:
    """The database can be reached."""
    if state.stopping:
        raise Unavailable("The server is stopping.")
    await state.in_thread(state.db.ping)
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
@allow("predict", log=False)
async def metrics(state: StateDep) -> Response:
    """Requests, drift, jobs and workers, for Prometheus."""

    def collect(connection: Connection) -> bytes:
        return exposition(jobs.counts(connection), len(workers.live(connection)), state.drift_gauges)

    await state.in_thread(state.drift_gauges.refresh)
    return Response(await state.read(collect), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/workers")
async def list_workers(paging: PagingDep, state: StateDep) -> Page[Worker]:
    """List the live workers, and the job that each runs."""
    return part_of(await state.read(workers.live), **paging)


@router.get("/v1/me")
@allow("predict")
async def get_identity(request: Request, caller: CallerDep) -> Identity:
    """Show the name and role of the token that asks."""
    return Identity(name=caller.name, role="admin" if caller.admin else request.scope["role"])


@router.post("/v1/prune", response_model=Pruned)
async def prune(
    wanted: Annotated[PruneRequest, Body(openapi_examples=example({"older_than": "30d", "dry_run": True}))],
    state: StateDep,
    caller: CallerDep,
) -> Response:
    """Delete the old datasets, jobs, sweeps and models that no alias, alias history or unfinished job needs.

    A `train` token deletes only what it created.
    """
    pruned = await state.in_pool(housekeeping.clear_up, wanted, caller)
    await wait_for_cache_expiry()
    return Response(pruned, media_type=JSON)
