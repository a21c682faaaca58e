"""Trials a second of a 64-trial sweep, against Optuna with scikit-learn's MLP.

Both sides search one space with TPE and no pruning, train each trial for the same epochs on the same rows, and are
timed after a short warm-up sweep. fitd is timed from the POST to the answer and stores every trial's model, history
and metrics. The peer keeps its study in memory, scales the data once, and has a single-threaded process on each core.

Afterwards every trial is scored on the same fresh rows, and each side's best is compared: the best of 64 losses on
100 validation rows is mostly luck, and so is which trial has it.
"""

import warnings
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from multiprocessing import get_context
from time import perf_counter
from typing import NamedTuple

import numpy as np

from benchmarks import files
from benchmarks.rows import Row, against, unequal
from benchmarks.run import Run, serve
from fitd.runtime import machine
from tests.service import Service

WARM_UP_TRIALS = 4
TOLERANCE = 0.1  # between the best log losses
FRESH_ROWS = 20_000
HELD_OUT = 0.1  # each of validation and test
UNITS = [32, 64, 128]  # of the first hidden layer; the second has 64
RATES = (1e-4, 1e-1)
BATCH = 64


class SweepSize(NamedTuple):
    rows: int
    epochs: int
    trials: int = 64


WORKLOADS = [SweepSize(10_000, 20), SweepSize(1_000, 30)]


def measure(run: Run) -> Iterator[Row]:
    with serve() as service:
        for workload in run.pick(WORKLOADS, [SweepSize(500, 2, 4)]):
            (ours, our_best), (theirs, their_best) = on_fitd(service, workload), on_optuna(workload)
            work = f"{workload.trials} trials of {workload.epochs} epochs on {workload.rows:,} rows"
            note = f"best log loss {our_best:.3f}, peer {their_best:.3f}"
            row = against(work, "trials/s", ours, {"Optuna and scikit-learn": theirs}, 10, note)
            yield row if abs(our_best / their_best - 1) <= TOLERANCE else unequal(row)


def _data(rows: int, *, fresh: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """16 numbers, and two classes that a small random network decides, with noise. `fresh`: others of their kind."""
    random = np.random.default_rng(0)
    x, hidden, output = (random.normal(size=shape) for shape in ((rows, 16), (16, 8), 8))
    if fresh:
        x = (random := np.random.default_rng(1)).normal(size=(FRESH_ROWS, 16))
    return x, np.tanh(x @ hidden / 2) @ output + random.normal(size=len(x)) / 2 > 0


def on_fitd(service: Service, workload: SweepSize) -> tuple[float, float]:
    (x, y), held = _data(workload.rows), round(HELD_OUT * workload.rows)
    parts = np.repeat(["validation", "test", "train"], [held, held, workload.rows - 2 * held])
    base = {
        "dataset": service.upload(files.as_npz(x=x, y=y, part=parts), "sweep.npz")["id"],
        "target": "y",
        "model": {"type": "mlp", "layers": [{"units": 64}, {"units": 64}]},
        "hyperparameters": {"epochs": workload.epochs, "batch_size": BATCH},
        "split": {"column": "part"},
    }
    space = {"hyperparameters.learning_rate": {"log_uniform": RATES}, "model.layers.0.units": {"choice": UNITS}}
    for trials in (WARM_UP_TRIALS, workload.trials):
        request = {"base": base, "space": space, "search": "tpe", "max_trials": trials, "prune": False}
        began = perf_counter()
        sweep = service.http.post("/v1/sweeps", params={"wait": 600}, json=request).raise_for_status().json()
        seconds = perf_counter() - began
        assert [trial["status"] for trial in sweep["trials"]] == ["succeeded"] * trials, sweep
    assert {len(service.history({"id": trial["job"]})) for trial in sweep["trials"]} == {workload.epochs}
    x, y = _data(workload.rows, fresh=True)
    fresh = {"dataset": service.upload(files.as_npz(x=x, y=y), "fresh.npz")["id"]}
    scores = [service.http.post(f"/v1/models/{trial['model']}/evaluate", json=fresh) for trial in sweep["trials"]]
    return workload.trials / seconds, min(one.raise_for_status().json()["log_loss"] for one in scores)


def on_optuna(workload: SweepSize) -> tuple[float, float]:
    cores = machine.cores()
    with ProcessPoolExecutor(cores, get_context("spawn"), _prepare_peer, (workload.rows,)) as pool:
        _study(pool, cores, WARM_UP_TRIALS, workload.epochs)
        began = perf_counter()
        tried = _study(pool, cores, workload.trials, workload.epochs)
        pace = workload.trials / (perf_counter() - began)
        again = [pool.submit(_peer_trial, **params, epochs=workload.epochs, fresh=True) for params in tried]
        return pace, min(one.result() for one in again)


def _study(pool: ProcessPoolExecutor, cores: int, trials: int, epochs: int) -> list[dict]:
    """Ask and tell around processes, since the threads of Optuna's own `n_jobs` would share one GIL."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, constant_liar=True))
    running, asked = {}, 0
    while asked < trials or running:
        while asked < trials and len(running) < cores:
            trial, asked = study.ask(), asked + 1
            rate, units = trial.suggest_float("rate", *RATES, log=True), trial.suggest_categorical("units", UNITS)
            running[pool.submit(_peer_trial, rate, units, epochs)] = trial
        for done in wait(running, return_when=FIRST_COMPLETED).done:
            study.tell(running.pop(done), done.result())
    return [trial.params for trial in study.trials]


_peer_rows: dict[str, tuple[np.ndarray, np.ndarray]] = {}


def _prepare_peer(rows: int) -> None:
    import sklearn.neural_network  # noqa: F401  Its BLAS must be loaded before it can be limited.
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    warnings.simplefilter("ignore", ConvergenceWarning)
    x, y = _data(rows)
    held = round(HELD_OUT * rows)
    train, validation = slice(2 * held, None), slice(held)
    fresh_x, fresh_y = _data(rows, fresh=True)
    mean, deviation = x[train].mean(axis=0), x[train].std(axis=0)
    x, fresh_x = (((one - mean) / deviation).astype(np.float32) for one in (x, fresh_x))
    _peer_rows.update(train=(x[train], y[train]), validation=(x[validation], y[validation]), fresh=(fresh_x, fresh_y))


def _peer_trial(rate: float, units: int, epochs: int, *, fresh: bool = False) -> float:
    from sklearn.metrics import log_loss
    from sklearn.neural_network import MLPClassifier

    (x, y), (held_x, held_y) = _peer_rows["train"], _peer_rows["fresh" if fresh else "validation"]
    model = MLPClassifier(
        (units, 64),
        alpha=0,
        batch_size=BATCH,
        learning_rate_init=rate,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=0,
    ).fit(x, y)
    assert model.n_iter_ == epochs
    return log_loss(held_y, model.predict_proba(held_x)[:, 1])
