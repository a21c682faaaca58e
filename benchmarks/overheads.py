"""What being a service costs: starting, recording, and sharing the cores. Also what `bfloat16` gains."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from time import perf_counter

from benchmarks.load import ON_SERVER_CORE
from benchmarks.rows import Row, Verdict, at_least, at_most, number, within
from benchmarks.run import Run, finished, serve, settle
from benchmarks.timing import fastest, seconds
from benchmarks.training.on_fitd import Jobs
from benchmarks.training.shapes import Shape, examples
from fitd.encoding.base import Rows
from fitd.runtime import machine
from fitd.specs.job import JobSpec
from fitd_workers.trainers.gradient import loop
from tests.service import Service
from tests.unwatched import Unwatched

CHECKPOINT_SECONDS = 1  # a tenth of the default, so that a short job has one
SHORT_EPOCHS = Shape((16, 64, 64, 2), 64, 1024)
WIDE = Shape((256, 1024, 1024, 10), 512, 5120)
SCALING = 0.75  # of the speed of one core, for each core


def measure(run: Run) -> Iterator[Row]:
    wide = run.pick(WIDE, replace(WIDE, widths=(16, 32, 10)))
    with serve(FITD_CHECKPOINT_SECONDS=str(CHECKPOINT_SECONDS)) as service:
        short_epochs, jobs = _jobs(run, service, SHORT_EPOCHS), _jobs(run, service, wide)
        yield from _starting(run, short_epochs)
        settle(service)
        yield _recording(run, short_epochs, run.pick(5000, 2))
        yield _recording(run, jobs, run.pick(10, 2))
        yield from _sharing(run, jobs)
        yield _half_precision(jobs)


def _jobs(run: Run, service: Service, shape: Shape) -> Jobs:
    held, _, y = examples(shape, run.seed)
    return Jobs(service, shape, held, y)


def _starting(run: Run, jobs: Jobs) -> Iterator[Row]:
    service, ready, first_job = jobs.service, [], []
    for _ in range(run.rounds):
        service.stop()
        began = perf_counter()
        service.start().get("/ready")
        ready.append(perf_counter() - began)
        first_job.append(jobs.train(1)[0])
    yield within("`fitd serve`, from a later start to ready", "s", min(ready), 2)
    yield Row("a small job sent at that moment", "s", min(first_job), note="workers load the compiled kernel")


def _recording(run: Run, jobs: Jobs, epochs: int) -> Row:
    """A job, against the same loop in this process with a monitor that stores nothing."""
    job = partial(finished, jobs.service, jobs.dataset, **jobs.spec(epochs=epochs))
    resolved = finished(jobs.service, jobs.dataset, **jobs.spec(epochs=1))["spec"]
    resolved["hyperparameters"]["epochs"] = epochs
    _, x, y = examples(jobs.shape, run.seed)
    bare = partial(loop.train, JobSpec(**resolved), "softmax", jobs.shape.widths[-1], Rows(x, y.astype("int32")), None)
    times = fastest(
        {"job": lambda: job()["train_seconds"], "bare": lambda: bare(Unwatched(machine.cores())).seconds}, run.rounds
    )
    work = f"history and checkpoints: {epochs:,} epochs of {jobs.shape.name}"
    verdict = at_most(100 * (times["job"] / times["bare"] - 1), 5, "% more")
    return Row(work, "s", times["job"], {}, [verdict], f"recording nothing: {number(times['bare'])} s")


def _sharing(run: Run, jobs: Jobs) -> Iterator[Row]:
    cores, epochs = machine.cores(), run.pick(3, 1)
    many = 2 * cores

    def together() -> None:
        for job in [jobs.service.submit(jobs.dataset, "y", **jobs.spec(epochs=epochs)) for _ in range(many)]:
            assert jobs.service.wait(job)["status"] == "succeeded"

    with serve(prefix=ON_SERVER_CORE) as confined:
        on_one_core = _jobs(run, confined, jobs.shape)
        sides = {
            "one core": lambda: on_one_core.train(epochs)[0],
            "a lone job": lambda: jobs.train(epochs)[0],
            f"each of {many} jobs sent together": lambda: seconds(together) / many,
        }
        times = fastest(sides, run.rounds)
    alone = times.pop("one core")
    for work, taken in times.items():
        verdict = at_least(alone / taken, SCALING * cores, "x one core")
        yield Row(f"{work}, {jobs.shape.name}", "s", taken, {}, [verdict], f"on one core: {number(alone)} s")


def _half_precision(jobs: Jobs) -> Row:
    full, half = (
        1000 * min(point["seconds"] for point in jobs.train(4, precision=precision)[1])
        for precision in ("float32", "bfloat16")
    )
    return Row(f"a `bfloat16` epoch of {jobs.shape.name}", "ms", half, {}, [Verdict(f"{number(full / half)}x float32")])
