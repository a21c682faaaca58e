"""One job, from its claim to its stored model. `run` reads and writes the database; `train` never sees it."""

import logging
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pkgutil import resolve_name

import numpy as np

from fitd.columns import Array
from fitd.encoding.encoder import Encoder
from fitd.encoding.target import ClassTarget, Target
from fitd.errors import JobFailure
from fitd.families.registry import family_of
from fitd.metrics.intervals import Spread
from fitd.model import archive
from fitd.model.evaluation import score
from fitd.model.held_out import HeldOut
from fitd.model.summary import summarize
from fitd.model.trained import Description, TrainedModel
from fitd.sampling.splits import Parts
from fitd.specs.base import Notice
from fitd.specs.history import Epoch, Trace, TraceStep
from fitd.specs.metrics import Metrics
from fitd.specs.warnings import raise_if_named
from fitd.store.queue import ClaimLost
from fitd_workers.runner.attempt import Attempt, DiskFault, is_disk_fault
from fitd_workers.runner.recorder import GaveWay, ShuttingDown
from fitd_workers.trainers.base import Fit, FitTask, Trainer, Tuned
from fitd_workers.training import promotion, scoring
from fitd_workers.training.background import with_background
from fitd_workers.training.data import Assignment, EncodedData, Outcome, TrainingData
from fitd_workers.training.monitor import Checkpointer, Diverged, JobMonitor, ScoredFit
from fitd_workers.training.threads import one_blas_thread

log = logging.getLogger("fitd.worker")

ReadData = Callable[[Assignment], TrainingData]


def run(attempt: Attempt) -> bool:
    """Train until the job has ended, was handed back, or is no longer ours. False if this machine's disk failed it."""
    job = attempt.claim.job
    log.info("%s starts attempt %d", job, attempt.claim.attempt)
    try:
        try:
            attempt.succeed(_resume_or_start_over(attempt, attempt.load()))
        except (ClaimLost, ShuttingDown):
            raise
        except DiskFault as fault:
            log.error("%s is handed back, as this machine's disk failed it: %s", job, fault.__cause__)
            attempt.hand_back_after_disk_fault()
            return False
        except Exception as error:
            attempt.fail(error)
    except GaveWay:
        log.info("%s gives way to another token's job", job)
    except ClaimLost:
        log.info("%s was cancelled or taken over", job)
    except ShuttingDown:
        attempt.hand_back()
        log.info("%s is handed back", job)
    return True


def _resume_or_start_over(attempt: Attempt, assignment: Assignment) -> Outcome:
    attempt.recorder = attempt.new_recorder(assignment.spec)
    try:
        with one_blas_thread():  # The trainers bring their own threads, which BLAS's would only spin against.
            return train(assignment, attempt.recorder, attempt.read_data)
    except (ClaimLost, ShuttingDown):
        raise
    except Exception as error:
        if is_disk_fault(error, assignment.table):
            raise DiskFault from error
        if assignment.checkpoint is None or attempt.recorder.has_trained:
            raise
        log.warning("%s starts over, as it cannot resume from its checkpoint: %r", attempt.claim.job, error)
    attempt.start_over()
    return _resume_or_start_over(attempt, replace(assignment, checkpoint=None))


def train(assignment: Assignment, monitor: JobMonitor, read_data: ReadData = TrainingData) -> Outcome:
    """Fit and score a model, cross-validate, compare with the aliased model, and refit on all rows."""
    spec, progress = assignment.spec, Checkpointer(monitor, assignment.checkpoint)
    raise_if_named(spec.fail_on, assignment.warnings)
    fits = _Fits(assignment, read_data(assignment), progress)

    model = fits.fit_and_score() if progress.done.scored is None else archive.load(progress.scored_model)
    scored, metrics = progress.done.scored, model.description.metrics
    assert scored is not None
    assert metrics is not None
    fits.report_trace(progress.done.trace, model.encoder)
    monitor.artifact("curves", scored.curves.model_dump_json().encode())
    if progress.held_out:
        monitor.artifact("held_out", progress.held_out)

    if spec.split.folds:
        metrics = fits.cross_validate(metrics)
    verdict, about_promotion = promotion.compare(model, fits.data, assignment)
    kept = {"metrics": metrics, "answered": model.description.answered}  # A refit has no held-out rows of its own.
    model, fit_warnings = fits.refit(model, scored) if fits.refits else (model, scored.fit_warnings)

    warnings = [*scored.warnings, *fit_warnings, *about_promotion]
    raise_if_named(spec.fail_on, warnings)
    has_copies = fits.data.holdout.originals is not None
    summary = summarize(spec, metrics, [*assignment.warnings, *warnings], has_copies=has_copies)
    model = replace(model, description=model.description.model_copy(update=kept | {"summary": summary}))
    return Outcome(
        model=archive.dump(model),
        info=model.info(),
        metrics=metrics,
        warnings=warnings,
        engine=scored.engine,
        stopped_by=scored.stopped_by,
        train_seconds=progress.done.seconds,
        promotion=verdict,
        scored_model=progress.scored_model if fits.refits and spec.split.carries_over else None,
    )


class _Fits:
    def __init__(self, assignment: Assignment, data: TrainingData, progress: Checkpointer) -> None:
        self.spec, self.device, self.data, self.progress = assignment.spec, assignment.device, data, progress
        self.refits = self.spec.refit and len(data.holdout.parts.train) < len(data.labelled)
        self.count = 1 + (self.spec.split.folds or 0) + self.refits
        data.reader.poll, data.encoders.monitor = progress.poll, progress

    def fit_and_score(self) -> TrainedModel:
        spec, parts, progress = self.spec, self.data.holdout.parts, self.progress
        encoded = self._encode(parts)
        warnings = self.data.warnings(encoded)
        raise_if_named(spec.fail_on, warnings)
        try:
            fit = self._fit(encoded, is_served=not self.refits)
        except Diverged as failure:
            self.report_trace(failure.trace, encoded.encoder)
            raise
        report = scoring.report(spec, fit, encoded, self.data.holdout, progress)
        if fit.tuned.best_epoch is None:  # A fit without epochs still has a history, of one point.
            train, validation = report.metrics.train.loss, report.metrics.validation
            held_out = validation.loss if validation else None
            progress.epoch(
                Epoch(epoch=1, train_loss=train, validation_loss=held_out, learning_rate=None, seconds=fit.seconds)
            )
        model = self._model(fit, encoded, parts, report.target, report.metrics, report.spreads, report.calibration)
        model = model if self.refits else with_background(model, encoded, progress)
        progress.held_out = HeldOut.of(report.parts, self.data.targets).dump() if report.parts else b""
        progress.done.trace = fit.trace
        model.description.answered = report.answered
        progress.done.scored = ScoredFit(
            engine=fit.engine,
            stopped_by=fit.stopped_by,
            best_epoch=fit.tuned.best_epoch,
            blend_shares=fit.tuned.blend_shares,
            rounds=fit.tuned.rounds,
            curves=report.curves,
            warnings=[*warnings, *report.warnings],
            fit_warnings=fit.warnings,
        )
        if self.count > 1:
            progress.scored_model = archive.dump(model)
        return model

    def cross_validate(self, metrics: Metrics) -> Metrics:
        spec, folds = self.spec, self.progress.done.folds
        for parts in islice(self.data.holdout.folds(), len(folds), None):
            self.progress.between_fits()
            if not len(parts.test):
                raise JobFailure(
                    "There are too few rows, keys or moments for this many split.folds.", code="empty_part"
                )
            encoded = self._encode(parts)
            fit, test = self._fit(encoded), encoded.parts["test"]
            target = scoring.with_best_threshold(spec, fit, encoded, self.progress)
            folds.append(score(target, spec.hyperparameters, scoring.answers(fit, test, self.progress), test.labelled))
            del encoded, fit, test  # The next fold's rows need the room.
        return metrics.model_copy(update={"cross_validation": scoring.over_folds(folds, spec.metric_names)})

    def refit(self, model: TrainedModel, scored: ScoredFit) -> tuple[TrainedModel, list[Notice]]:
        """On all rows. It keeps the scored model's metrics, threshold and errors, as it has no rows to find its own."""
        self.progress.between_fits()
        encoded = self.data.encode(parts := self.data.all_rows)
        fit = self._fit(encoded, is_served=True, tuned=Tuned(scored.best_epoch, scored.blend_shares, scored.rounds))
        before = model.description
        target = before.target if isinstance(before.target, ClassTarget) else encoded.target
        model = self._model(fit, encoded, parts, target, before.metrics, before.spreads, model.calibration)
        return with_background(model, encoded, self.progress), fit.warnings

    def report_trace(self, trace: list[TraceStep], encoder: Encoder) -> None:
        if trace:
            positions = self.data.labelled.positions[self.data.holdout.parts.train]
            steps = [step.model_copy(update={"rows": positions[step.rows].tolist()}) for step in trace]
            inputs = [one.name for one in encoder.inputs()]
            self.progress.artifact("trace", Trace(inputs=inputs, steps=steps).model_dump_json().encode())

    def _encode(self, parts: Parts) -> EncodedData:
        cause, needs = "there are too few rows, keys or moments for this split", self.spec.validation_needs
        if not len(parts.train):
            raise JobFailure(f"No row is left to train on: {cause}.", code="empty_part")
        if needs and not len(parts.validation):
            raise JobFailure(f"{needs[0]} needs validation rows, but {cause}.", code="empty_part")
        return self.data.encode(parts)

    def _fit(self, encoded: EncodedData, *, is_served: bool = False, tuned: Tuned | None = None) -> Fit:
        spec, progress, parent = self.spec, self.progress, self.data.parent
        if spec.max_seconds is not None:
            spec = spec.changed(max_seconds=spec.max_seconds / self.count)
        if progress.done.scored is not None and spec.hyperparameters.trace_steps:
            spec = spec.changed(hyperparameters=spec.hyperparameters.without("trace_steps"))
        progress.begin_fit(self.count, (tuned and tuned.best_epoch) or spec.planned_epochs)
        trainer: Trainer = resolve_name(family_of(spec).trainer)
        start, resume = parent.predictor if parent else None, progress.take_trainer_state()
        fit = trainer(FitTask(spec, encoded, self.device, start, resume, tuned, is_served), progress)
        progress.done.seconds += fit.seconds
        return fit

    def _model(
        self,
        fit: Fit,
        encoded: EncodedData,
        parts: Parts,
        target: Target,
        metrics: Metrics | None,
        spreads: list[Spread] | None,
        calibration: Array,
    ) -> TrainedModel:
        times = self.data.holdout.times
        description = Description(
            spec=self.spec.changed(model=fit.model).without("alias", "promote_if", "tags").document(),
            features=list(encoded.reader.schemas),
            encodings=encoded.encoder.encodings,
            clip=encoded.encoder.clip,
            targets=self.data.targets,
            target=target,
            exposure=self.data.exposure,
            spreads=spreads,
            metrics=metrics,
            trained_on=self.data.describe(encoded.encoder),
            seen_until=None if times is None else float(np.delete(times, parts.test).max()),
        )
        coefficients = fit.coefficients.model_dump_json().encode() if fit.coefficients else None
        return TrainedModel(description, fit.predictor, calibration, coefficients)
