"""The monitor of a trial that may be pruned."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from math import inf
from time import monotonic

from fitd.search.pruning import Curve, LossTracker
from fitd.specs.history import Epoch
from fitd.store.database import Database
from fitd.store.database.outages import OUTAGES
from fitd.store.queue import sweep_queue
from fitd_workers.training.monitor import Monitor

_PEERS_FRESH_SECONDS = 1.0


class Pruned(Exception):
    """The trial lags behind the others."""


class Pruner:
    def __init__(self, db: Database, sweep: str, monitor: Monitor, epochs: int, earlier: Iterable[Epoch]) -> None:
        """`earlier` is the history up to the checkpoint that the trial resumes from."""
        self._db, self._sweep, self._monitor = db, sweep, monitor
        self._peers: list[Curve] = []
        self._read_at = -inf
        self.course = LossTracker(epochs)
        for point in earlier:
            self._observe(point)

    def epoch(self, point: Epoch) -> None:
        self._monitor.epoch(point)
        if self._observe(point) and self.course.should_prune(self._current_peers()):
            raise Pruned

    def pulse(self, snapshot: Callable[[], bytes] | None = None) -> None:
        self._monitor.pulse(snapshot)

    def threads(self) -> int:
        return self._monitor.threads()

    def _observe(self, point: Epoch) -> bool:
        return point.validation_loss is not None and self.course.observe(point.epoch, point.validation_loss)

    def _current_peers(self) -> list[Curve]:
        if monotonic() - self._read_at > _PEERS_FRESH_SECONDS:
            with suppress(*OUTAGES), self._db.read() as connection:
                self._peers = sweep_queue.curves(connection, self._sweep)
            self._read_at = monotonic()
        return self._peers
