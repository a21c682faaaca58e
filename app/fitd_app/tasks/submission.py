"""From a spec as a user wrote it to a queued job or sweep."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection

from fitd.errors import InvalidInput, NotFound
from fitd.families.registry import cost_of
from fitd.planning.contract import keep_contract
from fitd.planning.resolve import resolve
from fitd.planning.split_choice import choose_split
from fitd.planning.target_choice import choose_target
from fitd.planning.text import choose_text
from fitd.search import planning
from fitd.search import space as spaces
from fitd.search.plan import Proposer
from fitd.specs.dataset import Dataset
from fitd.specs.job import Job, JobSpec
from fitd.specs.network import ContinuedInit
from fitd.specs.sweep import Sweep, SweepSpec
from fitd.store import cache
from fitd.store.resources import datasets, idempotency, jobs, models, sweeps, workers
from fitd.store.resources.ownership import Caller
from fitd_app.http.validation import parse_storable_json, validated
from fitd_app.tasks import TaskContext

_MANY_SPECS = 100

Made = TypeVar("Made", Job, Sweep)


def parse_job(body: bytes) -> JobSpec:
    return validated(JobSpec, parse_storable_json(body))


def submit_job(context: TaskContext, body: bytes, caller: Caller, key: idempotency.Key | None) -> Job:
    spec = parse_job(body)
    key, earlier = _made_earlier(context, body, key, jobs.get)
    if earlier is not None:
        return earlier
    spec, dataset, parent = _look_up(context, spec)
    table = partial(cache.table, context.db, dataset.id)
    spec, about_text = choose_text(spec, dataset, table)
    spec, about_target = choose_target(spec, dataset, table)
    spec, about_split = choose_split(spec, dataset, parent, table)
    resolved, warnings = resolve(spec, dataset, parent)
    warnings += about_text + about_target + about_split
    cost = cost_of(resolved, dataset)
    with context.db.read() as connection:
        warnings += workers.admit(connection, resolved, cost.memory_bytes)
    saving = cost.gpu_saving
    with context.db.write() as connection:
        create = partial(jobs.create, connection, resolved, warnings, caller, gpu_saving=saving)
        if key is None:
            return create()
        return jobs.get(connection, idempotency.once(connection, key, lambda: create().id))


def is_large_sweep(spec: SweepSpec) -> bool:
    """Checking a sweep resolves a job spec for each of its values and grid points, a millisecond or more each."""
    values = sum(len(spaces.choices_or_ends(one)) for one in spec.space.values())
    return values + (spaces.grid_size(spec.space) if spec.search in (None, "grid") else 0) > _MANY_SPECS


def parse_sweep(body: bytes) -> SweepSpec:
    return validated(SweepSpec, parse_storable_json(body))


def submit_sweep(context: TaskContext, body: bytes, caller: Caller, key: idempotency.Key | None) -> Sweep:
    spec = parse_sweep(body)
    key, earlier = _made_earlier(context, body, key, sweeps.get)
    if earlier is not None:
        return earlier
    base, dataset, parent = _look_up(context, spec.base, "base")
    table = partial(cache.table, context.db, dataset.id)
    base, about_target = choose_target(base, dataset, table, with_loss=False)  # Most spaces replace auto's recipe.
    chosen, about_split = choose_split(base, dataset, parent, table)
    base = chosen if "refit" in base.given else chosen.without("refit")  # which depends on the trial
    with context.db.read() as connection:
        plan, warnings = planning.plan(
            spec.changed(base=base),
            dataset,
            parent,
            lambda trial: workers.admit(connection, trial, cost_of(trial, dataset).memory_bytes),
        )
    warnings += about_target + about_split
    first = Proposer(plan, dataset).propose(1)
    with context.db.write() as connection:
        sweep_id = idempotency.once(connection, key, lambda: sweeps.create(connection, plan, first, warnings, caller))
        return sweeps.get(connection, sweep_id)


def _made_earlier(
    context: TaskContext, body: bytes, key: idempotency.Key | None, get: Callable[[Connection, str], Made]
) -> tuple[idempotency.Key | None, Made | None]:
    """The key with this body's fingerprint, and what an earlier request made under it.

    Ask before any check, as the first request's dataset may be gone by now.
    """
    if key is None:
        return None, None
    key = replace(key, fingerprint=hashlib.sha256(body).hexdigest())
    with context.db.read() as connection:
        earlier = idempotency.find(connection, key)
        return key, get(connection, earlier) if earlier else None


def _look_up(context: TaskContext, spec: JobSpec, *under: str) -> tuple[JobSpec, Dataset, JobSpec | None]:
    """The spec with what it takes from stored models, its dataset, and a continued model's spec. `under` locates it."""
    spec, parent = spec.within_seconds(context.db.settings.max_job_seconds), None
    if spec.parent is not None:
        with _not_found_as_invalid(*under, "model", "init", "model"):
            with context.db.read() as connection:
                parent_id = models.resolve(connection, spec.parent)
            parent = context.models.load(parent_id).model.spec
        spec = spec.changed(model=spec.model.changed(init=ContinuedInit(model=parent_id)))
    with context.db.read() as connection, _not_found_as_invalid(*under, "dataset"):
        dataset = datasets.get(connection, spec.dataset)
        if spec.alias is not None:
            with suppress(NotFound):
                spec = keep_contract(spec, dataset, models.get(connection, spec.alias))
    return spec, dataset, parent


@contextmanager
def _not_found_as_invalid(*field: str) -> Iterator[None]:
    """What is missing here is a fault of the spec, not of the URL."""
    try:
        yield
    except NotFound as error:
        raise InvalidInput(error.detail, code=error.code, loc=field) from None
