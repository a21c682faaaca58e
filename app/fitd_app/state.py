"""All that the routes of one HTTP process work with."""

import asyncio
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Concatenate, ParamSpec, TypeVar

from fastapi import Depends, Request
from sqlalchemy import Connection

from fitd.runtime.settings import Settings
from fitd.specs.token import Token
from fitd.store.database import outages
from fitd.store.database.watcher import Watcher
from fitd.store.resources import datasets, models, tokens
from fitd_app.http.lookups import Lookup
from fitd_app.prediction.batching import Together
from fitd_app.prediction.cache import Library, Loaded
from fitd_app.tasks.pool import Pool

LIGHT_PROFILE_BYTES = 200_000  # about 20 ms of work
THREADS = 40

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Backend:
    def __init__(self, settings: Settings, library: Library, pool: Pool, watcher: Watcher, scratch: Path) -> None:
        self.library, self.db, self.pool, self.watcher = library, library.db, pool, watcher
        self.admin_secret = settings.admin_token.get_secret_value().strip().encode() if settings.admin_token else None
        self.stopping = False
        self.model_id = Lookup(self._model_id)
        self.token = Lookup(self._token)
        self.together = Together()
        self._loading: dict[str, asyncio.Future[Loaded]] = {}
        self._scratch = scratch
        self._threads = ThreadPoolExecutor(THREADS, "request")

    def in_thread(self, call: Callable[..., Result], *arguments: object) -> asyncio.Future[Result]:
        """Starlette's `run_in_threadpool` takes longer to get there and back than most queries do."""
        return asyncio.get_running_loop().run_in_executor(self._threads, call, *arguments)

    async def read(
        self,
        query: Callable[Concatenate[Connection, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        return await self.in_thread(_within, self.db.read, lambda c: query(c, *arguments, **options))

    async def write(
        self,
        change: Callable[Concatenate[Connection, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        """One transaction."""
        return await self.in_thread(_within, self.db.write, lambda c: change(c, *arguments, **options))

    async def compute(
        self,
        heavy: bool,
        task: Callable[Concatenate[Library, Arguments], Result],
        *arguments: Arguments.args,
        **options: Arguments.kwargs,
    ) -> Result:
        """Run a task in the pool if this case is heavy, else in a thread."""
        if heavy:
            return await self.pool.run(task, *arguments, **options)
        return await self.in_thread(partial(task, self.library, *arguments, **options))

    async def is_wide(self, dataset_ref: str) -> bool:
        """Whether it has so many columns that work on its profile is heavy."""
        return await self.read(datasets.profile_bytes, dataset_ref) > LIGHT_PROFILE_BYTES

    async def model(self, ref: str) -> Loaded:
        model_id = await self.model_id(ref)
        if loaded := self.library.cached(model_id):
            return loaded
        if model_id not in self._loading:  # All the requests that arrive meanwhile share one load.
            self._loading[model_id] = self.in_thread(self.library.load, model_id)
            self._loading[model_id].add_done_callback(lambda _: self._loading.pop(model_id))
        return await asyncio.shield(self._loading[model_id])

    @asynccontextmanager
    async def workspace(self) -> AsyncIterator[Path]:
        """A folder for one request's files."""
        with outages.translated():
            self._scratch.mkdir(mode=0o700, parents=True, exist_ok=True)  # It is safe to delete, so someone may have.
            folder = Path(tempfile.mkdtemp(dir=self._scratch))
            try:
                yield folder
            finally:
                await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    def _model_id(self, ref: str) -> str:
        with self.db.read() as connection:
            return models.resolve(connection, ref)

    def _token(self, secret: bytes) -> Token | bool:
        """The token with this secret; if there is none, whether the service has ever had one."""
        with self.db.read() as connection:
            return (secret and tokens.find(connection, secret.decode("latin-1"))) or tokens.ever_made(connection)


def _within(opened: Callable[[], AbstractContextManager[Connection]], call: Callable[[Connection], Result]) -> Result:
    with opened() as connection:
        return call(connection)


def backend_of(request: Request) -> Backend:
    backend: Backend = request.scope["state"]["backend"]
    return backend


async def _backend(request: Request) -> Backend:
    return backend_of(request)  # FastAPI would run a plain function in a thread.


Fitd = Annotated[Backend, Depends(_backend)]
