"""The Python client and the commands against raw HTTP, on large inputs: `python -m benchmarks.interfaces URL`."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import httpx
import numpy as np
import pandas as pd
import polars as pl

from fitd import Client

FITD = str(Path(sys.executable).with_name("fitd"))
NUMBERS = 20
SPEC = {"target": "y", "model": {"type": "logistic_regression"}}


def measure(url: str, rows: int = 1_000_000, rounds: int = 3) -> list[tuple[str, float, float]]:
    """Rows of name, our seconds and raw seconds, each the best of `rounds`, on a service with no token or other user.

    Raw HTTP is httpx on an open connection, and curl for the commands. It sends a frame as Parquet, the quickest
    format, and reads an answer into the same arrays. A command's time includes starting Python.
    """
    frame = _frame(rows)
    with (
        TemporaryDirectory() as scratch,
        Client(url) as client,
        httpx.Client(base_url=url, timeout=600, trust_env=False) as http,
    ):
        folder = Path(scratch)
        csv, parquet, answer = folder / "data.csv", folder / "data.parquet", folder / "answer.csv"
        pl.from_pandas(frame).write_csv(csv)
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
            _run(FITD, *arguments, env=os.environ | {"FITD_URL": url})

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
            "fitd train": (lambda: fitd("train", csv, "--target", "y", "--model", SPEC["model"]["type"]), curl_train),
            "fitd predict": (
                lambda: fitd("predict", model, csv, "--output", answer),
                lambda: curl(f"{predict}?format=csv", "-F", f"file=@{csv}", "--output", answer),
            ),
        }
        results = []
        for name, pair in pairs.items():
            # They take turns, so that a busy moment costs both alike.
            ours, raw = zip(*([_seconds(way) for way in pair] for _ in range(rounds)), strict=True)
            results.append((name, min(ours), min(raw)))
            for made in {one.id for one in client.datasets.list()} - earlier:
                client.datasets.delete(made)
        client.datasets.delete(dataset)
    return results


def _frame(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, NUMBERS)).round(5)).add_prefix("n")
    frame["colour"] = random.choice(["red", "green", "blue"], rows)
    frame["y"] = np.where(frame["n0"] + random.normal(size=rows) > 0, "yes", "no")
    return frame


def _run(*command: object, env: dict[str, str] | None = None) -> bytes:
    return subprocess.run(list(map(str, command)), env=env, check=True, capture_output=True).stdout


def _seconds(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


if __name__ == "__main__":
    for name, ours, raw in measure(sys.argv[1], *map(int, sys.argv[2:])):
        print(f"{name:16} {ours:7.3f} s  raw {raw:7.3f} s  {ours / raw - 1:+.0%}")
