"""Requests a second beside the peers, with more processes, and latency while every worker trains."""

import shutil
import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.load import ON_SERVER_CORE, Post, Throughput, flood, steadily
from benchmarks.rows import Row, advantage, against, at_least, number, within
from benchmarks.run import Run, serve
from benchmarks.serving import posts, servers
from benchmarks.serving.posts import NETWORK, Served
from benchmarks.timing import in_turns
from fitd.runtime import machine
from fitd.specs.hyperparameters import MAX_EPOCHS
from tests.service import eventually

STEADY_RATE = 500


def measure(run: Run) -> Iterator[Row]:
    if not shutil.which("wrk"):
        yield Row("requests a second", "", "left out: wrk is not installed")
    else:
        yield from _beside_peers(run)
        yield _more_processes(run)
    yield _while_training(run)


def _beside_peers(run: Run) -> Iterator[Row]:
    with serve("--workers", "1", prefix=ON_SERVER_CORE) as service:
        served = Served.on(service, run.seed)
        with servers.started(served.weights()) as ports:

            def race(ours: Post, x: np.ndarray, *names: str) -> tuple[Throughput, dict[str, Throughput], dict]:
                theirs = {name: posts.for_peer(name, ports[name], x) for name in names if isinstance(ports[name], int)}
                for post in theirs.values():
                    np.testing.assert_allclose(posts.probabilities(post), posts.probabilities(ours), atol=1e-4)
                best = best_of(run, {"fitd": ours} | theirs)
                return (
                    best.pop("fitd"),
                    best,
                    {name: best[name].rate if name in best else ports[name] for name in names},
                )

            one, many = posts.rows(1), posts.rows(1000)
            ours, theirs, rates = race(served.named(one), one, *ports)
            yield against("one row", "/s", ours.rate, rates, 5)
            tails = rates | {name: peer.p99 for name, peer in theirs.items()}
            verdict = at_least(advantage("ms", ours.p99, tails), 1, "x lower")
            yield Row("one row, p99", "ms", ours.p99, tails, [verdict])
            ours, _, rates = race(served.named(many), many, "FastAPI", "MLflow")
            yield against("1,000 named rows", "/s", ours.rate, rates, 4)
            ours, _, rates = race(served.tensor(many), many, "MLServer")
            yield against("1,000 rows as a JSON tensor over /v2", "/s", ours.rate, rates, 2)


def _more_processes(run: Run) -> Row:
    """With large requests, so that wrk, which must share a core, takes little of it."""
    count = max(2, machine.cores())
    with serve("--workers", "1") as one, serve("--workers", "1", "--http-processes", str(count)) as several:
        best = best_of(run, {each: Served.on(each, run.seed).named(posts.rows(1000)) for each in (one, several)})
    verdict = at_least(best[several].rate / best[one].rate, 0.75 * count, "x one process")
    work = f"1,000 named rows, `--http-processes {count}`"
    return Row(work, "/s", best[several].rate, {}, [verdict], f"one process: {number(best[one].rate)}/s")


def _while_training(run: Run) -> Row:
    def p99() -> float:
        with steadily(served.named(posts.rows(1)), STEADY_RATE) as latencies:
            time.sleep(run.pick(8, 0.5))
        return np.percentile(latencies, 99)

    with serve() as service:
        served = Served.on(service, run.seed)
        idle, workers = p99(), len(service.get("/v1/workers")["items"])
        wide = NETWORK | {"model": {"type": "mlp", "layers": [{"units": 256}, {"units": 256}]}}
        jobs = [
            service.submit(served.dataset, "y", **wide, hyperparameters={"epochs": MAX_EPOCHS}, max_seconds=120)
            for _ in range(workers)
        ]
        eventually(lambda: all(map(service.history, jobs)), 100)
        busy = p99()
        assert len(service.get("/v1/jobs", status="running")["items"]) == workers
    work = f"one row, p99 at {STEADY_RATE} a second while all {workers} workers train"
    return within(work, "ms", busy, 20, f"idle: {number(idle)} ms")


def best_of(run: Run, sides: dict[object, Post]) -> dict[object, Throughput]:
    floods = {name: partial(flood, post, run.pick(2, 1)) for name, post in sides.items()}
    results = in_turns(floods, run.rounds)
    return {name: Throughput(max(r.rate for r in each), min(r.p99 for r in each)) for name, each in results.items()}
