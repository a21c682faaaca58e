"""A model in use: its drift, and an alias's outcomes, performance and joined rows."""

from datetime import UTC, datetime
from time import time
from typing import Annotated

from fastapi import Body, Query, Request, Response

from fitd.data.limits import JSON_BYTES, UPLOAD_BYTES
from fitd.errors import InvalidInput
from fitd.specs.dataset import Dataset
from fitd.specs.watching import AddedOutcomes, Drift, LogDataset, OutcomesRequest, Performance, PeriodLength
from fitd.store.resources import logs, traffic
from fitd_app.http import examples, openapi
from fitd_app.http.access import CallerDep
from fitd_app.http.bodies import BodyReader, is_multipart, save_form
from fitd_app.http.parameters import JSON, IdempotencyKey, ModelRef, example
from fitd_app.http.routing import new_router
from fitd_app.routes.aliases import AliasName
from fitd_app.state import StateDep
from fitd_app.tasks import records, uploads, watching

router = new_router("/v1", "watching", "train")

MANY_FEATURES = 200  # about 20 ms of work
OUTCOMES = openapi.json_content(
    OutcomesRequest, {"rows": [{examples.KEY: examples.ROW[examples.KEY], examples.TARGET: "yes"}]}
) | openapi.form_content("A table in any dataset format, with the key and the target.", options=openapi.OPTIONS_FIELD)


@router.get("/models/{ref}/drift")
async def get_drift(
    ref: ModelRef,
    state: StateDep,
    dataset: Annotated[str | None, Query(description="Compare this dataset's rows in place of live traffic.")] = None,
    since: Annotated[datetime | None, Query(description="Live traffic from then on. Default: the last 7 days.")] = None,
) -> Drift:
    """Compare what a model has been asked and has answered with what it was trained on."""
    if dataset is not None:
        if since is not None:
            raise InvalidInput("`since` applies to live traffic, so it cannot go with `dataset`.", loc=["since"])
        return await state.in_pool(watching.dataset_drift, await state.model_id(ref), dataset)
    loaded, start = await state.model(ref), _seconds(since) if since else time() - 7 * traffic.DAY
    await state.in_thread(state.context.writer.store)
    return await state.run_task(len(loaded.model.schemas) > MANY_FEATURES, watching.live_drift, loaded.id, start)


@router.post("/aliases/{name}/outcomes", openapi_extra=openapi.own_body(OUTCOMES))
async def add_outcomes(
    name: AliasName, request: Request, state: StateDep, caller: CallerDep, key: IdempotencyKey
) -> AddedOutcomes:
    """Say what really happened. An outcome joins its key's latest prediction before it, and a later one corrects it."""
    arrived = time()
    await state.read(logs.find_owned, name, caller)
    async with state.workspace() as folder:
        if is_multipart(request):
            upload = await save_form(request, folder, UPLOAD_BYTES, ["options"])
            source, about = upload.path, (upload.filename, upload.options())
        else:
            source, about = await BodyReader(request, JSON_BYTES).save(folder), None
        return await state.in_pool(watching.add_outcomes, name, caller, key, arrived, source, about)


@router.get("/aliases/{name}/performance")
async def get_performance(
    name: AliasName,
    state: StateDep,
    since: Annotated[datetime | None, Query(description="Only rows that were predicted from then on.")] = None,
    period: Annotated[PeriodLength, Query(description="The length of each of `periods`.")] = "day",
) -> Performance:
    """Score the logged answers against their outcomes, beside the scores that training promised."""
    await state.in_thread(state.context.writer.store)
    return await state.in_pool(watching.performance, name, _seconds(since), period)


@router.post("/aliases/{name}/log/dataset", status_code=201, response_model=Dataset)
async def create_dataset_from_log(
    name: AliasName,
    asked: Annotated[LogDataset, Body(openapi_examples=example({}))],
    state: StateDep,
    caller: CallerDep,
    key: IdempotencyKey,
    replace: Annotated[bool, Query(description="If the name is taken, make this its next version.")] = False,
) -> Response:
    """Make a dataset of the logged requests that have an outcome, to train the next model on."""
    await state.in_thread(state.context.writer.store)
    async with state.workspace() as folder:
        new = uploads.NewDataset(caller, replace, key)
        made = await state.in_pool(watching.dataset_from_log, new, name, asked.name, _seconds(asked.since), folder)
    return Response(await state.run_task(await state.is_wide(made), records.dataset, made), 201, media_type=JSON)


def _seconds(moment: datetime | None) -> float:
    """Since 1970, and within what a `datetime` in UTC can show again."""
    if moment is None:
        return 0
    return min(max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), 0), 250e9)
