"""What a Ray task does on its node. It claims only once it has been placed, so a waiting task holds no job."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache as cached
from importlib.metadata import version
from time import monotonic

from fitd.errors import Conflict
from fitd.runtime import logs
from fitd.runtime.settings import Settings
from fitd.specs.worker import Worker
from fitd.store import cache
from fitd.store.database import Database
from fitd.store.queue import Claim
from fitd_workers.supervisor.child import THREAD_LIMITS, worker_here

# After so long a task takes no new job, and Ray's other users get their turn. A new process for a GPU takes seconds.
_STINT_SECONDS = 60.0


@dataclass(frozen=True)
class Orders:
    """A task's argument. Ray shows and logs a task's name and environment, so the database's URL goes here."""

    worker: str
    device: str
    cpus: int
    settings: Settings
    release: str = version("fitd")


class Unfit:
    """A task's news that its node's disk has failed a job. It rests, and holds its place meanwhile."""


def take_jobs(orders: Orders) -> Iterator[Worker | Claim | Unfit | None]:
    """Yields who it is, and then each claim, with None when it has let go of it."""
    if orders.release != (ours := Orders.release):
        raise Conflict(f"This node has fitd {ours} and the executor {orders.release}; install the same on both.")
    os.environ.update(dict.fromkeys(THREAD_LIMITS, str(orders.cpus)))
    yield worker_here(orders.worker, os.getpid(), orders.device)

    # Imported only now, as the libraries read the limits when they load, and the executor has no use for them.
    from fitd_workers.runner import attempt, disk_faults
    from fitd_workers.runner import worker as claims
    from fitd_workers.runner.recorder import Controls
    from fitd_workers.sweeps.sweeper import Sweeper
    from fitd_workers.trainers.gradient.loop import warm_up

    _once(logs.configure)
    _once(warm_up)
    _once(claims.prepare)
    settings = Settings(**orders.settings.model_dump(exclude={"data_dir"}))  # The cache goes in the node's own folder.
    with _stop_requests() as stop, closing(Database(settings)) as db:
        db.ping()  # Or a node that cannot reach the database would just seem to find no work.
        cache.sweep(db)
        sweeper, controls = Sweeper(), Controls(threads=lambda: orders.cpus, stopping=stop.is_set)
        leave_at, is_fit = monotonic() + _STINT_SECONDS, True
        while not stop.is_set() and monotonic() < leave_at:
            if not (claim := claims.next_claim(db, sweeper, orders.worker, orders.device)):
                return
            yield claim
            was_fit, is_fit = is_fit, attempt.run(db, claim, orders.device, controls)
            yield None
            if not is_fit:
                yield Unfit()
                stop.wait(disk_faults.REST_SECONDS)
                if not was_fit:  # It found no job that this node can do, and a new task may go elsewhere.
                    return


@cached
def _once(step: Callable[[], None]) -> None:
    """Ray runs one task after another in a process."""
    step()


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Ray passes on a cancel as SIGINT, and sends SIGTERM when a node is stopped."""
    stop, received = threading.Event(), set[int]()

    def begin_stop(number: int, _: object) -> None:
        received.add(number)
        stop.set()

    usual = {number: signal.signal(number, begin_stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
        if signal.SIGTERM in received:
            signal.raise_signal(signal.SIGTERM)
