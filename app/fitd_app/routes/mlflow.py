"""The routes that `mlflow.deployments` calls."""

from typing import Annotated
from urllib.parse import quote

from fastapi import Query, Request, Response

from fitd.data.limits import UPLOAD_BYTES
from fitd.errors import UnsupportedFile, quoted
from fitd.specs.base import ProblemDetails
from fitd.specs.dataset import DatasetOptions
from fitd.specs.mlflow import Endpoint, EndpointModel, Endpoints, Invocation, MlflowError
from fitd.specs.model import Predictions
from fitd.store.resources import aliases
from fitd_app.http import examples, openapi
from fitd_app.http.bodies import BodyReader, file_response, header, is_json_type
from fitd_app.http.parameters import ModelRef
from fitd_app.http.routing import allow, new_router
from fitd_app.http.validation import refuse_unknown_parameters
from fitd_app.prediction import files, handler
from fitd_app.protocols.base import JSON_HEADERS
from fitd_app.protocols.mlflow import MlflowProtocol
from fitd_app.state import StateDep

FILE_NAMES = {"text/csv": "body.csv", "application/vnd.apache.parquet": "body.parquet"}
BODY = openapi.json_content(Invocation, {"dataframe_records": [examples.ROW]}) | {
    media_type: {"schema": openapi.BINARY} for media_type in FILE_NAMES
}
ERROR_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    422: "INVALID_PARAMETER_VALUE",
    503: "TEMPORARILY_UNAVAILABLE",
}


def as_mlflow_error(problem: ProblemDetails) -> Response:
    code = ERROR_CODES.get(problem.status, "BAD_REQUEST" if problem.status < 500 else "INTERNAL_ERROR")
    content = MlflowError(error_code=code, message=problem.detail).model_dump_json()
    return Response(content, 400 if problem.status == 422 else problem.status, media_type="application/json")


router = new_router("", "MLflow", "predict", as_mlflow_error)
router.responses = openapi.errors_as(MlflowError)


@router.post(
    "/endpoints/{ref}/invocations",
    response_model=Predictions,
    openapi_extra=openapi.own_body(BODY) | openapi.MODEL_IN_PATH,
)
@allow("predict", log=False, errors=as_mlflow_error)
async def invoke_endpoint(request: Request) -> Response:
    """Predict for one of MLflow's scoring payloads."""
    ref, content_type = request.scope["path_params"]["ref"], header(request, b"content-type").decode("latin-1").lower()
    if request.scope["query_string"]:
        refuse_unknown_parameters(request.query_params, ())
    if is_json_type(content_type):
        return await handler.respond(request, ref, MlflowProtocol())
    if filename := FILE_NAMES.get(content_type.partition(";")[0].strip()):
        return await _answer_file(request, ref, filename)
    others = " or ".join(FILE_NAMES)
    raise UnsupportedFile(f"A body of type {quoted(content_type)} is not accepted; send JSON, {others}.")


async def _answer_file(request: Request, ref: str, filename: str) -> Response:
    watch = await handler.resolve(request, ref)
    async with handler.output_file(request) as output:
        body = await BodyReader(request, UPLOAD_BYTES).save(output.path.parent)
        await handler.in_pool(request, files.answer_file, watch, body, filename, DatasetOptions(), output)
        return file_response(output.path, JSON_HEADERS)


@router.get("/api/2.0/endpoints/")
@allow("train", errors=as_mlflow_error)
async def list_endpoints(
    state: StateDep,
    page_token: Annotated[str | None, Query(description="The `next_page_token` of the page before.")] = None,
) -> Endpoints:
    """List the aliases as MLflow's endpoints."""
    page = await state.read(aliases.page, limit=100, cursor=page_token)
    return Endpoints(endpoints=[_endpoint(one.name, one.model) for one in page.items], next_page_token=page.next)


@router.get("/api/2.0/endpoints/{ref}")
async def get_endpoint(ref: ModelRef, state: StateDep) -> Endpoint:
    """Describe a model as an endpoint of MLflow's."""
    return _endpoint(ref, await state.model_id(ref))


def _endpoint(ref: str, model_id: str) -> Endpoint:
    return Endpoint(name=ref, model=EndpointModel(name=model_id), endpoint_url=f"/endpoints/{quote(ref)}/invocations")
