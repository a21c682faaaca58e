"""The supervisor loop that local processes and Ray tasks share: it keeps jobs safe when their workers die."""

import logging
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from math import inf
from multiprocessing.connection import wait
from time import monotonic
from typing import Generic, Protocol, Self, TypeVar

from fitd.runtime.settings import Settings
from fitd.specs.job import Worker
from fitd.store import cache, queue
from fitd.store.blobs import collector
from fitd.store.database import Database
from fitd.store.database.outages import OUTAGES
from fitd.store.queue import Claim
from fitd.store.resources import idempotency, workers

log = logging.getLogger("fitd.supervisor")

RESTART_SECONDS = 5.0  # A child that fails is replaced no sooner than this after its start, to slow a crash loop.
_TICK_SECONDS = 0.2
_BEATS_PER_LEASE = 4
_CANCEL_SECONDS = 1.0  # for a child to stop work on a cancelled job
_STOP_SECONDS = 5.0  # for a child to store a checkpoint; `docker stop` allows 10
_ROUND_SECONDS = 1.0
_ROUNDS_PER_CACHE_CLEAN = 5
_ROUNDS_PER_KEY_EXPIRY = 60
_BETWEEN_STEPS_SECONDS = 0.005  # so that other writers get the lock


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
    """Tells the database who is alive, whose leases to renew, and whose jobs to requeue."""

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


Handle = TypeVar("Handle", bound=WorkerHandle)


class BaseSupervisor(ABC, Generic[Handle]):
    """A context manager. Even with no workers of its own, it requeues jobs whose leases expire, and frees space."""

    def __init__(self, settings: Settings) -> None:
        self._db = Database(settings)
        self._heartbeat = Heartbeat(self._db)
        self._children: list[Handle] = []
        self._lapsed_since: dict[tuple[Handle, Claim], float] = {}  # for children still at work on a lapsed claim
        self._started, self._stopped = threading.Event(), threading.Event()
        self._interrupt, self._stop = os.pipe()
        self._thread = threading.Thread(target=self._run, name="fitd-supervisor", daemon=True)
        self._cleaner = threading.Thread(target=_free_space, args=(self._db, self._stopped), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._cleaner.start()
        self._started.wait()  # So that the first request finds the workers listed.
        return self

    def __exit__(self, *_: object) -> None:
        self.begin_stop()
        self._thread.join()
        self._cleaner.join()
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
        """Block until `begin_stop` is called."""
        wait([self._interrupt])

    @abstractmethod
    def _tick(self) -> None:
        """Remove dead children, start new ones, send a heartbeat if one is due, and check the claims."""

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

    def _remove_dead(self) -> list[Handle]:
        dead = [child for child in self._children if not child.is_alive()]
        for child in dead:
            if crash := child.crash():
                log.warning("The worker %s %s", child.worker.id, crash)
            self._children.remove(child)
            self._heartbeat.note_death(child)
        return dead

    def _check_claims(self) -> None:
        """Kill a child that goes on with a job that it has lost, as when it is stuck in one long library call."""
        claims = {child: claim for child in self._children if (claim := child.claim)}
        if not claims:
            return
        with self._db.read() as connection:
            held = queue.held(connection, claims.values())
        lapsed = [(child, claim) for child, claim in claims.items() if claim not in held and not child.paused_for()]
        self._lapsed_since = {pair: self._lapsed_since.get(pair, monotonic()) for pair in lapsed}
        for (child, claim), since in self._lapsed_since.items():
            if monotonic() - since >= _CANCEL_SECONDS and child.claim == claim:
                log.warning("Replacing %s, which has not let go of %s", child.worker.id, claim.job)
                child.kill()

    def _stop_children(self) -> None:
        for child in self._children:
            child.ask_to_stop()
        deadline = monotonic() + _STOP_SECONDS
        for child in self._children:
            if not child.ends_within(max(deadline - monotonic(), 0)):
                child.kill()
        self._remove_dead()
        with suppress(*OUTAGES):  # If this fails, the jobs are requeued when their leases expire.
            self._heartbeat.beat([])


def _free_space(db: Database, stop: threading.Event) -> None:
    """Until `stop`, remove the cache files, blobs and idempotency keys that were deleted or have expired."""
    for number in count(1):
        if stop.wait(_ROUND_SECONDS):
            return
        try:
            if number % _ROUNDS_PER_CACHE_CLEAN == 0:  # First, as it alone works on a full disk.
                cache.clean(db)
            for _ in collector.steps(db):
                if stop.wait(_BETWEEN_STEPS_SECONDS):
                    return
            if number % _ROUNDS_PER_KEY_EXPIRY == 0:
                with db.write() as connection:
                    idempotency.forget_expired(connection)
        except OUTAGES:
            pass
        except Exception:
            logging.getLogger("fitd.janitor").exception("Freeing space failed")
