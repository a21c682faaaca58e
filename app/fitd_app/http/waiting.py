"""Following a job as it runs, with no thread or connection held in between."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import TypeVar

from fastapi import Request
from fastapi.sse import format_sse_event

from fitd.errors import NotFound, Unavailable
from fitd.specs.job import Job
from fitd.specs.sweep import Sweep
from fitd.store.resources import jobs
from fitd_app.http.lookups import settle
from fitd_app.state import Backend, backend_of
from fitd_app.tasks import records

Followed = TypeVar("Followed", Job, Sweep)
PING_SECONDS = 15
JUST_NOW = timedelta(seconds=5)  # wide, as `finished_at` is by the database's clock


async def current(backend: Backend, job_id: str) -> Job:
    """The job. If it is reported as having moved an alias, every process already serves the new model."""
    job, alias = await backend.read(jobs.with_alias, job_id)
    if alias and job.model and job.finished_at and datetime.now(UTC) - job.finished_at < JUST_NOW:
        await settle()
    return job


async def wait_for(request: Request, job_id: str, seconds: float, known: Job | None = None) -> Job:
    return await until_ended(request, current, job_id, seconds, known)


async def until_ended(
    request: Request,
    read: Callable[[Backend, str], Awaitable[Followed]],
    subject: str,
    seconds: float,
    known: Followed | None = None,
) -> Followed:
    """It answers at the end or when the time is up. An outage meanwhile gives what was last `known`, not an error."""
    backend, deadline = backend_of(request), monotonic() + seconds
    with backend.watcher.watch(subject) as changed:
        while True:
            try:
                known = await read(backend, subject)
            except Unavailable:
                if known is None:
                    raise
            left = deadline - monotonic()
            if known.status not in jobs.UNFINISHED or left <= 0 or backend.stopping or await request.is_disconnected():
                return known
            await changed(left)


async def events(backend: Backend, job_id: str, after: int) -> AsyncIterator[bytes]:
    """Ends with the job. If the server stops or the database is away, it just ends, and the client resumes."""
    status, last_sent = None, monotonic()
    with backend.watcher.watch(job_id) as changed, suppress(NotFound, Unavailable):
        while not backend.stopping:
            # The job is read first, so all the epochs of one that has ended go out before its last status.
            job = await current(backend, job_id)
            backlog = job.progress.epoch - after > records.MANY_EPOCHS
            epochs, after = await backend.compute(backlog, records.epoch_events, job_id, after)
            news = format_sse_event(event="status", data_str=job.model_dump_json()) if job.status != status else b""
            if job.status not in jobs.UNFINISHED:
                yield epochs + news
                return
            if news or epochs or monotonic() - last_sent > PING_SECONDS:
                yield news + epochs or b": ping\n\n"
                status, last_sent = job.status, monotonic()
            await changed(PING_SECONDS)
