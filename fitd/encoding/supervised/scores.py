"""What the encodings of text and of pictures have in common."""

import numpy as np
from pydantic import Field

from fitd.columns import Array
from fitd.encoding.base import Encoding, Input
from fitd.pretrained.network import Network
from fitd.specs.dataset import Column
from fitd.specs.job import Preprocessing

_USUAL_OUTPUTS = 16  # for estimates that do not know the target


class Scores(Encoding):
    """Inputs: a linear model's score for each output, or one alone for two classes."""

    fixed_width = False
    imputes = False

    outputs: int = Field(ge=1)
    network: Network | None  # None if none could be had, or it did not help

    @classmethod
    def estimate_width(cls, column: Column, preprocessing: Preprocessing) -> int:
        return _USUAL_OUTPUTS

    @property
    def width(self) -> int:
        return self.outputs

    @property
    def networks(self) -> list[Network]:
        return [self.network] if self.network else []

    def inputs(self) -> list[Input]:
        return [Input(f"{self.name}:score" + f"_{at}" * (self.outputs > 1), self.name) for at in range(self.outputs)]

    def sample_inputs(self, random: np.random.Generator, reach: Array) -> Array:
        inputs: Array = random.normal(size=(len(reach), self.outputs)) * reach
        return inputs
