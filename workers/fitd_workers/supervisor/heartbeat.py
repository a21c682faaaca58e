"""What a supervisor tells the database: who is alive, whose leases go on, and whose jobs must move."""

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

_BEATS_A_LEASE = 4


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


class Heartbeat:
    def __init__(self, db: Database) -> None:
        self._db, self._lease = db, db.settings.lease_seconds
        self._gone: dict[str, str | None] = {}  # dead workers whose jobs are not yet released, and their crashes
        self._last = -inf
        self._unbroken_since = inf
        self._news = False

    def note_start(self) -> None:
        self._news = True

    def note_death(self, child: Supervised) -> None:
        self._gone[child.worker.id] = child.crash()
        self._news = True

    def is_due(self) -> bool:
        return self._news or monotonic() - self._last >= self._lease / _BEATS_A_LEASE

    def beat(self, children: Sequence[Supervised], also: Sequence[Worker] = ()) -> None:
        """`also` are listed as workers, though they run no job themselves."""
        # A child that has been paused for a whole lease loses its job, but that is not the job's fault.
        silent = {child.worker.id: None for child in children if child.paused_for() >= self._lease}
        awake = [child for child in children if child.worker.id not in silent]
        with self._db.write() as connection:
            if monotonic() - self._last > self._lease * 2.5 / _BEATS_A_LEASE:
                self._unbroken_since = monotonic()
            listed = [*(child.worker for child in awake), *also]
            workers.report(connection, listed, [*self._gone, *silent], self._lease)
            queue.renew(connection, [claim for child in awake if (claim := child.claim)], self._lease)
            taken = [
                job
                for worker, crash in {**self._gone, **silent}.items()
                for job in queue.release(connection, worker, crash)
            ]
            # While we could not write, nor could the others: they get one lease in which to renew theirs.
            if monotonic() - self._unbroken_since >= self._lease:
                taken += queue.expire(connection)
        self._gone.clear()
        self._last, self._news = monotonic(), False
        for job in taken:
            log.warning("%s lost its worker", job)
