"""Large files: the time and memory of an upload, what other requests feel of it, and a worker's memory."""

import json
import re
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from pathlib import Path
from time import perf_counter

import pandas as pd

from benchmarks import files
from benchmarks.load import Post, steadily
from benchmarks.rows import Row, at_most, number, within
from benchmarks.run import Run, finished, scratch, serve, settle
from benchmarks.timing import fastest, seconds
from tests.service import NO_SPLIT, Service

FEATURES = files.names(20)
TIMES = 10
OTHER_REQUESTS = 50  # a second
FITS = {
    "kernel": {"model": {"type": "mlp", "layers": [{"units": 32}]}, "hyperparameters": {"epochs": 1}},
    "least squares": {"model": {"type": "linear_regression"}},
}


def measure(run: Run) -> Iterator[Row]:
    rows = run.pick(920_000, 2000)  # 170 MB
    with scratch() as folder, serve() as service:
        usual, large = _write(folder / "usual.csv", rows, 1, run.seed), folder / "large.csv"
        uploads = []

        def on_fitd() -> float:
            settle(service)
            uploads.append(_upload(service, usual))
            return uploads[-1][0]

        times = fastest({"fitd": on_fitd, "pandas": partial(seconds, pd.read_csv, usual)}, run.rounds)
        verdict = at_most(times["fitd"] / times["pandas"], 3, "x pandas")
        yield Row(f"upload {_size(usual)} of CSV", "s", times["fitd"], {"pandas.read_csv": times["pandas"]}, [verdict])

        other = _prediction(service, run.seed)
        _write(large, rows, TIMES, run.seed)
        with steadily(other, OTHER_REQUESTS) as latencies:
            (taken, dataset), peak = _with_peak(service, partial(_upload, service, large))
        assert dataset["rows"] == TIMES * rows
        verdict = at_most(taken / TIMES / times["fitd"], 1.3, "x the time a row")
        yield Row(f"upload {_size(large)} of CSV", "s", taken, {}, [verdict])
        yield within("meanwhile: peak memory of any process", "MB", peak, 1000)
        yield within(
            "meanwhile: slowest other request", "ms", max(latencies), 100, f"of {len(latencies):,} predictions"
        )

        for each in (uploads[-1][1], dataset):
            matrix = each["rows"] * len(FEATURES) * 4 / 1e6
            for name, spec in FITS.items():
                job = partial(finished, service, each, "amount", features=FEATURES, split=NO_SPLIT, **spec)
                work = f"worker's peak, {name}, {each['rows']:,} x {len(FEATURES)}"
                limit, note = round(2 * matrix + 500), f"the float32 matrix is {number(matrix)} MB"
                yield within(work, "MB", _with_peak(service, job)[1], limit, note)


def _write(path: Path, rows: int, parts: int, seed: int) -> Path:
    with path.open("wb") as file:
        for part in range(parts):
            files.table(rows, len(FEATURES), seed + part).write_csv(file, include_header=not part)
    return path


def _size(path: Path) -> str:
    return f"{number(path.stat().st_size / 1e6)} MB"


def _upload(service: Service, path: Path) -> tuple[float, dict]:
    """By curl, which leaves this process free to time other requests."""
    began = perf_counter()
    command = ["curl", "--silent", "--fail", "--noproxy", "*", "--form", f"file=@{path}", f"{service.url}/v1/datasets"]
    answer = subprocess.check_output(command)
    return perf_counter() - began, json.loads(answer)


def _prediction(service: Service, seed: int) -> Post:
    frame = files.table(100, 2, seed)
    job = finished(service, service.upload(frame.write_csv()), "amount", **FITS["least squares"])
    body = json.dumps({"rows": frame.head(1).to_dicts()}).encode()
    post = Post(service.port, f"/v1/models/{job['model']}/predict", body)
    post.send()
    return post


def _with_peak(service: Service, work: Callable[[], object]) -> tuple[object, float]:
    """The result, and the most megabytes that any of the service's processes held meanwhile.

    Linux keeps each process's peak, which is first reset. It is read again and again only since a process may end.
    """
    for process in service.processes():
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    peak, done = 0, False
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(work)
        while not done:
            done = wait([future], 0.2).done
            for process in service.processes():
                with suppress(OSError):
                    found = re.findall(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
                    peak = max([peak, *map(int, found)])
    return future.result(), peak * 1024 / 1e6
