"""Every other route, and the commands, at a small size and at ten times the usual. They have no targets."""

import json
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import httpx

from benchmarks import files
from benchmarks.rows import Row
from benchmarks.run import Run, finished, scratch, serve
from tests.service import Service


class Size(NamedTuple):
    rows: int
    numbers: int
    units: int  # in each of two hidden layers
    epochs: int  # points of history
    trials: int
    sent: int  # rows in a JSON body


SMALL, LARGE = Size(200, 4, 16, 10, 2, 10), Size(100_000, 100, 512, 1000, 100, 10_000)


class Tour:
    """One visit to each route, on objects of its own, since some answers are computed only the first time."""

    def __init__(self, service: Service, size: Size, seed: int, folder: Path) -> None:
        self.service, self.size, self.seconds = service, size, {}
        self.frame, self.csv = files.table(size.rows, size.numbers, seed), folder / "data.csv"
        self.frame.write_csv(self.csv)
        self.few = self.frame.head(size.sent)
        self.refs = {"name": "tour"}

    def go(self) -> dict[str, float]:
        self.make()
        self.read()
        self.score()
        self.commands()
        self.delete()
        return self.seconds

    def make(self) -> None:
        size, refs = self.size, self.refs
        dataset = self.call("POST /v1/datasets", ", a file", files={"file": ("data.csv", self.csv.read_bytes())}).json()
        self.call("POST /v1/datasets", ", JSON rows", **_json({"rows": self.few.to_dicts()}))
        common = {"dataset": dataset["id"], "features": files.names(size.numbers)}
        exact = common | {"target": "amount", "model": {"type": "linear_regression"}}
        line = self.call("POST /v1/jobs?wait=600", ", least squares", json=exact).json()
        layers = {"type": "mlp", "layers": [{"units": size.units}] * 2}
        network = common | {"target": "y", "model": layers, "hyperparameters": {"max_steps": 20}}
        mlp = self.call("POST /v1/jobs?wait=600", ", 20 steps", json=network).json()
        little = self.service.upload(self.frame.head(100).write_csv())
        base = {"dataset": little["id"], "target": "y", "model": {"type": "logistic_regression"}}
        long = finished(
            self.service, little, **base, hyperparameters={"epochs": size.epochs, "trace_steps": size.epochs}
        )
        space = {"hyperparameters.l2": {"log_uniform": [1e-4, 1]}}
        request = {"base": base, "space": space, "search": "random", "max_trials": size.trials}
        sweep = self.call("POST /v1/sweeps?wait=600", json=request).json()
        refs |= {"dataset": dataset["id"], "job": mlp["id"], "model": mlp["model"], "sweep": sweep["id"]}
        refs |= {"long_job": long["id"], "linear_job": line["id"], "linear_model": line["model"]}
        refs["queued_job"] = self.call("POST /v1/jobs", json=network | {"device": "cuda"}).json()["id"]
        self.call("POST /v1/jobs/{queued_job}/cancel")
        for model in (line["model"], mlp["model"]):
            self.call("PUT /v1/aliases/{name}", json={"model": model})
        self.call("POST /v1/aliases/{name}/rollback")

    def read(self) -> None:
        exports = ("onnx", "safetensors", "npz", "keras")
        for path in [
            *("/health", "/ready", "/metrics", "/openapi.json", "/v1/workers"),
            *("/v1/datasets", "/v1/jobs", "/v1/models", "/v1/sweeps", "/v1/aliases", "/api/2.0/endpoints/"),
            *("/v1/datasets/{dataset}", "/v1/datasets/{dataset}/rows", "/v1/sweeps/{sweep}", "/v1/jobs/{job}"),
            *(f"/v1/jobs/{{long_job}}/{part}" for part in ("history", "events", "trace", "plots/loss.svg")),
            *("/v1/models/{model}", "/v2/models/{model}", "/v1/models/{model}/weights"),
            *("/v1/models/{model}/importance", "/v1/models/{linear_model}/coefficients"),
            *(f"/v1/jobs/{{job}}/plots/{plot}.svg" for plot in ("roc", "confusion_matrix", "importance")),
            "/v1/jobs/{linear_job}/plots/predicted_vs_actual.svg",
            *(f"/v1/models/{{model}}/export?format={kind}" for kind in exports),
        ]:
            self.call(f"GET {path}")
        archive = self.call("GET /v1/models/{model}/export?format=fitd").content
        self.call("POST /v1/models", files={"file": ("model.fitd", archive)})

    def score(self) -> None:
        records = self.few.to_dicts()
        self.call("POST /v1/models/{model}/predict", ", JSON rows", **_json({"rows": records}))
        self.call("POST /endpoints/{model}/invocations", **_json({"dataframe_records": records}))
        for kind in ("csv", "xlsx"):
            file = {"file": ("data.csv", self.csv.read_bytes())}
            self.call(f"POST /v1/models/{{model}}/predict?format={kind}", ", a file", files=file)
        self.call("POST /v1/models/{model}/evaluate", json={"dataset": self.refs["dataset"]})

    def commands(self) -> None:
        model, output = self.refs["model"], self.csv.with_name("output")
        for name, *arguments in [
            ["--help"],
            ["jobs"],
            ["train", self.csv, "--target", "amount", "--model", "linear_regression"],
            ["predict", model, self.csv, "--output", output],
            ["export", model, "--format", "onnx", "--output", output],
        ]:
            began = perf_counter()
            self.service.run(name, *arguments, check=True)
            self.seconds[f"`fitd {name}`"] = perf_counter() - began

    def delete(self) -> None:
        for path in ("aliases/{name}", "sweeps/{sweep}", "models/{model}", "jobs/{job}", "datasets/{dataset}"):
            self.call(f"DELETE /v1/{path}")

    def call(self, route: str, variant: str = "", **content: object) -> httpx.Response:
        began = perf_counter()
        response = self.service.http.request(*route.format(**self.refs).split(), **content)
        self.seconds[f"`{route}`{variant}"] = perf_counter() - began
        assert response.is_success, f"{route}: {response.text}"
        return response


def measure(run: Run) -> Iterator[Row]:
    with serve() as service, scratch() as folder:
        # The first tour also loads the libraries that some routes import on demand.
        small = [Tour(service, SMALL, run.seed, folder).go() for _ in range(run.pick(2, 1))]
        large = Tour(service, run.pick(LARGE, SMALL), run.seed, folder).go()
    for name in sorted(large, key=large.get, reverse=True):
        yield Row(name, "ms", 1000 * large[name], {"fitd, small": 1000 * min(tour[name] for tour in small)})


def _json(body: dict) -> dict:
    """Encoded before the clock starts."""
    return {"content": json.dumps(body), "headers": {"Content-Type": "application/json"}}
