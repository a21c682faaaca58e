"""What a supervisor needs of a worker, wherever that runs."""

from typing import Protocol

from fitd.specs.worker import Worker
from fitd.store.queue import Claim


class Supervised(Protocol):
    worker: Worker
    lost: tuple[Claim, float] | None  # a claim that has lapsed, and since when it has held on to it

    @property
    def claim(self) -> Claim | None: ...

    def is_alive(self) -> bool: ...

    def paused_for(self) -> float:
        """In seconds; 0 unless it is known to be paused."""

    def ask_to_stop(self) -> None:
        """It then stores a checkpoint, hands its job back and ends."""

    def ends_within(self, seconds: float) -> bool: ...

    def kill(self) -> None:
        """Its job is not to blame."""

    def crash(self) -> str | None:
        """How it died, to follow the words "the worker"; None if it was stopped in order."""
