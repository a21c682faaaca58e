"""The `split` part of a job spec."""

from typing import Literal

from pydantic import Field

from fitd.specs.base import Label, Options

Part = Literal["train", "validation", "test"]
DEFAULT_SHARE = 0.1
_SPELLINGS: dict[str, Part] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def part_named(value: Label) -> Part | None:
    return _SPELLINGS.get(str(value).casefold())


class Split(Options):
    validation: float = Field(0.0, ge=0, lt=1)
    """The share of rows that guides training. Default 0.1; with `column`, it comes out of the training rows."""
    test: float = Field(0.0, ge=0, lt=1)
    """The share of rows that only scores the model. Default 0.1."""
    column: str | None = None
    """A column whose values `train`, `validation` and `test` give each row's part."""
    key: str | None = None
    """Rows with the same value in this column stay together, and keep their part in later datasets."""
    order_by: str | None = None
    """Hold out the rows that are latest in this column."""
    folds: int | None = Field(None, ge=2, le=100)
    """Adds k-fold cross-validation on the rows outside the test part."""
