"""The ASGI application of one HTTP process."""

import gc
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import cache
from importlib.metadata import version
from types import FrameType

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from threadpoolctl import threadpool_limits

from fitd.data.limits import MIB
from fitd.runtime import logs
from fitd.runtime.settings import Settings
from fitd.store.database.watcher import Watcher
from fitd_app import dashboard
from fitd_app.http import openapi
from fitd_app.http.middleware import Gateway
from fitd_app.prediction.cache import Library
from fitd_app.routes import aliases, datasets, inference, jobs, mlflow, models, operations, predictions, sweeps, tokens
from fitd_app.server import scratch_folder
from fitd_app.state import Backend
from fitd_app.tasks.pool import Pool, exit_with_parent

ROUTES = (datasets, jobs, predictions, models, aliases, sweeps, inference, mlflow, operations, tokens)
DESCRIPTION = """Upload a dataset, post a job, predict with its model. The examples work in the order of this page.

Errors are RFC 9457 problems, whose `detail` names the cause. Until the first token is made, only direct requests
from this machine are answered; from then on, press **Authorize** and give a token."""


def create_api() -> FastAPI:
    api = FastAPIOffline(
        title="fitd",
        version=version("fitd"),
        description=DESCRIPTION,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        lifespan=_lifespan,
        exception_handlers=dict.fromkeys((Exception, HTTPException, RequestValidationError), _pass_on),
    )
    for module in ROUTES:
        api.include_router(module.router)
    dashboard.add_to(api)
    generate = api.openapi
    api.openapi = cache(lambda: openapi.complete(api, generate()))  # type: ignore[method-assign]
    return api


def create_app() -> Gateway:
    logs.configure()
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # What it would log, the client is told.
    exit_with_parent()
    threadpool_limits(1, "blas")  # A second thread gains little on a few rows, and spins against the workers.
    # glibc hands large blocks back to the system, to be faulted in by each request, until it has freed a larger one.
    bytes(16 * MIB)
    return Gateway(create_api())


async def _pass_on(_: Request, error: Exception) -> Response:
    raise error  # to the gateway, which words every error


@asynccontextmanager
async def _lifespan(_: FastAPI) -> AsyncIterator[dict[str, Backend]]:
    settings = Settings()
    library = Library(settings)
    with (
        closing(library.db),
        scratch_folder(settings.data_dir) as scratch,
        closing(Pool(settings)) as pool,
        Watcher(library.db) as watcher,
    ):
        backend = Backend(settings, library, pool, watcher, scratch)
        for number in (signal.SIGINT, signal.SIGTERM):
            _announce_stop(number, backend)
        gc.freeze()  # Or each full collection walks all that was imported, and holds up requests meanwhile.
        yield {"backend": backend}


def _announce_stop(number: signal.Signals, backend: Backend) -> None:
    """uvicorn waits for open requests before it tells the application anything, and waits and streams stay open."""
    stop_server = signal.getsignal(number)

    def stop(number: int, frame: FrameType | None) -> None:
        backend.stopping = True
        if callable(stop_server):
            stop_server(number, frame)

    signal.signal(number, stop)
