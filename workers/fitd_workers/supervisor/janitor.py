"""Gives back the space of what was deleted or has expired."""

import logging
import threading
from itertools import count

from fitd.store import cache
from fitd.store.blobs import collector
from fitd.store.database import Database
from fitd.store.database.outages import OUTAGES
from fitd.store.resources import idempotency

log = logging.getLogger("fitd.janitor")

_ROUND_SECONDS = 1.0
_ROUNDS_A_SWEEP = 5
_ROUNDS_A_KEY_EXPIRY = 60
_BETWEEN_STEPS_SECONDS = 0.005  # Other writers get their turn.


def tidy(db: Database, stop: threading.Event) -> None:
    for number in count(1):
        if stop.wait(_ROUND_SECONDS):
            return
        try:
            if number % _ROUNDS_A_SWEEP == 0:  # First, since on a full disk it is the one that needs no room.
                cache.sweep(db)
            for _ in collector.steps(db):
                if stop.wait(_BETWEEN_STEPS_SECONDS):
                    return
            if number % _ROUNDS_A_KEY_EXPIRY == 0:
                with db.write() as connection:
                    idempotency.forget_expired(connection)
        except OUTAGES:
            pass
        except Exception:
            log.exception("Freeing space failed")
