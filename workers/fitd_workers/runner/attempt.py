"""One attempt at a claimed job, from reading what it needs to storing how it ended."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from fitd.errors import FitdError, NotFound, StorageFull
from fitd.specs.base import Notice
from fitd.specs.job import JobSpec
from fitd.store import blobs, cache, queue
from fitd.store.blobs import given_weights
from fitd.store.database import Database
from fitd.store.database.outages import OUTAGES
from fitd.store.queue import Claim, ClaimLost, results, sweep_queue
from fitd.store.resources import aliases, datasets, history, models
from fitd_workers.runner import disk_faults
from fitd_workers.runner.recorder import Controls, Recorder, Stopping
from fitd_workers.sweeps.pruner import Pruned, Pruner
from fitd_workers.training import job as training
from fitd_workers.training.assignment import Assignment, Outcome
from fitd_workers.training.threads import one_blas_thread

log = logging.getLogger("fitd.worker")

Result = TypeVar("Result")
_ARTIFACTS: tuple[blobs.Kind, ...] = ("trace", "curves")
_RETRY_SECONDS = (0.1, 2.0)  # the first wait and the longest


def run(db: Database, claim: Claim, device: str = "cpu", controls: Controls | None = None) -> bool:
    """Train until the job has ended, was handed back, or is no longer ours. `device` is the worker's.

    False if the worker should rest before it claims again.
    """
    log.info("%s starts attempt %d", claim.job, claim.attempt)
    try:
        return _Attempt(db, claim, device, controls or Controls()).run()
    except ClaimLost:
        log.info("%s was cancelled or taken over", claim.job)
    except Stopping:
        with suppress(ClaimLost, *OUTAGES), db.write() as connection:
            queue.hand_back(connection, claim)
        log.info("%s is handed back", claim.job)
    return True


class _Attempt:
    def __init__(self, db: Database, claim: Claim, device: str, controls: Controls) -> None:
        self.db, self.claim, self.device, self.controls = db, claim, device, controls
        self.recorder = Recorder(db, claim, controls, epoch=0, epochs=None)
        self.artifacts: dict[str, bytes] = {}
        self.incumbent: str | None = None
        self.resumed_epoch = 0
        self.sweep: str | None = None
        self.pruner: Pruner | None = None

    def run(self) -> bool:
        try:
            outcome = self._train(self._patiently(self._assignment))
            self._patiently(lambda: self._succeed(outcome))
        except (ClaimLost, Stopping):
            raise
        except disk_faults.DiskFault as fault:
            log.error("%s is handed back, as this machine's disk failed it: %s", self.claim.job, fault.__cause__)
            self._patiently(self._hand_back)
            return False
        except Pruned:
            self._patiently(self._prune)
        except Exception as error:
            reason = self._reason(error)
            self._patiently(lambda: self._fail(reason))
        return True

    def _assignment(self) -> Assignment:
        with self.db.read() as connection:
            row = queue.claimed_row(connection, self.claim)
            document = given_weights.whole_spec(connection, row.id, row.spec)
            spec = JobSpec.model_validate(document if row.alias is None else {**document, "alias": row.alias})
            dataset = datasets.get(connection, row.dataset)
            parent = models.archive(connection, row.parent) if row.parent else None
            checkpoint = blobs.read(connection, row.id, "checkpoint") if row.attempt > 1 else None
            incumbent = None
            # Between the two reads the alias can move, and its old model be deleted.
            while spec.promote_if and not incumbent and (alias := aliases.find(connection, row.alias)):
                with suppress(NotFound):
                    incumbent, self.incumbent = models.archive(connection, alias.model), alias.model
        self.resumed_epoch, self.sweep = row.checkpoint_epoch, row.sweep
        device = self.device
        if device != "cpu" and not (row.needs_gpu or row.gpu_saving):
            device = "cpu"
            with self.db.write() as connection:
                results.place(connection, self.claim, device)
        try:
            table = cache.table(self.db, dataset.id)
        except (cache.Unwritable, StorageFull) as error:
            raise disk_faults.DiskFault from error
        return Assignment(
            spec,
            dataset,
            table,
            device=device,
            parent=parent,
            incumbent=incumbent,
            checkpoint=checkpoint,
            sweep=row.sweep,
            warnings=[Notice.model_validate(one) for one in row.warnings],
            artifacts=self.artifacts,
        )

    def _train(self, assignment: Assignment) -> Outcome:
        spec = assignment.spec
        epoch, epochs = self.resumed_epoch, None if _is_exact(spec) else spec.hyperparameters.epochs
        self.recorder = Recorder(self.db, self.claim, self.controls, epoch=epoch, epochs=epochs)
        self.pruner = self._patiently(lambda: self._pruner(epochs))
        try:
            # The trainers bring their own threads, which BLAS's would only spin against.
            with one_blas_thread():
                return training.run(assignment, self.pruner or self.recorder)
        except (ClaimLost, Stopping):
            raise
        except Exception as error:
            if disk_faults.is_one(error, assignment.table):
                raise disk_faults.DiskFault from error
            if assignment.checkpoint is None or self.recorder.has_trained:
                raise
            log.warning("%s starts over, as it cannot resume from its checkpoint: %r", self.claim.job, error)
        self._patiently(self._start_over)
        return self._train(replace(assignment, checkpoint=None))

    def _pruner(self, epochs: int | None) -> Pruner | None:
        if self.sweep is None or epochs is None:
            return None
        with self.db.read() as connection:
            if not sweep_queue.prunes(connection, self.sweep):
                return None
            earlier = history.read(connection, self.claim.job) if self.resumed_epoch else []
        return Pruner(self.db, self.sweep, self.recorder, epochs, earlier)

    def _prune(self) -> None:
        with self._staged() as artifacts, self.db.write() as connection:
            results.prune(connection, self.claim, self.recorder.unstored, artifacts)
        log.info("%s was pruned", self.claim.job)

    def _hand_back(self) -> None:
        with self.db.write() as connection:
            disk_faults.avoid(queue.claimed_row(connection, self.claim).dataset)
            queue.hand_back(connection, self.claim)

    def _start_over(self) -> None:
        with self.db.write() as connection:
            results.start_over(connection, self.claim)
        self.resumed_epoch = 0

    def _succeed(self, outcome: Outcome) -> None:
        result = {name: getattr(outcome, name) for name in ("metrics", "engine", "stopped_by", "train_seconds")}
        if self.sweep is not None:
            contest = outcome.promotion and {"won": outcome.promotion.moved, "incumbent": self.incumbent}
            result["trial"] = {"curve": self.pruner and self.pruner.course.final_curve(), "contest": contest}
        with blobs.staged(self.db, outcome.model) as model, self._staged() as artifacts, self.db.write() as connection:
            model_id = results.succeed(
                connection,
                self.claim,
                model,
                outcome.summary,
                result,
                points=self.recorder.unstored,
                artifacts=artifacts,
                warnings=outcome.warnings,
                promotion=outcome.promotion,
                incumbent=self.incumbent,
            )
        log.info("%s succeeded with %s", self.claim.job, model_id)

    def _fail(self, reason: Notice) -> None:
        with self._staged() as artifacts, self.db.write() as connection:
            results.fail(connection, self.claim, reason, points=self.recorder.unstored, artifacts=artifacts)
        log.info("%s failed: %s", self.claim.job, reason.code)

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
    def _staged(self) -> Iterator[results.Artifacts]:
        with ExitStack() as stack:
            kinds = [kind for kind in _ARTIFACTS if kind in self.artifacts]
            yield {kind: stack.enter_context(blobs.staged(self.db, self.artifacts[kind])) for kind in kinds}

    def _patiently(self, step: Callable[[], Result]) -> Result:
        """Wait out a restart of the database or a full disk. The fence makes any step safe to repeat."""
        pause, longest = _RETRY_SECONDS
        while True:
            try:
                return step()
            except OUTAGES as outage:
                log.warning("%s waits: %s", self.claim.job, outage.detail)
            if self.controls.stopping():
                raise Stopping
            time.sleep(pause)
            pause = min(2 * pause, longest)


def _is_exact(spec: JobSpec) -> bool:
    return spec.hyperparameters.solver == "exact"
