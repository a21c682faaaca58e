"""From a file to a watched model with default settings, by HTTP, the client and the commands. There are no targets."""

import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import NamedTuple
from zipfile import ZipFile

import numpy as np
import polars as pl

from benchmarks import files
from benchmarks.default_paths import reviews
from benchmarks.photo_sets import SIGNS, hand
from benchmarks.rows import Row
from benchmarks.run import Run, scratch, serve
from fitd import Client
from tests.service import FITD, Service

HTTP, CLIENT, COMMAND = WAYS = "HTTP", "client", "command"
COSTS = {"false_negative": 5, "false_positive": 1}


class Size(NamedTuple):
    rows: int
    texts: int
    pictures: int


SMALL, LARGE = Size(1_000, 300, 40), Size(100_000, 5_000, 400)


class Tour:
    """One way through every step, on data of its own, since embeddings and some answers are computed only once."""

    def __init__(self, service: Service, client: Client, way: str, size: Size, seed: int, folder: Path) -> None:
        self.service, self.client, self.way, self.size, self.seed, self.folder = (
            service,
            client,
            way,
            size,
            seed,
            folder,
        )
        self.name, self.seconds = f"tour{seed}", dict[str, float]()

    def go(self) -> dict[str, float]:
        chance, rows = np.random.default_rng(self.seed), self.size.rows
        product = chance.integers(rows // 50, size=rows)
        table = files.table(rows, 20, self.seed).with_columns(
            key=pl.format("k{}", pl.int_range(rows)), product=pl.format("p{}", pl.Series(product))
        )
        is_yes = pl.col("amount") + pl.col("x3") * pl.col("x4") * 3 + chance.normal(size=rows)[product] > 0
        table = table.with_columns(y=pl.when(is_yes).then(pl.lit("yes")).otherwise(pl.lit("no"))).drop("amount")
        whole, few = self.saved("whole.csv", table), self.saved("few.csv", table.head(rows // 100))
        self.learn("table", whole, "y", whole)
        self.review(few)
        self.watch(whole, self.saved("outcomes.csv", table.select("key", "y")))
        self.track(few)

        texts = reviews(self.size.texts, self.seed).select("body", y=pl.col("body").str.len_chars() % 3)
        self.learn("text", self.saved("texts.csv", texts), "y", self.saved("new.csv", texts.head(len(texts) // 10)))
        pictures, new = self.folder / "pictures.zip", self.folder / "new.zip"
        for path, count in ((pictures, self.size.pictures), (new, self.size.pictures // 10)):
            with ZipFile(path, "w") as archive:
                for at in range(count):
                    with archive.open(f"sign {at % 4}/{at}.jpg", "w") as file:
                        hand(SIGNS[at % 4], chance).save(file, "JPEG")
        self.learn("pictures", pictures, "label", new)
        return self.seconds

    def learn(self, kind: str, file: Path, target: str, new: Path) -> None:
        name = self.name if kind == "table" else f"{self.name}-{kind}"
        self.step(
            f"{kind}: upload",
            lambda: self.send("POST /v1/datasets", file, data={"name": name}),
            lambda: self.client.upload(file, name=name),
            ["upload", file, "--name", name],
        )
        self.step(
            f"{kind}: train",
            lambda: self.send("POST /v1/jobs?wait=600", json={"dataset": name, "target": target, "alias": name}),
            lambda: self.client.train(name, target, alias=name, progress=False),
            ["train", "--dataset", name, "--target", target, "--alias", name],
        )
        self.predict(f"{kind}: predict {'all rows' if new == file else 'a tenth'}", name, new)

    def predict(self, work: str, alias: str, file: Path, explain: int | None = None) -> None:
        self.step(
            work,
            lambda: self.send(f"POST /v1/models/{alias}/predict" + f"?explain={explain}" * bool(explain), file).json(),
            lambda: self.client.predict(alias, file, explain=explain),
            ["predict", alias, file, *(["--explain", explain] if explain else [])],
        )

    def review(self, few: Path) -> None:
        name, client = self.name, self.client
        job = client.jobs.list(dataset=name)[0].id
        self.predict("explain a hundredth", name, few, explain=3)
        self.step(
            "evaluate by segment and cost",
            lambda: self.send(
                f"POST /v1/models/{name}/evaluate", json={"dataset": name, "by": ["colour", "x0"], "costs": COSTS}
            ),
            lambda: client.evaluate(name, name, by=["colour", "x0"], costs=COSTS),
            f"evaluate {name} --dataset {name} --by colour --by x0 --false-negative 5 --false-positive 1".split(),
        )
        self.step(
            "held-out rows",
            f"GET /v1/jobs/{job}/predictions?format=csv",
            lambda: client.held_out(job),
            ["held-out", job],
        )
        self.step(
            "importance", f"GET /v1/models/{name}/importance", lambda: client.importance(name), ["importance", name]
        )
        for plot in ("calibration", "effects", "decision_boundary"):
            self.step(
                f"plot `{plot}`",
                f"GET /v1/jobs/{job}/plots/{plot}.svg",
                lambda: client.plot(job, plot),  # noqa: B023
                ["plot", job, plot, "--output", "-"],
            )
        self.step(
            "another threshold",
            lambda: self.send(f"POST /v1/models/{name}/copy", json={"threshold": 0.3}),
            lambda: client.models.copy(name, threshold=0.3),
            ["copy", name, "--threshold", 0.3],
        )
        self.step(
            "export to ONNX",
            f"GET /v1/models/{name}/export?format=onnx",
            lambda: client.export(name, "onnx"),
            ["export", name, "--format", "onnx", "--output", self.folder / "model.onnx"],
        )

    def watch(self, whole: Path, outcomes: Path) -> None:
        name, client, alias = self.name, self.client, f"/v1/aliases/{self.name}"
        client.start_log(name, "key")
        self.predict("predict all rows, logged", name, whole)
        self.step("drift of traffic", f"GET /v1/models/{name}/drift", lambda: client.drift(name), ["drift", name])
        self.step(
            "drift of a dataset",
            f"GET /v1/models/{name}/drift?dataset={name}",
            lambda: client.drift(name, name),
            ["drift", name, "--dataset", name],
        )
        self.step(
            "outcomes for all rows",
            lambda: self.send(f"POST {alias}/outcomes", outcomes),
            lambda: client.add_outcomes(name, outcomes),
            ["outcomes", name, outcomes],
        )
        self.step("performance", f"GET {alias}/performance", lambda: client.performance(name), ["performance", name])
        self.step(
            "the log as a dataset",
            lambda: self.send(f"POST {alias}/log/dataset", json={"name": f"{name}-log"}),
            lambda: client.dataset_from_log(name, name=f"{name}-log"),
            ["log", name, "--dataset", f"{name}-log"],
        )
        assert client.datasets.get(f"{name}-log").rows == self.size.rows

    def track(self, few: Path) -> None:
        name, client, rows = self.name, self.client, f"/v1/datasets/{self.name}/rows"
        self.step(
            "append a hundredth",
            lambda: self.send(f"POST {rows}", few),
            lambda: client.append(name, few),
            ["append", name, few],
        )
        self.step(
            "download the table",
            f"GET {rows}?format=parquet",
            lambda: client.rows(name),
            ["rows", name, "--format", "parquet"],
        )

    def step(self, work: str, http: str | Callable[[], object], client: Callable[[], object], command: list) -> None:
        began = perf_counter()
        if self.way == COMMAND:
            done = subprocess.run([FITD, *map(str, command)], env=self.service.env, capture_output=True)
            assert done.returncode == 0, done.stderr
        elif self.way == CLIENT:
            client()
        else:
            self.send(http) if isinstance(http, str) else http()
        self.seconds[work] = perf_counter() - began

    def send(self, route: str, file: Path | None = None, **content: object):
        attached = {"file": (file.name, file.read_bytes())} if file else None
        response = self.service.http.request(*route.split(), files=attached, **content)
        assert response.is_success, f"{route}: {response.text}"
        return response

    def saved(self, name: str, table: pl.DataFrame) -> Path:
        table.write_csv(path := self.folder / name)
        return path


def measure(run: Run) -> Iterator[Row]:
    # The first tour only loads what is imported or converted on demand.
    tours = [(HTTP, SMALL), *((way, size) for size in (run.pick(LARGE, SMALL), SMALL) for way in WAYS)]
    with serve() as service, scratch() as folder, Client(service.url) as client:
        _, *found = [Tour(service, client, *tour, run.seed + at, folder).go() for at, tour in enumerate(tours)]
    columns = [CLIENT, COMMAND, *(f"{way}, small" for way in WAYS)]
    for work, seconds in found[0].items():
        yield Row(work, "s", seconds, {name: one[work] for name, one in zip(columns, found[1:], strict=True)})
