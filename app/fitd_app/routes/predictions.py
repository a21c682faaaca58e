"""`/v1/models/{ref}/predict`."""

import csv
from functools import lru_cache
from typing import Annotated

from fastapi import Depends, Query, Request, Response
from starlette.datastructures import QueryParams

from fitd.data.limits import JSON_BYTES, UPLOAD_BYTES
from fitd.data.output.writers import TableFormat
from fitd.errors import InvalidInput
from fitd.specs.model import Predictions
from fitd.specs.prediction import PredictionOptions, PredictionRequest
from fitd_app.http import openapi
from fitd_app.http.bodies import Body, file_response, holds_file, save_form
from fitd_app.http.parameters import ModelRef, download, table_format
from fitd_app.http.routing import allow, new_router
from fitd_app.http.validation import refuse_unknown_parameters, validated
from fitd_app.prediction import handler
from fitd_app.prediction.files import Wanted
from fitd_app.protocols.native import OwnJson
from fitd_app.state import backend_of
from fitd_app.tasks import evaluation

router = new_router("/v1/models", "models")

BODY = openapi.json_content(PredictionRequest, {"rows": [{"area": 85, "district": "north"}]}) | openapi.form_content(
    "A file in any dataset format, or one picture.", options=openapi.OPTIONS_FIELD
)


def _parameters(ref: ModelRef, options: Annotated[PredictionOptions, Query()]) -> None:
    """For the OpenAPI page alone: a direct route's dependencies are never run."""


@router.post(
    "/{ref}/predict",
    response_model=Predictions,
    responses=openapi.ALSO_AS_TABLE,
    dependencies=[Depends(_parameters)],
    openapi_extra=openapi.own_body(BODY),
)
@allow("predict", direct=True)
async def predict(request: Request) -> Response:
    """Predict for rows given as JSON, or for a whole file. A table answer's warning codes are in `Fitd-Warnings`."""
    ref, (options, skin) = request.scope["path_params"]["ref"], _options(request.scope["query_string"])
    table = table_format(request, options.format)
    if holds_file(request) or table or options.keep:
        wanted = Wanted(table or "json", _names(options.keep or ""), options.threshold, options.interval)
        return await _answer_by_file(request, ref, wanted, table)
    return await handler.predict(request, ref, skin)


@lru_cache(maxsize=64)
def _options(query: bytes) -> tuple[PredictionOptions, OwnJson]:
    """Requests that get the same skin can be answered together."""
    given = QueryParams(query)
    refuse_unknown_parameters(given, PredictionOptions.model_fields)
    options = validated(PredictionOptions, {**given, "keep": ",".join(given.getlist("keep"))})
    return options, OwnJson(options.threshold, options.interval)


async def _answer_by_file(request: Request, ref: str, wanted: Wanted, table: TableFormat | None) -> Response:
    """The whole answer is written before any is sent, so that a bad last row is a 422 and not a truncated 200."""
    backend = backend_of(request)
    model_id = await backend.model_id(ref)
    async with backend.workspace() as folder:
        answer = folder / "answer"
        if holds_file(request):
            upload = await save_form(request, folder, UPLOAD_BYTES, ["options"])
            warnings = await backend.pool.run(
                evaluation.answer_file, model_id, upload.path, upload.filename, upload.options(), wanted, answer
            )
        else:
            body = await Body(request, JSON_BYTES).save(folder)
            warnings = await backend.pool.run(evaluation.answer_rows, model_id, body, wanted, answer)
        headers = {**download(table, "predictions"), "fitd-model": model_id}
        if table and warnings:
            headers["fitd-warnings"] = ", ".join(dict.fromkeys(warning.code for warning in warnings))
        return file_response(answer, headers)


def _names(listed: str) -> list[str]:
    """Read as a line of CSV, so that a name with a comma can be given in quotes."""
    try:
        return [name.strip() for name in next(csv.reader([listed], skipinitialspace=True), []) if name.strip()]
    except csv.Error:
        raise InvalidInput("`keep` must be one line of names between commas.", loc=["keep"]) from None
