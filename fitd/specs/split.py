"""The `split` part of a job spec."""

from typing import Literal

from pydantic import Field

from fitd.specs.base import Label, Options

Part = Literal["train", "validation", "test"]
DEFAULT_SHARE = 0.1
METHODS = ("column", "key", "order_by", "group_copies", "random")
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
    validation_rows: Literal["latest", "random"] = "latest"
    """With `order_by`: which of the rows before the test part validate. Default: `random` if they guide training and
    there is a test part, else `latest`."""
    group_copies: bool = False
    """Hold out rows at random, but keep the copies of a row in one part."""
    random: bool = False
    """Hold out rows at random, whatever the data looks like."""
    folds: int | None = Field(None, ge=2, le=100)
    """Adds k-fold cross-validation on the rows outside the test part."""

    @property
    def method(self) -> str | None:
        """The option that says how rows are held out. Without one, fitd chooses by the data."""
        return next((name for name in METHODS if getattr(self, name)), None)

    @property
    def carries_over(self) -> bool:
        """Whether a job on a later dataset can tell which rows this split has held out."""
        return self.method in ("column", "key", "order_by")
