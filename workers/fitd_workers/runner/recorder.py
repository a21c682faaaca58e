"""The monitor of a claimed job: it stores history and checkpoints, and stops training when the job must stop."""

import logging
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from math import inf
from time import monotonic

from fitd.runtime import machine
from fitd.specs.history import Epoch
from fitd.store import blobs, queue
from fitd.store.database import Database
from fitd.store.database.outages import OUTAGES
from fitd.store.queue import Claim, ClaimLost, results
from fitd_workers.runner.pace import Pace
from fitd_workers.training.monitor import Artifact

log = logging.getLogger("fitd.worker")

_REPORT_SECONDS = 0.25
_MOST_REPORTS_A_SECOND = 20  # of all the jobs of a process, which hold up each other
_RETRY_SECONDS = 1.0
_TRAINING_PER_CHECKPOINT = 20  # times as long as the last checkpoint took
_WAIT_FOR_SNAPSHOT_SECONDS = 1.0


@dataclass(frozen=True)
class Controls:
    """What the process that runs a job tells it."""

    threads: Callable[[], int] = machine.cores
    stopping: Callable[[], bool] = lambda: False
    jobs: int = 1  # that it runs at once
    batch: str | None = None  # the first of those jobs, if there are several
    turn_is_over: Callable[[Claim], bool] | None = None


class ShuttingDown(Exception):
    """The worker is shutting down, and the job goes back to the queue."""


class GaveWay(ClaimLost):
    """The job is back in the queue with a checkpoint, so that another token's can have the worker."""


class Recorder:
    def __init__(self, db: Database, claim: Claim, controls: Controls, *, epoch: int, epochs: int | None) -> None:
        self._db, self._claim, self._controls = db, claim, controls
        self._epoch, self._pace = epoch, Pace(epoch, epochs)
        self._stage: str | None = None
        self.unstored: list[Epoch] = []
        self.artifacts: dict[Artifact, bytes] = {}
        self.has_trained = False
        self._report_seconds = max(_REPORT_SECONDS, (controls.jobs - 1) / _MOST_REPORTS_A_SECOND)
        now = monotonic()
        self._renewed_at = now
        self._report_at = now + self._report_seconds
        self._checkpoint_at = now + db.settings.checkpoint_seconds
        self._stop_at, self._stays_until = inf, -inf

    def epoch(self, point: Epoch) -> None:
        self.unstored.append(point)
        self._epoch, self.has_trained = point.epoch, True
        self._pace.epoch(point)

    def begin_fit(self, number: int, count: int, epochs: int | None) -> None:
        self._pace.begin_fit(number, count, epochs)

    def later_epoch(self, point: Epoch) -> None:
        self._pace.epoch(point)

    def artifact(self, kind: Artifact, content: bytes) -> None:
        self.artifacts[kind] = content

    def stage(self, doing: str | None) -> None:
        if doing != self._stage:
            with suppress(*OUTAGES), self._db.write(durable=False) as connection:
                results.stage(connection, self._claim, doing)
                self._stage = doing

    def threads(self) -> int:
        return self._controls.threads()

    def poll(self, snapshot: Callable[[], bytes] | None = None) -> None:
        now = monotonic()
        self.has_trained |= snapshot is not None
        try:
            if self._controls.stopping():
                self._stop(now, snapshot)
            elif snapshot and self._must_give_way(now):
                self._store(snapshot(), gives_way=True)
                raise GaveWay
            elif snapshot and now >= self._checkpoint_at:
                self._store(snapshot())
                pause = max(self._db.settings.checkpoint_seconds, _TRAINING_PER_CHECKPOINT * (monotonic() - now))
                self._checkpoint_at = monotonic() + pause
            elif now >= self._report_at:
                self._report(now)
        except OUTAGES as outage:
            # Training goes on: the history waits here, and the last checkpoint still stands.
            log.warning("%s cannot store its progress: %s", self._claim.job, outage.detail)
            self._report_at = monotonic() + _RETRY_SECONDS
            self._checkpoint_at = max(self._checkpoint_at, self._report_at + self._db.settings.checkpoint_seconds)
            self._stays_until = self._report_at + self._db.settings.checkpoint_seconds

    def _must_give_way(self, now: float) -> bool:
        turn_is_over = self._controls.turn_is_over
        return turn_is_over is not None and now >= self._stays_until and turn_is_over(self._claim)

    def _stop(self, now: float, snapshot: Callable[[], bytes] | None) -> None:
        self._stop_at = min(self._stop_at, now + _WAIT_FOR_SNAPSHOT_SECONDS)
        if snapshot:
            with suppress(*OUTAGES):
                self._store(snapshot())
        if snapshot or now >= self._stop_at:
            raise ShuttingDown

    def _report(self, now: float) -> None:
        # The supervisor renews the lease too, but it may be the one that is paused.
        if self.unstored or self._pace.has_news or now - self._renewed_at > self._db.settings.lease_seconds / 3:
            self._store(None)
            return
        with self._db.read() as connection:
            if not queue.holds(connection, self._claim):
                raise ClaimLost
        self._report_at = monotonic() + self._report_seconds

    def _store(self, checkpoint: bytes | None, *, gives_way: bool = False) -> None:
        pace, eta_seconds = self._pace.report()
        staging = nullcontext() if checkpoint is None else blobs.staged(self._db, checkpoint)
        with staging as blob, self._db.write() as connection:
            results.progress(
                connection,
                self._claim,
                self.unstored,
                epoch=self._epoch,
                eta_seconds=eta_seconds,
                pace=pace,
                lease_seconds=self._db.settings.lease_seconds,
                checkpoint=blob,
            )
            if gives_way:
                queue.give_way(connection, self._claim, self._controls.batch)
        self.unstored = []
        self._renewed_at = monotonic()
        self._report_at = self._renewed_at + self._report_seconds
