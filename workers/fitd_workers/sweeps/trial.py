"""An attempt at a sweep's trial: it shares its data with the other trials, and may be pruned."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from math import inf
from time import monotonic
from typing import Any

from fitd.search.pruning import Curve, LossTracker
from fitd.specs.history import Epoch
from fitd.specs.job import JobSpec
from fitd.store.database import Database
from fitd.store.database.outages import OUTAGES
from fitd.store.queue import Claim, results, sweep_queue
from fitd.store.resources import history
from fitd_workers.runner.attempt import Attempt
from fitd_workers.runner.recorder import Controls
from fitd_workers.sweeps.shared_data import DataCache
from fitd_workers.training.assignment import Assignment, Outcome
from fitd_workers.training.data import TrainingData
from fitd_workers.training.monitor import Artifact, Monitor

log = logging.getLogger("fitd.worker")

_PEERS_FRESH_SECONDS = 1.0


class Pruned(Exception):
    """The trial lags behind the others."""


class TrialAttempt(Attempt):
    def __init__(self, db: Database, claim: Claim, device: str, controls: Controls, cache: DataCache) -> None:
        super().__init__(db, claim, device, controls)
        assert claim.sweep is not None
        self._sweep, self._cache = claim.sweep, cache
        self._pruner: Pruner | None = None

    def read_data(self, assignment: Assignment) -> TrainingData:
        return self._cache.read(self._sweep, assignment)

    def monitor(self, spec: JobSpec) -> Monitor:
        recorder, epochs = super().monitor(spec), spec.planned_epochs

        def pruner() -> Pruner | None:
            with self.db.read() as connection:
                if epochs is None or not sweep_queue.prunes(connection, self._sweep):
                    return None
                earlier = history.read(connection, self.claim.job) if self.resumed_epoch else []
            return Pruner(self.db, self._sweep, recorder, epochs, earlier)

        self._pruner = self.retrying(pruner)
        return self._pruner or recorder

    def result(self, outcome: Outcome) -> dict[str, Any]:
        contest = outcome.promotion and {"won": outcome.promotion.moved, "incumbent": self.incumbent}
        curve = self._pruner and self._pruner.losses.final_curve()
        return super().result(outcome) | {"trial": {"curve": curve, "contest": contest}}

    def fail(self, error: Exception) -> None:
        def store() -> None:
            with self.ending() as (connection, artifacts):
                results.prune(connection, self.claim, self.recorder.unstored, artifacts)

        if isinstance(error, Pruned):
            self.retrying(store)
            log.info("%s was pruned", self.claim.job)
        else:
            super().fail(error)


class Pruner:
    """The monitor of a trial that may be pruned."""

    def __init__(self, db: Database, sweep: str, monitor: Monitor, epochs: int, earlier: Iterable[Epoch]) -> None:
        """`earlier` is the history up to the checkpoint that the trial resumes from."""
        self._db, self._sweep, self._monitor = db, sweep, monitor
        self._peers: list[Curve] = []
        self._read_at = -inf
        self.losses = LossTracker(epochs)
        for point in earlier:
            self._observe(point)

    def epoch(self, point: Epoch) -> None:
        self._monitor.epoch(point)
        if self._observe(point) and self.losses.should_prune(self._current_peers()):
            raise Pruned

    def artifact(self, kind: Artifact, content: bytes) -> None:
        self._monitor.artifact(kind, content)

    def poll(self, snapshot: Callable[[], bytes] | None = None) -> None:
        self._monitor.poll(snapshot)

    def threads(self) -> int:
        return self._monitor.threads()

    def _observe(self, point: Epoch) -> bool:
        return point.validation_loss is not None and self.losses.observe(point.epoch, point.validation_loss)

    def _current_peers(self) -> list[Curve]:
        if monotonic() - self._read_at > _PEERS_FRESH_SECONDS:
            with suppress(*OUTAGES), self._db.read() as connection:
                self._peers = sweep_queue.curves(connection, self._sweep)
            self._read_at = monotonic()
        return self._peers
