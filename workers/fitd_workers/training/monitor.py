"""How training talks to whatever runs it."""

from collections.abc import Callable
from typing import Protocol

from fitd.specs.history import Epoch


class Monitor(Protocol):
    def epoch(self, point: Epoch) -> None:
        """Take a finished epoch's history point. It is cheap: points are stored in batches."""

    def pulse(self, snapshot: Callable[[], bytes] | None = None) -> None:
        """Called every few tens of milliseconds; raises when the job must stop.

        It calls `snapshot` when a checkpoint is due. A run resumed from those bytes reports exactly the epochs that
        were not yet reported when they were taken.
        """

    def threads(self) -> int:
        """How many cores this job may use right now."""


class Unwatched:
    """A monitor for training that nobody follows."""

    def __init__(self, threads: int = 1) -> None:
        self.history: list[Epoch] = []
        self._threads = threads

    def epoch(self, point: Epoch) -> None:
        self.history.append(point)

    def pulse(self, snapshot: Callable[[], bytes] | None = None) -> None:
        pass

    def threads(self) -> int:
        return self._threads
