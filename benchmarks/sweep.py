"""Trials a second of a 64-trial sweep, against Optuna with scikit-learn's MLP.

Both sides search one space with TPE and no pruning, train each trial for the same epochs on the same rows, and are
timed after a short warm-up sweep. fitd is timed from the POST to the answer and stores every trial's model, history
and metrics. The peer keeps its study in memory, scales the data once, and has a single-threaded process on each core.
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
from fitd import machine
from tests.service import Service

WARM_UP_TRIALS = 4
TOLERANCE = 0.1  # between the best log losses
HELD_OUT = 0.1  # each of validation and test
UNITS = [32, 64, 128]  # of the first hidden layer; the second has 64
RATES = (1e-4, 1e-1)
BATCH = 64


class Workload(NamedTuple):
    rows: int
    epochs: int
    trials: int = 64


WORKLOADS = [Workload(10_000, 20), Workload(1_000, 30)]


def measure(run: Run) -> Iterator[Row]:
    with serve() as service:
        for workload in run.pick(WORKLOADS, [Workload(500, 2, 4)]):
            (ours, our_best), (theirs, their_best) = on_fitd(service, workload), on_optuna(workload)
            work = f"{workload.trials} trials of {workload.epochs} epochs on {workload.rows:,} rows"
            note = f"best log loss {our_best:.3f}, peer {their_best:.3f}"
            row = against(work, "trials/s", ours, {"Optuna and scikit-learn": theirs}, 10, note)
            yield row if abs(our_best / their_best - 1) <= TOLERANCE else unequal(row)


def _data(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """16 numbers, and two classes that a small random network decides, with noise."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 16))
    score = np.tanh(x @ random.normal(size=(16, 8)) / 2) @ random.normal(size=8)
    return x, score + random.normal(size=rows) / 2 > 0


def on_fitd(service: Service, workload: Workload) -> tuple[float, float]:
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
    return workload.trials / seconds, sweep["best"]["value"]


def on_optuna(workload: Workload) -> tuple[float, float]:
    cores = machine.cores()
    with ProcessPoolExecutor(cores, get_context("spawn"), _prepare_peer, (workload.rows,)) as pool:
        _study(pool, cores, WARM_UP_TRIALS, workload.epochs)
        began = perf_counter()
        best = _study(pool, cores, workload.trials, workload.epochs)
        return workload.trials / (perf_counter() - began), best


def _study(pool: ProcessPoolExecutor, cores: int, trials: int, epochs: int) -> float:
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
    return study.best_value


_peer_rows: list[np.ndarray] = []


def _prepare_peer(rows: int) -> None:
    import sklearn.neural_network  # noqa: F401  Its BLAS must be loaded before it can be limited.
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    warnings.simplefilter("ignore", ConvergenceWarning)
    x, y = _data(rows)
    held = round(HELD_OUT * rows)
    train, validation = slice(2 * held, None), slice(held)
    x = ((x - x[train].mean(axis=0)) / x[train].std(axis=0)).astype(np.float32)
    _peer_rows[:] = x[train], y[train], x[validation], y[validation]


def _peer_trial(rate: float, units: int, epochs: int) -> float:
    from sklearn.metrics import log_loss
    from sklearn.neural_network import MLPClassifier

    x, y, held_x, held_y = _peer_rows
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
