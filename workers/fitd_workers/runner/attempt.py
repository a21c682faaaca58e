"""The database's side of one attempt at a job: reading what it needs, and storing how it ended."""

import errno
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection

from fitd.errors import FitdError, NotFound, StorageFull
from fitd.families.registry import cost_of
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.store import blobs, cache, queue
from fitd.store.blobs import archives, given_weights
from fitd.store.database import Database
from fitd.store.database.outages import OUTAGES
from fitd.store.queue import Claim, ClaimLost, results
from fitd.store.resources import aliases, datasets, models
from fitd_workers.runner.recorder import Controls, Recorder, ShuttingDown
from fitd_workers.training.data import Assignment, Outcome, TrainingData

log = logging.getLogger("fitd.worker")

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
Owner = TypeVar("Owner", bound="Attempt")
Step = Callable[Concatenate[Owner, Arguments], Result]
_RETRY_SECONDS = (0.1, 2.0)  # the first wait and the longest
DISK_REST_SECONDS = 3.0  # of the worker, in which another can take the job
_AVOIDED_SECONDS = 600.0
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO)
_avoided_until: dict[str, float] = {}  # by dataset


class DiskFault(Exception):
    """This machine's disk failed a job, which is not to blame and goes back to the queue. Raised from the error."""


def is_disk_fault(error: Exception, table: Path) -> bool:
    return isinstance(error, OSError) and (error.errno in _DISK_ERRORS or error.filename == str(table))


def avoided_datasets() -> list[str]:
    """The datasets whose jobs this worker takes last, or one that is too large for it would hold up the queue."""
    return [dataset_id for dataset_id, until in list(_avoided_until.items()) if until > time.monotonic()]


def retried(step: Step[Owner, Arguments, Result]) -> Step[Owner, Arguments, Result]:
    """Wait out a restart of the database or a full disk. The fence makes any step safe to repeat."""

    def retrying(attempt: Owner, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        pause, longest = _RETRY_SECONDS
        while True:
            try:
                return step(attempt, *arguments, **options)
            except OUTAGES as outage:
                log.warning("%s waits: %s", attempt.claim.job, outage.detail)
            if attempt.controls.stopping():
                raise ShuttingDown
            time.sleep(pause)
            pause = min(2 * pause, longest)

    return retrying


class Attempt:
    """Each step waits out an outage of the database, and raises ClaimLost if the job is no longer ours."""

    def __init__(self, db: Database, claim: Claim, device: str = "cpu", controls: Controls | None = None) -> None:
        """`device` is the worker's."""
        self.db, self.claim, self.device, self.controls = db, claim, device, controls or Controls()
        self.recorder = Recorder(db, claim, self.controls, epoch=0, epochs=None)
        self.incumbent: str | None = None  # with `promote_if`: the id of the aliased model
        self.resumed_epoch = 0

    @retried
    def load(self) -> Assignment:
        with self.db.read() as connection:
            row = queue.claimed_row(connection, self.claim)
            document = given_weights.whole_spec(connection, row.id, row.spec)
            spec = JobSpec.model_validate(document if row.alias is None else {**document, "alias": row.alias})
            dataset = datasets.get(connection, row.dataset)
            parent = models.archive(connection, row.parent) if row.parent else None
            checkpoint = blobs.read(connection, row.id, "checkpoint") if row.attempt > 1 else None
            incumbent = scored = None
            # Between the two reads the alias can move, and its old model be deleted.
            while spec.promote_if and not incumbent and (alias := aliases.find(connection, row.alias)):
                with suppress(NotFound):
                    scored = archives.read(connection, alias.model, "scored_model")
                    incumbent, self.incumbent = scored or models.archive(connection, alias.model), alias.model
        self.resumed_epoch = row.checkpoint_epoch
        device = self.device
        if device != "cpu" and not (row.needs_gpu or (row.gpu_saving and _gains(device, spec, dataset))):
            device = "cpu"
            with self.db.write() as connection:
                results.place(connection, self.claim, device)
        try:
            table = cache.table(self.db, dataset.id)
        except (cache.Unwritable, StorageFull) as error:
            raise DiskFault from error
        return Assignment(
            spec.within_seconds(self.db.settings.max_job_seconds),
            dataset,
            table,
            device=device,
            parent=parent,
            incumbent=incumbent,
            incumbent_scored=scored is not None,
            checkpoint=checkpoint,
            warnings=[Notice.model_validate(one) for one in row.warnings],
        )

    def read_data(self, assignment: Assignment) -> TrainingData:
        return TrainingData(assignment)

    def new_recorder(self, spec: JobSpec) -> Recorder:
        return Recorder(self.db, self.claim, self.controls, epoch=self.resumed_epoch, epochs=spec.planned_epochs)

    @retried
    def start_over(self) -> None:
        with self.db.write() as connection:
            results.start_over(connection, self.claim)
        self.resumed_epoch = 0
        # Its next checkpoint may be as unreadable, and it would then start over after every turn.
        self.controls = replace(self.controls, turn_is_over=None)

    def result(self, outcome: Outcome) -> dict[str, Any]:
        fields = {name: getattr(outcome, name) for name in ("metrics", "engine", "stopped_by", "train_seconds")}
        return fields | {"summary": outcome.info.summary}

    @retried
    def succeed(self, outcome: Outcome) -> None:
        with (
            archives.staged(self.db, outcome.model) as model,
            archives.staged(self.db, outcome.scored_model) if outcome.scored_model else nullcontext() as scored,
            self.ending() as (connection, artifacts),
        ):
            model_id = results.succeed(
                connection,
                self.claim,
                model,
                outcome.info,
                self.result(outcome),
                points=self.recorder.unstored,
                artifacts=artifacts,
                warnings=outcome.warnings,
                promotion=outcome.promotion,
                incumbent=self.incumbent,
            )
            if scored:
                archives.publish(connection, scored, model_id, "scored_model")
        log.info("%s succeeded with %s", self.claim.job, model_id)

    def fail(self, error: Exception) -> None:
        self._store_failure(self._reason(error))

    @retried
    def _store_failure(self, reason: Notice) -> None:
        with self.ending() as (connection, artifacts):
            results.fail(connection, self.claim, reason, points=self.recorder.unstored, artifacts=artifacts)
        log.info("%s failed: %s", self.claim.job, reason.code)

    @retried
    def hand_back_after_disk_fault(self) -> None:
        with self.db.write() as connection:
            _avoided_until[queue.claimed_row(connection, self.claim).dataset] = time.monotonic() + _AVOIDED_SECONDS
            queue.hand_back(connection, self.claim)

    def hand_back(self) -> None:
        """It is tried once, as the worker is shutting down. Should it fail, the lease runs out."""
        with suppress(ClaimLost, *OUTAGES), self.db.write() as connection:
            queue.hand_back(connection, self.claim)

    def _reason(self, error: Exception) -> Notice:
        if isinstance(error, FitdError):
            return Notice(code=error.code, message=error.detail)
        if isinstance(error, MemoryError):
            advice = "use fewer units, a smaller batch_size or ensemble, or fewer features"
            return Notice(code="out_of_memory", message=f"The worker ran out of memory; {advice}.")
        log.error("%s met an unexpected error", self.claim.job, exc_info=error)
        message = f"Training met an unexpected {type(error).__name__}; the worker's log has it under the job's id."
        return Notice(code="internal_error", message=message)

    @contextmanager
    def ending(self) -> Iterator[tuple[Connection, results.Artifacts]]:
        """The transaction that ends the job, and the artifacts for it to publish."""
        with ExitStack() as stack:
            recorded = self.recorder.artifacts.items()
            staged: results.Artifacts = {
                kind: stack.enter_context(blobs.staged(self.db, one)) for kind, one in recorded
            }
            yield stack.enter_context(self.db.write()), staged


def _gains(device: str, spec: JobSpec, dataset: Dataset) -> bool:
    """Whether this GPU gives the saving that was estimated when the job was queued."""
    from fitd_workers.trainers.gradient.engines.cuda.devices import fuses

    return not cost_of(spec, dataset).needs_fused_steps or fuses(device)
