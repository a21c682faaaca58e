"""The reply that shows one job or model."""

from starlette.responses import Response

from fitd.specs.job import Job
from fitd.specs.model import Model
from fitd.store.resources import whole
from fitd_app.state import AppState


async def whole_response(state: AppState, shown: Job | Model, status: int) -> Response:
    content = await state.read(whole.as_json, shown) if whole.lacks_parts(shown) else shown.model_dump_json()
    return Response(content, status, media_type="application/json")
