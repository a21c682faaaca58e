"""Listing and claiming with 100 jobs stored and with 100,000."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from statistics import median
from time import perf_counter

from sqlalchemy import insert

from benchmarks.rows import NOT_INSTALLED, Row, at_most
from benchmarks.run import Run, scratch
from fitd.runtime.settings import Settings
from fitd.store import queue, tables
from fitd.store.database import Database
from fitd.store.database.migrate import migrate
from fitd.store.resources import jobs
from tests.postgres import Postgres, programs

FEW, MANY = 100, 100_000
PAGE = 10  # Every list fills a page at both sizes, so only the finding differs.
TOKENS = 5
RARE = 12  # The oldest jobs are the only ones with the rare status, dataset and tag.
LISTS = {
    "list": {},
    "list, oldest page": {"cursor": str(RARE + 1)},
    "list by common status": {"status": "succeeded"},
    "list by common status, oldest page": {"status": "succeeded", "cursor": str(3 * RARE)},
    "list by rare status": {"status": "failed"},
    "list by rare dataset": {"dataset": "ds_rare"},
    "list by common tag": {"tags": ["team=common"]},
    "list by common tag, oldest page": {"tags": ["team=common"], "cursor": str(RARE + 1)},
    "list by rare tag": {"tags": ["run=rare"]},
    "list by rare status and common tag": {"status": "failed", "tags": ["team=common"]},
    "list by common status, dataset and tag": {"status": "succeeded", "dataset": "ds_common", "tags": ["team=common"]},
}


def measure(run: Run) -> Iterator[Row]:
    yield from _compare(run, "SQLite", lambda: None)
    if not programs():
        yield Row("Postgres", "", NOT_INSTALLED)
        return
    with Postgres() as server:
        yield from _compare(run, "Postgres", server.new_database)


def _compare(run: Run, kind: str, new_url: Callable[[], str | None]) -> Iterator[Row]:
    with ExitStack() as stack:
        databases = []
        for size in (FEW, run.pick(MANY, 2 * FEW)):
            settings = Settings(data_dir=stack.enter_context(scratch()), database_url=new_url())
            databases.append(stack.enter_context(closing(Database(settings))))
            _fill(databases[-1], size)
        operations = {name: _listing(filters) for name, filters in LISTS.items()} | {"claim": _claiming}
        for name, operation in operations.items():
            samples = [[1000 * operation(db) for db in databases] for _ in range(run.pick(100, 3))]
            few, many = map(median, zip(*samples, strict=True))
            yield Row(f"{kind}: {name}", "ms", many, {f"with {FEW} jobs": few}, [at_most(many / few, 2, "x as long")])


def _fill(db: Database, size: int) -> None:
    """Half are finished. Of those that wait, the older half needs a GPU, which the claiming worker lacks."""
    migrate(db)
    rows, labels = [], []
    for seq in range(1, size + 1):
        rare = seq <= RARE
        tags = {"team": "common", "run": "rare" if rare else str(seq)}
        dataset = "ds_rare" if rare else "ds_common"
        rows.append(
            {
                "id": f"job_{seq:020x}",
                "status": "failed" if rare else "succeeded" if seq <= size // 2 else "queued",
                "dataset": dataset,
                "owner": f"token {seq % TOKENS}",
                "needs_gpu": size // 2 < seq <= size * 3 // 4,
                "spec": {"dataset": dataset, "target": "y", "tags": tags},
            }
        )
        labels += [{"noun": "jobs", "label": f"{key}={value}", "seq": seq} for key, value in tags.items()]
    with db.write() as connection:
        connection.execute(insert(tables.jobs).values(created_at=0, rank=0, by_admin=True, warnings=[]), rows)
        connection.execute(insert(tables.tags), labels)
        if not db.file:
            connection.exec_driver_sql("ANALYZE")  # as autovacuum would have, while the jobs came in


def _listing(filters: dict) -> Callable[[Database], float]:
    def seconds(db: Database) -> float:
        began = perf_counter()
        with db.read() as connection:
            page = jobs.page(connection, limit=PAGE, **filters)
        assert len(page.items) == PAGE
        return perf_counter() - began

    return seconds


def _claiming(db: Database) -> float:
    began = perf_counter()
    with db.write() as connection:
        claim = queue.claim(connection, "w_benchmark", "cpu", 60)
    seconds = perf_counter() - began
    with db.write() as connection:
        queue.hand_back(connection, claim)
    return seconds
