"""The `preprocessing` part of a job spec."""

from typing import Literal

from pydantic import Field

from fitd.specs.base import Options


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
    scale_target: bool = True
    """Regression only: train on the standardised target. Default true."""
    target_transform: Literal["none", "log", "log1p"] = "none"
    """Regression only: train on the target's logarithm. Predictions and metrics stay in the target's units."""
