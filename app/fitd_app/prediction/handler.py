"""Decides where a request is answered: in a batch with others, in the event loop, or in the pool."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from fitd.data.limits import JSON_BYTES, MIB
from fitd_app.http.bodies import BodyReader, file_response
from fitd_app.prediction import batching, files
from fitd_app.prediction.cache import LoadedModel
from fitd_app.prediction.predict import answer
from fitd_app.protocols.base import PredictionProtocol
from fitd_app.protocols.native import NativeProtocol
from fitd_app.state import state_of

# Within both bounds a prediction holds up the event loop for some tens of milliseconds at most.
MAX_INLINE_BYTES = 2 * MIB
MAX_INLINE_WORK = 2e10  # rows × bytes of weights


async def respond(
    request: Request, ref: str, protocol: PredictionProtocol[Any], *, compressed: bool = False
) -> Response:
    """A `compressed` body goes to the pool, since its size tells nothing of the work."""
    state, reader = state_of(request), BodyReader(request, JSON_BYTES)
    loaded = await state.model(ref)
    start = await reader.read(MAX_INLINE_BYTES)
    if reader.ended and not compressed and _fits_inline(loaded, len(start)):
        if isinstance(protocol, NativeProtocol) and len(start) <= batching.MAX_BODY_BYTES:
            content, headers = await state.batcher.answer(ref, loaded, protocol, start)
        else:
            content, headers = answer(ref, loaded, protocol, start)
        return _Reply(content, headers)
    async with state.workspace() as folder:
        body, output = await reader.save(folder, start), folder / "output"
        return file_response(output, await state.pool.run(files.answer_body, ref, loaded.id, protocol, body, output))


class _Reply(Response):
    """As `Response(body, headers=headers)`, without the search through the headers for what it should add."""

    def __init__(self, body: bytes, headers: dict[str, str]) -> None:
        self.status_code, self.body, self.background = 200, body, None
        self.raw_headers = [(b"content-length", b"%d" % len(body))]
        for name, value in headers.items():
            self.raw_headers.append((name.encode(), value.encode()))


def _fits_inline(loaded: LoadedModel, body_bytes: int) -> bool:
    most_rows = body_bytes / (2 * loaded.cells_per_row)  # A cell takes at least a digit and a comma.
    return most_rows * loaded.work_per_row <= MAX_INLINE_WORK
