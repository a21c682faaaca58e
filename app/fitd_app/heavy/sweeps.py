"""Checking a sweep resolves a job spec for each of its values and grid points, a millisecond or more each."""

import hashlib
from dataclasses import replace

from fitd.families.memory import needed_bytes
from fitd.search import planning
from fitd.search import space as spaces
from fitd.search.plan import Proposer
from fitd.specs.sweep import Sweep, SweepSpec
from fitd.store.resources import idempotency, sweeps, workers
from fitd.store.resources.ownership import Caller
from fitd_app.library import Library
from fitd_app.submission import look_up
from fitd_app.validation import parse_storable_json, validated

LIGHT_BODY_BYTES = 20_000
_LIGHT_SPECS = 100


def is_large(spec: SweepSpec) -> bool:
    values = sum(len(spaces.landmarks(one)) for one in spec.space.values())
    return values + (spaces.grid_size(spec.space) if spec.search in (None, "grid") else 0) > _LIGHT_SPECS


def parsed(body: bytes) -> SweepSpec:
    return validated(SweepSpec, parse_storable_json(body))


def submit_sweep(library: Library, body: bytes, caller: Caller, key: idempotency.Key | None) -> Sweep:
    spec = parsed(body)
    if key is not None:
        key = replace(key, fingerprint=hashlib.sha256(body).hexdigest())
        with library.db.read() as connection:
            if earlier := idempotency.find(connection, key):
                return sweeps.get(connection, earlier)
    base, dataset, parent = look_up(library, spec.base, "base")
    with library.db.read() as connection:
        plan, warnings = planning.plan(
            spec.changed(base=base),
            dataset,
            parent,
            lambda trial: workers.admit(connection, trial, needed_bytes(trial, dataset)),
        )
    first = Proposer(plan, dataset).propose(1)
    with library.db.write() as connection:
        sweep_id = idempotency.once(connection, key, lambda: sweeps.create(connection, plan, first, warnings, caller))
        return sweeps.get(connection, sweep_id)
