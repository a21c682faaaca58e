"""`/v1/datasets`."""

from functools import partial
from typing import Annotated, Literal

from fastapi import Query, Request, Response

from fitd.data.limits import JSON_BYTES, UPLOAD_BYTES
from fitd.specs.base import Page
from fitd.specs.dataset import AppendedRows, Dataset, DatasetOptions, DatasetRequest, DatasetRows, Preview
from fitd.store import cache
from fitd.store.resources import datasets
from fitd_app.http import examples, openapi
from fitd_app.http.access import CallerDep
from fitd_app.http.bodies import BodyReader, Upload, file_response, is_multipart, save_form
from fitd_app.http.parameters import JSON, ChangesBody, CommonFiltersDep, DatasetRef, IdempotencyKey, PagingDep, example
from fitd_app.http.routing import new_router
from fitd_app.state import LARGE_PROFILE_BYTES, AppState, StateDep
from fitd_app.tasks import housekeeping, records, uploads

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
        bool, Query(description="If the name is taken, make this its next version.", openapi_examples=example(True))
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
async def list_datasets(
    paging: PagingDep,
    filters: CommonFiltersDep,
    state: StateDep,
    name: Annotated[str | None, Query(description="Only the versions of this name.")] = None,
) -> Response:
    """List datasets, newest first. Each version is one."""
    in_pool = (
        any([paging["cursor"], name, *filters.values()])
        or await state.read(datasets.newest_profiles_bytes, paging["limit"] + 1) > LARGE_PROFILE_BYTES
    )
    return Response(
        await state.run_task(in_pool, records.dataset_page, name=name, **paging, **filters), media_type=JSON
    )


@router.get("/{ref}", response_model=Dataset)
async def get_dataset(ref: DatasetRef, state: StateDep) -> Response:
    """Show a dataset's columns, their types and their statistics."""
    return await _dataset_response(state, ref, 200)


async def _dataset_response(state: AppState, ref: str, status: int) -> Response:
    return Response(await state.run_task(await state.is_wide(ref), records.dataset, ref), status, media_type=JSON)


@router.patch("/{ref}", response_model=Dataset)
async def update_dataset(ref: DatasetRef, changes: ChangesBody, state: StateDep, caller: CallerDep) -> Response:
    """Change a version's tags or note."""
    return await _dataset_response(state, await state.write(datasets.update, ref, changes, caller), 200)


APPENDED = openapi.form_content(
    "A file with the dataset's columns, in any order and any format.", options=OPTIONS
) | openapi.json_content(AppendedRows, {"rows": [{**examples.ROW, examples.TARGET: "yes"}]})


@router.post("/{ref}/rows", status_code=201, response_model=Dataset, openapi_extra=openapi.own_body(APPENDED))
async def append_rows(
    ref: DatasetRef, request: Request, state: StateDep, caller: CallerDep, key: IdempotencyKey
) -> Response:
    """Make the next version, with these rows added. They are read with the dataset's types."""
    new = uploads.NewDataset(caller, True, key)
    async with state.workspace() as folder:
        if is_multipart(request):
            upload = await save_form(request, folder, UPLOAD_BYTES, ["options"])
            source, filename, options = upload.path, upload.filename, upload.options()
        else:
            source, filename, options = await BodyReader(request, JSON_BYTES).save(folder), None, DatasetOptions()
        dataset_id = await state.in_pool(uploads.append_rows, new, ref, source, filename, options)
    return await _dataset_response(state, dataset_id, 201)


PAGE_ROWS, MAX_PAGE_ROWS = 100, 100_000
FILE_TYPES = {"csv": "text/csv; charset=utf-8", "parquet": "application/vnd.apache.parquet"}


@router.get("/{ref}/rows", response_model=DatasetRows, responses=openapi.also_as("text/csv", FILE_TYPES["parquet"]))
async def get_rows(
    ref: DatasetRef,
    state: StateDep,
    offset: Annotated[int, Query(ge=0, le=2**53, description="How many rows to skip.")] = 0,
    limit: Annotated[
        int | None, Query(ge=1, le=MAX_PAGE_ROWS, description="The most rows to give. Default: 100, and in a file all.")
    ] = None,
    format: Annotated[
        Literal["json", "csv", "parquet"], Query(description="`csv` or `parquet` answers a file.")
    ] = "json",
) -> Response:
    """Read rows, typed as fitd read them, or download the whole table."""
    if format == "json":
        return Response(await state.in_pool(records.dataset_rows, ref, offset, limit or PAGE_ROWS), media_type=JSON)
    async with state.workspace() as folder:
        dataset_id = await state.in_pool(housekeeping.write_rows, ref, format, offset, limit, folder / "rows")
        attachment = f'attachment; filename="{dataset_id}.{format}"'
        return file_response(folder / "rows", {"content-type": FILE_TYPES[format], "content-disposition": attachment})


@router.delete("/{ref}", status_code=204)
async def delete_dataset(
    ref: DatasetRef,
    state: StateDep,
    caller: CallerDep,
    force: Annotated[
        bool, Query(description="For a name with several versions: delete them all.", openapi_examples=example(True))
    ] = False,
) -> None:
    """Delete a dataset, unless an unfinished job needs it. Its models and its other versions stay."""
    await state.in_thread(partial(cache.delete_dataset, state.db, ref, caller, force=force))
