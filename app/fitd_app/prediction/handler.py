"""Decides where a request is answered: in a batch with others, in the event loop, or in the pool."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from fitd.data.limits import JSON_BYTES, MIB
from fitd_app.http.bodies import BodyReader, file_response, header
from fitd_app.prediction import batching, files
from fitd_app.prediction.predict import answer_inline
from fitd_app.protocols.base import PredictionProtocol
from fitd_app.protocols.native import NativeProtocol
from fitd_app.state import state_of
from fitd_app.tasks import Args, Result
from fitd_app.watching.recorder import Watch

MAX_INLINE_BYTES = 2 * MIB  # some milliseconds of parsing
MEMORY = Path("/dev/shm")  # a folder in memory, on Linux


async def respond(
    request: Request, ref: str, protocol: PredictionProtocol[Any], *, compressed: bool = False
) -> Response:
    """A `compressed` body goes to the pool, since its size tells nothing of the work."""
    state, reader = state_of(request), BodyReader(request, JSON_BYTES)
    watch = await resolve(request, ref)
    loaded = state.context.models.cached(watch.model_id) or await state.model(watch.model_id)
    start = await reader.read(MAX_INLINE_BYTES)
    if reader.ended and not compressed and loaded.inline_rows:
        if isinstance(protocol, NativeProtocol) and len(start) <= batching.MAX_BODY_BYTES and not protocol.explains:
            reply = await state.batcher.answer(watch, loaded, protocol, start)
        else:
            reply = answer_inline(watch, loaded, protocol, start)
        if reply:
            return _Reply(*reply)
    async with output_file(request) as output:
        body = await reader.save(output.path.parent, start)
        headers = await in_pool(request, files.answer_body, watch, protocol, body, output)
        return file_response(output.path, headers)


async def resolve(request: Request, ref: str) -> Watch:
    """For a request that predicts, which is then counted under its alias."""
    watch = await state_of(request).watch(ref)
    if ref != watch.model_id:
        request.scope["alias"] = ref
    return watch


async def in_pool(
    request: Request, task: files.Answer[Args, Result], watch: Watch, *args: Args.args, **kwargs: Args.kwargs
) -> Result:
    return await state_of(request).in_pool(files.recorded, task, watch.model_id, watch.log, *args, **kwargs)


@asynccontextmanager
async def output_file(request: Request) -> AsyncIterator[files.FileOutput]:
    """Its folder takes the request's body too. A small request is answered even when the disk is full."""
    state, declared = state_of(request), header(request, b"content-length")
    in_memory = bool(declared) and int(declared) <= MAX_INLINE_BYTES and state.scratch_is_full() and MEMORY.is_dir()
    async with state.workspace(MEMORY if in_memory else None) as folder:
        yield files.FileOutput(folder / "output", in_memory=in_memory)


class _Reply(Response):
    """As `Response(body, headers=headers)`, without the search through the headers for what it should add."""

    def __init__(self, body: bytes, headers: dict[str, str]) -> None:
        self.status_code, self.body, self.background = 200, body, None
        self.raw_headers = [(b"content-length", b"%d" % len(body))]
        for name, value in headers.items():
            self.raw_headers.append((name.encode(), value.encode()))
