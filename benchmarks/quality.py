"""`auto` beside gradient-boosted trees at their defaults, on the same rows of real tables."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

from benchmarks.rows import Row, Verdict, at_least, at_most, within
from benchmarks.run import Run, finished, serve

SEEDS = (0, 1, 2)
TEST_SHARE = 0.2


@dataclass(frozen=True)
class Table:
    file: str
    target: str
    task: str
    unusable: tuple[str, ...] = ()  # identifiers, free text, and columns that hold the answer

    def read(self, path: Path) -> pd.DataFrame:
        frame = pd.read_csv(path, sep=None, engine="python", skipinitialspace=True)
        return frame.drop(columns=list(self.unusable)).dropna(subset=self.target)


TABLES = [
    Table("abalone.csv", "Rings", "regression"),
    Table("adult.csv.gz", "income", "classification"),
    Table("ames_housing.tsv", "SalePrice", "regression", ("Order", "PID")),
    Table("bank-full.csv.gz", "y", "classification"),
    Table("bike_hour.csv.gz", "cnt", "regression", ("instant", "casual", "registered")),
    Table("california_housing.csv.gz", "median_house_value", "regression"),
    Table("covertype_93k.csv.gz", "Cover_Type", "classification"),
    Table("diamonds.csv.gz", "price", "regression"),
    Table("german_credit.csv", "class", "classification"),
    Table("letter.csv", "letter", "classification"),
    Table("magic.csv.gz", "class", "classification"),
    Table("mammography.csv", "class", "classification"),
    Table("penguins.csv", "species", "classification"),
    Table("telco_churn.csv", "Churn", "classification", ("customerID",)),
    Table("titanic.csv", "Survived", "classification", ("PassengerId", "Name", "Ticket")),
    Table("winequality-white.csv", "quality", "regression"),
]


class Contest:
    """One split of one table. Every side may use all the rows outside the test part as it likes."""

    def __init__(self, table: Table, frame: pd.DataFrame, seed: int) -> None:
        self.table, self.frame, self.seed = table, frame, seed
        self.classes = table.task == "classification"
        self.y = pd.factorize(frame[table.target])[0] if self.classes else frame[table.target].to_numpy(float)
        self.train, self.test = self._split(np.arange(len(frame)), TEST_SHARE)
        self.x = pd.DataFrame(
            {f"c{at}": _for_trees(frame[name]) for at, name in enumerate(frame.columns.drop(table.target))}
        )

    def _split(self, rows: np.ndarray, share: float) -> list[np.ndarray]:
        strata = self.y[rows] if self.classes else None
        return train_test_split(rows, test_size=share, random_state=self.seed, stratify=strata)

    def _loss(self, model: object, x: pd.DataFrame) -> float:
        if self.classes:
            return log_loss(self.y[self.test], model.predict_proba(x.iloc[self.test]))
        return root_mean_squared_error(self.y[self.test], model.predict(x.iloc[self.test]))

    def fitd(self, service: object) -> float:
        parts = np.where(np.isin(np.arange(len(self.frame)), self.test), "test", "train")
        dataset = service.upload(self.frame.assign(split=parts).to_csv(index=False))
        job = finished(service, dataset, self.table.target, task=self.table.task, seed=self.seed)
        assert job["metrics"]["test"]["rows"] == len(self.test)
        return job["metrics"]["test"]["log_loss" if self.classes else "rmse"]

    def lightgbm(self, *, early_stopping: bool = False) -> float:
        import lightgbm

        model = (lightgbm.LGBMClassifier if self.classes else lightgbm.LGBMRegressor)(
            verbose=-1, random_state=self.seed
        )
        if not early_stopping:
            return self._loss(model.fit(self.x.iloc[self.train], self.y[self.train]), self.x)
        fit, watch = self._split(self.train, 0.1)
        model.set_params(n_estimators=2000, learning_rate=0.05).fit(
            self.x.iloc[fit],
            self.y[fit],
            eval_X=self.x.iloc[watch],
            eval_y=self.y[watch],
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )
        return self._loss(model, self.x)

    def catboost(self) -> float:
        import catboost

        categories = list(self.x.select_dtypes("category"))
        x = self.x.assign(**{name: self.x[name].cat.codes for name in categories})
        kind = catboost.CatBoostClassifier if self.classes else catboost.CatBoostRegressor
        model = kind(cat_features=categories, random_seed=self.seed, silent=True, allow_writing_files=False)
        return self._loss(model.fit(x.iloc[self.train], self.y[self.train]), x)


def _for_trees(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column
    if column.str.fullmatch(r"\d{4}-\d\d-\d\d").all():
        return pd.to_datetime(column).astype("int64")
    return column.astype("category")


def measure(run: Run) -> Iterator[Row]:
    tables = {table: path for table in run.pick(TABLES, TABLES[-4:-3]) if (path := run.find(table.file))}
    if not tables:
        yield Row("test loss of `auto`", "", "left out: give the tables' folder as --data")
        return
    ratios = []
    with serve() as service:
        for table, path in tables.items():
            frame, losses = table.read(path), []
            for contest in (Contest(table, frame, seed) for seed in run.pick(SEEDS, SEEDS[:1])):
                trees = contest.lightgbm(), contest.lightgbm(early_stopping=True), contest.catboost()
                losses.append((contest.fitd(service), *trees))
            means = np.mean(losses, axis=0)
            ratios.append(means / means[1])
            work = f"{table.file.partition('.')[0]}, {len(frame):,} rows"
            yield _row(work, "log loss" if table.task == "classification" else "RMSE", means, 1.05)
    yield _row("geometric mean", "of LightGBM's", gmean(ratios), 0.93)
    yield _row("median", "of LightGBM's", np.median(ratios, axis=0), None)
    wins = 100 * float(np.mean(np.array(ratios)[:, 0] < 1))
    yield Row("tables on which `auto` beats LightGBM", "%", wins, {}, [at_least(wins, 75, "%")])


def _row(work: str, unit: str, losses: np.ndarray, most: float | None) -> Row:
    ours, *theirs = losses.tolist()
    peers = dict(zip(["LightGBM", "LightGBM, stopped early", "CatBoost"], theirs, strict=True))
    return Row(work, unit, ours, peers, [at_most(ours / theirs[0], most)] if most else [])


def measure_time(run: Run) -> Iterator[Row]:
    """From the POST to the finished job."""
    import catboost  # noqa: F401  Or its first fit would be charged for loading it.

    with serve() as service:
        for file, rows, limit in [("german_credit.csv", 1_000, 3), ("diamonds.csv.gz", run.pick(50_000, 500), 30)]:
            table = next(table for table in TABLES if table.file == file)
            if (path := run.find(file)) is None:
                yield Row(f"`auto` on {rows:,} rows", "s", f"left out: needs {file} under --data")
                continue
            frame = table.read(path).sample(rows, random_state=run.seed)
            dataset, contest = service.upload(frame.to_csv(index=False)), Contest(table, frame, run.seed)
            began = perf_counter()
            finished(service, dataset, table.target)
            ours = perf_counter() - began
            contest.catboost()
            peers = {"CatBoost": perf_counter() - began - ours}
            verdicts = [Verdict("", f"≤ {limit} s", ours <= limit), at_least(peers["CatBoost"] / ours, 1)]
            yield Row(f"`auto` on {rows:,} rows of {file.partition('.')[0]}", "s", ours, peers, verdicts)
        yield from _mnist(run, service)


def _mnist(run: Run, service: object) -> Iterator[Row]:
    if run.quick or (path := run.find("mnist.npz")) is None:
        yield Row("`auto` on MNIST", "s", "left out: needs mnist.npz under --data")
        return
    dataset = service.upload(io.BytesIO(path.read_bytes()), "mnist.npz")
    began = perf_counter()
    accuracy = 100 * finished(service, dataset)["metrics"]["test"]["accuracy"]
    yield within("`auto` on MNIST", "s", perf_counter() - began, 60)
    yield Row("its test accuracy", "%", accuracy, {}, [Verdict(f"{accuracy:.2f}%", "≥ 98.3%", accuracy >= 98.3)])
