"""Keeps jobs safe whatever happens to the workers that run them, be those processes here or tasks on a cluster."""

import logging
import os
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from multiprocessing.connection import wait
from time import monotonic
from typing import Generic, Self, TypeVar

from fitd.runtime.settings import Settings
from fitd.store import queue
from fitd.store.database import Database
from fitd.store.database.outages import OUTAGES
from fitd_workers.supervisor import janitor
from fitd_workers.supervisor.heartbeat import Heartbeat, Supervised

log = logging.getLogger("fitd.supervisor")

LEAST_LIFE_SECONDS = 5.0  # A child that fails by itself sooner is replaced no sooner.
_TICK_SECONDS = 0.2
_OBEY_SECONDS = 1.0  # for a child to let go of a cancelled job
_STOP_SECONDS = 5.0  # for a child to store a checkpoint; `docker stop` allows 10


Kind = TypeVar("Kind", bound=Supervised)


class Supervision(ABC, Generic[Kind]):
    """A context manager. With no workers it still takes jobs away from silent ones elsewhere, and frees space."""

    def __init__(self, settings: Settings) -> None:
        self._db = Database(settings)
        self._heartbeat = Heartbeat(self._db)
        self._children: list[Kind] = []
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
        self._close()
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

    @abstractmethod
    def _tick(self) -> None:
        """Bury the dead, start children, beat when it is due, and check the claims."""

    @abstractmethod
    def _close(self) -> None: ...

    def _pause(self, seconds: float) -> None:
        wait([self._interrupt], seconds)

    def _run(self) -> None:
        while True:
            try:
                self._tick()
            except OUTAGES:
                pass
            except Exception:
                log.exception("Supervising failed, and goes on")
            self._started.set()
            self._pause(min(_TICK_SECONDS, self._db.settings.lease_seconds / 8))
            if wait([self._interrupt], 0):
                break
        self._stopped.set()
        self._stop_children()

    def _bury_the_dead(self) -> list[Kind]:
        dead = [child for child in self._children if not child.is_alive()]
        for child in dead:
            if crash := child.crash():
                log.warning("The worker %s %s", child.worker.id, crash)
            self._children.remove(child)
            self._heartbeat.note_death(child)
        return dead

    def _check_claims(self) -> None:
        """A child notices a cancel by itself, unless it is stuck in one long call."""
        claims = {child: claim for child in self._children if (claim := child.claim)}
        if not claims:
            return
        with self._db.read() as connection:
            held = queue.held(connection, claims.values())
        for child, claim in claims.items():
            if claim in held or child.paused_for():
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
            if not child.ends_within(max(deadline - monotonic(), 0)):
                child.kill()
        self._bury_the_dead()
        with suppress(*OUTAGES):  # Then their leases run out.
            self._heartbeat.beat([])
