"""Keeps a machine's workers alive, and their jobs safe when they are not."""

import logging
import os
import socket
import subprocess
import threading
from contextlib import suppress
from multiprocessing.connection import wait
from time import monotonic
from typing import Self

from fitd.settings import Settings
from fitd.store import queue, workers
from fitd.store.database import Database
from fitd.store.failures import OUTAGES
from fitd_workers import devices, janitor
from fitd_workers.child import Child
from fitd_workers.heartbeat import Heartbeat
from fitd_workers.roster import Roster

log = logging.getLogger("fitd.supervisor")

_TICK_SECONDS = 0.2
_OBEY_SECONDS = 1.0  # for a child to let go of a cancelled job
_STOP_SECONDS = 5.0  # for a child to store a checkpoint; `docker stop` allows 10
_LEAST_LIFE_SECONDS = 5.0  # A child that fails by itself sooner is replaced no sooner.


class Supervisor:
    """A context manager. With no workers it still takes jobs away from silent ones elsewhere, and frees space."""

    def __init__(self, settings: Settings, workers: int | None = None, device: str = "auto") -> None:
        self.devices = devices.plan(workers, device)
        self._db = Database(settings)
        self._heartbeat = Heartbeat(self._db)
        self._roster = Roster.create(len(self.devices))
        self._children: list[Child] = []
        self._vacant = dict.fromkeys(range(len(self.devices)), 0.0)  # seats, and when each may be filled
        self._blocked_since: float | None = None
        self._started, self._stopped = threading.Event(), threading.Event()
        self._interrupt, self._stop = os.pipe()
        self._thread = threading.Thread(target=self._run, name="fitd-supervisor", daemon=True)
        self._janitor = threading.Thread(target=janitor.tidy, args=(self._db, self._stopped), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._janitor.start()
        self._started.wait()  # So that the first request finds the workers listed.
        return self

    def __exit__(self, *_: object) -> None:
        self.begin_stop()
        self._thread.join()
        self._janitor.join()
        self._roster.close()
        self._db.close()
        stop, self._stop = self._stop, -1
        os.close(stop)
        os.close(self._interrupt)

    def begin_stop(self) -> None:
        """Hand back the running jobs and end the workers. It returns at once, and is safe in a signal handler."""
        with suppress(OSError):
            os.write(self._stop, b"!")
        for child in list(self._children):  # Here too, as our thread may be waiting for the database.
            child.ask_to_stop()

    def wait(self) -> None:
        """Until a stop has begun."""
        wait([self._interrupt])

    def _run(self) -> None:
        while True:
            try:
                self._tick()
            except OUTAGES:
                pass
            except Exception:
                log.exception("Supervising failed, and goes on")
            self._started.set()
            if wait([self._interrupt], min(_TICK_SECONDS, self._db.settings.lease_seconds / 8)):
                break
        self._stopped.set()
        self._stop_children()

    def _tick(self) -> None:
        self._bury_the_dead()
        for seat in [seat for seat, when in self._vacant.items() if when <= monotonic()]:
            self._children.append(Child(self._db.settings, self.devices[seat], self._roster, seat))
            del self._vacant[seat]
            self._heartbeat.note_start()
        if self._a_paused_child_blocks_writing():
            return
        if self._heartbeat.is_due():
            self._heartbeat.beat(self._children)
        self._check_claims()

    def _bury_the_dead(self) -> None:
        for child in [child for child in self._children if not child.is_alive()]:
            if crash := child.crash():
                log.warning("The worker %s %s", child.worker.id, crash)
            self._children.remove(child)
            self._heartbeat.note_death(child)
            self._vacant[child.seat] = child.started_at + _LEAST_LIFE_SECONDS if child.process.returncode > 0 else 0.0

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

    def _check_claims(self) -> None:
        """A child notices a cancel by itself, unless it is stuck in one long call."""
        claims = {child: claim for child in self._children if (claim := child.claim)}
        if not claims:
            self._roster.post_busy_elsewhere(0)
            return
        ours = [child.worker.id for child in self._children]
        with self._db.read() as connection:
            self._roster.post_busy_elsewhere(workers.busy_on(connection, socket.gethostname(), besides=ours))
            lapsed = {child for child, claim in claims.items() if not queue.holds(connection, claim)}
        for child, claim in claims.items():
            if child not in lapsed or child.paused_since:
                child.lost = None
            elif child.lost is None or child.lost[0] != claim:
                child.lost = (claim, monotonic())
            elif monotonic() - child.lost[1] >= _OBEY_SECONDS and child.claim == claim:
                log.warning("Replacing %s, which has not let go of %s", child.worker.id, claim.job)
                child.kill()

    def _stop_children(self) -> None:
        for child in self._children:
            child.ask_to_stop()
        deadline = monotonic() + _STOP_SECONDS
        for child in self._children:
            try:
                child.process.wait(max(deadline - monotonic(), 0))
            except subprocess.TimeoutExpired:
                child.kill()
        self._bury_the_dead()
        with suppress(*OUTAGES):  # Then their leases run out.
            self._heartbeat.beat([])
