"""Seeing a job or a sweep through to its end."""

from collections.abc import Mapping
from typing import Any

from fitd.client.connection import new_key
from fitd.client.resources import Running, Work
from fitd.errors import FitdError, JobFailure, Unavailable
from fitd.specs.job import Job


class JobFailed(JobFailure):
    """A job or sweep failed or was cancelled. `job` holds it."""

    job: Job


def run(work: Work[Running], spec: Mapping[str, Any], progress: bool | None) -> Running:
    """Ctrl-C cancels the work, and the `KeyboardInterrupt` gets a note of what became of it."""
    key, started = new_key(), None
    try:
        started = work.submit(spec, key=key)
        return work.wait(started, progress=progress)
    except KeyboardInterrupt as interrupt:
        fate = f"{started.id if started else 'The work'} may still be running: it could not be cancelled."
        try:
            # If the reply to the submission never came, its key tells what it made.
            fate = _fate(work.cancel(started or work.submit(spec, key=key)))
        except (FitdError, KeyboardInterrupt):
            pass
        interrupt.add_note(fate)
        raise
    except Unavailable as error:
        if started is None:
            raise
        raise Unavailable(
            f"{error.detail} {started.id} is kept, and goes on when fitd is back.", code=error.code
        ) from None


def succeeded(ended: Running) -> Running:
    if ended.status == "succeeded":
        return ended
    failure = JobFailed(_fate(ended), code=ended.error.code if ended.error else ended.status)
    failure.job = ended
    raise failure


def _fate(ended: Job) -> str:
    if ended.status == "cancelled":
        return f"{ended.id} was cancelled."
    if ended.status == "succeeded":
        return f"{ended.id} had already succeeded, and is kept."
    return f"{ended.id} failed: {ended.error.message}" if ended.error else f"{ended.id} failed."
