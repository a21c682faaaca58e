"""How training talks to whatever runs it."""

from collections.abc import Callable
from typing import Literal, Protocol

from fitd.errors import JobFailure
from fitd.specs.history import Epoch, TraceStep

Artifact = Literal["trace", "curves"]


class Diverged(JobFailure):
    """Training blew up. It carries the traced steps, which show how that began."""

    code = "diverged"

    def __init__(self, detail: str, trace: list[TraceStep]) -> None:
        super().__init__(detail)
        self.trace = trace


class Monitor(Protocol):
    def epoch(self, point: Epoch) -> None:
        """Take a finished epoch's history point. It is cheap: points are stored in batches."""

    def artifact(self, kind: Artifact, content: bytes) -> None:
        """Take what is stored with the job however it ends, so that a diverged one still leaves its trace."""

    def poll(self, snapshot: Callable[[], bytes] | None = None) -> None:
        """Called every few tens of milliseconds; raises when the job must stop.

        It calls `snapshot` when a checkpoint is due. A run resumed from those bytes reports exactly the epochs that
        were not yet reported when they were taken.
        """

    def threads(self) -> int:
        """How many cores this job may use right now."""
