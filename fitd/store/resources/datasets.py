"""Datasets. A ref is the id or the name."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row, bindparam, func, select

from fitd.errors import Conflict, NotFound, quoted, suggestion
from fitd.specs.base import Page
from fitd.specs.dataset import Dataset, Profile
from fitd.store import blobs, refs
from fitd.store.database.dialects import NOW, take_turns
from fitd.store.resources import listing
from fitd.store.resources.ownership import Caller, refuse_if_a_job_needs, refuse_if_a_sweep_needs
from fitd.store.tables import datasets, jobs, sweeps

_IS = (datasets.c.id == bindparam("ref")) | (datasets.c.name == bindparam("ref"))
_GET = select(datasets).where(_IS)
_HEAD = select(datasets.c.id, datasets.c.created_by).where(_IS)
_HOLD = _HEAD.with_for_update(read=True, key_share=True)
_SUGGESTED_FROM = 1000


def create(
    connection: Connection,
    blob: blobs.Staged,
    profile: Profile,
    caller: Caller,
    *,
    name: str | None = None,
    replace: bool = False,
) -> Dataset:
    if name is not None:
        take_turns(connection, f"dataset {name}")
        check_name(connection, name, caller, replace=replace)
        connection.execute(sa.update(datasets).where(datasets.c.name == name).values(name=None))
    new = {"id": refs.new_id("ds"), "name": name, "profile": profile, "created_at": NOW, "created_by": caller.name}
    heads = (column for column in datasets.c if column is not datasets.c.profile)  # A profile can be many MB.
    row = connection.execute(sa.insert(datasets).values(new).returning(*heads)).one()
    blobs.publish(connection, blob, row.id, "table")
    return Dataset.model_validate({**row._asdict(), **dict(profile)})


def check_name(connection: Connection, name: str, caller: Caller, *, replace: bool) -> None:
    refs.check_name(name, "ds")
    if holder := connection.execute(_HEAD, {"ref": name}).first():
        if not replace:
            raise Conflict(
                f"The dataset {holder.id} already has the name {quoted(name)}; choose another, or add ?replace=true.",
                code="name_taken",
            )
        caller.must_own(holder.created_by, "dataset", name)


def get(connection: Connection, ref: str) -> Dataset:
    return _shown(_one(connection, _GET, ref))


def hold(connection: Connection, ref: str) -> None:
    """Keep it from being deleted until this transaction ends."""
    _one(connection, _HOLD, ref)


def filter_id(connection: Connection, ref: str | None) -> str | None:
    """The id to filter a list by. A deleted dataset's id still finds its jobs and models."""
    return ref and (connection.scalar(_HEAD, {"ref": ref}) or ref)


def page(connection: Connection, *, limit: int, cursor: str | None = None) -> Page[Dataset]:
    return listing.page(connection, datasets, _shown, limit, cursor)


def delete(connection: Connection, ref: str, caller: Caller) -> str:
    row = _one(connection, _HEAD.with_for_update(), ref)
    caller.must_own(row.created_by, "dataset", ref)
    refuse_if_a_sweep_needs(connection, sweeps.c.dataset == row.id, "dataset", ref)
    refuse_if_a_job_needs(connection, jobs.c.dataset == row.id, "dataset", ref)
    connection.execute(sa.delete(datasets).where(datasets.c.id == row.id))
    blobs.discard(connection, row.id)
    return str(row.id)


def not_found(ref: str, hint: str = "") -> NotFound:
    return NotFound(f"There is no dataset {quoted(ref)}" + (f"; {hint}" if hint else "."))


def _one(connection: Connection, query: sa.Executable, ref: str) -> Row[Any]:
    if row := connection.execute(query, {"ref": ref}).first():
        return row
    named = select(datasets.c.name).where(datasets.c.name.is_not(None)).limit(_SUGGESTED_FROM)
    names = [] if refs.is_id(ref, "ds") else connection.scalars(named).all()
    raise not_found(ref, suggestion(ref, names) if names else "")


def _shown(row: Row[Any]) -> Dataset:
    return Dataset.model_validate({**row._asdict(), **row.profile})


_LENGTH = func.length(datasets.c.profile).label("length")
_OF_DATASET = select(_LENGTH).where((datasets.c.id == bindparam("ref")) | (datasets.c.name == bindparam("ref")))


def profile_bytes(connection: Connection, ref: str) -> int:
    """0 if there is none."""
    return int(connection.scalar(_OF_DATASET, {"ref": ref}) or 0)


def newest_profiles_bytes(connection: Connection, count: int) -> int:
    newest = select(_LENGTH).order_by(datasets.c.seq.desc()).limit(count).subquery()
    return int(connection.scalar(select(func.sum(newest.c.length))) or 0)
