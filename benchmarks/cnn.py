"""`model.type: cnn` with its defaults, beside an eager torch script of the same network."""

import gzip
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

import numpy as np

from benchmarks import files, peers
from benchmarks.rows import Row, Verdict, advantage, at_least
from benchmarks.run import Run, finished, scratch, serve
from fitd.model import archive
from fitd.runtime import machine
from tests.service import Service

FASHION = Path("/usr/share/datasets/fashion-mnist")  # of Debian's package dataset-fashion-mnist
QUICK_ROWS = 300


def measure(run: Run) -> Iterator[Row]:
    mnist = run.find("mnist.npz")
    with serve() as service:
        if mnist:
            yield _beside_script(run, service, "MNIST", dict(np.load(mnist)), 0.993)
        else:
            yield Row("MNIST", "s", "needs mnist.npz")
        if FASHION.exists():
            yield _beside_script(run, service, "Fashion-MNIST", _fashion(), 0.925)
        else:
            yield Row("Fashion-MNIST", "s", "needs dataset-fashion-mnist")


def _fashion() -> dict[str, np.ndarray]:
    def read(name: str, header_bytes: int) -> np.ndarray:
        return np.frombuffer(
            gzip.decompress((FASHION / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=header_bytes
        )

    parts = {"train": "train", "test": "t10k"}
    x = {f"x_{part}": read(f"{name}-images-idx3", 16).reshape(-1, 28, 28) for part, name in parts.items()}
    return x | {f"y_{part}": read(f"{name}-labels-idx1", 8) for part, name in parts.items()}


def _beside_script(run: Run, service: Service, name: str, arrays: dict[str, np.ndarray], target: float) -> Row:
    content = files.as_npz(**{key: array[: run.pick(None, QUICK_ROWS)] for key, array in arrays.items()})
    began = perf_counter()
    options = run.pick({}, {"hyperparameters": {"epochs": 1}})
    job = finished(service, service.upload(content, "pictures.npz"), model={"type": "cnn"}, seed=run.seed, **options)
    service.predict(job, [{"x": arrays["x_test"][0].tolist()}])
    ours, accuracy = perf_counter() - began, job["metrics"]["test"]["accuracy"]

    spec = archive.load(service.http.get(f"/v1/models/{job['model']}/export").content).spec  # with the pilot's choices
    with scratch() as folder:
        (file := folder / "pictures.npz").write_bytes(content)
        command = [
            sys.executable,
            peers.FOLDER / "cnn_script.py",
            file,
            json.dumps(spec.document()),
            str(machine.cores()),
        ]
        began = perf_counter()
        reached = float(subprocess.check_output(command, text=True))
        theirs = {"eager torch": perf_counter() - began}
    verdicts = [
        Verdict(f"{accuracy:.2%}", f"≥ {target:.1%}", accuracy >= target),
        at_least(advantage("s", ours, theirs), 1),
    ]
    chosen = f"{spec.hyperparameters.epochs} epochs, shift {spec.model.shift}, flip {spec.model.flip}"
    return Row(name, "s", ours, theirs, verdicts, f"{chosen}; the script reaches {reached:.2%}")
