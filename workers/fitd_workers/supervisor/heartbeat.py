"""What a supervisor tells the database: who is alive, whose leases to renew, and whose jobs to requeue."""

import logging
from collections.abc import Sequence
from math import inf
from time import monotonic
from typing import Protocol

from fitd.specs.worker import Worker
from fitd.store import queue
from fitd.store.database import Database
from fitd.store.queue import Claim
from fitd.store.resources import workers

log = logging.getLogger("fitd.supervisor")

_BEATS_PER_LEASE = 4


class WorkerHandle(Protocol):
    """A supervisor's child: a local process or a Ray task."""

    worker: Worker

    @property
    def claim(self) -> Claim | None: ...

    def is_alive(self) -> bool: ...

    def paused_for(self) -> float:
        """In seconds; 0 unless it is known to be paused."""

    def ask_to_stop(self) -> None:
        """It then stores a checkpoint, hands its job back and ends."""

    def ends_within(self, seconds: float) -> bool: ...

    def kill(self) -> None:
        """This does not count as a crash of its job."""

    def crash(self) -> str | None:
        """How it died, to follow the words "the worker"; None if it was stopped on purpose."""


class Heartbeat:
    def __init__(self, db: Database) -> None:
        self._db, self._lease = db, db.settings.lease_seconds
        self._dead: dict[str, str | None] = {}  # dead workers whose jobs are not yet released, and their crashes
        self._last = -inf
        self._connected_since = inf  # the start of the current run of heartbeats without a gap
        self._changed = False  # a child has started or died since the last heartbeat

    def note_start(self) -> None:
        self._changed = True

    def note_death(self, child: WorkerHandle) -> None:
        self._dead[child.worker.id] = child.crash()
        self._changed = True

    def is_due(self) -> bool:
        return self._changed or monotonic() - self._last >= self._lease / _BEATS_PER_LEASE

    def beat(self, children: Sequence[WorkerHandle], also: Sequence[Worker] = ()) -> None:
        """`also` are listed as workers, though they run no job themselves."""
        # A child that has been paused for a whole lease loses its job, which does not count as a crash.
        paused = {child.worker.id: None for child in children if child.paused_for() >= self._lease}
        awake = [child for child in children if child.worker.id not in paused]
        with self._db.write() as connection:
            if monotonic() - self._last > self._lease * 2.5 / _BEATS_PER_LEASE:
                self._connected_since = monotonic()
            listed = [*(child.worker for child in awake), *also]
            workers.report(connection, listed, [*self._dead, *paused], self._lease)
            queue.renew(connection, [claim for child in awake if (claim := child.claim)], self._lease)
            requeued = [
                job
                for worker, crash in {**self._dead, **paused}.items()
                for job in queue.release(connection, worker, crash)
            ]
            # An outage of the database stopped all renewals, so after one, others get a full lease to renew theirs.
            if monotonic() - self._connected_since >= self._lease:
                requeued += queue.expire(connection)
        self._dead.clear()
        self._last, self._changed = monotonic(), False
        for job in requeued:
            log.warning("%s lost its worker", job)
