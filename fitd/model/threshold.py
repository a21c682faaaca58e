"""A model of two classes with another threshold, and with no figure left that held only for the old one."""

from dataclasses import replace

from fitd.encoding.target import ClassTarget
from fitd.errors import InvalidInput
from fitd.model.held_out import HeldOut
from fitd.model.summary import BEWARE, summarize
from fitd.model.trained import TrainedModel
from fitd.specs.metrics import Metrics, Scores

_FIGURES = ("accuracy", "balanced_accuracy", "precision", "recall", "f1")  # those that depend on the threshold
_TABLES = ("per_class", "confusion_matrix")


def with_threshold(model: TrainedModel, threshold: float, held_out: HeldOut | None) -> TrainedModel:
    """The parts that `held_out` has whole are scored again. Elsewhere those figures become unknown."""
    description = model.description
    if not isinstance(description.target, ClassTarget) or description.target.positive is None:
        raise InvalidInput("`threshold` applies to a model of two classes, which this is not.", loc=["threshold"])
    target = description.target.model_copy(update={"threshold": threshold})
    changes: dict[str, object] = {"target": target, "spec": description.spec | {"threshold": threshold}}
    if (before := description.metrics) is not None:
        parts = {
            name: _unknown(scores) for name in ("train", "validation", "test") if (scores := getattr(before, name))
        }
        for name, rows in held_out.parts.items() if held_out else ():
            if len(rows) == parts[name].rows:
                rows = replace(rows, target=target)
                parts[name] = rows.scores(model.spec.hyperparameters)
                if intervals := rows.intervals():
                    parts[name].ci = intervals
        metrics = before.model_copy(update=parts)
        if before.cross_validation:
            metrics.cross_validation = {
                name: one for name, one in before.cross_validation.items() if name not in _FIGURES
            }
        changes |= {"metrics": metrics, "summary": _summary(model, metrics, threshold)}
    return replace(model, description=description.model_copy(update=changes))


def _unknown(scores: Scores) -> Scores:
    fields = {name: getattr(scores, name) for name in scores.model_fields_set.difference(_TABLES)}
    if scores.ci:
        fields["ci"] = {name: bounds for name, bounds in scores.ci.items() if name not in _FIGURES}
    return Scores(**fields | dict.fromkeys(_FIGURES))


def _summary(model: TrainedModel, metrics: Metrics, threshold: float) -> str:
    spec, is_scored = model.spec, (metrics.test or metrics.validation or metrics.train).accuracy is not None
    shown = metrics if is_scored else metrics.model_copy(update={"baseline": None})
    sentences = [summarize(spec, shown, [], has_copies=spec.split.group_copies)]
    if not is_scored:
        sentences.append(
            f"Its threshold became {threshold:.3g} afterwards, so evaluate it to see how often it is right."
        )
    _, _, danger = (model.description.summary or "").rpartition(f" {BEWARE} ")
    if danger != model.description.summary and danger and not danger.endswith("(class_never_predicted)."):
        sentences.append(f"{BEWARE} {danger}")
    return " ".join(sentences)
