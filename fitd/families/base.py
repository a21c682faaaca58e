"""The `Family` and `Predictor` seams: all that the rest of fitd asks about one kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from fitd.columns import Array
from fitd.encoding.onnx_graph import OnnxValue
from fitd.metrics.loss import Head
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec, Task
from fitd.specs.network import ModelSpec

if TYPE_CHECKING:
    from fitd.families.dense.network import Network

Outputs = list[Array] | Array  # [members, rows, outputs]. The model averages the members after the head.


class Predictor(ABC):
    """What a trained model holds: a function from encoded rows to raw outputs. It never changes."""

    kind: ClassVar[str]  # stored with it

    dtype: type[np.floating]  # of the inputs that it takes
    nbytes: int  # that it holds in memory
    work_per_row: int  # about as many multiplications
    widest: int  # the most numbers that it holds at once for one row

    @abstractmethod
    def outputs(self, x: Array, *, apart: bool = False) -> Outputs:
        """With `apart`, no bit of a row's outputs depends on the rows that come with it, which can be slower."""

    def warm_up(self) -> None:  # noqa: B027
        """Do now whatever would make the first `outputs` slow."""

    def permuted_outputs(self, x: Array, permutations: Iterable[tuple[slice, list[Array]]]) -> Iterator[Outputs]:
        """For each span of inputs and each of its row orders: the outputs once those inputs alone are reordered."""
        changed = x.copy()
        for span, orders in permutations:
            for order in orders:
                changed[:, span] = x[order, span]
                yield self.outputs(changed)
            changed[:, span] = x[:, span]

    @property
    def work_per_permuted_row(self) -> int:
        return self.work_per_row

    @abstractmethod
    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """Its structure as JSON, with its `kind`, and its tensors by name."""

    @classmethod
    @abstractmethod
    def load(cls, structure: Mapping[str, Any], tensors: Mapping[str, Array]) -> Self: ...

    @abstractmethod
    def check(self, inputs: int, outputs: int) -> bool:
        """Whether a predictor from an uploaded model is finite, and has these widths."""

    @abstractmethod
    def to_onnx(self, x: OnnxValue) -> list[OnnxValue]:
        """Each member's outputs in float64, for float64 inputs."""

    def as_networks(self) -> list["Network"] | None:
        """The same function as one dense network for each member, if there is one."""
        return None

    def pieces(self) -> list[tuple["Predictor", float]]:
        """The predictors that it is a weighted sum of, with their shares."""
        return [(self, 1.0)]


@dataclass(frozen=True)
class Cost:
    """Estimates for a resolved spec."""

    memory_bytes: int  # the worker's peak
    gpu_saving: float = 0.0  # the seconds that a GPU would save, if the spec leaves the device open
    trial_batch: int = 1  # how many trials with one `batch_key` a GPU should train at once
    needs_fused_steps: bool = False  # whether a GPU saves nothing without them


class Family(ABC):
    """One `model.type`. The app imports it, so whatever trains is only named."""

    trainer: ClassVar[str]  # `module:function` of a `fitd_workers.trainers.base.Trainer`
    task: Task | None = None  # if it can do only one
    options: ClassVar[tuple[str, ...]] = ()  # those of `model` that no other family takes
    reference_levels: ClassVar[bool] = False  # see `fitd.encoding.base.FitOptions`
    grows_trees: ClassVar[bool] = False
    bags: ClassVar[bool] = False  # Each of its members leaves out another fold, so the validation rows teach too.

    @abstractmethod
    def resolve(self, spec: JobSpec, dataset: Dataset) -> tuple[JobSpec, list[Notice]]:
        """Fill in its options and refuse those that it would ignore. The task and the features are settled."""

    def resolve_training(self, spec: JobSpec, dataset: Dataset) -> JobSpec:
        """The same for the options that depend on the split and the preprocessing, which are now settled too."""
        return spec

    @abstractmethod
    def inherit(self, model: ModelSpec, parent: ModelSpec) -> ModelSpec:
        """The `model` of a job that continues one of this family."""

    @abstractmethod
    def cost(self, spec: JobSpec, dataset: Dataset) -> Cost: ...

    def head(self, spec: JobSpec) -> Head:
        if spec.task != "regression":
            return "softmax"
        return "values" if spec.hyperparameters.variance_power is None else "exp"

    def dtype(self, spec: JobSpec) -> type[np.floating]:
        """Of the encoded rows that its trainer takes."""
        return np.float32

    def wants_validation(self, spec: JobSpec) -> bool:
        """Whether it should get validation rows unless the user says none, even if no option needs them."""
        return False

    def refits(self, spec: JobSpec) -> bool:
        """Whether a second fit on all rows is so cheap that it is made unasked."""
        return False

    def batch_key(self, spec: JobSpec) -> str:
        """Equal for trials that can train together."""
        return spec.model_dump_json()
