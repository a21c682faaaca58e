"""Submit a job or a sweep, and wait for its end."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from fitd.client.connection import new_key
from fitd.client.resources import Datasets, QueuedResource, Running
from fitd.errors import FitdError, InvalidInput, JobFailure, Unavailable
from fitd.specs.dataset import Dataset
from fitd.specs.job import Job
from fitd.specs.sweep import Sweep


class JobFailed(JobFailure):
    """A job or sweep failed or was cancelled. `job` holds it."""

    job: Job | Sweep


def run(
    work: QueuedResource[Running, Any],
    spec: Mapping[str, Any],
    progress: bool | None,
    on_start: Callable[[Running], None] = lambda _: None,
) -> Running:
    """Ctrl-C cancels the work, and the `KeyboardInterrupt` gets a note of what became of it."""
    key, started = new_key(), None
    try:
        started = work.submit(spec, key=key)
        on_start(started)
        return work.wait(started.id, progress=progress)
    except KeyboardInterrupt as interrupt:
        note = f"{started.id if started else 'The job'} could not be cancelled, and may still be running."
        with suppress(FitdError, KeyboardInterrupt):
            # If the reply to the submission never came, repeating it with its key returns what it made.
            note = describe_end(work.cancel((started or work.submit(spec, key=key)).id))
        interrupt.add_note(note)
        raise
    except Unavailable as error:
        if started is None:
            raise
        kept = f"{started.id} is kept, and goes on when fitd is back."
        raise Unavailable(f"{error.detail} {kept}", code=error.code) from None


def require_success(ended: Running) -> Running:
    if ended.status == "succeeded":
        return ended
    failure = JobFailed(describe_end(ended), code=ended.error.code if ended.error else ended.status)
    failure.job = ended
    raise failure


def describe_end(ended: Job | Sweep) -> str:
    if ended.status == "cancelled":
        return f"{ended.id} was cancelled."
    if ended.status == "succeeded":
        return f"{ended.id} had already succeeded, and its model is kept."
    return f"{ended.id} failed: {ended.error.message}" if ended.error else f"{ended.id} failed."


@contextmanager
def deleted_if_refused(datasets: Datasets, uploaded: Dataset) -> Iterator[None]:
    """So that each typo in a spec does not leave a copy of the data behind."""
    try:
        yield
    except InvalidInput:
        with suppress(FitdError):
            datasets.delete(uploaded)
        raise
