"""Points of a space. A point has a coordinate for each path: a number of a range, or the index of a choice."""

import math
from itertools import product
from random import Random
from typing import NamedTuple

from fitd.specs.sweep import Dimension, Params, TrialStatus

Space = dict[str, Dimension]
Point = dict[str, int | float]


class PastTrial(NamedTuple):
    point: Point
    status: TrialStatus | None  # None until it ends
    value: float | None


def params_at(space: Space, point: Point) -> Params:
    return {path: one.choice[int(point[path])] if one.choice else point[path] for path, one in space.items()}


def draw(space: Space, *seed: object) -> Point:
    """Each coordinate depends on `seed` and its own path alone, on any machine."""
    return {path: _at_share(one, Random(ascii((*seed, path))).random()) for path, one in space.items()}


def _at_share(dimension: Dimension, share: float) -> float:
    low, high = dimension.ends
    margin = 0.5 if dimension.is_countable else 0.0  # Or rounding would make each end half as likely.
    start, stop = low - margin, high + margin
    value = start * (stop / start) ** share if dimension.is_log else start + (stop - start) * share
    # Twelve digits hide the last bits of `**`, in which machines differ.
    return min(max(round(value) if dimension.is_countable else float(f"{value:.12g}"), low), high)


def choices_or_ends(dimension: Dimension) -> list[float]:
    """Every choice, or both ends of a range."""
    return list(_coordinates(dimension) if dimension.choice else dimension.ends)


def grid_size(space: Space) -> int:
    return math.prod(int(one.ends[1]) - int(one.ends[0]) + 1 for one in space.values())


def grid(space: Space) -> list[Point]:
    return [dict(zip(space, point, strict=True)) for point in product(*map(_coordinates, space.values()))]


def _coordinates(dimension: Dimension) -> range:
    low, high = dimension.ends
    return range(int(low), int(high) + 1)
