"""A function that can be suspended from deep within. It has a thread, but runs only while its caller waits."""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")


class Turn:
    def __init__(self, task: Callable[["Turn"], None]) -> None:
        self._answers: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()
        self._requests: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._failure: BaseException | None = None
        self.ended = False
        threading.Thread(target=self._live, args=(task,), daemon=True).start()

    def resume(self) -> None:
        """Let it run until it pauses or ends, and meanwhile do what it asks for."""
        self._answers.put((None, None))
        while (request := self._requests.get()) is not None:
            try:
                self._answers.put((request(), None))
            except Exception as error:
                self._answers.put((None, error))
        if self._failure:
            raise self._failure

    def pause(self) -> None:
        self._requests.put(None)
        self._answers.get()

    def ask(self, request: Callable[[], Result]) -> Result:
        """Have it done on the thread that resumed the task."""
        self._requests.put(request)
        result: Result
        result, error = self._answers.get()
        if error:
            raise error
        return result

    def _live(self, task: Callable[["Turn"], None]) -> None:
        self._answers.get()
        try:
            task(self)
        except BaseException as error:
            self._failure = error
        self.ended = True
        self._requests.put(None)
