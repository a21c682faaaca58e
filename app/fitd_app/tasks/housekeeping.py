"""Downloading a whole table, and clearing up."""

from pathlib import Path
from typing import Literal

from fitd.data.table import Table
from fitd.specs.housekeeping import PruneRequest
from fitd.store import cache, prune
from fitd.store.resources import datasets
from fitd.store.resources.ownership import Caller
from fitd_app.tasks import TaskContext


def write_rows(
    context: TaskContext, ref: str, format: Literal["csv", "parquet"], offset: int, limit: int | None, path: Path
) -> str:
    """The dataset's id."""
    from fitd.data import download  # The HTTP process imports this module, and must not load Arrow.

    with context.db.read() as connection:
        dataset = datasets.get(connection, ref)
    batches = download.window(Table(cache.table(context.db, dataset.id), dataset), dataset.columns, offset, limit)
    with path.open("wb") as file:
        (download.write_csv if format == "csv" else download.write_parquet)(file, dataset.columns, batches)
    return dataset.id


def clear_up(context: TaskContext, request: PruneRequest, caller: Caller) -> bytes:
    return prune.prune(context.db, request, caller).model_dump_json().encode()
