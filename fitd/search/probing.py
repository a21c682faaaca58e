"""Try each value of a space before a sweep is accepted, so that a wrong one is refused by name."""

from collections.abc import Callable, Iterator
from math import ceil, floor

from fitd.errors import InvalidInput
from fitd.search import space as spaces
from fitd.search.plan import MAX_DRAWS
from fitd.search.space import Point, Space
from fitd.search.trial_spec import BaseSpec, TrialSpec
from fitd.specs.job import JobSpec
from fitd.specs.refusals import refusal
from fitd.specs.sweep import Dimension

MakeTrial = Callable[[Point], TrialSpec]
_ROWS = "all trials must have the same rows in the same parts"
_MEANING = "the trials' figures would not mean the same"
_NO_MODEL = "it does not change what is fitted"
_FIXED = {
    **dict.fromkeys(["dataset", "split", "seed", "sample_weight"], _ROWS),
    **dict.fromkeys(["target", "task", "positive_class"], _MEANING),
    **dict.fromkeys(["alias", "promote_if", "fail_on", "priority", "tags", "device", "refit"], _NO_MODEL),
}
_COLUMNS = {("target",), ("features",), ("exclude",), ("types",)}
_DRAWS_FOR_A_TYPE = 8


def checked_paths(base: BaseSpec, space: Space) -> Space:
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
    return Dimension.model_validate(
        {"int_log_uniform" if dimension.is_log else "int_uniform": (ceil(low), floor(high))}
    )


def probe_space(space: Space, make_trial: MakeTrial) -> Iterator[tuple[str, TrialSpec]]:
    """For each choice and each end of a range: its path, and a trial that uses it. Refuses one that none can use."""
    unused: dict[str, InvalidInput] | None = None
    for path, dimension in space.items():
        for coordinate in spaces.choices_or_ends(dimension):
            trial = find_trial(space, make_trial, path, {path: coordinate})
            unused = {one: why for one, why in trial.left_out.items() if unused is None or one in unused}
            yield path, trial
    for path in unused or ():  # options of the base, such as a momentum where no optimizer is sgd
        find_trial(space, make_trial, path, {})


def find_trial(space: Space, make_trial: MakeTrial, path: str, fixed: Point) -> TrialSpec:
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


def check_parent(base: JobSpec, trial: JobSpec, path: str) -> None:
    if base.parent != trial.parent:
        raise refusal(path, "all trials continue from the same model or from none; give model.init in the base.")


def check_comparable(first: JobSpec, other: JobSpec, metric: str, path: str) -> None:
    if _rows(first) != _rows(other):
        raise refusal(path, f'{_ROWS}, and with preprocessing.missing "drop" these would not; use "impute".')
    if first.task != other.task:
        raise refusal(path, f"some trials would be regressions and some not, and {_MEANING}; set task in the base.")
    if metric == "loss" and loss_meaning(first) != loss_meaning(other):
        raise refusal(path, "it changes what the loss measures, so choose a metric other than loss.")


def loss_meaning(spec: JobSpec) -> tuple[object, ...]:
    options, preprocessing = spec.hyperparameters, spec.preprocessing
    return options.loss, options.class_weight, preprocessing.scale_target, preprocessing.target_transform


def _rows(spec: JobSpec) -> set[str] | None:
    return set(spec.features or ()) if spec.preprocessing.missing == "drop" else None
