"""What every exact solver is given."""

from collections.abc import Sequence
from dataclasses import dataclass

from fitd.encoding.rows import Input
from fitd.families.dense.network import Head
from fitd_workers.trainers.exact.passes import Passes


@dataclass(frozen=True, slots=True)
class Problem:
    """Minimise the mean loss + `l1·Σ|w| + l2/2·Σw²`."""

    passes: Passes
    head: Head
    inputs: Sequence[Input]
    outputs: int
    reference: int  # softmax's class whose log odds are 0 in an unpenalised fit
    bias: bool
    l1: float
    l2: float
    least_gain: float  # A wide fit ends once some steps gain less than this share of the loss at the start.

    @property
    def penalised(self) -> bool:
        return self.l1 > 0 or self.l2 > 0

    @property
    def free_outputs(self) -> list[int]:
        """A penalty treats all classes alike, as in gradient training. Without one, only differences are defined."""
        pinned = self.reference if self.head == "softmax" and not self.penalised else None
        return [output for output in range(self.outputs) if output != pinned]
