"""Sweeps: a base spec, the options to vary, and what became of each trial."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from fitd.specs.base import Items, Notice, Options, Schema
from fitd.specs.job import JobSpec, Promotion, Status

MAX_TRIALS = 1000
MAX_PATHS = 32
MAX_CHOICES = 100
DEFAULT_TRIALS = 32

Search = Literal["grid", "random", "tpe"]
TrialStatus = Status | Literal["pruned"]
Params = dict[str, JsonValue]
_Real = Annotated[float, Field(ge=-1e30, le=1e30)]
_Whole = Annotated[int, Field(ge=-(10**15), le=10**15)]


class Dimension(Options):
    """The values of one option. Give exactly one of these; a range is `[low, high]` and includes both."""

    choice: Items[JsonValue] | None = Field(None, min_length=1, max_length=MAX_CHOICES)
    """One of these values, which may be objects or lists."""
    uniform: tuple[_Real, _Real] | None = None
    """Any number in the range. An option that takes whole numbers gets those."""
    log_uniform: tuple[_Real, _Real] | None = None
    """As `uniform`, with each order of magnitude equally likely."""
    int_uniform: tuple[_Whole, _Whole] | None = None
    """A whole number in the range."""
    int_log_uniform: tuple[_Whole, _Whole] | None = None
    """As `int_uniform`, with each order of magnitude equally likely."""

    @model_validator(mode="after")
    def _one_sound_kind(self) -> Self:
        if len(self.given) != 1:
            raise ValueError(f"give exactly one of {', '.join(type(self).model_fields)}")
        if self.choice is None:
            low, high = self.ends
            if low > high:
                raise ValueError(f"a range is [low, high], and {low:g} is above {high:g}")
            if self.is_log and low <= 0:
                raise ValueError(f"a logarithmic range must start above 0, not at {low:g}")
        return self

    @property
    def ends(self) -> tuple[float, float]:
        """Of its coordinates; a choice's are indexes."""
        ranges = self.uniform or self.log_uniform or self.int_uniform or self.int_log_uniform
        return ranges or (0, len(self.choice or ()) - 1)

    @property
    def is_log(self) -> bool:
        return bool(self.log_uniform or self.int_log_uniform)

    @property
    def is_countable(self) -> bool:
        return not (self.uniform or self.log_uniform)


class SweepSpec(Options):
    base: JobSpec
    """What all trials share. Its `alias` goes to the winner alone."""
    space: dict[Annotated[str, Field(max_length=200)], Dimension] = Field(
        min_length=1, max_length=MAX_PATHS, fail_fast=True
    )
    """The options to vary, by dotted path: `hyperparameters.learning_rate`, `model.layers.0.units`."""
    search: Search | None = None
    """Default: `grid` if the space holds only choices and `max_trials` covers them all, else `tpe`."""
    max_trials: int | None = Field(None, ge=1, le=MAX_TRIALS)
    """Default: the whole of a grid, else 32."""
    metric: str | None = None
    """What ranks the trials, on validation rows or over `split.folds`. Default `rmse` or `log_loss`."""
    prune: bool = True
    """Stop trials whose validation loss lags behind. Default true."""
    seed: int | None = Field(None, ge=0, lt=2**32)
    """Fixes what is drawn from the space. Default: the base's seed."""


class Trial(Schema):
    number: int
    """Counted from 1, in the order of making."""
    job: str
    """The job that runs it."""
    status: TrialStatus
    """As its job's, except that a pruned trial's job is `cancelled`."""
    params: Params
    """Its values by dotted path, without the options that do not apply to it."""
    value: float | None
    """Its metric, once it has succeeded."""
    model: str | None
    """The model that it made."""
    job_deleted: bool = False
    """Its job has been deleted since."""
    model_deleted: bool = False
    """Its model has been deleted since."""


class SweepSummary(Schema):
    id: str
    """Starts with `sw_`."""
    status: Status
    """Where it stands. It succeeds if any trial does."""
    spec: dict[str, Any]
    """The sweep spec with its defaults filled in and no alias; posting it again repeats the sweep."""
    metric: str
    """What ranks the trials."""
    trials_planned: int
    """How many trials it has in the end."""
    trials_ended: int
    """How many of them have ended."""
    best: Trial | None
    """The best trial so far; of equal ones, the first."""
    alias: str | None
    """The alias that the winner is to get."""
    promotion: Promotion | None
    """The outcome of the base's `promote_if`, for the winner."""
    warnings: list[Notice]
    """About the sweep itself; each trial's job has its own."""
    error: Notice | None
    """Why it failed."""
    created_at: datetime
    """When it was accepted."""
    created_by: str | None
    """The name of the token that posted it."""
    finished_at: datetime | None
    """When it ended."""


class Sweep(SweepSummary):
    trials: list[Trial]
    """Those made so far, in order. A trial is made when a worker is free."""
