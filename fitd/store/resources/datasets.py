"""Datasets. A ref is the id or the name."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row, bindparam, func, select

from fitd.errors import Conflict, NotFound, quoted, suggestion
from fitd.specs.base import Page
from fitd.specs.dataset import Dataset, Profile
from fitd.store import blobs, refs
from fitd.store.database.dialects import NOW, advisory_lock
from fitd.store.resources import listing
from fitd.store.resources.ownership import Caller, refuse_if_a_job_needs, refuse_if_a_sweep_needs
from fitd.store.tables import datasets, jobs, sweeps

_MATCHES_REF = (datasets.c.id == bindparam("ref")) | (datasets.c.name == bindparam("ref"))
_GET = select(datasets).where(_MATCHES_REF)
_ID_AND_OWNER = select(datasets.c.id, datasets.c.created_by).where(_MATCHES_REF)
_HOLD = _ID_AND_OWNER.with_for_update(read=True, key_share=True)
_LENGTH = func.length(datasets.c.profile).label("length")
_PROFILE_BYTES = select(_LENGTH).where(_MATCHES_REF)
_SUGGESTED_FROM = 1000  # names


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
        advisory_lock(connection, f"dataset {name}")
        check_name(connection, name, caller, replace=replace)
        connection.execute(sa.update(datasets).where(datasets.c.name == name).values(name=None))
    new = {"id": refs.new_id("ds"), "name": name, "profile": profile, "created_at": NOW, "created_by": caller.name}
    small = (column for column in datasets.c if column is not datasets.c.profile)  # A profile can be many MB.
    row = connection.execute(sa.insert(datasets).values(new).returning(*small)).one()
    blobs.publish(connection, blob, row.id, "table")
    return Dataset.model_validate({**row._asdict(), **dict(profile)})


def check_name(connection: Connection, name: str, caller: Caller, *, replace: bool) -> None:
    refs.check_name(name, "ds")
    if holder := connection.execute(_ID_AND_OWNER, {"ref": name}).first():
        if not replace:
            raise Conflict(
                f"The dataset {holder.id} already has the name {quoted(name)}; choose another, or add ?replace=true.",
                code="name_taken",
            )
        caller.must_own(holder.created_by, "dataset", name)


def get(connection: Connection, ref: str) -> Dataset:
    return _from_row(_one(connection, _GET, ref))


def hold(connection: Connection, ref: str) -> None:
    """Keep it from being deleted until this transaction ends."""
    _one(connection, _HOLD, ref)


def filter_id(connection: Connection, ref: str | None) -> str | None:
    """The id to filter a list by. A deleted dataset's id still finds its jobs and models."""
    return ref and (connection.scalar(_ID_AND_OWNER, {"ref": ref}) or ref)


def page(connection: Connection, *, limit: int, cursor: str | None = None) -> Page[Dataset]:
    return listing.page(connection, datasets, _from_row, limit, cursor)


def delete(connection: Connection, ref: str, caller: Caller) -> str:
    row = _one(connection, _ID_AND_OWNER.with_for_update(), ref)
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


def _from_row(row: Row[Any]) -> Dataset:
    return Dataset.model_validate({**row._asdict(), **row.profile})


def profile_bytes(connection: Connection, ref: str) -> int:
    """How much JSON `get` would parse; 0 if there is no such dataset."""
    return int(connection.scalar(_PROFILE_BYTES, {"ref": ref}) or 0)


def newest_profiles_bytes(connection: Connection, count: int) -> int:
    newest = select(_LENGTH).order_by(datasets.c.seq.desc()).limit(count).subquery()
    return int(connection.scalar(select(func.sum(newest.c.length))) or 0)
