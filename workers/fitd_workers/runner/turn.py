"""How long a job, or a batch of trials, keeps its worker while other tokens wait."""

from math import inf
from time import monotonic

from fitd.store import queue
from fitd.store.database import Database
from fitd.store.queue import Claim, fairness
from fitd_workers.runner.attempt import avoided_datasets
from fitd_workers.sweeps.sweeper import Sweeper

_LOOKS_A_TURN = 30


class Turn:
    """It begins with the claim."""

    def __init__(self, db: Database, sweeper: Sweeper, device: str) -> None:
        self._db, self._sweeper, self._device = db, sweeper, device
        self._seconds, self._began = db.settings.turn_seconds, monotonic()
        self._look_at = inf
        self._owner: str | None = None
        self.successor: str | None = None  # the job that gets this worker next

    def is_over(self, claim: Claim) -> bool:
        """Ask whenever the job could store a checkpoint."""
        now = monotonic()
        if self._look_at == inf:
            # Reading the data is done anew at each resume, and must not use up every turn.
            self._look_at = max(self._began + self._seconds, now + self._seconds / 2)
        elif self.successor is None and now >= self._look_at:
            self._look_at = now + self._seconds / _LOOKS_A_TURN
            self.successor = self._find_successor(claim)
        return self.successor is not None

    def _find_successor(self, claim: Claim) -> str | None:
        db = self._db
        with db.read() as connection:
            if self._owner is None:
                self._owner = str(queue.claimed_row(connection, claim).owner)
            # A sweep shows that it waits by a trial in the queue, and no worker may be free to make one.
            trials = self._sweeper.due_for_others(connection, self._owner)
            # A job that was posted this moment may be about to get an idle worker.
            waited = self._seconds / _LOOKS_A_TURN
            owed = fairness.owed_a_worker(connection, self._owner, self._device, avoided_datasets(), waited)
        if not (trials or owed):
            return None
        with db.write() as connection:
            for store_trial in trials:
                store_trial(connection)
            return next((job for job in owed if fairness.reserve(connection, job, db.settings.lease_seconds)), None)
