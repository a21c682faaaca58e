"""`/v1/jobs`."""

from typing import Annotated, Literal

from fastapi import Header, Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from fitd.specs.base import Page
from fitd.specs.history import History, Trace
from fitd.specs.job import Job, JobSpec, Status
from fitd.specs.review import HeldOutPart, HeldOutRows, Plot
from fitd.store.resources import jobs
from fitd_app.http import examples, openapi, waiting
from fitd_app.http.access import CallerDep
from fitd_app.http.bodies import BodyReader, file_response
from fitd_app.http.parameters import (
    JSON,
    ChangesBody,
    FiltersDep,
    Format,
    IdempotencyKey,
    JobId,
    PagingDep,
    Wait,
    download,
    example,
    kept_names,
    table_format,
)
from fitd_app.http.replies import whole_response
from fitd_app.http.routing import MAX_SPEC_BYTES, new_router
from fitd_app.state import StateDep
from fitd_app.tasks import held_out, plots, records
from fitd_app.tasks.submission import parse_job, submit_job

router = new_router("/v1/jobs", "jobs", "train")

LARGE_SPEC_BYTES = 200_000  # a few milliseconds of work
SVG = "image/svg+xml"
PLOTTED_FEATURES = "For `effects`, `fitted_line` and `decision_boundary`. Default: the most important ones."
WORST_FIRST = "`error` puts the worst first: the largest error, or the least probability for the actual class."
EVENT_FIELDS = {
    "event": {"enum": ["status", "epoch"], "description": "What `data` holds."},
    "data": {"type": "string", "description": "As JSON: the job, or a point of its history."},
    "id": {"type": "string", "description": "An epoch's number."},
}
EVENTS = {"text/event-stream": {"schema": {"type": "object", "properties": EVENT_FIELDS}}}
EXAMPLES = {
    "auto": {"summary": "The best model that fitd can make", "value": {**examples.JOB, "alias": examples.ALIAS}},
    "network": {
        "summary": "A network, trained exactly as given",
        "value": {
            **examples.JOB,
            "model": {"type": "mlp", "layers": [{"units": 16, "activation": "relu"}]},
            "hyperparameters": {"optimizer": "adam", "learning_rate": 0.01, "epochs": 50, "trace_steps": 3},
        },
    },
    "regression": {
        "summary": "A regression, with standard errors",
        "value": {**examples.JOB, "model": {"type": "logistic_regression"}, "alias": examples.ALIAS},
    },
}
BODY = {JSON: {"schema": openapi.schema_of(JobSpec), "examples": EXAMPLES}}


@router.post("", status_code=202, response_model=Job, openapi_extra=openapi.own_body(BODY))
async def create_job(
    request: Request, state: StateDep, caller: CallerDep, key: IdempotencyKey, wait: Wait = 0
) -> Response:
    """Queue a training job. Only `dataset` and `target` are required; what is wrong with a spec is refused now."""
    body = await BodyReader(request, MAX_SPEC_BYTES).read_all()
    in_pool = len(body) > LARGE_SPEC_BYTES or await state.is_wide(parse_job(body).dataset)
    job = await state.run_task(in_pool, submit_job, body, caller, key)
    request.scope["job"] = job.id
    return await whole_response(
        state, await waiting.wait_for_job(request, job.id, wait, known=job) if wait else job, 202
    )


@router.get("")
async def list_jobs(
    paging: PagingDep,
    filters: FiltersDep,
    state: StateDep,
    status: Annotated[Status | None, Query(description="Only jobs with this status.")] = None,
) -> Page[Job]:
    """List jobs, newest first. Large given weights and long tables of metrics are shown only for one job."""
    return await state.read(jobs.page, status=status, **paging, **filters)


@router.get("/{job_id}", response_model=Job)
async def get_job(job_id: JobId, request: Request, state: StateDep, wait: Wait = 0) -> Response:
    """Show a job's status, resolved spec and metrics."""
    return await whole_response(state, await waiting.wait_for_job(request, job_id, wait), 200)


@router.patch("/{job_id}", response_model=Job)
async def update_job(job_id: JobId, changes: ChangesBody, state: StateDep, caller: CallerDep) -> Response:
    """Change a job's tags or note. A model that it has already made keeps its own."""
    return await whole_response(state, await state.write(jobs.update, job_id, changes, caller), 200)


@router.get("/{job_id}/history", response_model=History, responses=openapi.ALSO_AS_TABLE)
async def get_history(
    job_id: JobId,
    request: Request,
    state: StateDep,
    after: Annotated[int, Query(ge=0, description="Only the epochs that follow this one.")] = 0,
    format: Format = None,
) -> Response:
    """Read the loss of each epoch, also while the job runs."""
    table, job = table_format(request, format), await state.read(jobs.get, job_id)
    in_pool = job.progress.epoch - after > records.MANY_EPOCHS
    content = await state.run_task(in_pool, records.history, job_id, after, table)
    return Response(content, headers=download(table, "history"))


@router.get("/{job_id}/trace", response_model=Trace)
async def get_trace(job_id: JobId, state: StateDep) -> Response:
    """Read the loss, gradients and parameters of the first `trace_steps` updates, once the job has ended."""
    trace = await state.read(jobs.artifact, job_id, "trace")
    return Response(trace or Trace(steps=[]).model_dump_json(), media_type="application/json")


@router.get("/{job_id}/predictions", response_model=HeldOutRows, responses=openapi.ALSO_AS_TABLE)
async def get_held_out_rows(
    job_id: JobId,
    request: Request,
    state: StateDep,
    part: Annotated[HeldOutPart | None, Query(description="Default: `test`, else `validation`.")] = None,
    sort: Annotated[Literal["row", "error"], Query(description=WORST_FIRST)] = "row",
    limit: Annotated[int | None, Query(ge=1, description="The most rows. Default: all.")] = None,
    keep: Annotated[
        str | None, Query(description="Columns of the dataset to add: names between commas, or `*`.")
    ] = None,
    format: Format = None,
) -> Response:
    """Read the held-out rows with the predictions that the job's metrics came from, which precede any refit."""
    table = table_format(request, format)
    asked = held_out.Asked(part, sort == "error", limit, kept_names(keep), table)
    async with state.workspace() as folder:
        await state.in_pool(held_out.write, job_id, asked, folder / "rows")
        return file_response(folder / "rows", download(table, "held-out"))


@router.get("/{job_id}/events", response_class=StreamingResponse, responses={200: {"content": EVENTS}})
async def follow_job(
    job_id: JobId,
    request: Request,
    state: StateDep,
    last_event_id: Annotated[int, Header(ge=0, description="Resume after this epoch.")] = 0,
) -> Response:
    """Follow a job as server-sent events: `status` holds the job and `epoch` a history point. It ends with the job."""
    await state.read(jobs.get, job_id)  # Once the stream has begun, it is too late for a 404.
    unbuffered = {"cache-control": "no-cache", "x-accel-buffering": "no"}
    return StreamingResponse(waiting.job_events(request, job_id, last_event_id), 200, unbuffered, "text/event-stream")


@router.get("/{job_id}/plots/{plot}.svg", response_class=Response, responses=openapi.also_as(SVG))
async def get_plot(
    job_id: JobId,
    plot: Annotated[Plot, Path(description="What to draw.", openapi_examples=example("loss"))],
    state: StateDep,
    feature: Annotated[list[str] | None, Query(description=PLOTTED_FEATURES)] = None,
) -> Response:
    """Draw a job's results. `loss` can be drawn while it runs; the rest once it has succeeded."""
    no_scripts = {"content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:"}
    return Response(await state.in_pool(plots.draw, job_id, plot, feature or []), 200, no_scripts, SVG)


@router.post("/{job_id}/cancel")
async def cancel_job(job_id: JobId, state: StateDep, caller: CallerDep) -> Job:
    """Stop a queued or running job. Its history stays."""
    return await state.write(jobs.cancel, job_id, caller)


@router.delete("/{job_id}", status_code=204)
async def delete_job(job_id: JobId, state: StateDep, caller: CallerDep) -> None:
    """Delete a job that has ended. Its model stays."""
    await state.write(jobs.delete, job_id, caller)
