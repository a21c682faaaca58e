"""The ASGI application of one HTTP process."""

import gc
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import cache
from importlib.metadata import version
from types import FrameType

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from threadpoolctl import threadpool_limits

from fitd.data.limits import MIB
from fitd.runtime.settings import Settings, configure_logging
from fitd.store.database.watcher import Watcher
from fitd_app import api_page, dashboard
from fitd_app.http import openapi
from fitd_app.http.middleware import RequestMiddleware
from fitd_app.routes import (
    aliases,
    datasets,
    inference,
    jobs,
    logs,
    mlflow,
    models,
    operations,
    predictions,
    sweeps,
    tokens,
    watching,
)
from fitd_app.server import scratch_folder
from fitd_app.state import AppState
from fitd_app.tasks import TaskContext
from fitd_app.tasks.pool import Pool, exit_with_parent

MODEL_CACHE_BYTES = 1 << 30
ROUTES = (datasets, jobs, logs, predictions, models, aliases, watching, sweeps, inference, mlflow, operations, tokens)
DESCRIPTION = """Upload a dataset, post a job, predict with its model.

Open each request from the top and press **Execute**: the ids in the examples become those of what you made here. If
you upload a file of your own, the examples for a job and a prediction take its columns, with the last as the target.
Cancelling what has already ended, and deleting the only admin token, are refused with a 409.

Errors are RFC 9457 problems, whose `detail` names the cause. Until the first token is made, only direct requests
from this machine are answered; from then on, press **Authorize** and give a token."""


def create_api() -> FastAPI:
    api = FastAPIOffline(
        title="fitd",
        version=version("fitd"),
        description=DESCRIPTION,
        docs_url=None,  # Only its copy of Swagger UI is used.
        redoc_url=None,
        redirect_slashes=False,
        lifespan=_lifespan,
    )
    routes = [route for module in ROUTES for route in module.router.routes]
    api.routes.extend(routes)  # An included router would be matched through one more layer, for each request.
    api_page.add_to(api)
    dashboard.add_to(api)
    api.openapi = cache(lambda: openapi.document(api, routes))  # type: ignore[method-assign]
    return api


def create_app() -> RequestMiddleware:
    configure_logging()
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # What it would log, the client is told.
    exit_with_parent()
    threadpool_limits(1, "blas")  # A second thread gains little on a few rows, and spins against the workers.
    # glibc hands large blocks back to the system, to be faulted in by each request, until it has freed a larger one.
    bytes(16 * MIB)
    return RequestMiddleware(create_api())


@asynccontextmanager
async def _lifespan(_: FastAPI) -> AsyncIterator[dict[str, AppState]]:
    settings = Settings()
    context = TaskContext(settings, MODEL_CACHE_BYTES)
    with (
        closing(context.db),
        scratch_folder(settings.data_dir) as scratch,
        closing(Pool(settings)) as pool,
        Watcher(context.db) as watcher,
        context.writer.running(),
    ):
        state = AppState(settings, context, pool, watcher, scratch)
        for number in (signal.SIGINT, signal.SIGTERM):
            _announce_stop(number, state)
        gc.freeze()  # Or each full collection walks all that was imported, and holds up requests meanwhile.
        yield {"app": state}


def _announce_stop(number: signal.Signals, state: AppState) -> None:
    """uvicorn waits for open requests before it tells the application anything, and waits and streams stay open."""
    stop_server = signal.getsignal(number)

    def stop(number: int, frame: FrameType | None) -> None:
        state.stopping = True
        if callable(stop_server):
            stop_server(number, frame)

    signal.signal(number, stop)
