"""Taking turns, and keeping each side's best."""

import time
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

Name = TypeVar("Name", bound=Hashable)
PAUSE_SECONDS = 0.03  # BLAS and OpenMP threads spin for a moment after their work, which would slow the next in turn.


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    began = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - began


def in_turns(sides: Mapping[Name, Callable[[], object]], rounds: int) -> dict[Name, list]:
    """Each side's result in each round. They alternate, so that a busy moment does not fall on one alone."""
    results = {name: [] for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            time.sleep(PAUSE_SECONDS)
            results[name].append(side())
    return results


def fastest(sides: Mapping[Name, Callable[[], float]], rounds: int) -> dict[Name, float]:
    """The least of the seconds that each side returns."""
    return {name: min(times) for name, times in in_turns(sides, rounds).items()}
