"""`/v1/datasets`."""

from typing import Annotated

from fastapi import Query, Request, Response

from fitd.data.limits import JSON_BYTES, UPLOAD_BYTES
from fitd.specs.base import Page
from fitd.specs.dataset import Dataset, DatasetOptions, DatasetRequest, DatasetRows, Preview
from fitd.store import cache
from fitd.store.resources import datasets
from fitd_app.http import examples, openapi
from fitd_app.http.access import CallerDep
from fitd_app.http.bodies import BodyReader, Upload, is_multipart, save_form
from fitd_app.http.parameters import JSON, DatasetRef, IdempotencyKey, PagingDep, example
from fitd_app.http.routing import new_router
from fitd_app.state import LARGE_PROFILE_BYTES, AppState, StateDep
from fitd_app.tasks import records, uploads

router = new_router("/v1/datasets", "datasets", "train")

OPTIONS = {**openapi.OPTIONS_FIELD, "contentSchema": openapi.schema_of(DatasetOptions)}
PREVIEWED = openapi.form_content("Any file that could become a dataset.", options=OPTIONS) | openapi.json_content(
    DatasetRequest, {"rows": [{"zip": "00501", "price": "1,250.50"}]}
)
BODY = openapi.form_content(
    "CSV or TSV (also gzipped), JSON, JSON Lines, Parquet, .xlsx, .npz, or a .zip of images in class folders.",
    name={"type": "string", "description": "Stands for the id in any request.", "default": ""},
    options=OPTIONS,
) | openapi.json_content(DatasetRequest, {"name": examples.DATASET, "rows": examples.ROWS})


@router.post("", status_code=201, response_model=Dataset, openapi_extra=openapi.own_body(BODY))
async def create_dataset(
    request: Request,
    state: StateDep,
    caller: CallerDep,
    key: IdempotencyKey,
    replace: Annotated[
        bool, Query(description="If the name is taken, move it to the new dataset.", openapi_examples=example(True))
    ] = False,
) -> Response:
    """Upload a file, or rows as JSON. The reply says how each column was read."""
    new = uploads.NewDataset(caller, replace, key)
    async with state.workspace() as folder:
        if is_multipart(request):
            upload = await save_form(request, folder, UPLOAD_BYTES, ["name", "options"])
            dataset_id = await state.in_pool(
                uploads.dataset_from_file,
                new,
                upload.path,
                upload.filename,
                upload.fields.get("name"),
                upload.options(),
            )
        else:
            dataset_id = await state.in_pool(
                uploads.dataset_from_json, new, await BodyReader(request, JSON_BYTES).save(folder)
            )
    return await _dataset_response(state, dataset_id, 201)


@router.post("/preview", response_model=Preview, openapi_extra=openapi.own_body(PREVIEWED))
async def preview_dataset(request: Request, state: StateDep) -> Response:
    """Read a file, or rows as JSON, as an upload would, and keep nothing."""
    async with state.workspace() as folder:
        if is_multipart(request):
            upload = await save_form(request, folder, UPLOAD_BYTES, ["options"])
        else:
            upload = Upload(await BodyReader(request, JSON_BYTES).save(folder), "rows.json", {})
        content = await state.in_pool(uploads.preview_file, upload.path, upload.filename, upload.options())
    return Response(content, media_type=JSON)


@router.get("", response_model=Page[Dataset])
async def list_datasets(paging: PagingDep, state: StateDep) -> Response:
    """List datasets, newest first."""
    in_pool = (
        bool(paging["cursor"])
        or await state.read(datasets.newest_profiles_bytes, paging["limit"] + 1) > LARGE_PROFILE_BYTES
    )
    return Response(await state.run_task(in_pool, records.dataset_page, **paging), media_type=JSON)


@router.get("/{ref}", response_model=Dataset)
async def get_dataset(ref: DatasetRef, state: StateDep) -> Response:
    """Show a dataset's columns, their types and their statistics."""
    return await _dataset_response(state, ref, 200)


async def _dataset_response(state: AppState, ref: str, status: int) -> Response:
    return Response(await state.run_task(await state.is_wide(ref), records.dataset, ref), status, media_type=JSON)


@router.get("/{ref}/rows", response_model=DatasetRows)
async def get_rows(
    ref: DatasetRef,
    state: StateDep,
    offset: Annotated[int, Query(ge=0, le=2**53, description="How many rows to skip.")] = 0,
    limit: Annotated[int, Query(ge=1, le=100_000, description="The most rows to give.")] = 100,
) -> Response:
    """Read rows, typed as fitd read them."""
    return Response(await state.in_pool(records.dataset_rows, ref, offset, limit), media_type=JSON)


@router.delete("/{ref}", status_code=204)
async def delete_dataset(ref: DatasetRef, state: StateDep, caller: CallerDep) -> None:
    """Delete a dataset, unless an unfinished job needs it. Its models stay."""
    await state.in_thread(cache.delete_dataset, state.db, ref, caller)
