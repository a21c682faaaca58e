"""Appending to a large dataset, and downloading it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing

import polars as pl

from benchmarks import files
from benchmarks.rows import Row, at_most
from benchmarks.run import Run, serve
from benchmarks.timing import seconds
from tests.service import Service, reply

NUMBERS = 20


def measure(run: Run) -> Iterator[Row]:
    rows = run.pick(500_000, 2000)
    frame = files.table(rows + rows // 100, NUMBERS, run.seed)
    old, new, whole = (part.write_csv().encode() for part in (frame[:rows], frame[rows:], frame))
    with serve("--workers", "0") as service:
        service.upload(old, name="grown")
        before = _stored_bytes(service)
        appending = seconds(
            lambda: reply(service.http.post("/v1/datasets/grown/rows", files={"file": ("new.csv", new)}), 201)
        )
        appended = _stored_bytes(service) - before
        uploading = seconds(service.upload, whole)
        uploaded, work = _stored_bytes(service) - before - appended, f"add 1% to {rows:,} rows"
        yield Row(work, "s", appending, {"uploading all again": uploading})
        verdict = at_most(100 * appended / uploaded, 2, "%")
        yield Row(f"{work}: stored", "MB", appended / 1e6, {"uploading all again": uploaded / 1e6}, [verdict])
        for format, load in (("parquet", pl.read_parquet), ("csv", pl.read_csv)):
            response = service.http.get("/v1/datasets/grown/rows", params={"format": format})
            assert load(response.content)["amount"].to_list() == frame["amount"].to_list()
            yield Row(f"download {len(frame):,} rows as {format}", "s", response.elapsed.total_seconds())


def _stored_bytes(service: Service) -> int:
    with closing(sqlite3.connect(service.data_dir / "fitd.db")) as database:
        query = "SELECT (SELECT sum(size) FROM blobs) + (SELECT sum(length(profile)) FROM datasets)"
        return database.execute(query).fetchone()[0]
