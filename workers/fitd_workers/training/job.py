"""A job from its stored dataset to a scored model."""

from dataclasses import replace
from itertools import islice

import numpy as np

from fitd.encoding.target import Classes
from fitd.errors import JobFailure
from fitd.families.blend import Blend
from fitd.model import archive
from fitd.model.evaluation import score
from fitd.model.splits import Parts
from fitd.model.trained import TrainedModel
from fitd.specs.base import Notice
from fitd.specs.history import Epoch, Trace, TraceStep
from fitd.specs.job import JobSpec
from fitd_workers.sweeps import sharing
from fitd_workers.training import cautions, promotion
from fitd_workers.training.assignment import Assignment, Outcome
from fitd_workers.training.fitting import Fit, described, fit_by_descent, fit_exactly, with_coefficients
from fitd_workers.training.monitor import Monitor
from fitd_workers.training.problem import Encoded
from fitd_workers.training.scoring import over_folds, report
from fitd_workers.training.standing import Checkpointing, Scored, Standing


def run(assignment: Assignment, monitor: Monitor) -> Outcome:
    return _Run(assignment, monitor).to_the_end()


class _Run:
    def __init__(self, assignment: Assignment, monitor: Monitor) -> None:
        self.assignment, self.spec = assignment, assignment.spec
        self.standing = Standing() if assignment.checkpoint is None else Standing.load(assignment.checkpoint)
        self.record, self.monitor = self.standing.record, Checkpointing(monitor, self.standing)
        self._heed(assignment.warnings)
        self.data = sharing.prepare(assignment)
        self.problem = self.data.problem
        self.problem.source.pulse = self.monitor.pulse
        self.later_fits = (self.spec.split.folds or 0) + self._refits

    @property
    def _refits(self) -> bool:
        return self.spec.refit and len(self.problem.holdout.parts.train) < len(self.problem.labelled)

    def to_the_end(self) -> Outcome:
        try:
            model = self._fit_and_score() if self.record.scored is None else archive.load(self.standing.model)
        finally:
            self._keep_trace()
        scored, metrics = self.record.scored, model.description.metrics
        assert scored is not None
        assert metrics is not None
        self.assignment.artifacts["curves"] = scored.curves.model_dump_json().encode()
        if self.spec.split.folds:
            self._cross_validate()
            metrics.cross_validation = over_folds(self.record.folds, self.spec.task or "regression")
        fit_warnings = scored.fit_warnings
        if self._refits:
            model, fit_warnings = self._refit(model, scored)
        warnings = [*scored.warnings, *fit_warnings]
        verdict = None
        if self.spec.promote_if is not None:
            verdict = promotion.compare(self.spec.promote_if, model, self.problem, self.assignment, warnings)
        self._heed(warnings)
        return Outcome(
            model=archive.dump(model),
            summary=model.summary(),
            metrics=metrics,
            warnings=warnings,
            engine=scored.engine,
            stopped_by=scored.stopped_by,
            train_seconds=self.record.seconds,
            promotion=verdict,
        )

    def _fit_and_score(self) -> TrainedModel:
        problem, parts = self.problem, self.problem.holdout.parts
        encoded = self.data.encode(parts, self.spec)
        warnings = [*problem.warnings, *self.data.cautions(encoded)]
        self._heed(warnings)
        self.record.trace.clear()  # The epoch loop restores it from its own state.
        fit = self._fit(encoded, self.spec, self.record.trace)
        found = report(fit.model, encoded, self.monitor, self.assignment.device)
        metrics = found.metrics
        if fit.engine == "exact":
            held = metrics.validation.loss if metrics.validation else None
            self.monitor.epoch(
                Epoch(
                    epoch=1,
                    train_loss=metrics.train.loss,
                    validation_loss=held,
                    learning_rate=None,
                    seconds=fit.seconds,
                )
            )
        model = fit.model if self._refits else with_coefficients(fit, problem, encoded)
        model = described(replace(model, calibration=found.calibration), metrics=metrics, seen_until=self._seen(parts))
        self.record.scored = Scored(
            engine=fit.engine,
            stopped_by=fit.stopped_by,
            epochs=fit.epochs,
            blend=fit.blend,
            curves=found.curves,
            warnings=[*warnings, *cautions.about_result(metrics)],
            fit_warnings=fit.warnings,
        )
        if self.later_fits:
            self.standing.model = archive.dump(model)
        return model

    def _cross_validate(self) -> None:
        for parts in islice(self.problem.holdout.folds(), len(self.record.folds), None):
            self.monitor.between_fits()
            if not len(parts.test):
                raise JobFailure(
                    "There are too few rows, keys or moments for this many split.folds.", code="empty_part"
                )
            encoded = self.data.encode(parts, self.spec)
            model, held = self._fit(encoded, self.spec).model, encoded.parts["test"]
            answers = held.answers(model, self.monitor, self.assignment.device)
            self.record.folds.append(score(model, answers, held.labelled))
            del encoded, held, answers  # The next fold's rows need the room.

    def _refit(self, scored: TrainedModel, first: Scored) -> tuple[TrainedModel, list[Notice]]:
        """On all rows, for as many epochs as served the scored model, whose metrics, threshold and errors it keeps."""
        self.monitor.between_fits()
        rows = np.arange(len(self.problem.labelled))
        parts = Parts(rows, rows[:0], rows[:0])
        options = self.spec.hyperparameters.without("early_stopping").changed(epochs=first.epochs)
        spec = self.spec.without("threshold").changed(hyperparameters=options)
        encoded = self.data.encode(parts, spec.changed(model=spec.model.without("blend")))
        fit, before = self._fit(encoded, spec, blend=first.blend), scored.description
        model, calibration = with_coefficients(fit, self.problem, encoded), scored.calibration
        if isinstance(before.target, Classes):
            model = described(model, target=before.target)
        elif not isinstance(encoded.target, Classes):
            calibration = calibration * before.target.scale / encoded.target.scale
        model = described(replace(model, calibration=calibration), metrics=before.metrics, seen_until=self._seen(parts))
        return model, fit.warnings

    def _fit(
        self, encoded: Encoded, spec: JobSpec, trace: list[TraceStep] | None = None, blend: Blend | None = None
    ) -> Fit:
        if spec.max_seconds is not None:
            spec = spec.changed(max_seconds=spec.max_seconds / (1 + self.later_fits))
        if spec.hyperparameters.solver == "exact":
            fit = fit_exactly(self.problem, encoded, spec, self.monitor)
        else:
            if trace is None:
                spec = spec.changed(hyperparameters=spec.hyperparameters.without("trace_steps"))
            device, resume = self.assignment.device, self.standing.take_descent()
            fit = fit_by_descent(self.problem, encoded, spec, self.monitor, device, resume, trace, blend)
        self.record.seconds += fit.seconds
        return fit

    def _seen(self, parts: Parts) -> float | None:
        moments = self.problem.holdout.moments
        return None if moments is None else float(np.delete(moments, parts.test).max())

    def _keep_trace(self) -> None:
        if self.record.trace:
            positions = self.problem.labelled.positions[self.problem.holdout.parts.train]
            steps = [step.model_copy(update={"rows": positions[step.rows].tolist()}) for step in self.record.trace]
            self.assignment.artifacts["trace"] = Trace(steps=steps).model_dump_json().encode()

    def _heed(self, warnings: list[Notice]) -> None:
        for notice in warnings:
            if notice.code in (self.spec.fail_on or ()):
                raise JobFailure(f"fail_on names this warning: {notice.message}", code=notice.code)
