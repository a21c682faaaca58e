"""`/v2`: the Open Inference Protocol over REST."""

from importlib.metadata import version as release
from typing import Annotated

from fastapi import Path, Request, Response

from fitd.errors import NotFound, quoted
from fitd.specs.base import ProblemDetails
from fitd.specs.inference import (
    Inference,
    InferenceError,
    InferenceRequest,
    ModelConfig,
    ModelMetadata,
    ModelReadiness,
    Readiness,
    ServerMetadata,
)
from fitd_app.http import openapi
from fitd_app.http.bodies import header
from fitd_app.http.parameters import ModelRef
from fitd_app.http.routing import allow, new_router
from fitd_app.prediction import handler
from fitd_app.protocols.inference import JSON_LENGTH, InferenceProtocol, check_version, config, metadata
from fitd_app.routes import operations
from fitd_app.state import StateDep

EXAMPLE = {
    "inputs": [
        {"name": "months", "datatype": "FP64", "shape": [1], "data": [8]},
        {"name": "plan", "datatype": "BYTES", "shape": [1], "data": ["plus"]},
    ]
}


def as_inference_error(problem: ProblemDetails) -> Response:
    status = 400 if problem.status == 422 else problem.status
    return Response(InferenceError(error=problem.detail).model_dump_json(), status, media_type="application/json")


router = new_router("/v2", "Open Inference Protocol", "predict", as_inference_error)
router.responses = openapi.errors_as(InferenceError)


@router.get("")
async def get_inference_server() -> ServerMetadata:
    """Name the server and the protocol's extensions that it has."""
    return ServerMetadata(version=release("fitd"), extensions=["binary_tensor_data", "model_configuration"])


@router.get("/health/live", response_model_include={"live"})
async def inference_server_live() -> Readiness:
    """The process is up."""
    return Readiness()


@router.get("/health/ready")
async def inference_server_ready(state: StateDep) -> Readiness:
    """The database can be reached."""
    await operations.ready(state)
    return Readiness()


@router.get("/models/{ref}")
@router.get("/models/{ref}/versions/{version}", include_in_schema=False)
async def get_inference_model(ref: ModelRef, request: Request, state: StateDep) -> ModelMetadata:
    """List a model's input and output tensors."""
    loaded = await state.model(ref)
    check_version(ref, request.path_params.get("version"), loaded.id)
    return metadata(ref, loaded)


@router.get("/models/{ref}/config")
@router.get("/models/{ref}/versions/{version}/config", include_in_schema=False)
async def get_inference_model_config(ref: ModelRef, request: Request, state: StateDep) -> ModelConfig:
    """List the same tensors as Triton's model configuration does."""
    return config(await get_inference_model(ref, request, state))


@router.get("/models/{ref}/ready")
@router.get("/models/{ref}/versions/{version}/ready", include_in_schema=False)
async def inference_model_ready(ref: ModelRef, request: Request, state: StateDep) -> ModelReadiness:
    """The model exists."""
    check_version(ref, request.path_params.get("version"), await state.model_id(ref))
    return ModelReadiness(name=ref)


@router.post(
    "/models/{ref}/infer",
    response_model=Inference,
    responses=openapi.also_as("application/octet-stream"),
    openapi_extra=openapi.own_body(openapi.json_content(InferenceRequest, EXAMPLE)) | openapi.MODEL_IN_PATH,
)
@router.post("/models/{ref}/versions/{version}/infer", include_in_schema=False)
@allow("predict", log=False, errors=as_inference_error)
async def infer(request: Request) -> Response:
    """Predict for tensors, sent as JSON or with the binary tensor extension."""
    path, json_length = request.scope["path_params"], header(request, JSON_LENGTH.encode()).decode("latin-1")
    encoding = header(request, b"content-encoding").decode("latin-1").lower() or "identity"
    protocol = InferenceProtocol(path["ref"], path.get("version"), json_length or None, encoding)
    return await handler.respond(request, path["ref"], protocol, compressed=encoding != "identity")


@router.api_route("/{rest:path}", methods=["GET", "POST"], include_in_schema=False)
async def unserved(rest: Annotated[str, Path()], request: Request) -> None:
    """Triton's clients know many more routes, and can read only this protocol's errors."""
    raise NotFound(f"{request.method} {quoted(f'/v2/{rest}')} is not served; /docs lists what is.")
