"""From a spec as a user wrote it to a queued job."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from fitd.errors import InvalidInput, NotFound
from fitd.families.memory import needed_bytes
from fitd.families.placement import gpu_saving
from fitd.planning.resolve import resolve
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.job import Job, JobSpec
from fitd.specs.network import ContinuedInit
from fitd.store.resources import datasets, idempotency, jobs, models, workers
from fitd.store.resources.ownership import Caller
from fitd_app.library import Library
from fitd_app.validation import parse_storable_json, validated


def look_up(library: Library, spec: JobSpec, *under: str) -> tuple[JobSpec, Dataset, JobSpec | None]:
    """The spec with a continued model's id for its ref, its dataset, and that model's spec. `under` locates it."""
    parent = None
    if isinstance(init := spec.model.init, ContinuedInit):
        with _named_by(*under, "model", "init", "model"):
            with library.db.read() as connection:
                parent_id = models.resolve(connection, init.model)
            parent = library.load(parent_id).model.spec
        spec = spec.changed(model=spec.model.changed(init=ContinuedInit(model=parent_id)))
    with library.db.read() as connection, _named_by(*under, "dataset"):
        return spec, datasets.get(connection, spec.dataset), parent


def prepare(library: Library, spec: JobSpec) -> tuple[JobSpec, list[Notice], float]:
    """Check a spec against its dataset and the workers, and fill in its defaults and say what a GPU would save."""
    spec, dataset, parent = look_up(library, spec)
    resolved, warnings = resolve(spec, dataset, parent)
    with library.db.read() as connection:
        warnings += workers.admit(connection, resolved, needed_bytes(resolved, dataset))
    return resolved, warnings, gpu_saving(resolved, dataset)


def parsed(body: bytes) -> JobSpec:
    return validated(JobSpec, parse_storable_json(body))


def submit(library: Library, body: bytes, caller: Caller, key: idempotency.Key | None) -> Job:
    spec = parsed(body)
    if key is not None:
        key = replace(key, fingerprint=hashlib.sha256(body).hexdigest())
        with library.db.read() as connection:
            # Before any check, as the first request's dataset may be gone by now.
            if earlier := idempotency.find(connection, key):
                return jobs.get(connection, earlier)
    resolved, warnings, saving = prepare(library, spec)
    with library.db.write() as connection:
        create = partial(jobs.create, connection, resolved, warnings, caller, gpu_saving=saving)
        if key is None:
            return create()
        return jobs.get(connection, idempotency.once(connection, key, lambda: create().id))


@contextmanager
def _named_by(*field: str) -> Iterator[None]:
    """What is missing here is a fault of the spec, not of the URL."""
    try:
        yield
    except NotFound as error:
        raise InvalidInput(error.detail, code=error.code, loc=field) from None
