"""`auto` on text, beside TF-IDF with a linear SVM and MiniLM with a logistic regression."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from benchmarks.peers import FOLDER
from benchmarks.rows import Row, at_least, at_most
from benchmarks.run import Run, finished, scratch, serve
from fitd.runtime import machine
from fitd_workers.pretrained.fetching import fetch

BANKING, NGRAMS, MINILM = "Banking77", "TF-IDF", "MiniLM"
_FORTUNES = ("polit", "knowledge", "education", "murphy", "flirt", "book", "friendship", "computer")


def _polarity(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path, names=["y", "text"], encoding="utf-8-sig")
    return frame.assign(y=np.where(frame.y > 0, "positive", "negative"))


def _ratings(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", names=["id", "y", "text"], quoting=3)[["text", "y"]]


def _by_file(paths: list[Path], separator: str) -> pd.DataFrame:
    rows = [(" ".join(text.split()), path.stem) for path in paths for text in path.read_text("utf-8").split(separator)]
    return pd.DataFrame(rows, columns=["text", "y"])


def _fortunes(path: Path) -> pd.DataFrame:
    frame = _by_file([path.with_name(name) for name in _FORTUNES], "\n%\n")
    return frame.assign(text=frame.text.str.replace(r" -- [^-]*$", "", regex=True))  # The author gives much away.


# A name, a file by which the data is found, its reader, and how many rows are taken.
TABLES = [
    ("English film sentences", "polarity-en-pang&lee2.csv", _polarity, 2_400),
    ("English tweets, rating", "tweets_GroundTruth.txt", _ratings, 2_400),
    ("Dutch book reviews", "polarity-nl-bol.com.csv", _polarity, 1_200),
    ("Chinese reviews", "neg.txt", lambda path: _by_file([path, path.with_name("pos.txt")], "\n"), 1_200),
    ("Russian sayings, 8 topics", "friendship", _fortunes, 1_200),
]


def tables(run: Run) -> Iterator[tuple[str, pd.DataFrame | None]]:
    """Each has the columns text, y and split."""
    random = np.random.default_rng(run.seed)
    if run.quick:
        words = random.choice(["good", "bad", "film", "plot", "the", "very"], (200, 6))
        y = np.where((words == "good").sum(axis=1) > (words == "bad").sum(axis=1), "up", "down")
        yield BANKING, pd.DataFrame({"text": map(" ".join, words), "y": y, "split": ["train", "test"] * 100})
        return
    path = run.find("banking77.csv.gz")
    yield BANKING, path and pd.read_csv(path).rename(columns={"category": "y"})
    for name, file, read, rows in TABLES:
        if (path := run.find(file)) is None:
            yield name, None
            continue
        frame = read(path).drop_duplicates("text").query("text.str.len() > 5").sample(rows, random_state=run.seed)
        yield name, frame.assign(split=np.where(np.arange(rows) % 3, "train", "test")).reset_index(drop=True)


def error(predicted: object, frame: pd.DataFrame) -> float:
    """On the test rows: the RMSE, or the percentage that is wrong."""
    actual, predicted = frame.y[frame.split == "test"].to_numpy(), np.asarray(predicted)
    return float(
        np.sqrt(np.mean((predicted - actual) ** 2)) if _is_amount(frame) else 100 * np.mean(predicted != actual)
    )


def _is_amount(frame: pd.DataFrame) -> bool:
    return frame.y.dtype.kind == "f"


def on_ngrams(frame: pd.DataFrame) -> float:
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True)
    model = make_pipeline(make_union(words, characters), Ridge() if _is_amount(frame) else LinearSVC(random_state=0))
    train = frame.split == "train"
    return error(model.fit(frame.text[train], frame.y[train]).predict(frame.text[~train]), frame)


def on_minilm(frame: pd.DataFrame, file: Path, model: Path) -> tuple[float, float]:
    """Its error and its seconds."""
    command, began = [sys.executable, FOLDER / "minilm_script.py", model, file, str(machine.cores())], perf_counter()
    predicted = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    return error(predicted, frame), perf_counter() - began


def measure(run: Run) -> Iterator[Row]:
    _, model = fetch(
        "english", nullcontext, nullcontext
    )  # The benchmarks have no network: `fitd download` comes first.
    ratios = []
    with serve() as service, scratch() as folder:
        for name, frame in tables(run):
            if frame is None:
                yield Row(name, "", "no data")
                continue
            frame.to_csv(file := folder / "table.csv", index=False)
            began = perf_counter()
            job = finished(service, service.upload(file.read_bytes()))
            seconds, scores = perf_counter() - began, job["metrics"]["test"]
            mine = scores["rmse"] if _is_amount(frame) else 100 * (1 - scores["accuracy"])
            theirs, script_seconds = on_minilm(frame, file, model)
            peers = {NGRAMS: on_ngrams(frame), MINILM: theirs}
            ratios.append(mine / (min(peers.values()) or 1e-9))
            note = "without an encoder" * any(one["code"] == "no_pretrained_encoder" for one in job["warnings"])
            yield Row(name, "RMSE" if _is_amount(frame) else "% wrong", mine, peers, [at_most(ratios[-1], 1.05)], note)
            if name == BANKING:
                yield Row(f"{name}: right", "%", 100 - mine, {MINILM: 100 - theirs}, [at_least(100 - mine, 93.5, "%")])
                verdict = at_most(seconds / script_seconds, 1)
                yield Row(f"{name}: upload to scored model", "s", seconds, {MINILM: script_seconds}, [verdict])
    if ratios:
        yield Row(f"mean of {len(ratios)} ratios", "", "", {}, [at_most(float(np.mean(ratios)), 0.95)])
