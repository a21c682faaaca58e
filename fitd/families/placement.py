"""Where a job would finish first. These are estimates, from an AMD EPYC and an H100."""

from dataclasses import dataclass
from typing import Any, Self

from fitd.families.sizes import batch_rows, layer_widths, output_width, parameter_count, training_rows
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec

_CORE_FLOPS = 190e9  # of the kernel
_CORES = 4
_FLOP_A_CORE = 1e7  # A smaller step of one network is not shared.
_TORCH_FLOPS, _TORCH_STEP_SECONDS = 50e9, 300e-6  # on one core
_GPU_FLOPS = 10e12  # An H100 reaches four times as much, but most cards are smaller.
_LAUNCH_SECONDS = 27e-6  # for each layer, and once for the update
_CAPTURE_SECONDS = 0.1  # with the upload
_UPDATE_ROWS = 8  # An update costs about as much as so many rows.

_MOST_TOGETHER = 64
_SHARED_FLOP = 4e9  # in one step of all the trials; beyond it launches matter little, and other GPUs should get some
_SHARED_NUMBERS = 2**27  # that all the trials keep on the host
_OWN_OPTIONS = {"learning_rate", "schedule", "weight_decay", "l1", "l2", "epochs", "early_stopping", "tolerance"}


@dataclass(frozen=True)
class Step:
    members: int
    parameters: int  # of one member
    rows: int
    layers: int

    @classmethod
    def of(cls, spec: JobSpec, dataset: Dataset) -> Self:
        widths = layer_widths(spec, dataset)
        return cls(spec.model.ensemble, parameter_count(widths), batch_rows(spec, dataset), len(widths) - 1)

    @property
    def flop(self) -> int:
        return 6 * self.members * self.parameters * (self.rows + _UPDATE_ROWS)

    @property
    def gpu_seconds(self) -> float:
        return _LAUNCH_SECONDS * (1 + self.layers) + self.flop / _GPU_FLOPS

    @property
    def kernel_seconds(self) -> float:
        return self.flop / _CORE_FLOPS / min(_CORES, max(self.members, self.flop / _FLOP_A_CORE))


def gpu_saving(spec: JobSpec, dataset: Dataset) -> float:
    """The seconds that a GPU would save a resolved job that leaves the choice open, and otherwise 0."""
    options = spec.hyperparameters
    if spec.device != "auto" or spec.engine == "kernel" or options.solver == "exact":
        return 0.0
    step = Step.of(spec, dataset)
    on_torch = spec.engine == "torch" or options.precision == "bfloat16"
    cpu_seconds = _TORCH_STEP_SECONDS + step.flop / _TORCH_FLOPS if on_torch else step.kernel_seconds
    steps = options.epochs * -(-training_rows(spec, dataset) // step.rows)
    saving = min(steps, options.max_steps or steps) * (cpu_seconds - step.gpu_seconds) - _CAPTURE_SECONDS
    return max(0.0, min(saving, spec.max_seconds or saving))


def trials_together(spec: JobSpec, dataset: Dataset) -> int:
    """How many trials of this shape a GPU should train at once."""
    if spec.max_seconds or spec.split.folds or spec.refit or spec.hyperparameters.trace_steps:
        return 1  # Each needs a clock, rows or steps of its own.
    step = Step.of(spec, dataset)
    numbers = step.members * (10 * step.parameters + dataset.rows * (4 + output_width(spec, dataset)))
    return max(1, min(_MOST_TOGETHER, int(_SHARED_FLOP / step.flop), _SHARED_NUMBERS // numbers))


def shape_of(spec: JobSpec) -> str:
    """Equal for trials that can be members of one batched product."""
    own: Any = {"alias": True, "hyperparameters": _OWN_OPTIONS, "model": {"layers": {"__all__": {"dropout"}}}}
    return spec.model_dump_json(exclude=own)
