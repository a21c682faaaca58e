"""What an operator watches: health, readiness, metrics and workers."""

from typing import Literal

from fastapi import Response
from fastapi.responses import PlainTextResponse
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from sqlalchemy import Connection

from fitd.errors import Unavailable
from fitd.specs.base import Page, Shape
from fitd.specs.worker import Worker
from fitd.store.resources import jobs, workers
from fitd.store.resources.listing import part_of
from fitd_app.http.monitoring import exposition
from fitd_app.http.parameters import Paged
from fitd_app.http.routing import allow, new_router
from fitd_app.state import Fitd

router = new_router("", "operations")


class Health(Shape):
    status: Literal["ok"]
    """Always `ok`: trouble is a 503."""


@router.get("/health")
@allow("anyone")
async def health() -> Health:
    """The process is up."""
    return Health(status="ok")


@router.get("/ready")
@allow("anyone")
async def ready(backend: Fitd) -> Health:
    """The database can be reached."""
    if backend.stopping:
        raise Unavailable("The server is stopping.")
    await backend.in_thread(backend.db.ping)
    return Health(status="ok")


@router.get("/metrics", response_class=PlainTextResponse)
@allow("predict")
async def metrics(backend: Fitd) -> Response:
    """Requests, jobs and workers, for Prometheus."""

    def collect(connection: Connection) -> bytes:
        return exposition(jobs.counts(connection), len(workers.live(connection)))

    return Response(await backend.read(collect), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/workers")
@allow("train")
async def list_workers(paging: Paged, backend: Fitd) -> Page[Worker]:
    """List the live workers, and the job that each runs."""
    return part_of(await backend.read(workers.live), **paging)
