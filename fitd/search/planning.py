"""From a sweep as a user wrote it to a plan. Each value of its space is tried, so a wrong one is refused by name."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import ceil, floor
from random import Random

from fitd.errors import InvalidInput, quoted, suggestion
from fitd.families.sizes import held_out_by_column
from fitd.search import space as spaces
from fitd.search.plan import MAX_DRAWS, SweepPlan
from fitd.search.space import Point, Space
from fitd.search.trial_spec import BaseSpec, TrialSpec
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.refusals import refusal
from fitd.specs.split import DEFAULT_SHARE, Split
from fitd.specs.sweep import DEFAULT_TRIALS, MAX_TRIALS, Dimension, Search, SweepSpec

MAX_SPEC_BYTES = 1 << 20  # Each trial stores a copy of the base.
MakeTrial = Callable[[Point], TrialSpec]
_ROWS = "all trials must have the same rows in the same parts"
_MEANING = "the trials' figures would not mean the same"
_NO_MODEL = "it does not change what is fitted"
_FIXED = {
    **dict.fromkeys(["dataset", "split", "seed", "sample_weight", "exposure"], _ROWS),
    **dict.fromkeys(["target", "task", "positive_class"], _MEANING),
    **dict.fromkeys(["alias", "promote_if", "fail_on", "priority", "tags", "device", "refit"], _NO_MODEL),
}
_COLUMNS = {("target",), ("features",), ("exclude",), ("types",)}
_DRAWS_FOR_A_TYPE = 8


def plan(
    spec: SweepSpec, dataset: Dataset, parent: JobSpec | None, admit: Callable[[JobSpec], Sequence[Notice]]
) -> tuple[SweepPlan, list[Notice]]:
    """`admit` refuses a resolved spec that no worker could run."""
    if len(spec.model_dump_json(exclude_unset=True).encode()) > MAX_SPEC_BYTES:
        raise InvalidInput("A sweep's spec may take 1 MiB; to start from many weights, use model.init.model.")
    try:
        return _plan(spec, dataset, parent, admit)
    except InvalidInput as error:
        if error.loc and error.loc[0] not in SweepSpec.model_fields.keys() - {"seed"}:
            path = ".".join(map(str, error.loc))
            error.loc = ("space", path) if path in spec.space else ("base", *error.loc)
        raise


def _plan(
    spec: SweepSpec, dataset: Dataset, parent: JobSpec | None, admit: Callable[[JobSpec], Sequence[Notice]]
) -> tuple[SweepPlan, list[Notice]]:
    # Not `document()`, which drops the null that turns early stopping off.
    base = BaseSpec(spec.base.changed(dataset=dataset.id).model_dump(mode="json", exclude_unset=True), dataset, parent)
    space = _checked_paths(base, spec.space)
    warnings: dict[str, Notice] = {}

    def make_trial(point: Point) -> TrialSpec:
        trial = base.trial_spec(spaces.params_at(space, point))
        warnings.update((one.code, one) for one in admit(trial.spec))
        return trial

    first = _find_trial(space, make_trial, "", {}).spec
    base = replace(base, document={**base.document, "split": _shared_split(spec.base.split, first, dataset).document()})
    if first.task == "regression":  # `auto` would otherwise leave out rows that other trials keep.
        preprocessing = spec.base.preprocessing.filled(extreme_targets=first.preprocessing.extreme_targets)
        base = replace(base, document={**base.document, "preprocessing": preprocessing.document()})
    metric, same_loss = _metric(spec.metric, first), True
    for path, trial in _probe_space(space, make_trial):
        if spec.base.parent != trial.spec.parent:
            raise refusal(path, "all trials continue from the same model or from none; give model.init in the base.")
        _check_comparable(first, trial.spec, metric, path)
        same_loss &= _loss_meaning(first) == _loss_meaning(trial.spec)
    notices = list(warnings.values())
    if not same_loss and "prune" in spec.given and spec.prune:
        message = "No trial is pruned, as the space changes what the validation loss measures."
        notices.append(Notice(code="pruning_off", message=message))
    search, seed = _search(spec, space), spec.base.seed if spec.seed is None else spec.seed
    points, grid_notices = _grid(space, make_trial, spec.max_trials, seed) if search == "grid" else ([], [])
    return SweepPlan(
        base=base.document,
        space=space,
        search=search,
        max_trials=spec.max_trials or len(points) or DEFAULT_TRIALS,
        metric=metric,
        prune=spec.prune and same_loss,
        seed=seed,
        parent=None if parent is None else parent.document(),
        grid=points,
    ), notices + grid_notices


def _shared_split(given: Split, first: JobSpec, dataset: Dataset) -> Split:
    """Spelled out, as otherwise an option such as early stopping would give some trials another one."""
    split = first.split if first.split.order_by is None else first.split.filled("validation_rows")
    if split.validation or held_out_by_column(split, dataset)["validation"]:
        return split
    if "validation" not in given.given:
        return split.changed(validation=DEFAULT_SHARE)
    if not split.folds:
        raise refusal("split.validation", "trials are ranked on validation rows, so give a share or split.folds.")
    return split


def _metric(given: str | None, first: JobSpec) -> str:
    known = first.metric_names
    if given is None:
        return first.main_metric
    if given not in known:
        raise refusal("metric", f"this {first.task} has no metric {quoted(given)}; {suggestion(given, known)}")
    return given


def _search(spec: SweepSpec, space: Space) -> Search:
    if spec.search is not None:
        return spec.search
    choices = all(one.choice for one in space.values())
    return "grid" if choices and spaces.grid_size(space) <= (spec.max_trials or DEFAULT_TRIALS) else "tpe"


def _grid(space: Space, make_trial: MakeTrial, most: int | None, seed: int) -> tuple[list[Point], list[Notice]]:
    for path, dimension in space.items():
        if not dimension.is_countable:
            raise refusal(path, 'a grid cannot try every number of a range; give a choice, or search "random".')
    if (size := spaces.grid_size(space)) > MAX_TRIALS:
        raise refusal("space", f'its grid has {size:,} points and the limit is {MAX_TRIALS:,}; search "random".')
    distinct: dict[str, Point] = {}
    errors, notices = [], []
    for point in spaces.grid(space):
        try:
            # Points that differ only in an option that does not apply are one trial.
            distinct.setdefault(repr(make_trial(point).params), point)
        except InvalidInput as error:
            errors.append(error.detail)
    if errors:
        message = f"Skipped {len(errors):,} of {size:,} points that cannot run, such as for {errors[0]}"
        notices.append(Notice(code="points_skipped", message=message))
    points = list(distinct.values())
    if most is None or most >= len(points):
        return points, notices
    message = f"The grid has {len(points):,} points, and max_trials lets {most:,} of them run, drawn at random."
    notices.append(Notice(code="grid_not_covered", message=message))
    return [points[index] for index in sorted(Random(seed).sample(range(len(points)), most))], notices


def _checked_paths(base: BaseSpec, space: Space) -> Space:
    """The space with whole ranges for the options that take whole numbers."""
    for path in space:
        if reason := _FIXED.get(path.partition(".")[0]):
            raise refusal(path, f"it cannot be swept, as {reason}; set it in the base.")
    settings = [spaces.params_at(space, spaces.draw(space, attempt)) for attempt in range(_DRAWS_FOR_A_TYPE)]
    return {
        path: _whole(path, one)
        if not one.is_countable and any(base.takes_whole_numbers(path, others) for others in settings)
        else one
        for path, one in space.items()
    }


def _whole(path: str, dimension: Dimension) -> Dimension:
    low, high = dimension.ends
    if ceil(low) > floor(high) or max(-low, high) > 1e15:
        raise refusal(path, f"it takes whole numbers, and none that can be used lies from {low:g} to {high:g}.")
    kind = "int_log_uniform" if dimension.is_log else "int_uniform"
    return Dimension.model_validate({kind: (ceil(low), floor(high))})


def _probe_space(space: Space, make_trial: MakeTrial) -> Iterator[tuple[str, TrialSpec]]:
    """For each choice and each end of a range: its path, and a trial that uses it. Refuses one that none can use."""
    unused: dict[str, InvalidInput] | None = None
    for path, dimension in space.items():
        for coordinate in spaces.choices_or_ends(dimension):
            trial = _find_trial(space, make_trial, path, {path: coordinate})
            unused = {one: why for one, why in trial.left_out.items() if unused is None or one in unused}
            yield path, trial
    for path in unused or ():  # options of the base, such as a momentum where no optimizer is sgd
        _find_trial(space, make_trial, path, {})


def _find_trial(space: Space, make_trial: MakeTrial, path: str, fixed: Point) -> TrialSpec:
    """A trial with the `fixed` coordinates to which `path` applies."""
    errors, seen = [], []
    for attempt in range(MAX_DRAWS):
        if (point := spaces.draw(space, attempt) | fixed) in seen:
            continue
        seen.append(point)
        try:
            trial = make_trial(point)
        except InvalidInput as error:
            if error.loc[:1] in _COLUMNS and not any((one.partition(".")[0],) in _COLUMNS for one in space):
                raise  # No other draw can fix a wrong column name, and each error's name suggestion is slow.
            errors.append(error)
            continue
        reasons = [why for one, why in trial.left_out.items() if f"{path}.".startswith(f"{one}.")]
        if not reasons:
            return trial
        errors += reasons
    raise next((one for one in errors if ".".join(map(str, one.loc)) == path), errors[0])


def _check_comparable(first: JobSpec, other: JobSpec, metric: str, path: str) -> None:
    if _rows(first) != _rows(other):
        raise refusal(path, f'{_ROWS}, and with preprocessing.missing "drop" these would not; use "impute".')
    if first.task == other.task and first.preprocessing.extreme_targets != other.preprocessing.extreme_targets:
        raise refusal(path, f"{_ROWS}, so give preprocessing.extreme_targets in the base.")
    if first.task != other.task:
        raise refusal(path, f"some trials would be regressions and some not, and {_MEANING}; set task in the base.")
    if metric == "loss" and _loss_meaning(first) != _loss_meaning(other):
        raise refusal(path, "it changes what the loss measures, so choose a metric other than loss.")
    if metric in ("deviance", "pinball") and _loss(first) != _loss(other):
        raise refusal(path, f"it changes what {metric} measures, so choose another metric.")


def _loss(spec: JobSpec) -> tuple[object, ...]:
    options = spec.hyperparameters
    return options.loss, options.tweedie_power, options.quantile


def _loss_meaning(spec: JobSpec) -> tuple[object, ...]:
    options, preprocessing = spec.hyperparameters, spec.preprocessing
    return _loss(spec), options.class_weight, preprocessing.scale_target, preprocessing.target_transform


def _rows(spec: JobSpec) -> set[str] | None:
    return set(spec.features or ()) if spec.preprocessing.missing == "drop" else None
