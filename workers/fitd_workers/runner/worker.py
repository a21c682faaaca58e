"""The worker loop: take one job after another until told to stop."""

import gc
import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from multiprocessing.connection import wait

from fitd.errors import JobFailure
from fitd.runtime import machine
from fitd.store import queue
from fitd.store.database import Database
from fitd.store.database.outages import OUTAGES
from fitd.store.queue import Claim
from fitd_workers.runner import job
from fitd_workers.runner.attempt import DISK_REST_SECONDS, Attempt, avoided_datasets
from fitd_workers.runner.recorder import Controls
from fitd_workers.runner.turn import Turn
from fitd_workers.supervisor.devices import UNUSABLE_GPU_STATUS
from fitd_workers.supervisor.shared_claims import SharedClaims
from fitd_workers.sweeps import trial_batch
from fitd_workers.sweeps.sweeper import Sweeper
from fitd_workers.sweeps.trial import TrialAttempt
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
    claims: SharedClaims,
    slot: int,
    stopping: Callable[[], bool],
    interrupt: int,
    when_idle: Callable[[], None],
) -> None:
    """`interrupt` is a descriptor that becomes readable once `stopping` is true."""
    controls = Controls(threads=partial(claims.threads, machine.cores(), len(machine.affinity())), stopping=stopping)
    sweeper, successor = Sweeper(), None
    if device != "cpu":
        _check(device)
    log.info("%s is ready on %s", worker, device)
    with closing(db.listen("fitd_queued")) as listener:
        while not stopping():
            claim, successor = next_claim(db, sweeper, worker, device, successor), None
            if claim:
                turn = Turn(db, sweeper, device)
                controls = replace(controls, turn_is_over=turn.is_over)
                if others := trial_batch.claim_others(db, sweeper, worker, device, claim):
                    trial_batch.run(db, sweeper, [claim, *others], device, controls)
                else:
                    claims.set_claim(slot, claim)
                    disk_works = run_claim(db, sweeper, claim, device, controls)
                    claims.set_claim(slot, None)
                    if not disk_works:
                        wait([interrupt], DISK_REST_SECONDS)
                successor = turn.successor
                listener.wait(0, interrupt)  # What was announced meanwhile is found by the next look.
            else:
                when_idle()
                listener.wait(_LOOK_ANYWAY_SECONDS, interrupt)


def run_claim(db: Database, sweeper: Sweeper, claim: Claim, device: str, controls: Controls) -> bool:
    """As `job.run`."""
    if claim.sweep is not None:
        return job.run(TrialAttempt(db, claim, device, controls, sweeper.data))
    sweeper.data.keep_only([])  # The job may need all the memory.
    return job.run(Attempt(db, claim, device, controls))


def _check(device: str) -> None:
    """End this process if torch cannot train on its GPU. The supervisor then starts CPU workers in its place."""
    try:
        from fitd_workers.trainers.gradient.engines.cuda.devices import using_gpu

        with using_gpu(device):
            pass
    except JobFailure:  # Another program fills its memory for now. Each job that needs the GPU tries it again.
        log.warning("%s has no free memory", device)
    except (Exception, SystemExit) as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        log.warning("torch cannot use %s, so its jobs run on the CPU: %s", device, reason)
        raise SystemExit(UNUSABLE_GPU_STATUS) from None


def next_claim(db: Database, sweeper: Sweeper, worker: str, device: str, successor: str | None = None) -> Claim | None:
    """`successor` is the job that the last one gave way to. It goes first, if it still waits."""
    try:
        with db.read() as connection:
            trials = sweeper.due_trials(connection)
            if not trials and not queue.has_work(connection, device):
                return None
        with db.write(durable=False) as connection:  # A power cut ends this worker too, and the job is claimed anew.
            for store_trial in trials:
                store_trial(connection)
            take = partial(queue.claim, connection, worker, device, db.settings.lease_seconds)
            return (take(successor) if successor else None) or take(avoided=avoided_datasets())
    except OUTAGES:
        return None
