"""Whole jobs by the client's clock: a tiny one beside H2O-3, and MNIST beside a torch script."""

import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np

from benchmarks import files, peers
from benchmarks.peers.running import running
from benchmarks.rows import Row, Verdict, advantage, against, at_least, number, unequal
from benchmarks.run import Run, finished, scratch, serve
from benchmarks.timing import in_turns
from fitd.runtime import machine
from tests.service import NO_SPLIT, Service

TINY_ROWS, TINY_MS = 150, 25
TINY = {
    "logistic_regression": {"model": {"type": "logistic_regression"}},
    "mlp": {"model": {"type": "mlp", "layers": [{"units": 16}]}, "hyperparameters": {"epochs": 20, "batch_size": 1}},
}
MNIST_ACCURACY, MNIST_EPOCHS = 0.97, 3
MNIST = {  # as in peers/mnist_script.py
    "model": {"type": "mlp", "layers": [{"units": 256}]},
    "preprocessing": {"scale": "pixel"},
    "hyperparameters": {"learning_rate": 0.002, "batch_size": 128, "epochs": MNIST_EPOCHS},
}


def measure(run: Run) -> Iterator[Row]:
    with serve() as service:
        yield from _tiny(run, service)
        yield _mnist(run, service)


def _tiny(run: Run, service: Service) -> Iterator[Row]:
    """The median, since so short a job has lucky runs; of the later half, since Java starts slowly."""
    frame = files.table(TINY_ROWS, 4, run.seed).drop("amount", "colour")
    dataset, row = service.upload(frame.write_csv()), frame.drop("y").head(1).to_dicts()
    rounds = run.pick(20, 2)

    def on_fitd(spec: dict) -> float:
        began = perf_counter()
        service.predict(finished(service, dataset, **spec, split=NO_SPLIT), row)
        return perf_counter() - began

    with _h2o(frame.write_csv()) as h2o:
        for kind, spec in TINY.items():
            sides = {"fitd": partial(on_fitd, spec)} | ({"H2O-3": partial(h2o, kind)} if callable(h2o) else {})
            times = {name: each[rounds // 2 :] for name, each in in_turns(sides, rounds).items()}
            ours, theirs, note = 1000 * median(times["fitd"]), h2o, ""
            if callable(h2o):
                theirs, fit_alone = (1000 * median(each) for each in zip(*times["H2O-3"], strict=True))
                note = f"H2O's client polls; its server alone fits in {number(fit_alone)} ms"
            verdicts = [
                at_least(advantage("ms", ours, {"H2O-3": theirs}), 10),
                Verdict("", f"≤ {TINY_MS} ms", ours <= TINY_MS),
            ]
            work = f"`{kind}` on {TINY_ROWS} rows, from POST to first prediction"
            yield Row(work, "ms", ours, {"H2O-3": theirs}, verdicts, note)


@contextmanager
def _h2o(csv: str) -> Iterator[Callable[[str], list[float]] | str]:
    """A function that runs a job there, or the reason that there is none."""
    if reason := peers.why_not("h2o") or (not shutil.which("java") and "needs Java"):
        yield reason
        return
    with (
        scratch() as folder,
        running([peers.program("h2o"), peers.FOLDER / "h2o_jobs.py"], folder, TMPDIR=str(folder)) as process,
    ):
        (folder / "tiny.csv").write_text(csv)

        def job(kind: str) -> list[float]:
            print(kind, folder / "tiny.csv", file=process.stdin, flush=True)
            answer = process.stdout.readline()
            assert answer, f"H2O ended with status {process.wait()}."
            return list(map(float, answer.split()))

        yield job


def _mnist(run: Run, service: Service) -> Row:
    work = f"MNIST, from upload to a served model at {MNIST_ACCURACY:.0%}"
    if not (path := run.find("mnist.npz")):
        return Row(work, "", "left out: `--data` has no mnist.npz")
    with np.load(path) as arrays:
        image = arrays["x_test"][0].tolist()
    epochs = run.pick(MNIST_EPOCHS, 1)

    def on_fitd() -> tuple[float, float]:
        began = perf_counter()
        dataset = service.upload(path.read_bytes(), path.name)
        job = finished(service, dataset, **MNIST | {"hyperparameters": MNIST["hyperparameters"] | {"epochs": epochs}})
        service.predict(job, [image])
        spent = perf_counter() - began
        assert not job["metrics"].get("validation"), "The script trains on all the training rows."
        return spent, job["metrics"]["test"]["accuracy"]

    scripts = {threads: partial(_script, path, epochs, threads) for threads in {1, machine.cores()}}
    best = {name: min(each) for name, each in in_turns({"fitd": on_fitd} | scripts, run.pick(2, 1)).items()}
    (ours, accuracy), (theirs, their_accuracy) = best.pop("fitd"), min(best.values())
    note = f"784-256-10, {epochs} epochs; accuracy {accuracy:.2%}, peer {their_accuracy:.2%}"
    row = against(work, "s", ours, {"torch script": theirs}, 4, note)
    return row if min(accuracy, their_accuracy) >= MNIST_ACCURACY else unequal(row)


def _script(path: Path, epochs: int, threads: int) -> tuple[float, float]:
    began = perf_counter()
    printed = subprocess.check_output(
        [sys.executable, peers.FOLDER / "mnist_script.py", path, str(epochs), str(threads)]
    )
    return perf_counter() - began, float(printed)
