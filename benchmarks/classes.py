"""How a job's time grows with its classes."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

import numpy as np

from benchmarks import files
from benchmarks.rows import Row, Verdict, at_most, number
from benchmarks.run import Run, finished, serve
from benchmarks.timing import fastest, in_turns, seconds

COLUMNS = 16
MLP = {"model": {"type": "mlp", "layers": [{"units": 32}]}, "hyperparameters": {"epochs": 1}}


def measure(run: Run) -> Iterator[Row]:
    rows, few, many = run.pick((20_000, 200, 2_000), (1_200, 12, 120))
    with serve() as service:
        datasets = {count: service.upload(_table(rows, count, run.seed), "classes.parquet") for count in (few, many)}
        jobs = in_turns({count: partial(finished, service, one, **MLP) for count, one in datasets.items()}, run.rounds)
        training = {count: min(map(_seconds_of, each)) for count, each in jobs.items()}
        routes = {count: f"/v1/jobs/{each[0]['id']}" for count, each in jobs.items()}
        showing = fastest({count: partial(seconds, service.get, one) for count, one in routes.items()}, run.rounds)
    for work, times, verdict in (
        ("one epoch of an `mlp`, scored and stored", training, at_most(training[many] / training[few], many / few)),
        ("`GET` of that job", showing, Verdict(f"{number(showing[many] / showing[few])}x")),
    ):
        yield Row(
            f"{work}, {many:,} classes", "s", times[many], {}, [verdict], f"{few} classes: {number(times[few])} s"
        )


def _table(rows: int, classes: int, seed: int) -> bytes:
    random, labels = np.random.default_rng(seed), np.arange(rows) % classes
    x = random.normal(size=(classes, COLUMNS))[labels] + random.normal(size=(rows, COLUMNS)) / 2
    return files.as_parquet(**dict(zip(files.names(COLUMNS), x.T, strict=True)), y=np.char.add("c", labels.astype(str)))


def _seconds_of(job: dict) -> float:
    return (datetime.fromisoformat(job["finished_at"]) - datetime.fromisoformat(job["started_at"])).total_seconds()
