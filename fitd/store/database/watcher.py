"""Lets any number of requests wait for jobs to change, on one listener."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from typing import Self

from fitd.store.database import Database

_POLL_SECONDS = 1.0


class Watcher:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiting: dict[str, set[asyncio.Event]] = {}  # touched only in the event loop
        self._closed = False

    def __enter__(self) -> Self:
        """Call it in the event loop that will wait."""
        self._loop = asyncio.get_running_loop()
        self._interrupt, self._stop = os.pipe()
        self._listener = self._db.listen("fitd_changed")
        self._thread = threading.Thread(target=self._relay, name="fitd-watcher", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        os.close(self._stop)
        self._thread.join()
        os.close(self._interrupt)

    @contextmanager
    def watch(self, subject: str) -> Iterator[Callable[[float], Awaitable[None]]]:
        """Gives `changed(seconds)`. Enter before the first read, or a change can fall between reading and waiting."""
        event = asyncio.Event()
        self._waiting.setdefault(subject, set()).add(event)
        try:
            yield partial(_changed, event)
        finally:
            self._waiting[subject].remove(event)
            if not self._waiting[subject]:
                del self._waiting[subject]

    def _relay(self) -> None:
        with closing(self._listener):
            while not self._closed:
                if subjects := self._listener.wait(_POLL_SECONDS, self._interrupt):
                    self._loop.call_soon_threadsafe(self._wake, subjects)

    def _wake(self, subjects: set[str]) -> None:
        for subject in subjects:
            for event in self._waiting.get(subject, ()):
                event.set()


async def _changed(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(min(seconds, _POLL_SECONDS)):
            await event.wait()
    event.clear()
