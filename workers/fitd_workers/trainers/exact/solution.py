"""What every exact solver gives back."""

from dataclasses import dataclass, field

from fitd.columns import Array
from fitd.families.dense.network import Layer, Network
from fitd.specs.base import Notice
from fitd.specs.job import StoppedBy
from fitd_workers.trainers.exact import notices
from fitd_workers.trainers.exact.inference import Inference
from fitd_workers.trainers.exact.passes import Passes


@dataclass(slots=True)
class ExactFit:
    coefficients: Array  # [1 + inputs, outputs]
    warnings: list[Notice] = field(default_factory=list)
    stopped_by: StoppedBy = "solved"
    dominant_rows: list[int] = field(default_factory=list)  # positions in the blocks' order
    inference: Inference | None = None

    @property
    def network(self) -> Network:
        return [Layer(self.coefficients[1:].T.copy(), self.coefficients[0].copy(), "identity")]

    def stop_short(self, passes: Passes) -> None:
        """Record that the solver ran out of time or of steps."""
        self.stopped_by = "max_seconds" if passes.out_of_time() else "max_steps"
        if notices.unfinished() not in self.warnings:
            self.warnings.append(notices.unfinished())
