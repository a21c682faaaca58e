"""Joins a log's outcomes to its predictions.

It is done on reading, so a prediction needs no index, and one that is stored after its outcome still finds it.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import count, repeat
from typing import Any

import numpy as np
import orjson
from sqlalchemy import Row

from fitd.columns import Array
from fitd.specs.base import Label
from fitd.store.database import Database
from fitd.store.resources import logs
from fitd_app.watching.blocks import Answers, Outcomes


@dataclass(frozen=True)
class Part:
    """Some rows of one block."""

    block: int
    model: str
    classes: list[Label] | None
    sizes: list[int]
    positions: Array  # in the block, ascending
    times: Array
    values: Array  # [rows, classes or targets]
    labels: Array  # objects; None for a regression
    actual: Array  # objects, [rows, targets]; until they are joined, the keys' codes

    def __getitem__(self, rows: Array) -> "Part":
        fields = ("positions", "times", "values", "labels", "actual")
        return replace(self, **{name: getattr(self, name)[rows] for name in fields})


def join(db: Database, log: Row[Any], targets: list[str], *, has_classes: bool, since: float) -> tuple[list[Part], int]:
    """The rows from `since` on that have an outcome, and how many outcomes from then on found no prediction.

    What concerns another target or task is left out.
    """
    codes_of: dict[str, int] = defaultdict(count().__next__)
    codes: list[int] = []
    times: list[float] = []
    actual: list[list[Label]] = []
    for block in logs.blocks(db, log, "outcomes"):
        outcomes: Outcomes = orjson.loads(block.answers)
        is_wanted = outcomes["time"] >= since and outcomes["targets"] == targets  # It follows its prediction.
        if is_wanted and (has_classes or _are_numbers(outcomes["values"])):
            codes += map(codes_of.__getitem__, orjson.loads(block.keys))
            times += repeat(outcomes["time"], len(outcomes["values"]))
            actual += outcomes["values"]
    parts = []
    for block in logs.blocks(db, log, "predictions") if codes else ():
        if not codes_of.keys().isdisjoint(keys := orjson.loads(block.keys)):
            answers: Answers = orjson.loads(block.answers)
            if answers["targets"] == targets and (answers["classes"] is not None) == has_classes:
                parts.append(_candidates(block.seq, answers, np.fromiter(map(codes_of.get, keys, repeat(-1)), int)))
    if not parts:
        return [], len(codes)
    predicted = np.concatenate([one.actual for one in parts]), np.concatenate([one.times for one in parts])
    outcome, unmatched = match(*predicted, np.array(codes), np.array(times))
    joined, values, start = [], np.array(actual, object), 0
    for part in parts:
        own = outcome[start : (start := start + len(part.times))]
        if (kept := (own >= 0) & (part.times >= since) & np.isfinite(part.values).all(axis=1)).any():
            joined.append(replace(part, actual=values[own])[kept])
    return joined, unmatched


def match(keys: Array, times: Array, outcome_keys: Array, outcome_times: Array) -> tuple[Array, int]:
    """For each prediction, its outcome or -1; and the number of outcomes without a prediction.

    An outcome takes its key's latest prediction before it, and replaces any outcome that this already had.
    """
    all_keys = np.append(keys, outcome_keys)
    order = np.lexsort([np.append(times, outcome_times), all_keys])  # It is stable, so ties keep their order.
    is_outcome = order >= len(keys)
    before = np.maximum.accumulate(np.where(is_outcome, -1, np.arange(len(order))))
    is_joined = is_outcome & (before >= 0) & (all_keys[order[before]] == all_keys[order])
    is_last = is_joined & ~np.append(is_joined[1:], False)
    outcome = np.full(len(keys), -1)
    outcome[order[before[is_last]]] = order[is_last] - len(keys)
    return outcome, len(outcome_keys) - int(is_joined.sum())


def _are_numbers(values: list[list[Label]]) -> bool:
    return not any(isinstance(value, str) for row in values for value in row)


def _candidates(block: int, answers: Answers, codes: Array) -> Part:
    labels = np.array(answers["labels"] or [None] * len(codes), object)
    times, values = np.repeat(answers["times"], answers["sizes"]), np.array(answers["values"], float)
    about = block, answers["model"], answers["classes"], answers["sizes"]
    return Part(*about, np.arange(len(codes)), times, values, labels, codes)[codes >= 0]
