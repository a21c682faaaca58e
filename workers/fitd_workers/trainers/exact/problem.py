"""What every exact solver is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fitd.columns import Array
from fitd.encoding.base import Input
from fitd.families.dense.network import Layer, Network
from fitd.metrics.loss import Head
from fitd.specs.base import Notice
from fitd.specs.job import StoppedBy
from fitd_workers.trainers.exact import notices
from fitd_workers.trainers.exact.design import Uncertainty
from fitd_workers.trainers.exact.passes import Passes


@dataclass(frozen=True, slots=True)
class LinearProblem:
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
    power: float | None  # with the exp head: of the mean, in the variance

    @property
    def is_classifier(self) -> bool:
        return self.head in ("sigmoid", "softmax")

    @property
    def penalised(self) -> bool:
        return self.l1 > 0 or self.l2 > 0

    @property
    def free_outputs(self) -> list[int]:
        """A penalty treats all classes alike, as in gradient training. Without one, only differences are defined."""
        pinned = self.reference if self.head == "softmax" and not self.penalised else None
        return [output for output in range(self.outputs) if output != pinned]

    def result(self, coefficients: Array, *, converged: bool) -> "ExactFit":
        if converged:
            return ExactFit(coefficients)
        stopped_by: StoppedBy = "max_seconds" if self.passes.out_of_time() else "max_steps"
        return ExactFit(coefficients, [notices.UNFINISHED], stopped_by)


@dataclass(frozen=True, slots=True)
class ExactFit:
    coefficients: Array  # [1 + inputs, outputs]
    warnings: list[Notice] = field(default_factory=list)
    stopped_by: StoppedBy = "solved"
    dominant_rows: list[int] = field(default_factory=list)  # positions in the blocks' order
    inference: Uncertainty | None = None

    @property
    def network(self) -> Network:
        return [Layer(self.coefficients[1:].T.copy(), self.coefficients[0].copy(), "identity")]
