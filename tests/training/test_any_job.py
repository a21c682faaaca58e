"""Random small tables and random specs: each gives a working model, or a refusal or failure with a code."""

import numpy as np
import orjson
import pytest

from fitd.errors import InvalidInput, JobFailure
from fitd.model.evaluation import evaluate
from fitd.model.importance import importance
from tests.in_process import Local

NAMES = ["a", "b c", "größe", "x:days", "intercept", "a=1", "prediction", "0", "Split", "k'\""]
COLUMNS = {
    "normal": lambda random, rows: random.normal(size=rows),
    "huge": lambda random, rows: random.normal(size=rows) * 10.0 ** random.choice([20, 40, 140]),
    "tiny": lambda random, rows: random.normal(size=rows) * 10.0 ** random.choice([-45, -170, -320]),
    "offset": lambda random, rows: 1e15 + random.integers(4, size=rows),
    "outlier": lambda random, rows: np.append(1e30, random.normal(size=rows - 1)),
    "counts": lambda random, rows: random.poisson(2, size=rows),
    "positive": lambda random, rows: random.lognormal(size=rows),
    "zeros": lambda random, rows: random.choice([0.0, -0.0, 1.0], rows),
    "halves": lambda random, rows: random.choice([0.5, 1.5], rows),
    "few huge": lambda random, rows: random.choice([1e19, 1e25, -3.0], rows),
    "long ids": lambda random, rows: 2**62 + random.integers(9, size=rows),
    "once": lambda random, rows: np.arange(rows) == 0,
    "flags": lambda random, rows: random.random(rows) < 0.5,
    "quoted flags": lambda random, rows: random.choice(["TRUE", "false"], rows),
    "quoted numbers": lambda random, rows: random.choice(["2", "10.0"], rows),
    "two words": lambda random, rows: random.choice(["yes", "No"], rows),
    "rare words": lambda random, rows: random.choice(["a", "b", "é", "=1"], rows, p=[0.6, 0.3, 0.07, 0.03]),
    "mixed": lambda random, rows: random.choice(np.array([1, "one", True, 2.5], object)[: random.integers(2, 5)], rows),
    "remarks": lambda random, rows: [f"remark number {row}" for row in range(rows)],
    "days": lambda random, rows: (np.datetime64("2020-01-01") + random.integers(900, size=rows)).astype(str),
    "moments": lambda random, rows: (
        (np.datetime64("1969-12-30T00") + random.integers(99, size=rows) * 7).astype("M8[s]").astype(str)
    ),
    "arrays": lambda random, rows: random.normal(size=(rows, 2, 2)),
    "constant": lambda random, rows: np.full(rows, 0.1),
    "parts": lambda random, rows: random.choice(["train", "Train", "val", "test"], rows),
}


def random_table(random):
    rows = random.choice([2, 3, 5, 12, 40, 60, 90])
    names = ["y", *random.choice(NAMES, random.integers(1, 5), replace=False).tolist()]
    table = {}
    for name in names:
        cells = np.asarray(COLUMNS[random.choice(list(COLUMNS))](random, rows)).tolist()
        gaps = random.random(rows) < random.choice([0, 0, 0, 0.1, 0.8])
        table[name] = [None if gap else cell for cell, gap in zip(cells, gaps, strict=True)]
    return table


def random_spec(random, names):
    def one(*choices):
        return choices[random.integers(len(choices))]

    def some(chance, **options):
        return {name: value for name, value in options.items() if random.random() < chance}

    model, options = one(
        ({}, {}),
        ({"ensemble": 1}, {}),
        ({"type": "auto"}, {"solver": "exact"}),
        ({"type": one("linear_regression", "logistic_regression", "softmax_regression")}, {}),
        ({"type": one("linear_regression", "logistic_regression")}, {"epochs": 2}),
        (
            {"layers": [{"units": 3}], **some(0.3, ensemble=2, blend=True)},
            {"epochs": 3, **some(0.3, early_stopping={})},
        ),
    )
    by = one({}, {}, {"key": one(*names)}, {"order_by": one(*names)}, {"column": one(*names)})
    return {
        "model": model | some(0.1, bias=False),
        "hyperparameters": options | some(0.08, l1=0.01, l2=0.1, class_weight="balanced", loss=one("mse", "mae")),
        "preprocessing": some(
            0.1,
            scale=one("none", "robust", "pixel"),
            missing=one("drop", "indicate"),
            bins=4,
            clip=3,
            guided=True,
            max_categories=2,
            target_transform=one("log", "log1p"),
        ),
        "split": by | some(0.15, validation=one(0, 0.3), test=one(0, 0.5), folds=2),
        **some(0.3, features=names[1:]),
        **some(0.07, types={one(*names): "category"}, sample_weight=one(*names), threshold="best_f1", refit=True),
        **some(0.07, target=names[:2], promote_if={"metric": one("rmse", "f1")}),
    }


def check(folder, seed):
    """Whether the seed's job made a model."""
    random = np.random.default_rng(seed)
    table = random_table(random)
    spec = random_spec(random, list(table))
    try:
        data = Local.of(folder, **table)
        result = data.train(**spec)
    except (InvalidInput, JobFailure):
        return False
    model, resolved = result.model, data.resolve(**spec)[0].document()
    reply = model.predict_rows(result.outcome.info.example["rows"]).reply("m")
    assert None not in orjson.loads(orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY))["predictions"]
    assert data.resolve(**resolved)[0].document() == resolved
    assert data.train(**resolved).model.weights() == model.weights()
    assert evaluate(model, data.dataset, data.table).rows >= result.metrics.train.rows
    assert len(importance(model, data.dataset, data.table).features) == len(model.schemas)

    more = {"target": resolved["target"], "model": {"init": {"model": "m"}}, "hyperparameters": {"max_steps": 1}}
    try:
        data.train(parent=result, **more)
    except JobFailure:
        return True
    continued = data.resolve(parent=result, **more)[0].document()
    assert data.resolve(parent=result, **continued)[0].document() == continued
    return True


@pytest.mark.parametrize("first", range(0, 120, 40))
def test_a_job_gives_a_working_model_or_says_why_not(tmp_path, first):
    assert sum(check(tmp_path, seed) for seed in range(first, first + 40)) >= 5
