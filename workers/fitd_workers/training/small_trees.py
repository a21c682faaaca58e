"""LightGBM's trees as arrays of ours, and a quick fit of small ones, for the steps that look at the data first."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fitd.columns import Array, Coded
from fitd.encoding.target import RegressionTarget, Target
from fitd.families.trees.forest import Forest
from fitd.sampling.rows import Labelled

if TYPE_CHECKING:
    from lightgbm import Booster

# With the first two, no result depends on the number of threads, nor on which way a timing at the start came out.
REPEATABLE: dict[str, Any] = {
    "deterministic": True,
    "force_col_wise": True,
    "feature_pre_filter": False,
    "min_data_in_bin": 1,
    "metric": "none",
    "verbosity": -1,
    "num_threads": 1,
}

_PRIOR_ROWS = 20  # A level's mean target is shrunk as if it had this many more rows, all average.


@dataclass(frozen=True)
class SmallTrees:
    inputs: Array  # [splits]
    thresholds: Array
    gains: Array  # the squared error that each split removes
    fitted: Array  # [rows]


def small_trees(x: Array, target: Array, rounds: int, weight: Array | None = None, **options: Any) -> SmallTrees:
    """Least squares. `x` is [rows, inputs], with NaN for a missing value."""
    import lightgbm  # slow to import

    parameters = REPEATABLE | {"objective": "l2", "max_depth": 3, "num_leaves": 8, "learning_rate": 0.2} | options
    parameters.setdefault("min_data_in_leaf", 10)
    booster = lightgbm.Booster(parameters, lightgbm.Dataset(x, target, weight=weight, params=parameters))
    for _ in range(rounds):
        booster.update()
    text = booster.model_to_string()
    inputs, thresholds, gains = (_field(text, name) for name in ("split_feature", "threshold", "split_gain"))
    return SmallTrees(inputs.astype(np.intp), thresholds, gains, training_scores(booster))


def training_scores(booster: "Booster") -> Array:
    """It keeps them up to date, but shows them only to a metric."""
    seen = []

    def metric(scores: Array, _: object) -> list[Any]:
        seen.append(scores.copy())
        return []

    booster.eval_train(metric)
    return seen[0]


def forest_of(booster: "Booster", inputs: Array, outputs: Array) -> Forest:
    """`inputs` and `outputs` give our positions for the booster's. It must have had no missing values."""
    text = booster.model_to_string()
    sizes, exact = _field(text, "num_leaves").astype(np.int32) - 1, _field(text, "threshold")
    rounded = exact.astype(np.float32)
    # Rounded down, a threshold divides float32 inputs just as it did in float64.
    thresholds = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    return Forest(
        sizes,
        np.resize(outputs, len(sizes)).astype(np.int32),
        inputs[_field(text, "split_feature").astype(np.intp)].astype(np.int32),
        thresholds,
        np.column_stack([_field(text, "left_child"), _field(text, "right_child")]).astype(np.int32),
        _field(text, "leaf_value").astype(np.float32),
    )


def _field(model: str, name: str) -> Array:
    """Of all trees in LightGBM's text format, which is read ten times faster than its JSON."""
    return np.array(" ".join(re.findall(f"\n{name}=(.*)", model)).split(), np.float64)


def plain_targets(target: Target, rows: Labelled, power: float | None, most: int) -> list[Array]:
    """The target as columns for least squares, each with a variance of 1. Of classes, the commonest are told apart."""
    if isinstance(target, RegressionTarget):
        values = target.encode(rows.per_exposure, np.float64)
        if power is not None:  # This evens out the variance, or the trees would see only the largest values.
            values = np.log(values) if power == 2 else values ** (1 - power / 2)
        columns = list(values.T[:most])
    else:
        commonest = np.argsort(-np.bincount(rows.actual), kind="stable")
        columns = [
            (rows.actual == one).astype(np.float64) for one in commonest[: most if len(target.labels) > 2 else 1]
        ]
    return [(column - column.mean()) / (column.std() or 1) for column in columns]


def mean_targets(column: Coded, target: Array) -> Array:
    """Each level as its mean target, so that one split can separate the high levels from the low."""
    codes = column.codes + 1
    means: Array = (np.bincount(codes, target - target.mean()) / (np.bincount(codes) + _PRIOR_ROWS))[codes]
    return means
