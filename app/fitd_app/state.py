"""What the routes of one HTTP process share: the database, the caches, and the threads and processes that work."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, asynccontextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Concatenate, TypeAlias

from fastapi import Depends, Request
from sqlalchemy import Connection
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from fitd.runtime.settings import Settings
from fitd.specs.token import Token
from fitd.store.database import outages
from fitd.store.database.watcher import Watcher
from fitd.store.resources import datasets, logs, models, tokens
from fitd_app.http.lookups import CachedLookup
from fitd_app.prediction.batching import Batcher
from fitd_app.prediction.cache import LoadedModel
from fitd_app.tasks import Args, Result, Task, TaskContext
from fitd_app.tasks.pool import Pool
from fitd_app.watching.gauges import DriftGauges
from fitd_app.watching.recorder import Watch

LARGE_PROFILE_BYTES = 200_000  # about 20 ms of work
THREADS = 40
LEAST_FREE_BYTES = 16 << 20  # A disk with less counts as full.

request_receive: ContextVar[Receive] = ContextVar("request_receive")
"""The ASGI `receive` of the request that is being answered."""

Query: TypeAlias = Callable[Concatenate[Connection, Args], Result]


class AppState:
    def __init__(self, settings: Settings, context: TaskContext, pool: Pool, watcher: Watcher, scratch: Path) -> None:
        self.context, self.db, self._pool, self.watcher = context, context.db, pool, watcher
        self.admin_secret = settings.admin_token.get_secret_value().strip().encode() if settings.admin_token else None
        self.stopping = False
        self.watch = CachedLookup(self._watch)
        self.token = CachedLookup(self._token)
        self.batcher, self.drift_gauges = Batcher(), DriftGauges(context)
        self._loading: dict[str, asyncio.Future[LoadedModel]] = {}
        self._scratch = scratch
        self._threads = ThreadPoolExecutor(THREADS, "request")

    def in_thread(self, call: Callable[..., Result], *arguments: object) -> asyncio.Future[Result]:
        """Starlette's `run_in_threadpool` takes longer to get there and back than most queries do."""
        return asyncio.get_running_loop().run_in_executor(self._threads, call, *arguments)

    async def read(self, query: Query[Args, Result], *args: Args.args, **kwargs: Args.kwargs) -> Result:
        return await self.in_thread(_in_transaction, self.db.read, lambda c: query(c, *args, **kwargs))

    async def write(self, change: Query[Args, Result], *args: Args.args, **kwargs: Args.kwargs) -> Result:
        """One transaction."""
        return await self.in_thread(_in_transaction, self.db.write, lambda c: change(c, *args, **kwargs))

    async def in_pool(self, task: Task[Args, Result], *args: Args.args, **kwargs: Args.kwargs) -> Result:
        """Call it once the request's body has been read. If the client leaves, a task that is still queued is dropped.

        One that has begun is finished, unless it can stop: a retry then finds what it stored.
        """
        work = self._pool.submit(task, *args, **kwargs)
        result, left = asyncio.wrap_future(work), asyncio.ensure_future(_client_left())
        try:
            either: list[asyncio.Future[Any]] = [result, left]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not result.done() and (work.cancel() or hasattr(task, "stoppable")):
                raise ClientDisconnect
            return await result
        finally:
            left.cancel()
            result.cancel()

    async def run_task(
        self, in_pool: bool, task: Task[Args, Result], *args: Args.args, **kwargs: Args.kwargs
    ) -> Result:
        """A short task runs in a thread, which spares it the trip to another process."""
        if in_pool:
            return await self.in_pool(task, *args, **kwargs)
        return await self.in_thread(partial(task, self.context, *args, **kwargs))

    async def is_wide(self, dataset_ref: str) -> bool:
        """Whether it has so many columns that work on its profile belongs in the pool."""
        return await self.read(datasets.profile_bytes, dataset_ref) > LARGE_PROFILE_BYTES

    async def model_id(self, ref: str) -> str:
        return (await self.watch(ref)).model_id

    async def model(self, ref: str) -> LoadedModel:
        model_id = await self.model_id(ref)
        if loaded := self.context.models.cached(model_id):
            return loaded
        if model_id not in self._loading:  # All the requests that arrive meanwhile share one load.
            self._loading[model_id] = self.in_thread(self.context.models.load, model_id)
            self._loading[model_id].add_done_callback(lambda _: self._loading.pop(model_id))
        return await asyncio.shield(self._loading[model_id])

    def scratch_is_full(self) -> bool:
        return self._scratch.exists() and shutil.disk_usage(self._scratch).free < LEAST_FREE_BYTES

    @asynccontextmanager
    async def workspace(self, root: Path | None = None) -> AsyncIterator[Path]:
        """A folder for one request's files, by default in the scratch folder."""
        with outages.translated():
            root = root or self._scratch
            root.mkdir(mode=0o700, parents=True, exist_ok=True)  # It is safe to delete, so someone may have.
            folder = Path(tempfile.mkdtemp(prefix="fitd-", dir=root))
            try:
                yield folder
            finally:
                await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    def _watch(self, ref: str) -> Watch:
        with self.db.read() as connection:
            model_id = models.resolve(connection, ref)
            log = None if ref == model_id else logs.active(connection, ref)
        return Watch(model_id, log, self.context.writer.recorder)

    def _token(self, secret: bytes) -> Token | bool:
        """The token with this secret; if there is none, whether the service has ever had one."""
        with self.db.read() as connection:
            return (secret and tokens.find(connection, secret.decode("latin-1"))) or tokens.ever_made(connection)


async def _client_left() -> None:
    while (await request_receive.get()())["type"] != "http.disconnect":
        pass


def _in_transaction(
    begin: Callable[[], AbstractContextManager[Connection]], call: Callable[[Connection], Result]
) -> Result:
    with begin() as connection:
        return call(connection)


def state_of(request: Request) -> AppState:
    state: AppState = request.scope["state"]["app"]
    return state


async def _state(request: Request) -> AppState:
    return state_of(request)  # FastAPI would run a plain function in a thread.


StateDep = Annotated[AppState, Depends(_state)]
