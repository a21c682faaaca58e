"""The one prediction handler, which every protocol's route calls with its skin."""

from starlette.requests import Request
from starlette.responses import Response

from fitd.data.limits import JSON_BYTES, MIB
from fitd_app.http.bodies import Body, file_response
from fitd_app.prediction import batching
from fitd_app.prediction.cache import Loaded
from fitd_app.protocols.native import OwnJson, Skin
from fitd_app.state import backend_of
from fitd_app.tasks import evaluation

# Within both bounds a prediction holds up the event loop for some tens of milliseconds at most.
MAX_INLINE_BYTES = 2 * MIB
MAX_INLINE_WORK = 2e10  # rows × bytes of weights


async def predict(request: Request, ref: str, skin: Skin, *, packed: bool = False) -> Response:
    """A `packed` body is compressed, so its size tells nothing of the work."""
    backend, body = backend_of(request), Body(request, JSON_BYTES)
    loaded = await backend.model(ref)
    start = await body.read(MAX_INLINE_BYTES)
    if body.ended and not packed and _is_light(loaded, len(start)):
        if isinstance(skin, OwnJson) and len(start) <= batching.MAX_BODY_BYTES:
            content, headers = await backend.together.answer(loaded, skin, start)
        else:
            content, headers = skin(loaded, start)
        return Response(content, headers=headers)
    async with backend.workspace() as folder:
        saved, answer = await body.save(folder, start), folder / "answer"
        return file_response(answer, await backend.pool.run(evaluation.answer_body, loaded.id, skin, saved, answer))


def _is_light(loaded: Loaded, body_bytes: int) -> bool:
    most_rows = body_bytes / (2 * loaded.cells)  # A cell takes at least a digit and a comma.
    return most_rows * loaded.work <= MAX_INLINE_WORK
