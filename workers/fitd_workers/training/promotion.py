"""`promote_if`: compare a new model with the aliased one, on rows that neither trained on."""

from fitd.columns import Array
from fitd.errors import InvalidInput
from fitd.model import archive
from fitd.model.evaluation import evaluate
from fitd.model.trained import TrainedModel
from fitd.sampling.splits import Holdout
from fitd.specs.base import Notice
from fitd.specs.job import Promotion
from fitd.specs.metrics import shortfall
from fitd.specs.warnings import warning
from fitd_workers.training.data import Assignment, TrainingData


def compare(model: TrainedModel, data: TrainingData, assignment: Assignment) -> tuple[Promotion | None, list[Notice]]:
    """`model` is the one that was scored."""
    if (rule := assignment.spec.promote_if) is None:
        return None, []

    def figure(contender: TrainedModel, rows: Array) -> float | None:
        if not len(rows):
            return None
        data.encoders.adopt(contender.encoder.networks)
        positions, settings = data.labelled.positions[rows], assignment.spec.hyperparameters
        scores = evaluate(contender, assignment.dataset, assignment.table, positions, settings)
        value: float | None = getattr(scores, rule.metric)
        return value

    rows = data.holdout.parts.test
    if assignment.incumbent is None:
        return Promotion(metric=rule.metric, candidate=figure(model, rows), incumbent=None, moved=True), []
    incumbent = archive.load(assignment.incumbent)
    rows, warnings = _unseen_by(incumbent, rows, assignment, data.holdout)
    mine, theirs = figure(model, rows), None
    reason = "none of this job's test rows that are new to both gives a figure"
    if any(getattr(incumbent.spec, name) != getattr(model.spec, name) for name in ("target", "task", "positive_class")):
        reason = "it has another target, task or positive class"
    else:
        try:
            theirs = figure(incumbent, rows)
        except InvalidInput as error:
            reason = error.detail.removesuffix(".")
    if mine is None or theirs is None:
        warnings.append(warning("not_comparable", f"The alias stays, as its model cannot be compared: {reason}."))
        return Promotion(metric=rule.metric, candidate=mine, incumbent=theirs, moved=False), warnings
    gain = shortfall(rule.metric, theirs) - shortfall(rule.metric, mine)
    return Promotion(metric=rule.metric, candidate=mine, incumbent=theirs, moved=gain > rule.min_delta), warnings


def _unseen_by(
    incumbent: TrainedModel, rows: Array, assignment: Assignment, holdout: Holdout
) -> tuple[Array, list[Notice]]:
    mine, theirs = assignment.spec.split, incumbent.spec.split
    alike = (mine.key, mine.order_by, mine.column) == (theirs.key, theirs.order_by, theirs.column)
    saw_all = incumbent.spec.refit and not assignment.incumbent_scored  # as when it was imported
    if alike and holdout.times is not None:
        later = rows[holdout.times[rows] > incumbent.description.seen_until]
        if len(later) or not saw_all:
            return later, []
    if not alike or saw_all:
        # Rows that it has seen flatter the aliased model, so a new one that still wins has earned its place.
        message = "The aliased model was not split in this way and may have trained on the test rows, which favours it."
        return rows, [warning("incumbent_may_have_seen_rows", message)]
    return rows if holdout.hashes is None else rows[holdout.hashes[rows] < theirs.test], []
