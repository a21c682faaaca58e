"""`/v1/models`, but for predicting."""

from typing import Annotated, Literal

from fastapi import Body, Path, Query, Request, Response

from fitd import exports
from fitd.data.limits import MIB, UPLOAD_BYTES
from fitd.specs.base import Page
from fitd.specs.model import Categories, Coefficients, Importance, Model, Weights
from fitd.specs.review import Evaluated, Evaluation, ModelCopy
from fitd.store.blobs import given_weights
from fitd.store.resources import logs, models
from fitd_app.http import examples, openapi
from fitd_app.http.access import CallerDep
from fitd_app.http.bodies import save_form
from fitd_app.http.lookups import wait_for_cache_expiry
from fitd_app.http.parameters import (
    ChangesBody,
    FiltersDep,
    Format,
    IdempotencyKey,
    ModelRef,
    PagingDep,
    download,
    example,
    table_format,
)
from fitd_app.http.replies import whole_response
from fitd_app.http.routing import allow, new_router
from fitd_app.state import StateDep
from fitd_app.tasks import evaluation, records, uploads

router = new_router("/v1/models", "models", "train")

MANY_WEIGHTS_BYTES = MIB
MANY_COEFFICIENTS_BYTES = 120_000
EVALUATION = {"dataset": examples.DATASET, "by": ["plan"], "costs": {"false_negative": 5, "false_positive": 1}}
ARCHIVE = "application/octet-stream"
EXPORT_FORMATS = """`fitd` is the whole model, for another fitd. `onnx` holds any model with all its encoding.
`safetensors`, `npz` and `keras` hold one plain network on unscaled numbers and one-hot categories."""


@router.get("")
async def list_models(paging: PagingDep, filters: FiltersDep, state: StateDep) -> Page[Model]:
    """List models, newest first. Long tables of metrics are shown only for one model."""
    return await state.read(models.page, **paging, **filters)


@router.get("/{ref}", response_model=Model)
@allow("predict")
async def get_model(ref: ModelRef, request: Request, state: StateDep) -> Response:
    """Show what a model takes and gives, how well it did, what it was made from, and an example request."""
    model, log = await state.read(lambda connection: (models.get(connection, ref), logs.active(connection, ref)))
    model.log_key = log.key if log else None
    if model.spec and request.scope.get("role") == "predict":
        model.spec = given_weights.left_out(model.spec)
    return await whole_response(state, model, 200)


@router.patch("/{ref}", response_model=Model)
async def update_model(ref: ModelRef, changes: ChangesBody, state: StateDep, caller: CallerDep) -> Response:
    """Change a model's tags or note."""
    return await whole_response(state, await state.write(models.update, ref, changes, caller), 200)


@router.get("/{ref}/weights", response_model=Weights)
async def get_weights(ref: ModelRef, state: StateDep) -> Response:
    """Read the networks' weights, in the scaled units that they saw."""
    loaded = await state.model(ref)
    content = await state.run_task(loaded.nbytes > MANY_WEIGHTS_BYTES, records.weights, loaded.id)
    return Response(content, media_type="application/json")


@router.get("/{ref}/coefficients", response_model=Coefficients, responses=openapi.ALSO_AS_TABLE)
async def get_coefficients(
    ref: Annotated[str, Path(description="The id or alias of a regression.", openapi_examples=example(examples.ALIAS))],
    request: Request,
    state: StateDep,
    format: Format = None,
) -> Response:
    """Read a linear, logistic or softmax regression's coefficients, in the data's own units."""
    table, loaded = table_format(request, format), await state.model(ref)
    content = await state.run_task(loaded.nbytes > MANY_COEFFICIENTS_BYTES, records.coefficients, loaded.id, table)
    return Response(content, headers=download(table, "coefficients"))


@router.get("/{ref}/categories", response_model=Categories)
async def get_categories(ref: ModelRef, state: StateDep) -> Response:
    """List the values that each category feature had in training. They outlast the dataset."""
    loaded = await state.model(ref)
    content = await state.run_task(loaded.nbytes > MANY_WEIGHTS_BYTES, records.categories, loaded.id)
    return Response(content, media_type="application/json")


@router.get("/{ref}/importance")
async def get_importance(ref: ModelRef, state: StateDep) -> Importance:
    """Rank the features by permutation on held-out rows. The first call computes it, and needs the dataset."""
    return await state.in_pool(evaluation.importance, await state.model_id(ref))


@router.post("/{ref}/evaluate", response_model=Evaluated)
async def evaluate_model(
    ref: ModelRef, asked: Annotated[Evaluation, Body(openapi_examples=example(EVALUATION))], state: StateDep
) -> Response:
    """Score a model on a dataset, or on the rows that its job held out: as a whole, by segment and by cost."""
    return Response(await state.in_pool(evaluation.evaluate, ref, asked), media_type="application/json")


@router.post("/{ref}/copy", status_code=201, response_model=Model)
async def copy_model(
    ref: ModelRef,
    changed: Annotated[ModelCopy, Body(openapi_examples=example({"threshold": 0.2}))],
    state: StateDep,
    caller: CallerDep,
    key: IdempotencyKey,
) -> Response:
    """Make a new model with another threshold, without training. Its held-out metrics are those at that threshold."""
    model_id = await state.in_pool(evaluation.copy_model, ref, changed.threshold, caller, key)
    return await whole_response(state, await state.read(models.get, model_id), 201)


@router.get("/{ref}/export", response_class=Response, responses=openapi.also_as(ARCHIVE))
async def export_model(
    ref: ModelRef,
    state: StateDep,
    format: Annotated[Literal["fitd", exports.Format], Query(description=EXPORT_FORMATS)] = "fitd",
) -> Response:
    """Download a model as one file."""
    model_id = await state.model_id(ref)
    attachment = {"content-disposition": f'attachment; filename="{model_id}.{format}"'}
    if format == "fitd":
        return Response(await state.read(models.archive, model_id), 200, attachment, ARCHIVE)
    return Response(await state.in_pool(records.export, model_id, format), 200, attachment, ARCHIVE)


@router.post(
    "",
    status_code=201,
    response_model=Model,
    openapi_extra=openapi.own_body(openapi.form_content("An export of format `fitd`, such as the one above.")),
)
async def import_model(request: Request, state: StateDep, caller: CallerDep, key: IdempotencyKey) -> Response:
    """Import a model that another fitd exported."""
    async with state.workspace() as folder:
        upload = await save_form(request, folder, UPLOAD_BYTES)
        model_id = await state.in_pool(uploads.model_from_file, upload.path, caller, key)
    return await whole_response(state, await state.read(models.get, model_id), 201)


@router.delete("/{ref}", status_code=204)
async def delete_model(
    ref: Annotated[str, Path(description="The model's id.", openapi_examples=example(examples.id_of("m")))],
    state: StateDep,
    caller: CallerDep,
    force: Annotated[bool, Query(description="Delete it even if an alias's rollback would return to it.")] = False,
) -> None:
    """Delete a model for good, unless an alias points at it or an unfinished job continues from it."""
    await state.write(models.delete, ref, caller, force=force)
    await wait_for_cache_expiry()
