"""Drift's false alarms and the changes that it finds on real tables; and what counting and logging cost a request."""

import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import files
from benchmarks.load import ON_SERVER_CORE, flood
from benchmarks.rows import Row, Verdict, at_most, number
from benchmarks.run import Run, scratch, serve
from benchmarks.serving import posts
from benchmarks.tables import FILES
from benchmarks.timing import in_turns
from fitd.columns import Coded, Columns, Values, missing_rows, take
from fitd.model import archive, drift
from fitd.model.trained import TrainedModel
from tests.in_process import Local

SIZES = (20, 200, 2_000, 20_000, 100_000)
WINDOW, FIFTH = 200, 40  # rows of a changed window, and those that a partial change touches
MOST_ROWS, MOST_TRAINING_ROWS, MOST_COLUMNS = 23_000, 3_000, 10


def measure(run: Run) -> Iterator[Row]:
    yield from alarms(run)
    yield from costs(run) if shutil.which("wrk") else [Row("one row", "", "left out: wrk is not installed")]


def alarms(run: Run) -> Iterator[Row]:
    random, tried, flagged, tables = np.random.default_rng(run.seed), Counter(), Counter(), 0
    with scratch() as folder:
        for frame, target, task in _tables(run):
            tables += 1
            for kind, is_flagged in _windows(run, folder, frame, target, task, random):
                tried[kind] += 1
                flagged[kind] += is_flagged
    for kind in sorted(tried, key=lambda kind: (isinstance(kind, str), kind)):
        share, note = 100 * flagged[kind] / tried[kind], f"{flagged[kind]:,} of {tried[kind]:,}, on {tables} tables"
        if isinstance(kind, int):
            yield Row(
                f"unchanged windows of {kind:,} rows that flag", "%", share, {}, [Verdict("", "< 1%", share < 1)], note
            )
        else:
            yield Row(f"flagged: {kind}", "%", share, {}, [Verdict("", "100%", share == 100)], note)


def _tables(run: Run) -> Iterator[tuple[pd.DataFrame, str, str]]:
    found = [table for table in FILES if not run.quick and run.find(table.source)]
    for table in found:
        yield table.read(run), table.target, table.task
    if not found:
        yield files.table(1000, 4, run.seed).drop("amount").to_pandas(), "y", "classification"


def _windows(
    run: Run, folder: Path, frame: pd.DataFrame, target: str, task: str, random: np.random.Generator
) -> Iterator[tuple[int | str, bool]]:
    """For each window, its size or else its change, and whether it was flagged."""
    frame = frame.iloc[random.permutation(len(frame))[:MOST_ROWS]]
    cells = {name: frame[name].astype(object).where(frame[name].notna(), None).to_numpy() for name in frame}
    count, sizes = min(len(frame) // 2, MOST_TRAINING_ROWS), run.pick(SIZES, SIZES[:3])
    real, held_out = _Watched(folder, cells, np.arange(count), target, task), np.arange(count, len(frame))
    # For windows larger than the table, it stands for a population that both samples are drawn from.
    drawn = _Watched(folder, cells, random.integers(len(frame), size=count), target, task)
    for size in sizes:
        for _ in range(run.pick(30 if size <= 2000 else 7, 2)):
            if size <= len(held_out):
                yield size, real.report(random.choice(held_out, size, replace=False)).drifted
            else:
                yield size, drawn.report(random.integers(len(frame), size=size)).drifted
    features = real.model.info().features
    for at in random.permutation(len(features))[:MOST_COLUMNS] if len(held_out) >= WINDOW else ():
        name, rows = features[at].name, random.choice(held_out, WINDOW, replace=False)
        for change, values in _changes(real.columns[name][rows], features[at].type, random):
            report = real.report(rows, {name: values})
            yield change, next(one.drifted for one in report.features if one.name == name)


def _changes(values: Values, kind: str, random: np.random.Generator) -> Iterator[tuple[str, Values]]:
    """A change is tried where it can alter a fifth of the rows: a gap cannot be lost, nor a zero change its unit."""
    present = np.flatnonzero(~missing_rows(values))
    for extent, count in (("all", WINDOW), ("a fifth", FIFTH)):
        if len(present) >= FIFTH:
            rows = random.permutation(present)[:count]
            yield f"a column lost in {extent} of {WINDOW} rows", _with(values, rows, None)
            if kind == "category" and isinstance(values, Coded) and count == FIFTH:
                yield f"a new category in {extent} of {WINDOW} rows", _with(values, rows, "never seen")
        if kind == "number" and len(sized := present[values[present] != 0]) >= FIFTH:
            for factor in (12, 1 / 12, 100, 1 / 100):
                rows = random.permutation(sized)[:count]
                yield f"another unit in {extent} of {WINDOW} rows", _with(values, rows, values[rows] * factor)


def _with(values: Values, rows: np.ndarray, new: object) -> Values:
    if isinstance(values, Coded):
        codes = values.codes.copy()
        codes[rows] = -1 if new is None else len(values.levels)
        return Coded(codes, [*values.levels, new or "unused"])
    changed = values.copy()
    changed[rows] = new
    return changed


class _Watched:
    """A regression that was trained on some of a table's rows, with its answers for all."""

    def __init__(self, folder: Path, cells: dict[str, np.ndarray], rows: np.ndarray, target: str, task: str) -> None:
        classes = "logistic_regression" if len(set(cells[target])) == 2 else "softmax_regression"
        spec = {"type": "linear_regression" if task == "regression" else classes}
        local = Local.of(folder, **{name: values[rows] for name, values in cells.items()})
        self.model: TrainedModel = local.train(target, task=task, model=spec, hyperparameters={"l2": 0.01}).model
        self.columns = self.model.parser.parse_columns({name: values.tolist() for name, values in cells.items()})
        self.decoded = self.model.predict(self.columns).decoded

    def report(self, rows: np.ndarray, changed: Columns | None = None):
        counts = self.model.binning.count([take(self.columns, rows) | (changed or {})], self.decoded[rows])
        return drift.judge("", self.model, len(rows), counts)


def costs(run: Run) -> Iterator[Row]:
    """Beside the same model without its distributions, which is therefore not counted, called by its id."""
    with serve("--workers", "1", prefix=ON_SERVER_CORE) as service:
        post, http = posts.Served.on(service, run.seed).named(posts.rows(1)), service.http
        post = replace(post, body=post.body.replace(b"[{", b'[{"id":"C-1234567",'))
        model = archive.load(http.get("/v1/models/network/export").content)
        model.description.answered.clear()
        for column in model.description.trained_on.values():
            column.distributions.clear()
        bare = http.post("/v1/models", files={"file": archive.dump(model)}).raise_for_status().json()["id"]
        http.put("/v1/aliases/logged", json={"model": "network"}).raise_for_status()
        http.put("/v1/aliases/logged/log", json={"key": "id"}).raise_for_status()

        def rate(ref: str) -> float:
            found = flood(replace(post, path=f"/v1/models/{ref}/predict"), run.pick(2, 1)).rate
            service.get("/v1/models/network/drift")  # It stores what is left, which the next in turn would pay for.
            return found

        rates = in_turns({ref: partial(rate, ref) for ref in (bare, "network", "logged")}, run.pick(7, 1))
        log = service.get("/v1/aliases/logged/log")
        assert log["rows"] >= 0.9 * sum(rates["logged"]) * run.pick(2, 1), log
        assert log["rows_dropped"] == log["rows_without_key"] == 0, log
    neither, counted, logged = (float(np.median(each)) for each in rates.values())
    verdict = at_most(100 * (1 - counted / neither), 5, "% fewer")
    yield Row("one row, counted for drift", "/s", counted, {}, [verdict], f"not counted: {number(neither)}/s")
    verdict = at_most(100 * (1 - logged / counted), 15, "% fewer")
    yield Row("one row, also logged", "/s", logged, {}, [verdict], f"{log['bytes'] / log['rows']:.0f} bytes a row")
