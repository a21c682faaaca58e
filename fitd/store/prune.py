"""Deleting what is old and that nothing needs."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Row, Table, func, select

from fitd.errors import Conflict, NotFound
from fitd.specs.housekeeping import Pruned, PruneRequest
from fitd.store import cache, tables
from fitd.store.database import Database
from fitd.store.database.dialects import NOW, begin_snapshot
from fitd.store.resources import datasets, jobs, models, sweeps
from fitd.store.resources.ownership import UNFINISHED, Caller


def prune(db: Database, request: PruneRequest, caller: Caller) -> Pruned:
    """Each deletion is a short transaction, and is skipped if something has come to need its subject meanwhile."""

    def deleted(ids: Iterable[str], delete: Callable[[Connection, str, Caller], object]) -> list[str]:
        gone = []
        for one in ids:
            with suppress(Conflict, NotFound):
                with db.write(durable=False) as connection:
                    delete(connection, one, caller)
                gone.append(one)
        return gone

    def unneeded() -> Pruned:
        with db.read() as connection, begin_snapshot(connection):
            return _unneeded(connection, cutoff, caller)

    def delete_dataset(connection: Connection, dataset_id: str, caller: Caller) -> None:
        cache.drop(db, *datasets.delete(connection, dataset_id, caller))

    with db.read() as connection:
        cutoff = connection.execute(select(NOW)).scalar_one() - request.seconds
    found = unneeded()
    if request.dry_run:
        return found
    return Pruned(
        dry_run=False,
        jobs=deleted(found.jobs, jobs.delete),
        sweeps=deleted(found.sweeps, sweeps.delete),
        models=deleted(found.models, models.delete),
        datasets=deleted(unneeded().datasets, delete_dataset),  # anew, since a model that stayed keeps its dataset
    )


def _unneeded(connection: Connection, cutoff: float, caller: Caller) -> Pruned:
    """What stays keeps what it was made from: a model its job and dataset, and a job its sweep."""

    def rows(table: Table, *names: str) -> Sequence[Row[Any]]:
        touched = func.coalesce(table.c.finished_at, table.c.created_at) if "status" in names else table.c.created_at
        query = select(table.c.id, table.c.created_by, touched.label("touched"), *(table.c[name] for name in names))
        return connection.execute(query.order_by(table.c.seq)).all()

    def is_unfinished(row: Row[Any]) -> bool:
        return getattr(row, "status", None) in UNFINISHED

    def stays(row: Row[Any]) -> bool:
        return row.touched >= cutoff or is_unfinished(row) or not caller.owns(row.created_by)

    all_sweeps = rows(tables.sweeps, "status", "dataset", "parent")
    all_jobs = rows(tables.jobs, "status", "dataset", "parent", "sweep", "model")
    all_models, all_datasets = rows(tables.models, "job", "dataset"), rows(tables.datasets, "name")

    kept = {row.id for row in (*all_sweeps, *all_jobs, *all_models, *all_datasets) if stays(row)}
    kept |= {job.id for job in all_jobs if job.sweep in kept}
    kept |= {job.model for job in all_jobs if job.id in kept}
    kept |= {row.parent for row in (*all_sweeps, *all_jobs) if is_unfinished(row)}
    kept |= set(connection.scalars(select(tables.moves.c.model).union(select(tables.aliases.c.model))))
    kept |= set(connection.scalars(select(tables.traffic.c.model).where(tables.traffic.c.until >= cutoff).distinct()))
    kept |= {model.job for model in all_models if model.id in kept}
    kept |= {job.sweep for job in all_jobs if job.id in kept}
    kept |= {row.dataset for row in (*all_sweeps, *all_jobs, *all_models) if row.id in kept}
    # If the newest version went and an older one stayed, the name would come to stand for stale rows.
    newest = {dataset.name: dataset.id for dataset in all_datasets}
    kept |= {newest[dataset.name] for dataset in all_datasets if dataset.name is not None and dataset.id in kept}

    every = {"sweeps": all_sweeps, "jobs": all_jobs, "models": all_models, "datasets": all_datasets}
    unneeded = {noun: [row.id for row in found if row.id not in kept] for noun, found in every.items()}
    return Pruned(dry_run=True, **unneeded)
