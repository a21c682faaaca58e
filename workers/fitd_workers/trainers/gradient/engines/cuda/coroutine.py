"""A coroutine that can pause at any depth of calls. It has a thread, but runs only while its caller waits."""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")


class ThreadCoroutine:
    def __init__(self, task: Callable[["ThreadCoroutine"], None]) -> None:
        self._replies: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        self._requests: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._failure: BaseException | None = None
        self.ended = False
        threading.Thread(target=self._main, args=(task,), daemon=True).start()

    def resume(self) -> None:
        """Let it run until it pauses or ends, and meanwhile do what it asks for."""
        self._replies.put((None, None))
        while (request := self._requests.get()) is not None:
            try:
                self._replies.put((request(), None))
            except Exception as error:
                self._replies.put((None, error))
        if self._failure:
            raise self._failure

    def pause(self) -> None:
        self._requests.put(None)
        self._replies.get()

    def call_in_parent(self, request: Callable[[], Result]) -> Result:
        """Run it on the thread that resumed this coroutine."""
        self._requests.put(request)
        result: Result
        result, error = self._replies.get()
        if error:
            raise error
        return result

    def _main(self, task: Callable[["ThreadCoroutine"], None]) -> None:
        self._replies.get()
        try:
            task(self)
        except BaseException as error:
            self._failure = error
        self.ended = True
        self._requests.put(None)
