"""Learning-rate schedules, with the names and defaults of `torch.optim.lr_scheduler`."""

from typing import Annotated, Literal

from pydantic import Field

from fitd.specs.base import Options


class Constant(Options):
    type: Literal["constant"]
    """The rate never changes."""


class Step(Options):
    type: Literal["step"]
    """Multiplies the rate by `gamma` every `step_size` epochs."""
    step_size: int = Field(ge=1, le=10**9)
    """In epochs."""
    gamma: float = Field(0.1, gt=0, le=1)
    """Default 0.1."""


class Exponential(Options):
    type: Literal["exponential"]
    """Multiplies the rate by `gamma` after every epoch."""
    gamma: float = Field(gt=0, le=1)
    """The factor."""


class Cosine(Options):
    type: Literal["cosine"]
    """Half a cosine wave down to `eta_min`, advancing once an epoch."""
    T_max: int | None = Field(None, ge=1, le=10**9)
    """The epochs that the descent takes. Default: `epochs`."""
    eta_min: float = Field(0.0, ge=0)
    """The lowest rate. Default 0."""


class OneCycle(Options):
    type: Literal["one_cycle"]
    """Up to `learning_rate` and down again, advancing every step. Momentum is not cycled."""
    pct_start: float = Field(0.3, gt=0, lt=1)
    """The share of the steps in which the rate rises. Default 0.3."""
    anneal_strategy: Literal["cos", "linear"] = "cos"
    """The shape of both phases. Default `cos`."""
    div_factor: float = Field(25.0, ge=1)
    """The first rate is `learning_rate` divided by this. Default 25."""
    final_div_factor: float = Field(1e4, ge=1)
    """The last rate is the first divided by this. Default 10,000."""


class Plateau(Options):
    type: Literal["plateau"]
    """Lowers the rate when the validation loss stops falling."""
    factor: float = Field(0.1, gt=0, lt=1)
    """What the rate is multiplied by. Default 0.1."""
    patience: int = Field(10, ge=0, le=10**9)
    """Epochs without improvement that are tolerated. Default 10."""
    threshold: float = Field(1e-4, ge=0, lt=1)
    """The relative fall that counts as improvement. Default 0.0001."""
    cooldown: int = Field(0, ge=0, le=10**9)
    """Epochs to wait after each lowering. Default 0."""
    min_lr: float = Field(0.0, ge=0)
    """The lowest rate. Default 0."""


Schedule = Annotated[Constant | Step | Exponential | Cosine | OneCycle | Plateau, Field(discriminator="type")]
