"""An attempt at a sweep's trial: it shares its data with the other trials, and may be pruned."""

import logging
from collections.abc import Iterable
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
from fitd_workers.runner.attempt import Attempt, retried
from fitd_workers.runner.recorder import Controls, Recorder
from fitd_workers.sweeps.shared_data import DataCache
from fitd_workers.training.data import Assignment, Outcome, TrainingData

log = logging.getLogger("fitd.worker")

_PEERS_FRESH_SECONDS = 1.0


class Pruned(Exception):
    """The trial lags behind the others."""


class TrialAttempt(Attempt):
    def __init__(self, db: Database, claim: Claim, device: str, controls: Controls, cache: DataCache) -> None:
        super().__init__(db, claim, device, controls)
        assert claim.sweep is not None
        self._sweep, self._cache = claim.sweep, cache

    def read_data(self, assignment: Assignment) -> TrainingData:
        return self._cache.read(self._sweep, assignment)

    @retried
    def new_recorder(self, spec: JobSpec) -> Recorder:
        with self.db.read() as connection:
            if spec.planned_epochs is None or not sweep_queue.prunes(connection, self._sweep):
                return super().new_recorder(spec)
            earlier = history.read(connection, self.claim.job) if self.resumed_epoch else []
        return PruningRecorder(self, self._sweep, spec.planned_epochs, earlier)

    def result(self, outcome: Outcome) -> dict[str, Any]:
        contest = outcome.promotion and {"won": outcome.promotion.moved, "incumbent": self.incumbent}
        curve = self.recorder.losses.final_curve() if isinstance(self.recorder, PruningRecorder) else None
        return super().result(outcome) | {"trial": {"curve": curve, "contest": contest}}

    def fail(self, error: Exception) -> None:
        if isinstance(error, Pruned):
            self._prune()
        else:
            super().fail(error)

    @retried
    def _prune(self) -> None:
        with self.ending() as (connection, artifacts):
            results.prune(connection, self.claim, self.recorder.unstored, artifacts)
        log.info("%s was pruned", self.claim.job)


class PruningRecorder(Recorder):
    def __init__(self, attempt: Attempt, sweep: str, epochs: int, earlier: Iterable[Epoch]) -> None:
        """`earlier` is the history up to the checkpoint that the trial resumes from."""
        super().__init__(attempt.db, attempt.claim, attempt.controls, epoch=attempt.resumed_epoch, epochs=epochs)
        self._sweep, self.losses = sweep, LossTracker(epochs)
        self._peers: list[Curve] = []
        self._read_at = -inf
        for point in earlier:
            self._observe(point)

    def epoch(self, point: Epoch) -> None:
        super().epoch(point)
        if self._observe(point) and self.losses.should_prune(self._current_peers()):
            raise Pruned

    def _observe(self, point: Epoch) -> bool:
        return point.validation_loss is not None and self.losses.observe(point.epoch, point.validation_loss)

    def _current_peers(self) -> list[Curve]:
        if monotonic() - self._read_at > _PEERS_FRESH_SECONDS:
            with suppress(*OUTAGES), self._db.read() as connection:
                self._peers = sweep_queue.curves(connection, self._sweep)
            self._read_at = monotonic()
        return self._peers
