"""Uploads of other shapes than a table of numbers, and scoring a large file with an `auto` model."""

import os
import subprocess
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks import files
from benchmarks.rows import NOT_INSTALLED, Row, at_most, number
from benchmarks.run import Run, finished, scratch, serve, settle
from benchmarks.timing import fastest, seconds
from tests.service import Service

WIDE = 20_000
NUMBERS = 20


def measure(run: Run) -> Iterator[Row]:
    with scratch() as folder, serve() as service:
        text, wide, book = folder / "text.csv", folder / "wide.csv", folder / "book.xlsx"
        reviews(run.pick(300_000, 1000), run.seed).write_csv(text)
        work = f"upload {number(text.stat().st_size / 1e6)} MB of CSV, mostly text"
        yield _upload(run, service, work, text, 3)
        for rows in run.pick((100, 500), (10,)):
            files.table(rows, (width := run.pick(WIDE, 200)) - 3, run.seed).write_csv(wide)
            yield _upload(run, service, f"upload {rows} rows of {width:,} columns", wide, 3)
        (table := files.table(run.pick(20_000, 100), NUMBERS, run.seed)).write_excel(book)
        yield _upload(run, service, f"upload a workbook of {table.height:,} x {table.width}", book, 1)
        yield _score(run, service, folder, 1_000_000, "csv")
        yield _score(run, service, folder, 100_000, "xlsx")


def reviews(rows: int, seed: int) -> pl.DataFrame:
    """An id, one of 5,000 products, stars, a title and a body. Words follow Zipf's law; some have commas or accents."""
    chance = np.random.default_rng(seed)
    letters = np.array([*"abcdefghijklmnopqrstuvwxyz" * 20, "é"])
    stems = ["".join(chance.choice(letters, length)) for length in chance.integers(2, 10, 20_000)]
    words = pl.Series([stem + "," * (at % 15 == 14) for at, stem in enumerate(stems)])

    def phrases(least: int, most: int) -> pl.Series:
        lengths = chance.integers(least, most + 1, rows)
        drawn = {
            "row": np.repeat(np.arange(rows), lengths),
            "word": words.gather(chance.zipf(1.2, lengths.sum()) % 20_000),
        }
        return pl.DataFrame(drawn).group_by("row", maintain_order=True).agg("word")["word"].list.join(" ")

    return pl.DataFrame(
        {
            "id": [f"r{one:016x}" for one in chance.integers(2**63, size=rows).tolist()],
            "product": phrases(2, 3).gather(chance.integers(min(rows, 5000), size=rows)),
            "stars": chance.integers(1, 6, rows),
            "title": phrases(2, 8),
            "body": phrases(10, 60),
        }
    )


def _upload(run: Run, service: Service, work: str, path: Path, target: float) -> Row:
    is_book = path.suffix == ".xlsx"
    sides = {"fitd": partial(_post, service, "/v1/datasets", path, Path(os.devnull))}
    if not is_book or find_spec("python_calamine"):
        # By default pandas reads in pieces, which is slower for a wide table.
        read = partial(pd.read_excel, engine="calamine") if is_book else partial(pd.read_csv, low_memory=False)
        sides["pandas"] = partial(seconds, read, path)
    return _row(work, fastest(sides, run.pick(2, 1)), target)


def _score(run: Run, service: Service, folder: Path, count: int, kind: str) -> Row:
    known, new = (files.table(rows, NUMBERS, run.seed + rows) for rows in run.pick((2000, count), (40, 1000)))
    source, ours, theirs = folder / "new.csv", folder / f"ours.{kind}", folder / f"theirs.{kind}"
    new.drop("amount", "y").write_csv(source)
    job = finished(service, service.upload(known.drop("amount").write_csv()))
    sides = {"fitd": partial(_post, service, f"/v1/models/{job['model']}/predict?format={kind}", source, ours)}
    if find_spec("catboost"):
        from catboost import CatBoostClassifier

        model = CatBoostClassifier(cat_features=["colour"], verbose=False, allow_writing_files=False)
        model.fit(known.drop("amount", "y").to_pandas(), known["y"].to_list())

        def with_catboost() -> None:
            probabilities = model.predict_proba(pd.read_csv(source))
            answer = pd.DataFrame(probabilities, columns=[f"probability_{one}" for one in model.classes_])
            answer.insert(0, "prediction", model.classes_[probabilities.argmax(axis=1)])
            write = answer.to_csv if kind == "csv" else partial(answer.to_excel, engine="xlsxwriter")
            write(theirs, index=False)

        sides["pandas"] = partial(seconds, with_catboost)
    times = fastest(sides, 1)
    answers, read = {"fitd": ours, "CatBoost": theirs}, pd.read_csv if kind == "csv" else pd.read_excel
    right = {
        name: (read(path).prediction == new["y"].to_list()).mean() for name, path in answers.items() if path.exists()
    }
    note = "accuracy: " + ", ".join(f"{name} {share:.1%}" for name, share in right.items())
    return _row(f"score {new.height:,} rows of CSV with `auto`, as {kind}; pandas with CatBoost", times, 1, note)


def _row(work: str, times: dict[str, float], target: float, note: str = "") -> Row:
    verdicts = [at_most(times["fitd"] / times["pandas"], target, "x pandas")] if "pandas" in times else []
    return Row(work, "s", times["fitd"], {"pandas": times.get("pandas", NOT_INSTALLED)}, verdicts, note)


def _post(service: Service, route: str, source: Path, answer: Path) -> float:
    settle(service)
    command = ["curl", "--silent", "--fail", "--noproxy", "*", "--form", f"file=@{source}", "--output", answer]
    return seconds(subprocess.check_call, [*command, service.url + route])
