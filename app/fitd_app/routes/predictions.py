"""`/v1/models/{ref}/predict`."""

from dataclasses import replace
from functools import lru_cache
from typing import Annotated

from fastapi import Query, Request, Response
from starlette.datastructures import QueryParams

from fitd.data.limits import JSON_BYTES, UPLOAD_BYTES
from fitd.data.output import TableFormat
from fitd.errors import InvalidInput
from fitd.specs.model import PredictionOptions, PredictionRequest, Predictions
from fitd_app.http import examples, openapi
from fitd_app.http.bodies import BodyReader, file_response, is_multipart, save_form
from fitd_app.http.parameters import ModelRef, download, kept_names, table_format
from fitd_app.http.routing import allow, new_router
from fitd_app.http.validation import refuse_unknown_parameters, validated
from fitd_app.prediction import files, handler
from fitd_app.protocols.native import NativeProtocol

router = new_router("/v1/models", "models", "predict")

BODY = openapi.json_content(PredictionRequest, {"rows": [examples.ROW]}) | openapi.form_content(
    "A file in any dataset format, or one picture.", options=openapi.OPTIONS_FIELD
)


def _parameters(ref: ModelRef, options: Annotated[PredictionOptions, Query()]) -> None: ...


@router.post(
    "/{ref}/predict",
    response_model=Predictions,
    responses=openapi.ALSO_AS_TABLE,
    openapi_extra=openapi.own_body(BODY) | openapi.own_parameters(_parameters),
)
@allow("predict", log=False)
async def predict(request: Request) -> Response:
    """Predict for rows given as JSON, or for a whole file. A table answer's warning codes are in `Fitd-Warnings`."""
    ref, (options, protocol) = request.scope["path_params"]["ref"], _options(request.scope["query_string"])
    table = table_format(request, options.format)
    if is_multipart(request) or table or options.keep:
        return await _answer_by_file(request, ref, options, table)
    return await handler.respond(request, ref, protocol)


@lru_cache(maxsize=64)
def _options(query: bytes) -> tuple[PredictionOptions, NativeProtocol]:
    """Requests that get the same protocol object can share a batch."""
    given = QueryParams(query)
    refuse_unknown_parameters(given, PredictionOptions.model_fields)
    options = validated(PredictionOptions, {**given, "keep": ",".join(given.getlist("keep"))})
    return options, NativeProtocol(options, explains=bool(options.explain))


async def _answer_by_file(
    request: Request, ref: str, options: PredictionOptions, table: TableFormat | None
) -> Response:
    """The whole answer is written before any is sent, so that a bad last row is a 422 and not a truncated 200."""
    keep = kept_names(options.keep)
    if keep and table is None:
        raise InvalidInput("`keep` applies to a table answer; add `format=csv` or `format=xlsx`.", loc=["keep"])
    watch = await handler.resolve(request, ref)
    async with handler.output_file(request) as file:
        folder, output = file.path.parent, replace(file, format=table or "json", keep=keep, options=options)
        if is_multipart(request):
            upload = await save_form(request, folder, UPLOAD_BYTES, ["options"])
            warnings = await handler.in_pool(
                request, files.answer_file, watch, upload.path, upload.filename, upload.options(), output
            )
        else:
            body = await BodyReader(request, JSON_BYTES).save(folder)
            warnings = await handler.in_pool(request, files.answer_rows, watch, body, output)
        headers = {**download(table, "predictions"), "fitd-model": watch.model_id}
        if table and warnings:
            headers["fitd-warnings"] = ", ".join(dict.fromkeys(warning.code for warning in warnings))
        return file_response(output.path, headers)
