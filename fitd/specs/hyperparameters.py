"""The `hyperparameters` part of a job spec."""

from typing import Annotated, Literal

from pydantic import Field

from fitd.specs.base import Options
from fitd.specs.schedule import Constant, Schedule

Optimizer = Literal["sgd", "adam", "adamw", "adagrad", "rmsprop"]
Loss = Literal["mse", "mae", "huber", "cross_entropy", "nll"]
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
    """A mean over the batch. Default `mse` for regression and `cross_entropy` (alias `nll`) for classes."""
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
    precision: Literal["float32", "bfloat16"] = "float32"
    """`bfloat16` multiplies in half precision, on the torch engine. Default `float32`."""
    trace_steps: int = Field(0, ge=0, le=10_000)
    """Record the loss, gradients and parameters of this many first updates, 2,000,000 numbers at most."""
