"""One split of one table, and each side's test loss and time on it."""

import hashlib
import subprocess
from time import perf_counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

from benchmarks import peers
from benchmarks.run import finished, scratch
from benchmarks.tables import Table

TEST_SHARE = 0.2
AUTOGLUON_SECONDS = 60


class Result(NamedTuple):
    loss: float
    seconds: float


class Contest:
    """Every side may use all the rows outside the test part as it likes."""

    def __init__(self, table: Table, frame: pd.DataFrame, seed: int) -> None:
        self.table, self.frame, self.seed = table, frame, seed
        self.classes = table.task == "classification"
        self.y = pd.factorize(frame[table.target])[0] if self.classes else frame[table.target].to_numpy(float)
        self.train, self.test = train_test_split(
            np.arange(len(frame)), test_size=TEST_SHARE, random_state=seed, stratify=self.y if self.classes else None
        )
        self.x = pd.DataFrame(
            {f"c{at}": _for_trees(frame[name]) for at, name in enumerate(frame.columns.drop(table.target))}
        )

    def loss(self, answers: np.ndarray) -> float:
        return float((log_loss if self.classes else root_mean_squared_error)(self.y[self.test], answers))

    def csv(self) -> str:
        parts = np.where(np.isin(np.arange(len(self.frame)), self.test), "test", "train")
        return self.frame.assign(split=parts).to_csv(index=False)

    def fitd(self, service: object, dataset: dict, effort: str) -> Result:
        """Timed from the POST to the finished job."""
        began = perf_counter()
        job = finished(service, dataset, self.table.target, task=self.table.task, seed=self.seed, effort=effort)
        assert job["metrics"]["test"]["rows"] == len(self.test)
        return Result(job["metrics"]["test"]["log_loss" if self.classes else "rmse"], perf_counter() - began)

    def catboost(self) -> Result:
        import catboost

        began, categories = perf_counter(), list(self.x.select_dtypes("category"))
        x = self.x.assign(**{name: self.x[name].cat.codes for name in categories})
        kind = catboost.CatBoostClassifier if self.classes else catboost.CatBoostRegressor
        model = kind(cat_features=categories, random_seed=self.seed, silent=True, allow_writing_files=False)
        model.fit(x.iloc[self.train], self.y[self.train])
        answers = (model.predict_proba if self.classes else model.predict)(x.iloc[self.test])
        return Result(self.loss(answers), perf_counter() - began)

    def autogluon(self) -> Result:
        """It takes its minute whatever the machine, so its result for these very rows is kept in its venv."""
        rows = hashlib.sha256(self.csv().encode()).hexdigest()[:16]
        kept = peers.VENVS / "autogluon" / f"{self.table.name}-{rows}.npy"
        if not kept.exists():
            np.save(kept, self._run_autogluon())
        return Result(*np.load(kept).tolist())

    def _run_autogluon(self) -> Result:
        problem = "regression" if not self.classes else "binary" if self.y.max() == 1 else "multiclass"
        command = [peers.program("autogluon"), peers.FOLDER / "autogluon_fit.py", "y", problem, str(AUTOGLUON_SECONDS)]
        with scratch() as folder:
            self.x.assign(y=self.y).iloc[self.train].to_parquet(folder / "train.parquet")
            self.x.iloc[self.test].to_parquet(folder / "test.parquet")
            printed = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
            return Result(self.loss(np.load(folder / "answers.npy")), float(printed.split()[-1]))


def _for_trees(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column
    if column.str.fullmatch(r"\d{4}-\d\d-\d\d").all():
        return pd.to_datetime(column).astype("int64")
    return column.astype("category")
