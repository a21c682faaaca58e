"""Keeps a machine's workers alive."""

import logging
import socket
from time import monotonic

from fitd.runtime.settings import Settings
from fitd.store.resources import workers
from fitd_workers.supervisor import devices
from fitd_workers.supervisor.child import Child
from fitd_workers.supervisor.shared_claims import SharedClaims
from fitd_workers.supervisor.supervision import LEAST_LIFE_SECONDS, Supervision

log = logging.getLogger("fitd.supervisor")


class Supervisor(Supervision[Child]):
    def __init__(self, settings: Settings, workers: int | None = None, device: str = "auto") -> None:
        self.devices = devices.plan(workers, device)
        super().__init__(settings)
        self._roster = SharedClaims.create(len(self.devices))
        self._vacant = dict.fromkeys(range(len(self.devices)), 0.0)  # seats, and when each may be filled
        self._blocked_since: float | None = None

    def _close(self) -> None:
        self._roster.close()

    def _tick(self) -> None:
        for child in self._bury_the_dead():
            self._vacant[child.seat] = child.started_at + LEAST_LIFE_SECONDS if child.process.returncode > 0 else 0.0
        for seat in [seat for seat, when in self._vacant.items() if when <= monotonic()]:
            self._children.append(Child(self._db.settings, self.devices[seat], self._roster, seat))
            del self._vacant[seat]
            self._heartbeat.note_start()
        if self._a_paused_child_blocks_writing():
            return
        if self._heartbeat.is_due():
            self._heartbeat.beat(self._children)
        self._roster.set_busy_elsewhere(self._busy_elsewhere())
        self._check_claims()

    def _a_paused_child_blocks_writing(self) -> bool:
        """Nothing but death takes SQLite's write lock from a process."""
        paused = [child for child in self._children if child.paused_since]
        if not (paused and self._db.writers_are_blocked()):
            self._blocked_since = None
            return False
        self._blocked_since = self._blocked_since or monotonic()
        if monotonic() - self._blocked_since >= self._db.settings.lease_seconds:
            for child in paused:
                log.warning("Replacing %s, which is paused while the database is locked", child.worker.id)
                child.kill()
        return True

    def _busy_elsewhere(self) -> int:
        if not any(child.claim for child in self._children):
            return 0
        ours = [child.worker.id for child in self._children]
        with self._db.read() as connection:
            return workers.busy_on(connection, socket.gethostname(), besides=ours)
