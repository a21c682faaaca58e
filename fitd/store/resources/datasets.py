"""Datasets. A ref is the id, a name for its newest version, or `NAME@3` for one version."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Row, bindparam, func, select

from fitd.errors import Conflict, NotFound, quoted, suggestion
from fitd.specs.base import Page
from fitd.specs.dataset import Dataset, Profile
from fitd.specs.housekeeping import Changes
from fitd.specs.model import TrainingData
from fitd.store import blobs, refs
from fitd.store.database.dialects import NOW, advisory_lock
from fitd.store.resources import appends, listing
from fitd.store.resources.ownership import Caller, refuse_if_a_job_needs, refuse_if_a_sweep_needs
from fitd.store.tables import dataset_names, datasets, jobs, sweeps

_VERSIONED = re.compile(r"(.+)@([1-9][0-9]{0,8})", re.DOTALL)
_other = datasets.alias()
_ID = select(_other.c.id)
_MATCHES_REF = datasets.c.id == func.coalesce(
    _ID.where(_other.c.name == bindparam("ref")).order_by(_other.c.version.desc()).limit(1).scalar_subquery(),
    _ID.where(_other.c.name == bindparam("stem"), _other.c.version == bindparam("number")).scalar_subquery(),
    bindparam("ref", type_=datasets.c.id.type),
)
_SMALL = [column for column in datasets.c if column is not datasets.c.profile]  # A profile can be many MB.
_GET = select(datasets).where(_MATCHES_REF)
_FIND = select(*_SMALL).where(_MATCHES_REF)
_HOLD = _FIND.with_for_update(read=True, key_share=True)
_LENGTH = func.length(datasets.c.profile).label("length")
_PROFILE_BYTES = select(_LENGTH).where(_MATCHES_REF)
_LAST_VERSION = select(dataset_names.c.last_version).where(dataset_names.c.name == bindparam("name"))
_SUGGESTED_FROM = 1000  # names


class NotNewest(Conflict):
    code = "not_newest"


def create(
    connection: Connection,
    blob: blobs.Staged,
    profile: Profile,
    caller: Caller,
    *,
    name: str | None = None,
    replace: bool = False,
    base: Dataset | None = None,
    sha256: str | None = None,
    filename: str | None = None,
) -> Dataset:
    """With a `base`, it is that one's next version: `blob` holds the appended rows, and `profile` describes all."""
    name, version = (base.name, base.version + 1) if base else (name, 1)
    if name is not None:
        advisory_lock(connection, f"dataset {name}")
        check_name(connection, name, caller, replace=replace or base is not None)
        version = _take_version(connection, name)
    new: dict[str, object] = {"id": refs.new_id("ds"), "name": name, "version": version}
    new |= {"profile": profile, "rows": profile.rows}
    new |= {"sha256": sha256, "filename": filename, "appended_to": base and base.id, "tags": {}}
    insert = sa.insert(datasets).values(created_at=NOW, created_by=caller.name).returning(*_SMALL)
    if base:
        hold(connection, base.id)
        check_appendable(connection, base, caller)
    row = connection.execute(insert, new).one()
    if base:
        appends.record(connection, row.id, base.id)
    blobs.publish(connection, blob, row.id, "table")
    return Dataset.model_validate({**row._asdict(), **dict(profile)})


def check_name(connection: Connection, name: str, caller: Caller, *, replace: bool) -> None:
    refs.check_name(name, "ds")
    given = _bound(name)
    if given["stem"] and given["number"] <= _last_version(connection, given["stem"]) and not _is_name(connection, name):
        raise Conflict(
            f"{quoted(name)} stands for a version of {quoted(given['stem'])}; choose another name.", code="name_taken"
        )
    if holder := connection.execute(_FIND, given).first():
        if not replace:
            raise Conflict(
                f"The dataset {holder.id} already has the name {quoted(name)}; choose another, or add ?replace=true "
                "to make its next version.",
                code="name_taken",
            )
        caller.must_own(holder.created_by, "dataset", name)


def check_appendable(connection: Connection, base: Dataset, caller: Caller) -> None:
    """Only a name's newest version grows, or the name would lose the rows of those after it."""
    caller.must_own(base.created_by, "dataset", base.name or base.id)
    if base.name is not None and (newest := _one(connection, _FIND, base.name)).id != base.id:
        raise NotNewest(
            f"{quoted(base.name)} is at version {newest.version}, and this is version {base.version}; "
            "append to the name, which stands for the newest."
        )


def _take_version(connection: Connection, name: str) -> int:
    """It skips a number where `NAME@number` is another dataset's own name, so that no ref changes its meaning."""
    last = _last_version(connection, name)
    version = last + 1
    while _is_name(connection, f"{name}@{version}"):
        version += 1
    if last:
        connection.execute(sa.update(dataset_names).where(dataset_names.c.name == name).values(last_version=version))
    else:
        connection.execute(sa.insert(dataset_names).values(name=name, last_version=version))
    return version


def _last_version(connection: Connection, name: str) -> int:
    return connection.scalar(_LAST_VERSION, {"name": name}) or 0


def _is_name(connection: Connection, ref: str) -> bool:
    """Whether any dataset has had it as its name."""
    return _last_version(connection, ref) > 0


def get(connection: Connection, ref: str) -> Dataset:
    return _from_row(_one(connection, _GET, ref))


def hold(connection: Connection, ref: str) -> None:
    """Keep it from being deleted until this transaction ends."""
    _one(connection, _HOLD, ref)


def origin(connection: Connection, dataset_id: str) -> TrainingData | None:
    """What a model remembers of it."""
    row = connection.execute(_FIND, _bound(dataset_id)).first()
    return None if row is None else TrainingData.model_validate(row._asdict())


def filter_columns(connection: Connection, ref: str | None) -> dict[str, str]:
    """What to filter jobs or models by. A name finds the work on all its versions. Deleted datasets count too."""
    if ref is None:
        return {}
    if _is_name(connection, ref):
        return {"dataset_name": ref}
    row = connection.execute(_FIND, _bound(ref)).first()
    return {"dataset": row.id if row else ref}


def page(
    connection: Connection,
    *,
    limit: int,
    cursor: str | None = None,
    name: str | None = None,
    tags: Sequence[str] = (),
    since: datetime | None = None,
    before: datetime | None = None,
) -> Page[Dataset]:
    filters, where = listing.filters_for(datasets, tags, name=name), listing.made_between(datasets, since, before)
    return listing.page(connection, datasets, _from_row, limit, cursor, filters, where)


def update(connection: Connection, ref: str, changes: Changes, caller: Caller) -> str:
    """Its id."""
    row = _one(connection, _FIND.with_for_update(key_share=True), ref)
    caller.must_own(row.created_by, "dataset", ref)
    tags, note = listing.apply_changes(connection, datasets, row, row.tags, changes)
    connection.execute(sa.update(datasets).where(datasets.c.id == row.id).values(tags=tags, note=note))
    return str(row.id)


def delete(connection: Connection, ref: str, caller: Caller, *, force: bool = False) -> list[str]:
    """The ids that went. A name stands for all its versions here, and it takes `force` to delete several."""
    versions = select(*_SMALL).where(datasets.c.name == ref).order_by(datasets.c.version).with_for_update()
    rows = connection.execute(versions).all() or [_one(connection, _FIND.with_for_update(), ref)]
    for row in rows:
        caller.must_own(row.created_by, "dataset", ref)
        refuse_if_a_sweep_needs(connection, sweeps.c.dataset == row.id, "dataset", ref)
        refuse_if_a_job_needs(connection, jobs.c.dataset == row.id, "dataset", ref)
    if len(rows) > 1 and not force:
        raise Conflict(
            f"{quoted(ref)} has {len(rows):,} versions; name one, such as {quoted(f'{ref}@{rows[-1].version}')}, "
            "or use `force` to delete them all.",
            code="several_versions",
        )
    for row in rows:
        connection.execute(sa.delete(datasets).where(datasets.c.id == row.id))
        listing.remove_tags(connection, datasets, row.seq, row.tags)
        appends.free(connection, row.id)
    return [row.id for row in rows]


def not_found(ref: str, hint: str = "") -> NotFound:
    return NotFound(f"There is no dataset {quoted(ref)}" + (f"; {hint}" if hint else "."))


def _bound(ref: str) -> dict[str, Any]:
    """The parameters of `_MATCHES_REF`."""
    found = _VERSIONED.fullmatch(ref)
    return {"ref": ref, "stem": found[1] if found else None, "number": int(found[2]) if found else 0}


def _one(connection: Connection, query: sa.Executable, ref: str) -> Row[Any]:
    given = _bound(ref)
    if row := connection.execute(query, given).first():
        return row
    if given["stem"] and (newest := connection.execute(_FIND, _bound(given["stem"])).first()) and newest.name:
        cause = "that version was deleted, and " if given["number"] <= _last_version(connection, newest.name) else ""
        raise not_found(ref, f"{cause}the newest is {quoted(f'{newest.name}@{newest.version}')}.")
    named = select(datasets.c.name).where(datasets.c.name.is_not(None)).distinct().limit(_SUGGESTED_FROM)
    names = [] if refs.is_id(ref, "ds") else connection.scalars(named).all()
    raise not_found(ref, suggestion(ref, names) if names else "")


def _from_row(row: Row[Any]) -> Dataset:
    return Dataset.model_validate({**row._asdict(), **row.profile})


def profile_bytes(connection: Connection, ref: str) -> int:
    """How much JSON `get` would parse; 0 if there is no such dataset."""
    return int(connection.scalar(_PROFILE_BYTES, _bound(ref)) or 0)


def newest_profiles_bytes(connection: Connection, count: int) -> int:
    newest = select(_LENGTH).order_by(datasets.c.seq.desc()).limit(count).subquery()
    return int(connection.scalar(select(func.sum(newest.c.length))) or 0)
