"""Answers from the database that are reused for a moment, so that a prediction needs no query of its own."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from time import monotonic
from typing import Generic, TypeVar

LIFETIME = 0.03  # seconds

Key = TypeVar("Key", bound=Hashable)
Answer = TypeVar("Answer")


async def wait_for_cache_expiry() -> None:
    """Call it between committing a change and answering: by then, no process still reuses an older answer."""
    await asyncio.sleep(LIFETIME + 0.002)  # The event loop's timers count whole milliseconds.


class CachedLookup(Generic[Key, Answer]):
    def __init__(self, query: Callable[[Key], Answer]) -> None:
        self._query = query
        self._threads = ThreadPoolExecutor(4, "lookup")  # its own, so that it queues behind no slow work
        self._answers: dict[Key, tuple[float, asyncio.Future[Answer]]] = {}

    async def __call__(self, key: Key) -> Answer:
        expiry, answer = self._answers.get(key) or self._ask(key)
        if expiry <= monotonic():
            _, answer = self._ask(key)
        return answer.result() if answer.done() else await asyncio.shield(answer)

    def _ask(self, key: Key) -> tuple[float, asyncio.Future[Answer]]:
        # The lifetime counts from before the query, whose answer may be out of date by the time it arrives.
        loop = asyncio.get_running_loop()
        entry = self._answers[key] = monotonic() + LIFETIME, loop.run_in_executor(self._threads, self._query, key)

        def forget() -> None:
            if self._answers.get(key) is entry:
                del self._answers[key]

        # A refusal is not reused: what was not found may be made in the next moment.
        entry[1].add_done_callback(lambda answer: forget() if answer.exception() else loop.call_later(LIFETIME, forget))
        return entry
