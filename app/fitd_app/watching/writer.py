"""Moves what a process has recorded into the database, beside the requests and never in their way."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from fitd.store.blobs import CHUNK_BYTES
from fitd.store.database import Database
from fitd.store.database.outages import OUTAGES
from fitd.store.resources import logs, traffic
from fitd_app.watching.recorder import Recorded, Recorder, logger

STORE_SECONDS = 1.0  # What a crash can lose.
_ROUNDS_PER_TIDY = 60
_PATIENCE_SECONDS = 2.0  # of a request in the pool
_BETWEEN_STEPS_SECONDS = 0.005  # so that other writers get their turn


class Writer:
    def __init__(self, db: Database) -> None:
        self.recorder = Recorder()
        self._db, self._storing, self._stopped = db, threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """For a process that answers requests. It also frees what has expired."""
        self._start(tidies=True)
        try:
            yield
        finally:
            self._stopped.set()
            self._store_in_time(self.recorder.take())

    def finish_request(self, recorder: Recorder) -> None:
        """For a process of the pool, once a request has been answered whole: its caller may look for the rows next."""
        self._start(tidies=False)
        self._store_in_time(recorder.take())

    def store(self) -> None:
        """What an outage keeps from the database is tried again later."""
        with self._storing:
            recorded = self.recorder.take()
            try:
                while recorded:
                    self._store_some(recorded)
            except OUTAGES:
                recorded.add(self.recorder.take())
                self.recorder.add(recorded)
            except Exception:
                logger.exception("What was recorded of the last predictions could not be stored")

    def erase_due(self) -> None:
        for _ in logs.erase_due(self._db):
            if self._stopped.wait(_BETWEEN_STEPS_SECONDS):
                return

    def _store_some(self, recorded: Recorded) -> None:
        """One transaction. What it stores leaves `recorded`."""
        if recorded.tallies:
            with self._db.write(durable=False) as connection:
                for model, tally in recorded.tallies.items():
                    traffic.add(connection, model, tally.until, tally.rows, tally.counts)
            recorded.tallies.clear()
            return
        log, size, chosen = recorded.blocks[0].log if recorded.blocks else next(iter(recorded.dropped)), 0, []
        for block in recorded.blocks:
            if block.log == log and size < CHUNK_BYTES:
                chosen.append(block)
                size += block.size
        with self._db.write() as connection:
            is_too_large = logs.add(connection, log, chosen, recorded.dropped[log])
        recorded.blocks = [block for block in recorded.blocks if not any(block is one for one in chosen)]
        recorded.held_bytes -= size
        del recorded.dropped[log]
        if is_too_large:
            self.erase_due()

    def _store_in_time(self, recorded: Recorded) -> None:
        self.recorder.add(recorded)
        thread = threading.Thread(target=self.store, name="watching", daemon=True)
        thread.start()
        thread.join(_PATIENCE_SECONDS)

    def _start(self, *, tidies: bool) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, args=[tidies], name="watching", daemon=True)
            self._thread.start()

    def _run(self, tidies: bool) -> None:
        for number in count():
            if self._stopped.wait(STORE_SECONDS):
                return
            self.store()
            try:
                if tidies and number % _ROUNDS_PER_TIDY == 0:
                    self._tidy()
            except OUTAGES:
                pass
            except Exception:
                logger.exception("Freeing old counts and logs failed")

    def _tidy(self) -> None:
        """It may take long, so it keeps storing meanwhile."""
        for steps in (logs.erase_due(self._db), iter(lambda: traffic.compact(self._db), False)):
            for _ in steps:
                if self._stopped.wait(_BETWEEN_STEPS_SECONDS):
                    return
                self.store()
