"""The Python client and the commands against raw HTTP, on large inputs."""

import json
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import files
from benchmarks.rows import Row, at_most
from benchmarks.run import Run, scratch, serve
from benchmarks.timing import fastest, seconds
from fitd import Client
from tests.service import FITD

NUMBERS = 20
SPEC = {"target": "y", "model": {"type": "logistic_regression"}}


def measure(run: Run) -> Iterator[Row]:
    """Raw HTTP is httpx on an open connection, and curl for the commands. It sends a frame as Parquet, the quickest
    format, and reads an answer into the same arrays. A command's time includes starting Python.
    """
    table = files.table(run.pick(1_000_000, 1000), NUMBERS, run.seed).drop("amount")
    frame = table.to_pandas()
    with scratch() as folder, serve() as service, Client(service.url) as client:
        url, http = service.url, service.http
        csv, parquet, answer = folder / "data.csv", folder / "data.parquet", folder / "answer.csv"
        table.write_csv(csv)
        dataset = client.upload(frame)
        model = client.train(dataset, **SPEC, progress=False).model
        predict, earlier = f"/v1/models/{model}/predict", {one.id for one in client.datasets.list()}

        def post(route: str, file: Path) -> dict:
            with file.open("rb") as opened:
                return http.post(route, files={"file": opened}).raise_for_status().json()

        def post_frame(route: str, sent: pd.DataFrame) -> dict:
            sent.to_parquet(parquet, index=False)
            return post(route, parquet)

        def as_arrays(reply: dict) -> object:
            return np.array(reply["predictions"]), np.array(reply["probabilities"])

        def fitd(*arguments: object) -> None:
            _run(FITD, *arguments, env=service.env)

        def curl(route: str, *arguments: object) -> bytes:
            return _run("curl", "--silent", "--fail", "--noproxy", "*", url + route, *arguments)

        def curl_train() -> None:
            made = curl("/v1/datasets", "-F", f"file=@{csv}")
            curl("/v1/jobs?wait=600", "--json", json.dumps({"dataset": json.loads(made)["id"], **SPEC}))

        pairs: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
            "upload a file": (lambda: client.upload(csv), lambda: post("/v1/datasets", csv)),
            "upload a frame": (lambda: client.upload(frame), lambda: post_frame("/v1/datasets", frame)),
            "train": (
                lambda: client.train(dataset, **SPEC, progress=False),
                lambda: http.post("/v1/jobs?wait=600", json={"dataset": dataset.id, **SPEC}).raise_for_status(),
            ),
            "predict a file": (lambda: client.predict(model, csv), lambda: as_arrays(post(predict, csv))),
            "predict a frame": (
                lambda: client.predict(model, frame),
                lambda: as_arrays(post_frame(predict, frame.drop(columns="y"))),
            ),
            "`fitd train`": (lambda: fitd("train", csv, "--target", "y", "--model", SPEC["model"]["type"]), curl_train),
            "`fitd predict`": (
                lambda: fitd("predict", model, csv, "--output", answer),
                lambda: curl(f"{predict}?format=csv", "-F", f"file=@{csv}", "--output", answer),
            ),
        }
        for name, (ours, raw) in pairs.items():
            times = fastest({"ours": partial(seconds, ours), "raw": partial(seconds, raw)}, run.pick(5, 1))
            verdict = at_most(times["ours"] / times["raw"], 1.2, "x raw")
            yield Row(f"{name}, {len(frame):,} rows", "s", times["ours"], {"raw HTTP": times["raw"]}, [verdict])
            for made in {one.id for one in client.datasets.list()} - earlier:
                client.datasets.delete(made)


def _run(*command: object, env: dict[str, str] | None = None) -> bytes:
    return subprocess.run(list(map(str, command)), env=env, check=True, capture_output=True).stdout
