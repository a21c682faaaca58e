"""How much JSON a read would parse, asked without parsing it."""

from sqlalchemy import Connection, bindparam, func, select

from fitd.store.tables import datasets

_LENGTH = func.length(datasets.c.profile).label("length")
_OF_DATASET = select(_LENGTH).where((datasets.c.id == bindparam("ref")) | (datasets.c.name == bindparam("ref")))


def of_dataset(connection: Connection, ref: str) -> int:
    """0 if there is none."""
    return int(connection.scalar(_OF_DATASET, {"ref": ref}) or 0)


def of_newest_datasets(connection: Connection, count: int) -> int:
    newest = select(_LENGTH).order_by(datasets.c.seq.desc()).limit(count).subquery()
    return int(connection.scalar(select(func.sum(newest.c.length))) or 0)
