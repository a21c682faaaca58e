"""A checked sweep as it is stored, and the trials that follow from it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

from fitd.errors import InvalidInput
from fitd.families.registry import cost_of
from fitd.search import space as spaces
from fitd.search.space import PastTrial, Point, Space
from fitd.search.trial_spec import BaseSpec, Document, TrialSpec
from fitd.specs.base import Schema
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.metrics import shortfall
from fitd.specs.sweep import Search

if TYPE_CHECKING:
    from fitd.search.tpe import Tpe

MAX_DRAWS = 200  # for one trial, where some combinations cannot run
_RANDOM_BEFORE_TPE = 10


@dataclass(frozen=True)
class Proposal:
    number: int
    point: Point
    trial: TrialSpec
    gpu_saving: float


class SweepPlan(Schema):
    version: Literal[1] = 1
    base: Document  # as the user wrote it, with ids for names and the split that all trials share
    space: Space
    search: Search
    max_trials: int
    metric: str
    prune: bool
    seed: int
    parent: Document | None  # a continued model's spec
    grid: list[Point]  # the points to run, in order; empty for the other searches

    def spec(self) -> dict[str, Any]:
        """As a user would post it."""
        shown = self.model_dump(mode="json", exclude={"version", "parent", "grid"})
        base = {name: value for name, value in self.base.items() if name != "alias"}
        return {**shown, "base": base, "space": {path: one.document() for path, one in self.space.items()}}

    @property
    def planned(self) -> int:
        return len(self.grid) or self.max_trials

    def needs_results(self, number: int) -> bool:
        """Whether that trial is chosen by how earlier ones did."""
        return self.search == "tpe" and number > min(_RANDOM_BEFORE_TPE, (self.max_trials + 1) // 2)


class Proposer:
    """Makes a plan's trials. Each depends only on the plan and on earlier results, so any process can make it."""

    def __init__(self, plan: SweepPlan, dataset: Dataset) -> None:
        self.plan, self.dataset = plan, dataset
        self._base = BaseSpec(plan.base, dataset, None if plan.parent is None else JobSpec.model_validate(plan.parent))

    def propose(self, number: int, tried: Callable[[], Sequence[PastTrial]] = tuple) -> Proposal:
        """Only TPE asks for what was `tried`."""
        for point in self._candidates(number, tried):
            with suppress(InvalidInput):
                trial = self._base.trial_spec(spaces.params_at(self.plan.space, point))
                return Proposal(number, point, trial, cost_of(trial.spec, self.dataset).gpu_saving)
        raise InvalidInput(f"Nothing that was drawn for trial {number} can run; narrow the space.", code="invalid_spec")

    def _candidates(self, number: int, tried: Callable[[], Sequence[PastTrial]]) -> Iterator[Point]:
        plan = self.plan
        if plan.search == "grid":
            yield plan.grid[number - 1]
            return
        if plan.needs_results(number):
            yield from self._tpe.suggest(tried(), plan.seed + number)
        yield from (spaces.draw(plan.space, plan.seed, number, attempt) for attempt in range(MAX_DRAWS))

    @cached_property
    def _tpe(self) -> "Tpe":
        from fitd.search.tpe import Tpe  # Only a worker that comes this far loads Optuna.

        return Tpe(self.plan.space, partial(shortfall, self.plan.metric))
