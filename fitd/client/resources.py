"""What the service keeps, one class for each noun."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from itertools import islice
from typing import Any, ClassVar, Generic, TypeVar

from fitd.client.connection import Connection, new_key, path
from fitd.client.progress import Bar, describe
from fitd.client.terminal import figure, is_watched
from fitd.errors import Conflict, InvalidInput, quoted
from fitd.specs.alias import Alias
from fitd.specs.base import Shape
from fitd.specs.dataset import Dataset
from fitd.specs.history import History
from fitd.specs.job import Job
from fitd.specs.model import Model
from fitd.specs.sweep import Sweep, SweepSummary

Item = TypeVar("Item", bound=Shape)
Listed = TypeVar("Listed", bound=Shape)
ModelRef = str | Model | Job | SweepSummary | Alias

UNFINISHED = ("queued", "running")
_PAGE_ITEMS = 200
# The service answers the moment that the work ends, so neither delays a result.
_REDRAW_SECONDS = 0.25
_QUIET_SECONDS = 20.0


def ref_of(thing: str | Shape) -> str:
    ref = thing if isinstance(thing, str) else getattr(thing, "name" if isinstance(thing, Alias) else "id", None)
    if not isinstance(ref, str) or not ref.strip("."):  # In a URL, nothing or dots would name another route.
        raise InvalidInput(f"{quoted(thing)} is neither an id nor a name.")
    return ref


def model_ref(model: ModelRef) -> str:
    if not isinstance(model, Job | SweepSummary):
        return ref_of(model)
    maker = model if isinstance(model, Job) else model.best
    if maker is None or maker.model is None:
        raise InvalidInput(f"{model.id} has no model: it was {model.status} when it was last read.")
    return maker.model


class Resource(Generic[Item, Listed]):
    noun: ClassVar[str]
    shape: type[Item]
    listed: type[Listed]

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, ref: str | Listed) -> Item:
        """As it is now."""
        return self._call("GET", path(self.noun, ref_of(ref)))

    def list(self, *, limit: int | None = None, **filters: Any) -> list[Listed]:
        """Newest first, through all pages. Jobs and models filter by `dataset` and `tag`, and jobs by `status`."""
        query = {name: ref_of(value) if isinstance(value, Shape) else value for name, value in filters.items()}
        return list(islice(self._items(query | {"limit": min(limit or _PAGE_ITEMS, _PAGE_ITEMS)}), limit))

    def delete(self, ref: str | Listed) -> None:
        """For good."""
        self._connection.send("DELETE", path(self.noun, ref_of(ref)))

    def _items(self, query: Mapping[str, Any]) -> Iterator[Listed]:
        cursor = None
        while True:
            page = self._connection.get(path(self.noun), cursor=cursor, **query)
            yield from map(self.listed.model_validate, page["items"])
            if (cursor := page["next"]) is None:
                return

    def _call(self, method: str, route: str, body: Mapping[str, Any] | None = None, **options: Any) -> Item:
        return self.shape.model_validate_json(self._connection.send(method, route, body, **options).content)


class Datasets(Resource[Dataset, Dataset]):
    noun, shape, listed = "datasets", Dataset, Dataset


class Models(Resource[Model, Model]):
    noun, shape, listed = "models", Model, Model

    def get(self, ref: ModelRef) -> Model:
        """By its id, an alias, or the job that made it."""
        return super().get(model_ref(ref))

    def delete(self, ref: ModelRef) -> None:
        """For good. Refused while an alias points at it."""
        super().delete(model_ref(ref))


class Aliases(Resource[Alias, Alias]):
    noun, shape, listed = "aliases", Alias, Alias

    def set(self, name: str, model: ModelRef) -> Alias:
        """Create or move an alias."""
        return self._call("PUT", path(self.noun, name), {"model": model_ref(model)})

    def rollback(self, name: str) -> Alias:
        """Return an alias to its previous model."""
        return self._call("POST", path(self.noun, name, "rollback"), key=new_key())


Running = TypeVar("Running", bound=Job | Sweep)


class Work(Resource[Running, Listed]):
    """What takes time, and can be waited for or cancelled."""

    def submit(self, spec: Mapping[str, Any], *, key: str | None = None) -> Running:
        """Queue a spec, written as for the HTTP API, and return at once. One `key` makes one of them."""
        return self._call("POST", path(self.noun), spec, key=key or new_key())

    def wait(self, ref: str | Listed, *, progress: bool | None = None) -> Running:
        """Once it has ended, however it ended. By default a terminal or notebook shows a progress bar."""
        is_shown = is_watched() if progress is None else progress
        query = {"wait": min(_REDRAW_SECONDS if is_shown else _QUIET_SECONDS, self._connection.timeout / 2)}
        with closing(Bar()) as bar:
            while (now := self._call("GET", path(self.noun, ref_of(ref)), query=query)).status in UNFINISHED:
                if is_shown:
                    self._draw(bar, now)
        return now

    def cancel(self, ref: str | Listed) -> Running:
        """Stop it. One that has already ended comes back as it is."""
        with suppress(Conflict):
            return self._call("POST", path(self.noun, ref_of(ref), "cancel"))
        return self.get(ref)

    @abstractmethod
    def _draw(self, bar: Bar, now: Running) -> None: ...


class Jobs(Work[Job, Job]):
    noun, shape, listed = "jobs", Job, Job

    def _draw(self, bar: Bar, now: Job) -> None:
        epoch, latest = now.progress.epoch, None
        if epoch:
            history = self._connection.get(path(self.noun, now.id, "history"), after=epoch - 1)
            latest = next(iter(History.model_validate(history).epochs), None)
        bar.show(epoch, now.progress.epochs, describe(now, latest))


class Sweeps(Work[Sweep, SweepSummary]):
    noun, shape, listed = "sweeps", Sweep, SweepSummary

    def _draw(self, bar: Bar, now: Sweep) -> None:
        best = f"  best {now.metric} {figure(now.best.value)}" if now.best else ""
        bar.show(now.trials_ended, now.trials_planned, f"trial {now.trials_ended}/{now.trials_planned}{best}")
