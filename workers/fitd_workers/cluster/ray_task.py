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
from fitd.runtime.settings import Settings, configure_logging
from fitd.specs.job import Worker
from fitd.store import cache
from fitd.store.database import Database
from fitd.store.queue import Claim
from fitd_workers.supervisor.local import THREAD_LIMITS, local_worker

# After this long a task takes no new job, so Ray's other users get a turn. Starting a GPU process takes seconds.
_TASK_SECONDS = 60.0


@dataclass(frozen=True)
class TaskConfig:
    """A task's argument. Ray shows and logs a task's name and environment, so the database's URL goes here."""

    worker: str
    device: str
    cpus: int
    settings: Settings
    release: str = version("fitd")


class NodeDiskFailed:
    """A task's message that a job failed on its node's disk. The task then pauses, and keeps its resources."""


def take_jobs(config: TaskConfig) -> Iterator[Worker | Claim | NodeDiskFailed | None]:
    """Yields messages to the executor: its Worker, then each claim, and None when it has finished with that job."""
    os.environ.update(dict.fromkeys(THREAD_LIMITS, str(config.cpus)))
    yield local_worker(config.worker, os.getpid(), config.device)
    if config.release != (ours := TaskConfig.release):
        raise Conflict(f"This node has fitd {ours} and the executor {config.release}; install the same on both.")

    _once(configure_logging)
    settings = Settings(**config.settings.model_dump(exclude={"data_dir"}))  # The cache goes in the node's own folder.
    with _stop_requests() as stop, closing(Database(settings)) as db:
        db.ping()  # Or a node that cannot reach the database would just seem to find no work.
        cache.clean(db)

        # Imported only now: the libraries read the limits when they load, and a broken node should fail at once.
        from fitd_workers.runner import worker
        from fitd_workers.runner.attempt import DISK_REST_SECONDS
        from fitd_workers.runner.recorder import Controls
        from fitd_workers.runner.turn import Turn
        from fitd_workers.runner.warming import Warming
        from fitd_workers.sweeps.sweeper import Sweeper

        _once(Warming, compiles=False)  # The first job that needs the kernel compiles it, and no other waits for that.
        _once(worker.prepare)
        sweeper, successor = Sweeper(), None
        leave_at, disk_works = monotonic() + _TASK_SECONDS, True
        while not stop.is_set() and (successor or monotonic() < leave_at):
            if not (claim := worker.next_claim(db, sweeper, config.worker, config.device, successor)):
                return
            yield claim
            turn = Turn(db, sweeper, config.device)
            controls = Controls(lambda: config.cpus, stop.is_set, turn_is_over=turn.is_over)
            disk_worked, disk_works = disk_works, worker.run_claim(db, sweeper, claim, config.device, controls)
            successor = turn.successor
            yield None
            if not disk_works:
                yield NodeDiskFailed()
                stop.wait(DISK_REST_SECONDS)
                if not disk_worked:  # It found no job that this node can do, and a new task may go elsewhere.
                    return


@cached
def _once(step: Callable[..., object], **options: object) -> None:
    """Ray runs one task after another in a process."""
    step(**options)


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
