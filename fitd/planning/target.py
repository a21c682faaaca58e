"""The target, the task, and the options that depend on the task."""

from fitd.data.parsing.spellings import word_key
from fitd.errors import listed, quoted
from fitd.families.registry import FAMILIES
from fitd.planning.codes import look_like_codes
from fitd.specs.base import Label, Notice
from fitd.specs.dataset import LISTED_TEXT, Column, Dataset
from fitd.specs.job import JobSpec, Task
from fitd.specs.refusals import check_magnitude, column_named, columns_named, refusal, refuse_given
from fitd.specs.warnings import warning

MAX_CLASSES = 2_000
_TASK_OF_LOSS: dict[str, Task] = {
    **dict.fromkeys(["mae", "huber", "poisson", "gamma", "tweedie", "quantile"], "regression"),
    **dict.fromkeys(["cross_entropy", "nll"], "classification"),
}


def resolve_target(spec: JobSpec, dataset: Dataset) -> tuple[JobSpec, list[Notice]]:
    targets = columns_named(dataset, "target", spec.targets)
    for column in targets:
        if column.missing == dataset.rows:
            raise refusal("target", f"{quoted(column.name)} has no values.")
        if column.type in ("array", "datetime"):
            raise refusal("target", f"{quoted(column.name)} is of type {column.type}; predict numbers or classes.")
    task, warnings = (stated, []) if (stated := stated_task(spec)) else _apparent_task(spec, targets[0], dataset.rows)
    spec = spec.changed(task=task)
    _check_sample_weight(spec, dataset)
    return _for_regression(spec, targets) if task == "regression" else _for_classes(spec, targets[0], dataset), warnings


def stated_task(spec: JobSpec) -> Task | None:
    loss, family = spec.hyperparameters.loss, FAMILIES.get(spec.model.type)
    claims: dict[str, Task | None] = {
        f"task {spec.task}": spec.task,
        f"model.type {spec.model.type}": family.task if family else None,
        f"hyperparameters.loss {loss}": _TASK_OF_LOSS.get(loss),
        "exposure": None if spec.exposure is None else "regression",
        "a list of targets": "regression" if isinstance(spec.target, list) else None,
    }
    claimants = {task: source for source, task in claims.items() if task}
    if len(claimants) > 1:
        raise refusal("task", f"{claimants['regression']} means regression, but {claimants['classification']} classes.")
    return next(iter(claimants), None)


def _apparent_task(spec: JobSpec, target: Column, rows: int) -> tuple[Task, list[Notice]]:
    if target.type != "number" or target.distinct == 2 or target.name in (spec.types or {}):
        return "classification", []
    if (target.distinct or 0) <= MAX_CLASSES and look_like_codes(target, rows):
        return "classification", [task_guessed(target)]
    return "regression", []


def task_guessed(target: Column) -> Notice:
    message = (
        f"{quoted(target.name)} holds {target.distinct} whole numbers, which are taken as classes; "
        'if they are amounts, set task to "regression".'
    )
    return warning("task_guessed", message, target.name)


def _for_regression(spec: JobSpec, targets: list[Column]) -> JobSpec:
    reason = "it applies to classes, and this is a regression."
    refuse_given(spec, "", ["positive_class", "threshold"], reason)
    refuse_given(spec.hyperparameters, "hyperparameters.", ["class_weight"], reason)
    transform = spec.preprocessing.target_transform
    floor = {"log": 0, "log1p": -1}.get(transform)
    for column in targets:
        if column.type not in ("number", "boolean") or column.name in (spec.types or {}):
            raise refusal("target", f"a regression predicts numbers, and {quoted(column.name)} holds categories.")
        check_magnitude(column, "target")
        if floor is not None and float(column.min or 0) <= floor:
            raise refusal(
                "preprocessing.target_transform",
                f"{transform} needs values above {floor}, and {quoted(column.name)} goes down to {column.min or 0}.",
            )
    return spec


def _for_classes(spec: JobSpec, target: Column, dataset: Dataset) -> JobSpec:
    name, count = quoted(target.name), target.distinct or 0
    reason = f'it applies to task "regression", and {name} is taken as classes.'
    refuse_given(spec.model, "model.", ["output_activation"], reason)
    refuse_given(
        spec.preprocessing,
        "preprocessing.",
        ["scale_target", "target_transform", "non_negative", "extreme_targets"],
        reason,
    )
    if spec.parent is not None:  # Its classes count, though this dataset may lack some.
        if spec.positive_class is None:
            refuse_given(spec, "", ["threshold"], "it applies to two classes, and the continued model has more.")
        elif count > 2:
            raise refusal("target", f"{name} has {count:,} classes, and the continued model has two; train a new one.")
        return spec
    if count < 2:
        raise refusal("target", f"{name} holds only one value, so there is nothing to tell apart.")
    if count > MAX_CLASSES:
        raise refusal("target", f"{name} has {count:,} different values, and the limit is {MAX_CLASSES:,} classes.")
    if count > max(20, (dataset.rows - target.missing) // 2):
        raise refusal("target", f"most of the {count:,} values of {name} occur once, so they are not classes.")
    if count > 2:
        refuse_given(spec, "", ["positive_class", "threshold"], f"it applies to two classes, and {name} has {count}.")
        return spec
    return spec.changed(positive_class=_positive_class(spec.positive_class, target)).filled("threshold")


def _positive_class(wanted: Label | None, target: Column) -> Label:
    usual = {written: text for text, written in (target.reading.spellings or {}).items()}

    def plainly(label: Label) -> str:
        """`1` for a file's `1.0`, and `true` for its `TRUE`."""
        return word_key(usual.get(str(label), str(label))).casefold()

    classes = [one.value for one in target.values or [] if len(str(one.value)) < LISTED_TEXT]
    if len(classes) != 2:
        raise refusal("target", f"{quoted(target.name)} is free text; two classes must be short, and of type category.")
    if target.type == "number":
        classes.sort(key=lambda label: float(plainly(label)))
    else:
        classes.sort(key=plainly if target.type == "boolean" else str)
    if wanted is None:
        return classes[-1]
    same = [label for label in classes if label == wanted]
    spelled_alike = [label for label in classes if plainly(label) == plainly(wanted)]
    if not (matches := same or spelled_alike):
        raise refusal("positive_class", f"{quoted(wanted)} is not one of the classes {listed(classes)}.")
    return matches[0]


def _check_sample_weight(spec: JobSpec, dataset: Dataset) -> None:
    if spec.sample_weight is None:
        return
    column = column_named(dataset, "sample_weight", spec.sample_weight)
    if column.type != "number" or column.missing or float(column.min or 0) < 0 or not column.max:
        raise refusal("sample_weight", f"{quoted(column.name)} must hold a number from 0 up in every row, not all 0.")
    check_magnitude(column, "sample_weight")
