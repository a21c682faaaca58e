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
from fitd.store.queue import Claim, ClaimLost
from fitd.store.resources import sweeps
from fitd_workers.runner import job
from fitd_workers.runner.recorder import Controls, ShuttingDown
from fitd_workers.sweeps.sweeper import Sweeper
from fitd_workers.sweeps.trial import TrialAttempt

log = logging.getLogger("fitd.worker")

_RENEWALS_A_LEASE = 4


def claim_others(db: Database, sweeper: Sweeper, worker: str, device: str, claim: Claim) -> list[Claim]:
    """Make and claim the trials that can train with this job. A later attempt trains alone, as it may be to blame."""
    if device == "cpu" or claim.sweep is None or claim.attempt > 1:
        return []
    if db.settings.max_job_seconds:  # It gives every trial a `max_seconds`, and such trials train alone.
        return []
    try:
        with db.read() as connection:
            row = queue.claimed_row(connection, claim)
            if row.sweep is None or not (row.needs_gpu or row.gpu_saving):
                return []
            spec = JobSpec.model_validate(given_weights.whole_spec(connection, row.id, row.spec))
            proposals = sweeper.batchable(connection, row.sweep, spec)
        if not proposals:
            return []
        with db.write(durable=False) as connection:
            made = filter(None, (sweeps.add_trial(connection, row.sweep, proposal) for proposal in proposals))
            claims = [queue.claim(connection, worker, device, db.settings.lease_seconds, one) for one in made]
    except (ClaimLost, *OUTAGES):
        return []
    except Exception:  # Training alone is always right.
        log.exception("%s trains alone", claim.job)
        return []
    return list(filter(None, claims))


def run(db: Database, sweeper: Sweeper, claims: list[Claim], device: str, controls: Controls) -> None:
    """If they do not fit the GPU together, they are handed back, and so train one by one."""
    controls, ended = replace(controls, jobs=len(claims)), threading.Event()
    renewing = threading.Thread(target=_renew, args=(db, claims, ended), daemon=True)
    renewing.start()
    try:
        from fitd_workers.trainers.gradient.engines.cuda.batched_trials import train_together

        train_together(
            device,
            [partial(job.run, TrialAttempt(db, claim, device, controls, sweeper.data)) for claim in claims],
            ShuttingDown,
        )
    finally:
        ended.set()
        renewing.join()


def _renew(db: Database, claims: list[Claim], ended: threading.Event) -> None:
    """A trial cannot renew its lease while it waits for its turn, and the supervisor knows of one claim at most."""
    lease = db.settings.lease_seconds
    while not ended.wait(lease / _RENEWALS_A_LEASE):
        with suppress(*OUTAGES), db.write() as connection:
            queue.renew(connection, claims, lease)
