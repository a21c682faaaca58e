"""Sharing pieces of work among the cores that a job may use."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import chain, islice
from time import monotonic
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from fitd.encoding.base import Cores
from fitd_workers.training.monitor import Monitor

MOST_THREADS = 8
_SECONDS_A_THREAD = 0.005  # Beyond two, threads join one by one, since a short task would spend its time starting them.

Piece = TypeVar("Piece")
Result = TypeVar("Result")

thread_pools = cache(ThreadpoolController)  # Finding the libraries takes milliseconds.

# Set by what runs several jobs in turns within one process.
GIVE_WAY: ContextVar[Callable[[], AbstractContextManager[None]]] = ContextVar("give_way", default=nullcontext)


def self_contained() -> AbstractContextManager[None]:
    """For arithmetic that changes nothing shared and uses no monitor or device, so other jobs may run meanwhile."""
    return GIVE_WAY.get()()


def one_blas_thread() -> AbstractContextManager[object]:
    limited: AbstractContextManager[object] = thread_pools().limit(limits=1, user_api="blas")
    return limited


def in_threads(
    work: Callable[[Piece], Result], pieces: Iterable[Piece], monitor: Monitor, most: int = MOST_THREADS
) -> Iterator[Result]:
    """Like `map`, with a poll for each piece. Only the calling thread takes pieces and talks to the monitor."""
    pieces = iter(pieces)
    ahead = deque(islice(pieces, 2))
    most = min(most, MOST_THREADS) if len(ahead) > 1 else 1  # Most jobs have one small piece, and need no thread.
    running, began = deque[Future[Result]](), monotonic()
    with ThreadPoolExecutor(MOST_THREADS) as pool:
        for piece in chain((ahead.popleft() for _ in range(len(ahead))), pieces):
            monitor.poll()
            threads = (
                min(monitor.threads(), most, 2 + int((monotonic() - began) / _SECONDS_A_THREAD)) if most > 1 else 1
            )
            while len(running) >= threads:
                yield running.popleft().result()
            if threads > 1:
                running.append(pool.submit(copy_context().run, work, piece))  # The context holds `np.errstate`.
            else:
                yield work(piece)
        while running:
            yield running.popleft().result()


class JobCores(Cores):
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def poll(self) -> None:
        self._monitor.poll()

    def map(self, work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Iterator[Result]:
        return in_threads(work, pieces, self._monitor)
