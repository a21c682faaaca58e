"""`client.datasets`, `client.jobs` and the others: one class for each resource of the API, and running a job."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from itertools import islice
from typing import Any, ClassVar, Generic, TypeVar

from fitd.client.connection import Connection, new_key, path
from fitd.client.replies import Dataset, Job, Model, Sweep
from fitd.client.terminal import ProgressBar, format_number, is_interactive
from fitd.errors import Conflict, FitdError, InvalidInput, JobFailure, Unavailable, quoted
from fitd.specs.alias import Alias, MovedAlias
from fitd.specs.base import Schema
from fitd.specs.history import Epoch, History
from fitd.specs.sweep import SweepSummary

Item = TypeVar("Item", bound=Schema)
Listed = TypeVar("Listed", bound=Schema)
ModelRef = str | Model | Job | SweepSummary | Alias

UNFINISHED = ("queued", "running")
_PAGE_ITEMS = 200
# How long one poll waits, with and without a progress bar. The service answers as soon as the work ends.
_REDRAW_SECONDS = 0.25
_QUIET_SECONDS = 20.0


def ref_of(thing: str | Schema) -> str:
    ref = thing if isinstance(thing, str) else getattr(thing, "name" if isinstance(thing, Alias) else "id", None)
    if not isinstance(ref, str) or not ref.strip("."):  # In a URL, nothing or dots would name another route.
        raise InvalidInput(f"{quoted(thing)} is neither an id nor a name.")
    return ref


def model_ref(model: ModelRef) -> str:
    if not isinstance(model, Job | SweepSummary):
        return ref_of(model)
    job = model if isinstance(model, Job) else model.best
    if job is None or job.model is None:
        raise InvalidInput(f"{model.id} has no model: it was {model.status} when it was last read.")
    return job.model


def _query_value(value: object) -> object:
    if isinstance(value, datetime):
        return datetime.astimezone(value).isoformat()  # One without a zone is local time, as everywhere in Python.
    return ref_of(value) if isinstance(value, Schema) else value


class Resource(Generic[Item, Listed]):
    route_name: ClassVar[str]
    shape: type[Item]
    listed: type[Listed]

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, ref: str | Listed) -> Item:
        """Fetch its current state."""
        return self._call("GET", path(self.route_name, ref_of(ref)))

    def list(self, *, limit: int | None = None, **filters: Any) -> list[Listed]:
        """Through all pages; newest first, unless `sort` names a metric. The filters are those of the HTTP API."""
        query = {name: _query_value(value) for name, value in filters.items()}
        return list(islice(self._items(query | {"limit": min(limit or _PAGE_ITEMS, _PAGE_ITEMS)}), limit))

    def delete(self, ref: str | Listed) -> None:
        """Delete it permanently."""
        self._connection.send("DELETE", path(self.route_name, ref_of(ref)))

    def _items(self, query: Mapping[str, Any]) -> Iterator[Listed]:
        cursor = None
        while True:
            page = self._connection.get(path(self.route_name), cursor=cursor, **query)
            yield from map(self.listed.model_validate, page["items"])
            if (cursor := page["next"]) is None:
                return

    def _call(self, method: str, route: str, body: Mapping[str, Any] | None = None, **options: Any) -> Item:
        return self.shape.model_validate_json(self._connection.send(method, route, body, **options).content)


class TaggedResource(Resource[Item, Listed]):
    """Datasets, jobs or models, which have tags and a note."""

    def update(
        self, ref: str | Listed, *, tags: Mapping[str, str | None] | None = None, note: str | None = None
    ) -> Item:
        """Set these tags and keep the others. None for a tag removes it, as an empty `note` removes that."""
        changes = {name: value for name, value in {"tags": tags, "note": note}.items() if value is not None}
        return self._call("PATCH", path(self.route_name, ref_of(ref)), changes)


class Datasets(TaggedResource[Dataset, Dataset]):
    route_name, shape, listed = "datasets", Dataset, Dataset

    def delete(self, ref: str | Dataset, *, force: bool = False) -> None:
        """Delete it permanently. A name that has several versions takes `force`, and then all go."""
        self._connection.send("DELETE", path(self.route_name, ref_of(ref)), query={"force": force or None})


class Models(TaggedResource[Model, Model]):
    route_name, shape, listed = "models", Model, Model

    def get(self, ref: ModelRef) -> Model:
        """By its id, an alias, or the job that made it."""
        return super().get(model_ref(ref))

    def update(self, ref: ModelRef, *, tags: Mapping[str, str | None] | None = None, note: str | None = None) -> Model:
        return super().update(model_ref(ref), tags=tags, note=note)

    def delete(self, ref: ModelRef, *, force: bool = False) -> None:
        """Delete it permanently. Refused while an alias points at it or, without `force`, would roll back to it."""
        self._connection.send("DELETE", path(self.route_name, model_ref(ref)), query={"force": force or None})

    def copy(self, ref: ModelRef, *, threshold: float) -> Model:
        """A new model with another threshold, without training."""
        return self._call(
            "POST", path(self.route_name, model_ref(ref), "copy"), {"threshold": threshold}, key=new_key()
        )


class Aliases(Resource[Alias, Alias]):
    route_name, shape, listed = "aliases", Alias, Alias

    def set(self, name: str, model: ModelRef) -> MovedAlias:
        """Create or move an alias. Its `warnings` say what that changes for its callers."""
        reply = self._connection.send("PUT", path(self.route_name, name), {"model": model_ref(model)})
        return MovedAlias.model_validate_json(reply.content)

    def rollback(self, name: str) -> MovedAlias:
        """Return an alias to its previous model."""
        reply = self._connection.send("POST", path(self.route_name, name, "rollback"), key=new_key())
        return MovedAlias.model_validate_json(reply.content)


Running = TypeVar("Running", bound=Job | Sweep)


class QueuedResource(Resource[Running, Listed]):
    """Jobs or sweeps, which can be waited for and cancelled."""

    def submit(self, spec: Mapping[str, Any], *, key: str | None = None) -> Running:
        """Queue a spec, written as for the HTTP API, and return at once. A repeated `key` queues no second one."""
        return self._call("POST", path(self.route_name), spec, key=key or new_key())

    def wait(self, ref: str | Listed, *, progress: bool | None = None) -> Running:
        """Return it once it has ended, even if it failed. By default a terminal or notebook shows a progress bar."""
        is_shown = is_interactive() if progress is None else progress
        query = {"wait": min(_REDRAW_SECONDS if is_shown else _QUIET_SECONDS, self._connection.timeout / 2)}
        with closing(ProgressBar()) as bar:
            while (now := self._call("GET", path(self.route_name, ref_of(ref)), query=query)).status in UNFINISHED:
                if is_shown:
                    self._draw(bar, now)
        return now

    def cancel(self, ref: str | Listed) -> Running:
        """Stop it. One that has already ended comes back as it is."""
        with suppress(Conflict):
            return self._call("POST", path(self.route_name, ref_of(ref), "cancel"))
        return self.get(ref)

    @abstractmethod
    def _draw(self, bar: ProgressBar, now: Running) -> None: ...


class Jobs(QueuedResource[Job, Job], TaggedResource[Job, Job]):
    route_name, shape, listed = "jobs", Job, Job

    def _draw(self, bar: ProgressBar, now: Job) -> None:
        epoch, latest = now.progress.epoch, None
        if epoch:
            history = self._connection.get(path(self.route_name, now.id, "history"), after=epoch - 1)
            latest = next(iter(History.model_validate(history).epochs), None)
        share = now.progress.share
        bar.show(int(1000 * (share or 0)), None if share is None else 1000, _progress_text(now, latest))


class Sweeps(QueuedResource[Sweep, SweepSummary]):
    route_name, shape, listed = "sweeps", Sweep, SweepSummary

    def _draw(self, bar: ProgressBar, now: Sweep) -> None:
        best = f"  best {now.metric} {format_number(now.best.value)}" if now.best else ""
        bar.show(now.trials_ended, now.trials_planned, f"trial {now.trials_ended}/{now.trials_planned}{best}")


def _progress_text(job: Job, latest: Epoch | None) -> str:
    if job.status == "queued":
        return "waiting for a worker"
    progress = job.progress
    is_first = (progress.fit or 1) == 1
    if progress.stage or (is_first and not (progress.epochs and progress.epoch)):
        return progress.stage or "training"
    parts = [f"epoch {progress.epoch:,}/{progress.epochs:,}" if is_first else f"fit {progress.fit}/{progress.fits}"]
    if is_first and latest is not None:
        parts.append(f"loss {format_number(latest.train_loss)}")
        if latest.validation_loss is not None:
            parts.append(f"validation {format_number(latest.validation_loss)}")
    if progress.eta_seconds is not None:
        minutes, seconds = divmod(round(progress.eta_seconds), 60)
        parts.append(f"{minutes}:{seconds:02} left")
    return "  ".join(parts)


class JobFailed(JobFailure):
    """A job or sweep failed or was cancelled. `job` holds it."""

    job: Job | Sweep


def submit_and_wait(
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
