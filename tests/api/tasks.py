"""Tasks for the pool's tests, in a module that its processes can import."""

import os
import signal
import time

from fitd.errors import NotFound


def pid_once_exists(_, path):
    while not path.exists():
        time.sleep(0.01)
    return os.getpid()


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


def abort(_):
    """As pyarrow does on some damaged Parquet files."""
    os.abort()


def refuse(_):
    raise NotFound("No.", code="own_code", loc=["field"])
