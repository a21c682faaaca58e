"""How each kind of column becomes inputs. These shapes are stored in every model: a change needs a new format."""

import math
from typing import Annotated, Literal

from pydantic import Field

from fitd.encoding.calendar import DatePart
from fitd.encoding.rows import Input
from fitd.specs.base import Label, Shape


class Number(Shape):
    """Inputs: the scaled value, then one for each bin, then the flag."""

    kind: Literal["number"] = "number"
    name: str
    part: DatePart | None = None  # set when the number is derived from a date
    fill: float
    centre: float
    scale: float
    low: float  # the range in the training rows
    high: float
    edges: list[float] = Field(default_factory=list)  # a bin's input climbs from 0 at one edge to 1 at the next
    flag: bool = False  # 1 where the value is missing

    @property
    def bins(self) -> int:
        return max(0, len(self.edges) - 1)

    def inputs(self) -> list[Input]:
        name = self.name if self.part is None else f"{self.name}:{self.part}"
        extras = [f"bin {index + 1}" for index in range(self.bins)] + ["missing"] * self.flag
        value = Input(name, self.name, centre=self.centre, scale=self.scale)
        return [value, *(Input(f"{name}:{extra}", self.name) for extra in extras)]


class Category(Shape):
    """Inputs: one for each level but the reference, then one for the pooled levels, then one for missing.

    A value that has no input of its own and is not the reference is encoded as `shares`, the average row.
    """

    kind: Literal["category"] = "category"
    name: str
    levels: list[Label]  # sorted
    commonest: Label | None
    reference: bool  # the first level is all zeros
    pooled: bool  # the training rows held rarer levels too; unseen ones join them
    missing: bool
    shares: list[float]  # the mean of each input over the training rows

    def inputs(self) -> list[Input]:
        inputs = [Input(f"{self.name}={level}", self.name, level) for level in self.levels[self.reference :]]
        extras = ["other"] * self.pooled + ["missing"] * self.missing
        return inputs + [Input(f"{self.name}:{extra}", self.name) for extra in extras]


class Elements(Shape):
    """Inputs: an array's scaled elements in C order. Each list holds one number for all of them, or one for each."""

    kind: Literal["array"] = "array"
    name: str
    shape: list[int]
    fill: list[float]
    centre: list[float]
    scale: list[float]
    low: float
    high: float

    def inputs(self) -> list[Input]:
        return [
            Input(f"{self.name}[{index}]", self.name, None, _at(self.centre, index), _at(self.scale, index))
            for index in range(math.prod(self.shape))
        ]


def _at(values: list[float], index: int) -> float:
    return values[index % len(values)]


Encoding = Annotated[Number | Category | Elements, Field(discriminator="kind")]


def width(encoding: Encoding) -> int:
    match encoding:
        case Number():
            return 1 + encoding.bins + encoding.flag
        case Category():
            return len(encoding.shares)
        case Elements():
            return math.prod(encoding.shape)
