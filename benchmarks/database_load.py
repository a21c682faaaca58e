"""What one `fitd worker` costs Postgres, idle and with a job, by Postgres's own counters."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil
import psycopg

from benchmarks.rows import NOT_INSTALLED, Row
from benchmarks.run import Run, serve
from tests.postgres import Postgres, programs
from tests.service import FITD, Service, eventually
from tests.workers.samples import table

JOBS = {"job of 4,500 weights": 64, "job of 1 million weights": 1000}  # units in each of two layers, on 2,000 rows
_COUNTERS = """
    SELECT xact_commit + xact_rollback, pg_snapshot_xmax(pg_current_snapshot())::text::bigint,
           (pg_current_wal_lsn() - '0/0') / 1000,
           (SELECT count(*) FROM pg_stat_activity WHERE application_name = 'worker')
    FROM pg_stat_database WHERE datname = current_database()
"""
_FIGURES = (
    ("transactions", "a second"),
    ("of which write", "a second"),
    ("write-ahead log", "kB a second"),
    ("Postgres's processor time", "ms a second"),
    ("connections", "held"),
)


def measure(run: Run) -> Iterator[Row]:
    if not programs():
        yield Row("Postgres", "", NOT_INSTALLED)
        return
    seconds = run.pick(30, 1)  # three checkpoints
    with Postgres() as server, serve("--workers", "0", FITD_DATABASE_URL=server.new_database()) as service:
        dataset = service.upload(table())

        def load() -> list[float]:
            return _load(server, service, seconds)

        def rows(work: str) -> Iterator[Row]:
            for (name, unit), figure, base in zip(_FIGURES, load(), without, strict=True):
                yield Row(f"{work}: {name}", unit, max(figure - base, 0))

        without = load()
        named = service.env | {"FITD_DATABASE_URL": service.env["FITD_DATABASE_URL"] + "&application_name=worker"}
        with subprocess.Popen([FITD, "worker", "--device", "cpu"], env=named, stderr=subprocess.DEVNULL) as one:
            try:
                service.train(dataset, "y", **_network(8, epochs=1))
                yield from rows("idle worker")
                for work, units in JOBS.items():
                    job = service.submit(dataset, "y", **_network(units, epochs=1_000_000))
                    eventually(lambda job=job: service.history(job), 60)
                    yield from rows(work)
                    service.http.post(f"/v1/jobs/{job['id']}/cancel").raise_for_status()  # So it ran throughout.
            finally:
                one.terminate()


def _network(units: int, epochs: int) -> dict:
    layers = [{"units": units, "activation": "relu"}] * 2
    options = {"epochs": epochs, "optimizer": "adam", "batch_size": 32}
    return {"model": {"type": "mlp", "layers": layers}, "hyperparameters": options}


def _load(server: Postgres, service: Service, seconds: float) -> list[float]:
    """In the order of _FIGURES."""
    postmaster = psutil.Process(int((server.folder / "data/postmaster.pid").read_text().split()[0]))
    with psycopg.connect(service.env["FITD_DATABASE_URL"], autocommit=True) as connection:

        def counters() -> tuple[list[float], int]:
            *counted, connections = connection.execute(_COUNTERS).fetchone()
            return [*map(float, counted), 1000 * _processor_seconds(postmaster)], connections

        time.sleep(seconds / 10)  # Postgres publishes its counters once a second.
        before, _ = counters()
        time.sleep(seconds)
        after, connections = counters()
    return [*((late - early) / seconds for early, late in zip(before, after, strict=True)), connections]


def _processor_seconds(postmaster: psutil.Process) -> float:
    seconds = sum(postmaster.cpu_times()[:4])  # with those of its children that have ended
    for child in postmaster.children():
        with suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:2])
    return seconds
