"""Jobs: what is asked for, what became of it, and the workers that run them."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field

from fitd.specs.base import MAX_COLUMNS, Items, Label, Mapped, Name, Notice, Options, Schema
from fitd.specs.hyperparameters import Hyperparameters
from fitd.specs.metrics import METRIC_NAMES, Metrics
from fitd.specs.network import ContinuedInit, ModelSpec
from fitd.specs.split import Split


class Preprocessing(Options):
    scale: Literal["auto", "none", "standard", "robust", "pixel"] = "auto"
    """`standard`: mean and deviation. `robust`: median and quartiles. `pixel`: ÷ 255. `auto` (default): `standard`,
    but with one mean and deviation for all the pixels of an image."""
    clip: float | None = Field(None, gt=0, le=1e6)
    """Bends each scaled number x to `x / √(1 + (x/clip)²)`, so that no outlier passes ±clip."""
    bins: int = Field(0, ge=0, le=256)
    """Adds a piecewise-linear encoding of each number, in up to this many bins. Default 0."""
    guided: bool = False
    """Lets a few small trees, fitted on the training rows, steer gradient training: features that matter are
    magnified and get more of the bins, with extra edges where the target jumps. Default false."""
    missing: Literal["impute", "indicate", "drop"] = "impute"
    """`impute` (default) fills in the median; `indicate` also adds a 0/1 input; `drop` leaves such rows out."""
    max_categories: int = Field(256, ge=2, le=100_000)
    """A column's rarer categories beyond this many share one input. Default 256."""
    pictures: Literal["auto", "pixels", "pretrained"] = "auto"
    """How pictures are read: as raw `pixels`, or by a head on a frozen `pretrained` network. `auto` takes the network
    for photos, if it can be had. Default: `auto` for `model.type` `auto`, and `pixels` for a recipe of your own."""
    text: Literal["auto", "ngrams", "pretrained", "both", "none"] = "auto"
    """How free text is read: by its n-grams, by a pretrained encoder, or by both. `auto` adds the encoder where it
    helps. Default: `auto` for `model.type` `auto`, and `none` for a recipe of your own."""
    level_effects: bool = False
    """Adds each level's effect on the target as an input, for categories of many levels and for whole numbers that
    turn out to be codes. Default false; true for `trees` and `auto`."""
    scale_target: bool = True
    """Regression only: train on the standardised target. Default true."""
    target_transform: Literal["none", "log", "log1p"] = "none"
    """Regression only: train on the target's logarithm. Predictions and metrics stay in the target's units."""
    non_negative: bool = False
    """Regression only: a prediction below 0 becomes 0. Default false; `auto` sets it for amounts."""
    extreme_targets: Literal["keep", "drop"] = "keep"
    """Regression only: `drop` leaves out, and names, a few rows whose target lies far from all others, as a typo's
    does. Default `keep`, and `drop` for `auto`."""

    @property
    def embeds_pictures(self) -> bool:
        return "pictures" in self.given and self.pictures != "pixels"

    @property
    def reads_text(self) -> bool:
        return "text" in self.given and self.text != "none"


Task = Literal["regression", "classification"]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Engine = Literal["kernel", "torch", "exact", "trees"]
Effort = Literal["quick", "standard", "best"]
StoppedBy = Literal["epochs", "max_steps", "early_stopping", "tolerance", "max_seconds", "solved", "pruned"]
MAX_TAGS = 50
TagText = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]


def _distinct(codes: list[str]) -> list[str]:
    """Only known codes pass the later checks, so this bounds their number, and a stored spec with more still opens."""
    return list(dict.fromkeys(codes))


class PromoteIf(Options):
    metric: str = Field(max_length=200)
    """The metric on which the new model must beat the aliased one, on this job's test rows."""
    min_delta: float = Field(0.0, ge=0)
    """By how much. Default 0."""


class JobSpec(Options):
    dataset: Name
    """A dataset's id or name."""
    target: str | Annotated[Items[str], Field(min_length=1, max_length=MAX_COLUMNS)]
    """The column to predict, or a list of number columns."""
    features: Items[str] | None = Field(None, min_length=1, max_length=MAX_COLUMNS)
    """The inputs, in order. Default: all but identifiers, counters, constant columns and unread free text."""
    exclude: Items[str] | None = Field(None, max_length=MAX_COLUMNS)
    """Columns to leave out of the default features."""
    types: Mapped[Literal["category"]] | None = Field(None, max_length=MAX_COLUMNS)
    """Number columns to treat as categories in this job."""
    sample_weight: str | None = None
    """A number column that weighs each row."""
    exposure: str | None = None
    """A number column, such as years insured, that multiplies the predicted mean. It needs a loss with a log link,
    `poisson` by default, and predictions need it too."""
    task: Task | None = None
    """Default: what the model type or loss implies, else what the target looks like."""
    positive_class: Label | None = None
    """With two classes: the one that threshold, precision, recall and coefficients speak of. Default: the last."""
    threshold: Annotated[float, Field(ge=0, le=1)] | Literal["best_f1"] = 0.5
    """With two classes: the least probability that predicts the positive one. Default 0.5."""
    model: ModelSpec = Field(default_factory=ModelSpec)
    """What to fit."""
    effort: Effort = "standard"
    """For `auto`: how much time to spend on accuracy. In the `blend` that it makes, `best` adds kinds of trees."""
    hyperparameters: Hyperparameters = Field(default_factory=Hyperparameters)
    """How to fit it."""
    preprocessing: Preprocessing = Field(default_factory=Preprocessing)
    """How columns become inputs. Every statistic comes from the training rows alone."""
    split: Split = Field(default_factory=Split)
    """Which rows are held out. Default: the latest, whole keys or random ones, as the data suggests."""
    refit: bool = False
    """After scoring, fit again on all rows. Default: true with `split.order_by`; and, if no rows or shares were
    named, for an exact fit, fewer than 100 rows or a key that fitd found."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Fixes the split, the starting weights, the row order and dropout. Default 0."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train. A `cuda` job waits for a GPU worker."""
    engine: Literal["auto", "kernel", "torch"] = "auto"
    """For gradient training. `auto` is `kernel` on a CPU and `torch` on a GPU."""
    alias: Name | None = None
    """An alias to point at the model on success."""
    promote_if: PromoteIf | None = None
    """Move the alias only if the new model is better."""
    fail_on: Annotated[Items[str], AfterValidator(_distinct)] | None = None
    """Warning codes that fail the job."""
    priority: int = Field(0, ge=-1_000_000, le=1_000_000)
    """Higher goes first among its token's jobs; above 0, an admin's also passes other tokens'. Default 0."""
    max_seconds: float | None = Field(None, gt=0, le=1e9)
    """Stop training after this long, and keep the model so far."""
    tags: Annotated[dict[TagText, TagText], Field(fail_fast=True)] | None = Field(None, max_length=MAX_TAGS)
    """Your own labels, to filter lists by."""

    def within_seconds(self, most: float | None) -> Self:
        """With `max_seconds` no higher than an operator's cap, if there is one."""
        return self if most is None else self.changed(max_seconds=min(most, self.max_seconds or most))

    @property
    def targets(self) -> list[str]:
        return [self.target] if isinstance(self.target, str) else self.target

    @property
    def parent(self) -> str | None:
        """The model that the job continues."""
        return self.model.init.model if isinstance(self.model.init, ContinuedInit) else None

    @property
    def metric_names(self) -> list[str]:
        """Of a resolved spec, with `loss` first."""
        options = self.hyperparameters
        absent = {"deviance": options.variance_power is None, "pinball": options.loss != "quantile"}
        return [name for name in METRIC_NAMES[self.task or "regression"] if not absent.get(name)]

    @property
    def main_metric(self) -> str:
        return next(name for name in ("pinball", "rmse", "log_loss") if name in self.metric_names)

    @property
    def planned_epochs(self) -> int | None:
        """Of a resolved spec; None if its fit has no epochs."""
        if self.model.type == "trees" and self.model.trees:
            return self.model.trees.rounds
        return self.hyperparameters.epochs if "epochs" in self.hyperparameters.given else None

    @property
    def validation_needs(self) -> list[str]:
        """The options that cannot do without validation rows."""
        if self.model.type == "blend":  # Its folds serve instead.
            return []
        needs = {
            "hyperparameters.early_stopping": self.hyperparameters.early_stopping is not None,
            "hyperparameters.schedule": self.hyperparameters.schedule.type == "plateau",
            "model.blend": self.model.blend,
            "threshold": self.threshold == "best_f1",
        }
        return [path for path, needed in needs.items() if needed]


class Progress(Schema):
    epoch: int = 0
    """Epochs finished in the first fit, which is the one that has a history."""
    epochs: int | None = None
    """Epochs planned, or the rounds of `trees`; null for an exact fit."""
    fit: int | None = None
    """While it runs: which of its fits, from 1. The scored one comes first, then each fold, then a refit."""
    fits: int | None = None
    """While it runs: how many fits it has."""
    share: float | None = None
    """While it runs: how much of all those fits is done, from 0 to 1; null for one exact fit."""
    eta_seconds: float | None = None
    """The time left for all its fits, if all planned epochs run."""
    stage: str | None = None
    """What the job is doing other than training, such as `downloading the text encoder`."""


class Promotion(Schema):
    metric: str
    """What was compared."""
    candidate: float | None
    """The new model's figure."""
    incumbent: float | None
    """The aliased model's figure on the same rows; null if there was none."""
    moved: bool
    """Whether the alias now points at the new model."""


class Job(Schema):
    id: str
    """Starts with `job_`."""
    status: Status
    """Where it stands."""
    attempt: int
    """How many times a worker has taken it."""
    spec: dict[str, Any]
    """The job spec with every default filled in; posting it again repeats the job."""
    alias: str | None = None
    """The alias that its success is to move. `spec` leaves it out, so that posting that again moves nothing."""
    sweep: str | None = None
    """The sweep that it is a trial of."""
    progress: Progress
    """How far it has come."""
    device: str | None = None
    """Where it runs."""
    engine: Engine | None = None
    """What trained it."""
    model: str | None = None
    """The model that it made."""
    stopped_by: StoppedBy | None = None
    """Why training ended."""
    train_seconds: float | None = None
    """Time spent fitting, without reading, encoding and scoring."""
    summary: str | None = None
    """Once it has succeeded, in plain sentences: what was held out and why, how good the model is beside a constant
    guess, and the gravest warning."""
    metrics: Metrics | None = None
    """How well the model does."""
    promotion: Promotion | None = None
    """The outcome of `promote_if`."""
    warnings: list[Notice]
    """What to know before trusting the result. Those that are `routine` come last."""
    error: Notice | None = None
    """Why it failed."""
    tags: dict[str, str] = Field(default_factory=dict)
    """Your own labels, as in `spec`."""
    note: str | None = None
    """Your own remarks."""
    created_at: datetime
    """When it was accepted."""
    created_by: str | None = None
    """The name of the token that posted it."""
    started_at: datetime | None = None
    """When a worker first took it."""
    finished_at: datetime | None = None
    """When it ended."""


class Worker(Schema):
    id: str
    """Starts with `w_`. A replaced process gets a new one."""
    host: str
    """The machine or container that it runs on."""
    pid: int
    """Its process id there."""
    core_group: str | None = None
    """The same for workers that run on the same cores, even in different containers."""
    device: str
    """`cpu`, or a GPU such as `cuda:0`."""
    memory_bytes: int
    """The memory of its machine, or the limit of its container."""
    job: str | None = None
    """The job that it is running."""
