"""Which stored rows make up a dataset. Each version stores only those that it added, and they outlive it if needed."""

from sqlalchemy import Connection, Integer, bindparam, delete, exists, insert, literal_column, select

from fitd.store import blobs
from fitd.store.database.dialects import advisory_lock
from fitd.store.tables import appends, datasets

_NEWEST = select(datasets.c.id, literal_column("0", Integer).label("depth")).where(datasets.c.id == bindparam("id"))
_chain = _NEWEST.cte("chain", recursive=True)
_CHAIN = _chain.union_all(select(appends.c.base, _chain.c.depth + 1).where(appends.c.dataset == _chain.c.id))
_PARTS = select(_CHAIN.c.id).order_by(_CHAIN.c.depth.desc())


def record(connection: Connection, dataset_id: str, base_id: str) -> None:
    """The caller holds the base, so that it is not deleted meanwhile."""
    connection.execute(insert(appends).values(dataset=dataset_id, base=base_id))


def parts(connection: Connection, dataset_id: str) -> list[str]:
    """The owners of the blobs that hold its rows, in the rows' order; none if there is no such dataset."""
    return list(connection.scalars(_PARTS, {"id": dataset_id}))


def free(connection: Connection, deleted_id: str) -> None:
    """Discard the rows that no dataset holds, now that this one's row is deleted."""
    # Two versions that are deleted at once would each leave the shared rows to the other.
    advisory_lock(connection, "appends")
    part: str | None = deleted_id
    while part is not None:
        if connection.scalar(select(exists().where(datasets.c.id == part) | exists().where(appends.c.base == part))):
            return
        blobs.discard(connection, part)
        part = connection.scalar(delete(appends).where(appends.c.dataset == part).returning(appends.c.base))
