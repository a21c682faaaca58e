"""Long polls and event streams on a job or sweep, with no thread or connection held in between."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import TypeVar

from fastapi import Request
from fastapi.sse import format_sse_event

from fitd.errors import NotFound, Unauthorized, Unavailable
from fitd.specs.job import Job
from fitd.specs.sweep import Sweep
from fitd.store.resources import jobs, sweeps
from fitd_app.http.access import authorize_again
from fitd_app.http.lookups import wait_for_cache_expiry
from fitd_app.state import AppState, state_of
from fitd_app.tasks import records

JobOrSweep = TypeVar("JobOrSweep", Job, Sweep)
PING_SECONDS = 15
JUST_NOW = timedelta(seconds=5)  # wide, as `finished_at` is by the database's clock


async def wait_for_job(request: Request, job_id: str, seconds: float, known: Job | None = None) -> Job:
    return await _wait_for_end(request, _read_job, job_id, seconds, known)


async def wait_for_sweep(request: Request, sweep_id: str, seconds: float, known: Sweep | None = None) -> Sweep:
    return await _wait_for_end(request, _read_sweep, sweep_id, seconds, known)


async def _read_job(state: AppState, job_id: str) -> Job:
    job, alias = await state.read(jobs.with_alias, job_id)
    if alias and job.model:
        await _wait_for_alias(job.finished_at)
    return job


async def _read_sweep(state: AppState, sweep_id: str) -> Sweep:
    sweep = await state.read(sweeps.get, sweep_id)
    if sweep.alias:
        await _wait_for_alias(sweep.finished_at)
    return sweep


async def _wait_for_alias(moved_at: datetime | None) -> None:
    """Once a client is told that an alias has moved, every process must serve the new model."""
    if moved_at and datetime.now(UTC) - moved_at < JUST_NOW:
        await wait_for_cache_expiry()


async def _wait_for_end(
    request: Request,
    read: Callable[[AppState, str], Awaitable[JobOrSweep]],
    id_: str,
    seconds: float,
    known: JobOrSweep | None = None,
) -> JobOrSweep:
    """It answers at the end or when the time is up. An outage meanwhile gives what was last `known`, not an error."""
    state, deadline = state_of(request), monotonic() + seconds
    with state.watcher.watch(id_) as changed:
        while True:
            try:
                await authorize_again(request.scope)
                known = await read(state, id_)
            except Unavailable:
                if known is None:
                    raise
            left = deadline - monotonic()
            if known.status not in jobs.UNFINISHED or left <= 0 or state.stopping or await request.is_disconnected():
                return known
            await changed(left)


async def job_events(request: Request, job_id: str, after: int) -> AsyncIterator[bytes]:
    """Ends with the job or its token. If the server stops or the database is away, it ends, and the client resumes."""
    state, status, last_sent = state_of(request), None, monotonic()
    with state.watcher.watch(job_id) as changed, suppress(NotFound, Unauthorized, Unavailable):
        while not state.stopping:
            await authorize_again(request.scope)
            # The job is read first, so all the epochs of one that has ended go out before its last status.
            job = await _read_job(state, job_id)
            backlog = job.progress.epoch - after > records.MANY_EPOCHS
            epochs, after = await state.run_task(backlog, records.epoch_events, job_id, after)
            status_event = (
                format_sse_event(event="status", data_str=job.model_dump_json()) if job.status != status else b""
            )
            if job.status not in jobs.UNFINISHED:
                yield epochs + status_event
                return
            if status_event or epochs or monotonic() - last_sent > PING_SECONDS:
                yield status_event + epochs or b": ping\n\n"
                status, last_sent = job.status, monotonic()
            await changed(PING_SECONDS)
