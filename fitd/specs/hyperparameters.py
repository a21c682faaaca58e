"""The `hyperparameters` of a job spec. Its schedules have the names and defaults of `torch.optim.lr_scheduler`."""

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


Optimizer = Literal["sgd", "adam", "adamw", "adagrad", "rmsprop"]
Loss = Literal["mse", "mae", "huber", "cross_entropy", "nll", "poisson", "gamma", "tweedie", "quantile"]
MAX_EPOCHS = 1_000_000


class EarlyStopping(Options):
    patience: int = Field(10, ge=1, le=10**9)
    """Stop after this many epochs without improvement. Default 10."""
    min_delta: float = Field(0.0, ge=0)
    """The fall in validation loss that counts as improvement. Default 0."""


class Hyperparameters(Options):
    solver: Literal["exact", "gradient"] = "gradient"
    """Default: `exact` for the three regressions, unless a gradient option is given."""
    loss: Loss = "mse"
    """A mean over the batch. Default `mse` for regression and `cross_entropy` (alias `nll`) for classes.
    `poisson`, `gamma` and `tweedie` are deviances under a log link; `auto` may choose one."""
    tweedie_power: float = Field(1.5, gt=1, lt=2)
    """For `tweedie`: the variance grows as the mean to this power, from 1 (`poisson`) to 2 (`gamma`). Default 1.5."""
    quantile: float = Field(0.5, gt=0, lt=1)
    """For the `quantile` loss: the share of actual values that should lie below the prediction. Default 0.5."""
    l1: float = Field(0.0, ge=0, le=1e30)
    """Adds `l1·Σ|w|` to the loss, over the weights on the scaled inputs. Default 0."""
    l2: float = Field(0.0, ge=0, le=1e30)
    """Adds `l2/2·Σw²` to the loss, over the weights on the scaled inputs. Default 0."""
    class_weight: Literal["balanced"] | None = None
    """`balanced` weighs rows so that each class counts equally."""
    optimizer: Optimizer = "adam"
    """The update rule, with the constants of `torch.optim`. Default `adam`."""
    learning_rate: float = Field(0.001, gt=0, le=1e30)
    """Default 0.001; 0.01 for `sgd`, `adagrad` and `rmsprop`."""
    momentum: float = Field(0.0, ge=0, lt=1)
    """For `sgd`. Default 0."""
    nesterov: bool = False
    """For `sgd` with momentum. Default false."""
    weight_decay: float = Field(0.0, ge=0, le=1e30)
    """As in `torch.optim`, on weights and biases. Default 0; 0.01 for `adamw`."""
    batch_size: Annotated[int, Field(ge=1, le=10**9)] | Literal["full"] = 64
    """Rows in each step; the last, smaller batch is used. Default 64."""
    epochs: int = Field(100, ge=1, le=MAX_EPOCHS)
    """Passes over the training rows. Default: 100, or more on few rows, with early stopping on any validation rows."""
    max_steps: int | None = Field(None, ge=1, le=10**15)
    """Stop after this many updates."""
    shuffle: bool = True
    """`false` takes the rows in file order. Default true."""
    schedule: Schedule = Constant(type="constant")
    """How the learning rate changes. Default: constant."""
    early_stopping: EarlyStopping | None = None
    """Stop when the validation loss stops falling, and restore the best weights; null turns it off."""
    average: float = Field(0.0, ge=0, lt=1)
    """Validate and keep a moving average of each epoch's weights, with this decay an epoch. Default 0: off."""
    tolerance: float | None = Field(None, gt=0)
    """Stop once the training loss changes by less than this between epochs."""
    clip_norm: float | None = Field(None, gt=0, le=1e30)
    """Scale each step's whole gradient down to at most this length."""
    precision: Literal["float32", "bfloat16", "auto"] = "float32"
    """`bfloat16` multiplies in half precision, on the torch engine. Default `float32`, and for a `cnn` `auto`:
    `bfloat16` on a CPU that has instructions for it."""
    trace_steps: int = Field(0, ge=0, le=10_000)
    """Record the loss, gradients and parameters of this many first updates, 2,000,000 numbers at most."""

    @property
    def variance_power(self) -> float | None:
        """Of the losses with a log link, which are all Tweedie deviances; None for the others."""
        return {"poisson": 1.0, "gamma": 2.0, "tweedie": self.tweedie_power}.get(self.loss)
