"""A GPU worker takes a sweep's next trials of one shape all at once. Each stays a job with its own claim."""

import logging
import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial

from fitd.specs.job import JobSpec
from fitd.store import queue
from fitd.store.blobs import given_weights
from fitd.store.database import Database
from fitd.store.database.outages import OUTAGES
from fitd.store.queue import Claim, ClaimLost, sweep_queue
from fitd.store.resources import sweeps
from fitd_workers.runner import job
from fitd_workers.runner.recorder import Controls, ShuttingDown
from fitd_workers.sweeps.sweeper import Sweeper
from fitd_workers.sweeps.trial import TrialAttempt

log = logging.getLogger("fitd.worker")

_RENEWALS_A_LEASE = 4


def claim_others(db: Database, sweeper: Sweeper, worker: str, device: str, claim: Claim) -> list[Claim]:
    """Make and claim the trials that can train with this job, or claim those that gave way with it.

    Any other later attempt trains alone, as it may be to blame.
    """
    if device == "cpu" or claim.sweep is None:
        return []
    if db.settings.max_job_seconds:  # It gives every trial a `max_seconds`, and such trials train alone.
        return []
    try:
        with db.read() as connection:
            row = queue.claimed_row(connection, claim)
            resumed = sweep_queue.waiting_in_batch(connection, row.sweep, row.batch) if row.batch else []
            proposals = []
            if claim.attempt == 1 and (row.needs_gpu or row.gpu_saving):
                spec = JobSpec.model_validate(given_weights.whole_spec(connection, row.id, row.spec))
                proposals = sweeper.batchable(connection, row.sweep, spec)
        if not (resumed or proposals):
            return []
        with db.write(durable=False) as connection:
            made = filter(None, (sweeps.add_trial(connection, row.sweep, proposal) for proposal in proposals))
            claims = [
                queue.claim(connection, worker, device, db.settings.lease_seconds, one) for one in resumed or made
            ]
    except (ClaimLost, *OUTAGES):
        return []
    except Exception:  # Training alone is always right.
        log.exception("%s trains alone", claim.job)
        return []
    return list(filter(None, claims))


def run(db: Database, sweeper: Sweeper, claims: list[Claim], device: str, controls: Controls) -> None:
    """If they do not fit the GPU together, they are handed back, and so train one by one."""
    unfinished, ended, is_over = list(claims), threading.Event(), False

    def turn_is_over(claim: Claim) -> bool:
        """The first trial asks for all, so that they give way at the same step and can resume together."""
        nonlocal is_over
        if claim == unfinished[0] and controls.turn_is_over:
            is_over = controls.turn_is_over(claim)
        return is_over

    def run_trial(claim: Claim) -> None:
        job.run(TrialAttempt(db, claim, device, shared, sweeper.data))
        unfinished.remove(claim)

    shared = replace(controls, jobs=len(claims), batch=claims[0].job, turn_is_over=turn_is_over)
    renewing = threading.Thread(target=_renew, args=(db, claims, ended), daemon=True)
    renewing.start()
    try:
        from fitd_workers.trainers.gradient.engines.cuda.batched_trials import train_together

        train_together(device, [partial(run_trial, claim) for claim in claims], ShuttingDown)
    finally:
        ended.set()
        renewing.join()


def _renew(db: Database, claims: list[Claim], ended: threading.Event) -> None:
    """A trial cannot renew its lease while it waits for its turn, and the supervisor knows of one claim at most."""
    lease = db.settings.lease_seconds
    while not ended.wait(lease / _RENEWALS_A_LEASE):
        with suppress(*OUTAGES), db.write() as connection:
            queue.renew(connection, claims, lease)
