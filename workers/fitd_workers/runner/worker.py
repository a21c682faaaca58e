"""A worker's life: take one job after another until told to stop."""

import gc
import logging
from collections.abc import Callable
from contextlib import closing
from multiprocessing.connection import wait

from fitd.runtime import machine
from fitd.store import queue
from fitd.store.database import Database
from fitd.store.database.outages import OUTAGES
from fitd.store.queue import Claim
from fitd_workers.runner import attempt, disk_faults
from fitd_workers.runner.recorder import Controls
from fitd_workers.supervisor.shared_claims import SharedClaims
from fitd_workers.sweeps import trial_batch as company
from fitd_workers.sweeps.sweeper import Sweeper
from fitd_workers.training.threads import thread_pools

log = logging.getLogger("fitd.worker")

_LOOK_ANYWAY_SECONDS = 1.0


def prepare() -> None:
    thread_pools()
    gc.freeze()  # Or the first full collection walks every imported module, in the middle of some short job.


def work(
    db: Database,
    worker: str,
    device: str,
    roster: SharedClaims,
    seat: int,
    stopping: Callable[[], bool],
    interrupt: int,
    when_idle: Callable[[], None],
) -> None:
    """`interrupt` is a descriptor that becomes readable once `stopping` is true."""
    cores = machine.cores()
    controls = Controls(threads=lambda: max(1, cores // max(1, roster.busy())), stopping=stopping)
    sweeper = Sweeper()
    if device != "cpu":
        _check(device)
    log.info("%s is ready on %s", worker, device)
    with closing(db.listen("fitd_queued")) as listener:
        while not stopping():
            if claim := next_claim(db, sweeper, worker, device):
                if others := company.gather(db, sweeper, worker, device, claim):
                    company.run(db, [claim, *others], device, controls)
                else:
                    roster.set_claim(seat, claim)
                    is_fit = attempt.run(db, claim, device, controls)
                    roster.set_claim(seat, None)
                    if not is_fit:
                        wait([interrupt], disk_faults.REST_SECONDS)
                listener.wait(0, interrupt)  # What was announced meanwhile is found by the next look.
            else:
                when_idle()
                listener.wait(_LOOK_ANYWAY_SECONDS, interrupt)


def _check(device: str) -> None:
    from fitd_workers.trainers.gradient.engines.cuda.devices import checked_gpu

    try:
        checked_gpu(device)
    except Exception:  # Jobs that stay on the CPU can still run, and one that needs the GPU tries it again.
        log.exception("%s cannot train", device)


def next_claim(db: Database, sweeper: Sweeper, worker: str, device: str) -> Claim | None:
    try:
        with db.read() as connection:
            steps = sweeper.next_steps(connection)
            if not steps and not queue.has_work(connection, device):
                return None
        with db.write(durable=False) as connection:  # A power cut ends this worker too, and the job is claimed anew.
            for step in steps:
                step(connection)
            return queue.claim(connection, worker, device, db.settings.lease_seconds, avoided=disk_faults.avoided())
    except OUTAGES:
        return None
