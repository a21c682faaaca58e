"""When this machine's disk fails a job, the job is not to blame and goes back to the queue."""

import errno
from pathlib import Path
from time import monotonic

REST_SECONDS = 3.0  # of the worker, in which another can take the job
_AVOIDED_SECONDS = 600.0
_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)
_avoided_until: dict[str, float] = {}  # by dataset


class DiskFault(Exception):
    """Raised from the error itself."""


def is_one(error: Exception, table: Path) -> bool:
    return isinstance(error, OSError) and (error.errno in _CODES or error.filename == str(table))


def avoid(dataset_id: str) -> None:
    _avoided_until[dataset_id] = monotonic() + _AVOIDED_SECONDS


def avoided() -> list[str]:
    """The datasets whose jobs this worker takes last, or one that is too large for it would hold up the queue."""
    return [dataset_id for dataset_id, until in list(_avoided_until.items()) if until > monotonic()]
