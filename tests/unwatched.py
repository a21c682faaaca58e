"""A monitor for training that nobody follows."""

from collections.abc import Callable

from fitd.specs.history import Epoch
from fitd_workers.training.monitor import Artifact


class Unwatched:
    def __init__(self, threads: int = 1) -> None:
        self.history: list[Epoch] = []
        self.artifacts: dict[Artifact, bytes] = {}
        self.stages: list[str | None] = []
        self._threads = threads

    def epoch(self, point: Epoch) -> None:
        self.history.append(point)

    def begin_fit(self, number: int, count: int, epochs: int | None) -> None:
        pass

    def later_epoch(self, point: Epoch) -> None:
        pass

    def artifact(self, kind: Artifact, content: bytes) -> None:
        self.artifacts[kind] = content

    def poll(self, snapshot: Callable[[], bytes] | None = None) -> None:
        pass

    def stage(self, doing: str | None) -> None:
        self.stages.append(doing)

    def threads(self) -> int:
        return self._threads
