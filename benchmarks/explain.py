"""Explanations of an `auto` model of 20 columns: their time, and their error beside the `shap` package's."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.rows import NOT_INSTALLED, Row, against, within
from benchmarks.run import Run, finished, serve
from benchmarks.timing import seconds
from fitd.columns import take
from fitd.model import archive
from fitd.model.background import MOST_ROWS, Background
from fitd.model.trained import TrainedModel
from tests.service import Service

NUMBERS, CATEGORIES = 14, 6
Values = np.ndarray  # [rows, features]


def table(rows: int, seed: int) -> pd.DataFrame:
    """Correlated columns with bent effects, and interactions of two and of three."""
    random = np.random.default_rng(seed)
    x = (random.normal(size=(rows, NUMBERS)) + 0.5 * random.normal(size=(rows, 1))).round(2)
    levels = random.integers(0, range(2, 2 + CATEGORIES), (rows, CATEGORIES))
    frame = pd.DataFrame(x).add_prefix("x")
    for at, own in enumerate(levels.T):
        frame[f"c{at}"] = [f"level {one}" for one in own]
    signal = x @ np.geomspace(1, 0.05, NUMBERS) + np.sin(2 * x[:, 1]) + x[:, 2] * x[:, 3] * (1 + levels[:, 0]) / 2
    signal += (levels % 2) @ np.geomspace(1, 0.2, CATEGORIES) + 2 * (x[:, 4:7] > 0).all(axis=1)
    frame["amount"] = (signal + random.normal(0, 0.5, rows)).round(2)
    frame["label"] = np.where(signal + random.logistic(size=rows) > 2.5, "yes", "no")
    return frame


def measure(run: Run) -> Iterator[Row]:
    frame = table(run.pick(5000, 300), run.seed)
    features, models = list(frame.columns[:-2]), {}
    rows = table(run.pick(8, 2), run.seed + 1)[features].to_dict("records")
    with serve() as service:
        dataset = service.upload(frame.to_csv(index=False))
        for target in ("amount", "label"):
            job = finished(service, dataset, target, features=features)
            models[target] = archive.load(service.http.get(f"/v1/models/{job['model']}/export").content)
            yield within(f"{target}: one row over HTTP", "ms", 1000 * _median_request(service, job, rows), 20)
    with threadpool_limits(1):
        for target, model in models.items():
            yield from beside_shap(target, model, rows, frame[features][:MOST_ROWS].to_dict("records"), run.pick(12, 2))


def _median_request(service: Service, job: dict, rows: list[dict]) -> float:
    return float(np.median([seconds(service.predict, job, [row], explain=5) for row in rows * 5]))


def beside_shap(target: str, model: TrainedModel, rows: list[dict], others: list[dict], rounds: int) -> Iterator[Row]:
    """Both sides get `others` as the background, so that they seek the same values."""
    pool, count = model.parser.parse([*others, *rows]), len(others)
    encoded, spans = model.encoder.encode(pool, model.predictor.dtype), model.encoder.spans
    background = Background(encoded[:count].mean(axis=0), np.arange(encoded.shape[1]), encoded[:count])
    model = replace(model, background=background)
    # Each cell names the first row of `pool` that has its value, so shap can skip equal ones as it would in a table.
    names = np.column_stack([_first_equal(encoded[:, span]) for span in spans.values()]).astype(float)

    def from_columns(sources: np.ndarray) -> np.ndarray:
        columns = {name: pool[name][sources[:, at]] for at, name in enumerate(spans)}
        return model.encoder.encode(columns, encoded.dtype)

    def from_inputs(sources: np.ndarray) -> np.ndarray:
        return np.hstack([encoded[sources[:, at], span] for at, span in enumerate(spans.values())])

    def predict(encode: Callable, sources: np.ndarray) -> np.ndarray:
        chunks = np.split(sources.astype(int), range(model.chunk_rows, len(sources), model.chunk_rows))
        return np.concatenate([model.explainer.outputs(encode(chunk))[:, -1] for chunk in chunks])

    truth = np.array([_reference(partial(predict, from_inputs), names[:count], row, rounds) for row in names[count:]])

    def on_fitd() -> Values:
        columns = take(pool, slice(count, None))
        found = model.explainer.contributions(columns, model.description.target.decode(model.answer(columns)))
        return np.array([values[:, 0] for _, values in found])

    def judged(explain: Callable[[], Values]) -> tuple[float, float]:
        """The processor's milliseconds for a row, and the error as a share of the values' size."""
        began, values = time.process_time(), explain()
        error = float(np.linalg.norm(values - truth) / np.linalg.norm(truth))
        return 1000 * (time.process_time() - began) / len(rows), error

    ms, error = min(judged(on_fitd) for _ in range(3))
    for work, encode, times in [("the model", from_columns, 10), ("its predictor, on encoded rows", from_inputs, None)]:
        peers, notes = {}, [f"error {error:.1%}"]
        for name, (explain, effort) in _shap_explainers(partial(predict, encode), names[:count]).items():
            explain(names[-1:], effort)  # It compiles.
            for doubling in range(5):
                their_ms, their_error = judged(partial(explain, names[count:], effort * 2**doubling))
                if their_error <= error:
                    break
            peers[name] = their_ms * min(1, (their_error / error) ** 2) if doubling else their_ms
            notes.append(f"{name} {their_error:.1%} in {their_ms:,.0f} ms")
        peers = peers or {"shap": NOT_INSTALLED}
        yield against(f"{target}: at equal error, shap calling {work}", "ms", ms, peers, times, ", ".join(notes))


def _first_equal(inputs: np.ndarray) -> np.ndarray:
    _, first, which = np.unique(inputs, axis=0, return_index=True, return_inverse=True)
    return first[which]


def _reference(predict: Callable, background: np.ndarray, row: np.ndarray, rounds: int) -> np.ndarray:
    """Plain permutation sampling, with `rounds` orders and their reverses for each background row."""
    starts, features = np.repeat(background, rounds, axis=0), len(row)
    ranks = np.random.default_rng(1).random((len(starts), features)).argsort(axis=1)
    starts, ranks = np.vstack([starts, starts]), np.vstack([ranks, features - 1 - ranks])
    walks = np.where(ranks[:, None] < np.arange(features + 1)[:, None], row, starts[:, None])
    steps = np.diff(predict(walks.reshape(-1, features)).reshape(len(starts), -1))
    return np.take_along_axis(steps, ranks, axis=1).mean(axis=0)


def _shap_explainers(predict: Callable, background: np.ndarray) -> dict[str, tuple[Callable, int]]:
    """Its two model-agnostic explainers, each with the least effort that it accepts or needs."""
    try:
        with warnings.catch_warnings(action="ignore"):
            import shap
    except ImportError:
        return {}
    by_permutation = shap.PermutationExplainer(predict, background, seed=0)
    by_kernel, features = shap.KernelExplainer(predict, background), background.shape[1]
    return {
        "shap permutation": (lambda rows, n: by_permutation(rows, max_evals=n, silent=True).values, 2 * features + 1),
        "shap kernel": (
            lambda rows, n: by_kernel.shap_values(rows, nsamples=n, l1_reg=False, silent=True),
            4 * features,
        ),
    }
