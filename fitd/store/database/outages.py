"""The one place where a driver's or a disk's error becomes a 503 or a 507."""

import errno
import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from sqlalchemy import exc

from fitd.errors import StorageFull, Unavailable

log = logging.getLogger("fitd.store")

OUTAGES = (Unavailable, StorageFull)
"""Temporary errors, after which a retry may succeed."""

_LOG_SECONDS = 10
_FULL = "The disk is full; nothing stored is lost, so free some space and try again."
_SQLITE_OUTAGES = {
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL),
    *(sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY),
}
_POSTGRES_DISK_FULL = "53100"
_POSTGRES_READ_ONLY = "25006"  # a standby, during a failover


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except (exc.DBAPIError, sqlite3.Error) as error:
        cause = getattr(error, "orig", error)
        sqlite_code, state = getattr(cause, "sqlite_errorcode", None), getattr(cause, "sqlstate", None)
        if sqlite_code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE) or state == _POSTGRES_DISK_FULL:
            raise StorageFull(_FULL) from error
        if sqlite_code == sqlite3.SQLITE_NOTADB:
            raise Unavailable("The file fitd.db is not a SQLite database; restore a backup.") from error
        if sqlite_code is not None:
            outage = sqlite_code & 0xFF in _SQLITE_OUTAGES
        else:
            lost = getattr(error, "connection_invalidated", False) or isinstance(error, exc.OperationalError)
            outage = lost or state == _POSTGRES_READ_ONLY
        if not outage:
            raise
        _log_once(str(cause).partition("\n")[0], period=time.monotonic() // _LOG_SECONDS)
        raise Unavailable("The database cannot be reached just now; try again shortly.") from error
    except (exc.TimeoutError, TimeoutError) as error:
        raise Unavailable("The database is too busy just now; try again shortly.") from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise StorageFull(_FULL) from error
        raise


@lru_cache(maxsize=16)
def _log_once(cause: str, period: float) -> None:
    """Once for each cause and period, as every request meets the same outage."""
    log.warning("The database is unavailable: %s", cause)
