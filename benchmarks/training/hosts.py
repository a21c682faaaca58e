"""Processes for the peers: one held to a single core and one with every core, since either may be the faster."""

import os
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module
from multiprocessing import get_context

import numpy as np

from benchmarks.timing import seconds
from benchmarks.training.shapes import Layers, Shape, examples

# For each peer: the module whose `epochs` yields every epoch's seconds and mean loss, or nothing for a shape that it
# cannot train; and the packages that it needs.
PEERS = {
    "torch": ("on_torch", ["torch"]),
    "scikit-learn": ("on_sklearn", ["sklearn"]),
    "Keras": ("on_keras", ["keras", "jax"]),
    "JAX scan": ("on_jax", ["jax"]),
}
_training: dict[str, Iterator[tuple[float, float]]] = {}  # in a host


@contextmanager
def hosts() -> Iterator[list[Executor]]:
    """Each is confined before it imports anything, as the libraries size their threads when they load."""
    cores = sorted(os.sched_getaffinity(0))
    with ExitStack() as stack:
        yield [
            stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"), os.sched_setaffinity, (0, allowed)))
            for allowed in (cores[-1:], cores)
        ]


def begin(peers: list[str], shape: Shape, seed: int, start: Layers) -> list[str]:
    """Have each peer train a first epoch, which compiles it. Gives those that can train this shape."""
    _, x, y = examples(shape, seed)
    for peer in peers:
        _training[peer] = import_module(f"{__package__}.{PEERS[peer][0]}").epochs(shape, x, y, start)
    return [peer for peer in peers if next(_training[peer], None)]


def epochs(peer: str, least_seconds: float) -> list[tuple[float, float]]:
    """One after another, as fitd's are timed: a short epoch alone would find the caches cold and its threads asleep."""
    made, spent = [], 0.0
    while spent < least_seconds:
        made.append(next(_training[peer]))
        spent += made[-1][0]
    return made


def sgemm_peak(side: int) -> float:
    """Floating-point operations a second of NumPy's BLAS, on large square matrices."""
    left, right, product = np.random.default_rng(0).random((3, side, side), np.float32)
    return 2 * side**3 / min(seconds(np.matmul, left, right, product) for _ in range(2))
