"""From a sweep as a user wrote it to a plan, or to a refusal that names what is wrong."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

from fitd.errors import InvalidInput, quoted, suggestion
from fitd.families.sizes import held_out_by_column
from fitd.search import probing
from fitd.search import space as spaces
from fitd.search.plan import SweepPlan
from fitd.search.space import Point, Space
from fitd.search.trial_spec import BaseSpec, TrialSpec
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.metrics import METRIC_NAMES
from fitd.specs.refusals import refusal
from fitd.specs.split import DEFAULT_SHARE, Split
from fitd.specs.sweep import DEFAULT_TRIALS, MAX_TRIALS, Search, SweepSpec

MAX_SPEC_BYTES = 1 << 20  # Each trial stores a copy of the base.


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
    space = probing.checked_paths(base, spec.space)
    warnings: dict[str, Notice] = {}

    def make_trial(point: Point) -> TrialSpec:
        trial = base.trial_spec(spaces.params_at(space, point))
        warnings.update((one.code, one) for one in admit(trial.spec))
        return trial

    first = probing.find_trial(space, make_trial, "", {}).spec
    base = replace(base, document={**base.document, "split": _shared_split(spec.base.split, first, dataset).document()})
    metric, same_loss = _metric(spec.metric, first), True
    for path, trial in probing.probe_space(space, make_trial):
        probing.check_parent(spec.base, trial.spec, path)
        probing.check_comparable(first, trial.spec, metric, path)
        same_loss &= probing.loss_meaning(first) == probing.loss_meaning(trial.spec)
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
    split = first.split
    if split.validation or held_out_by_column(split, dataset)["validation"]:
        return split
    if "validation" not in given.given:
        return split.changed(validation=DEFAULT_SHARE)
    if not split.folds:
        raise refusal("split.validation", "trials are ranked on validation rows, so give a share or split.folds.")
    return split


def _metric(given: str | None, first: JobSpec) -> str:
    known = METRIC_NAMES[first.task or "regression"]
    if given is None:
        return "rmse" if first.task == "regression" else "log_loss"
    if given not in known:
        raise refusal("metric", f"a {first.task} has no metric {quoted(given)}; {suggestion(given, known)}")
    return given


def _search(spec: SweepSpec, space: Space) -> Search:
    if spec.search is not None:
        return spec.search
    choices = all(one.choice for one in space.values())
    return "grid" if choices and spaces.grid_size(space) <= (spec.max_trials or DEFAULT_TRIALS) else "tpe"


def _grid(space: Space, make_trial: probing.MakeTrial, most: int | None, seed: int) -> tuple[list[Point], list[Notice]]:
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
