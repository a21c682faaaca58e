"""Per-sample SGD and the exact fits on 1,000,000 rows of 20 numbers, beside scikit-learn."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDRegressor
from sklearn.metrics import log_loss, root_mean_squared_error
from threadpoolctl import threadpool_limits

from benchmarks import files
from benchmarks.rows import Row, against, unequal
from benchmarks.run import Run, finished, serve
from benchmarks.timing import fastest, seconds
from fitd.runtime import machine
from tests.service import NO_SPLIT, Service

FEATURES = files.names(20)
SGD_RATE, SGD_EPOCHS = 0.0005, 3
TOLERANCE = 0.01  # between the sides' errors on the training rows


def measure(run: Run) -> Iterator[Row]:
    frame = files.table(run.pick(1_000_000, 2000), len(FEATURES), run.seed).drop("colour")
    x = frame.select(FEATURES).to_numpy(order="c")
    amount, y = frame["amount"].to_numpy(), (frame["y"] == "yes").to_numpy()
    sgd = {"optimizer": "sgd", "batch_size": 1, "learning_rate": SGD_RATE, "epochs": SGD_EPOCHS}
    # Its squared error is halved, so twice the rate makes the same steps.
    their_sgd = SGDRegressor(penalty=None, learning_rate="constant", eta0=2 * SGD_RATE, max_iter=SGD_EPOCHS, tol=None)
    logistic = [LogisticRegression(C=np.inf, solver=solver) for solver in ("lbfgs", "newton-cholesky")]
    size = f"{len(x):,} x {len(FEATURES)}"
    with serve() as service:
        dataset = service.upload(files.as_parquet(**frame.to_dict()), "data.parquet")
        fit = partial(_fit, service, dataset)
        for work, ours, theirs, data in [
            (
                f"per-sample SGD, {SGD_EPOCHS} epochs",
                partial(fit, "amount", "linear_regression", sgd),
                [their_sgd],
                (np.float32(x), np.float32(amount)),
            ),
            ("least squares", partial(fit, "amount", "linear_regression", {}), [LinearRegression()], (x, amount)),
            ("logistic regression", partial(fit, "y", "logistic_regression", {}), logistic, (x, y)),
        ]:
            yield _race(run, f"{work}, {size}", ours, theirs, *data)


def _fit(service: Service, dataset: dict, target: str, kind: str, settings: dict) -> dict:
    spec = {"features": FEATURES, "model": {"type": kind}, "hyperparameters": settings, "split": NO_SPLIT}
    return finished(service, dataset, target, **spec)


def _race(run: Run, work: str, ours: Callable[[], dict], theirs: list[BaseEstimator], x, y) -> Row:
    jobs = []

    def on_fitd() -> float:
        jobs.append(ours())
        return jobs[-1]["train_seconds"]

    def on_sklearn(model: BaseEstimator, threads: int) -> float:
        with threadpool_limits(threads), sklearn.config_context(assume_finite=True):
            return seconds(model.fit, x, y)

    sides = {(model, n): partial(on_sklearn, model, n) for model in theirs for n in {1, machine.cores()}}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        times = fastest({"fitd": on_fitd} | sides, run.rounds)
    model, _ = best = min(sides, key=times.get)
    metric = "log_loss" if y.dtype == bool else "rmse"
    error = jobs[-1]["metrics"]["train"][metric]
    their_error = (
        log_loss(y, model.predict_proba(x)) if y.dtype == bool else root_mean_squared_error(y, model.predict(x))
    )
    note = f"{metric} {error:.5f}, peer {their_error:.5f}"
    row = against(work, "ms", 1000 * times["fitd"], {"scikit-learn": 1000 * times[best]}, 2, note)
    return row if abs(error / their_error - 1) <= TOLERANCE else unequal(row)
