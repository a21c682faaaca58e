"""The memory and the time that gradient training takes. These are estimates, from an AMD EPYC and an H200."""

from dataclasses import dataclass

from fitd.families.base import Cost
from fitd.families.sizes import base_bytes, batch_rows, labelled_rows, parameter_count, training_rows
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec

_CORE_FLOPS = 190e9  # of the kernel
_CORES = 4
_FLOP_A_CORE = 1e7  # A smaller step of one network is not shared.
_TORCH_FLOPS, _TORCH_STEP_SECONDS = 50e9, 300e-6  # on one core
_GPU_FLOPS = 10e12  # On a wide network an H200 reaches twice as much, but most cards are smaller.
_FUSED_SECONDS, _UNFUSED_SECONDS = 4.5e-6, 27e-6  # for each layer, and once for the update
MOST_FUSED_ROWS = 4096  # One program sums a tile of a gradient over the whole batch, where cuBLAS would split it.
_CAPTURE_SECONDS = 0.1  # with the upload
_UPDATE_ROWS = 8  # An update costs about as much as so many rows.

_LARGEST_TRIAL_BATCH = 64
_SHARED_FLOP = 4e9  # in one step of all the trials; beyond it launches matter little, and other GPUs should get some
_SHARED_NUMBERS = 2**27  # that all the trials keep on the host

# Weights, gradients, two optimizer moments and the best weights so far, and most of them again in a checkpoint.
_COPIES_OF_PARAMETERS = 10
_MOST_ROWS_AT_ONCE = 512  # A larger batch is worked through in pieces.


@dataclass(frozen=True)
class StepCost:
    members: int
    parameters: int  # of one member
    rows: int
    layers: int

    @property
    def flop(self) -> int:
        return 6 * self.members * self.parameters * (self.rows + _UPDATE_ROWS)

    def gpu_seconds(self, *, fused: bool) -> float:
        return (_FUSED_SECONDS if fused else _UNFUSED_SECONDS) * (1 + self.layers) + self.flop / _GPU_FLOPS

    @property
    def kernel_seconds(self) -> float:
        return self.flop / _CORE_FLOPS / min(_CORES, max(self.members, self.flop / _FLOP_A_CORE))


def gradient_cost(spec: JobSpec, dataset: Dataset, widths: list[int]) -> Cost:
    rows = labelled_rows(spec, dataset)
    step = StepCost(spec.model.ensemble, parameter_count(widths), batch_rows(spec, dataset), len(widths) - 1)
    activations = 3 * min(step.rows, _MOST_ROWS_AT_ONCE) * sum(widths[1:])
    member = _COPIES_OF_PARAMETERS * step.parameters + activations + rows
    memory = base_bytes(rows, widths[-1]) + 4 * (rows * widths[0] + step.members * member)
    options = spec.hyperparameters
    fused = options.precision == "float32" and not options.trace_steps and step.rows <= MOST_FUSED_ROWS
    saving, unfused_saving = (_gpu_saving(spec, dataset, step, fused=one) for one in (fused, False))
    return Cost(memory, saving, _trial_batch(spec, dataset, step, widths[-1]), saving > 0 and not unfused_saving)


def _gpu_saving(spec: JobSpec, dataset: Dataset, step: StepCost, *, fused: bool) -> float:
    options = spec.hyperparameters
    if spec.device != "auto" or spec.engine == "kernel":
        return 0.0
    on_torch = spec.engine == "torch" or options.precision == "bfloat16"
    cpu_seconds = _TORCH_STEP_SECONDS + step.flop / _TORCH_FLOPS if on_torch else step.kernel_seconds
    steps = options.epochs * -(-training_rows(spec, dataset) // step.rows)
    saving = min(steps, options.max_steps or steps) * (cpu_seconds - step.gpu_seconds(fused=fused)) - _CAPTURE_SECONDS
    return max(0.0, min(saving, spec.max_seconds or saving))


def _trial_batch(spec: JobSpec, dataset: Dataset, step: StepCost, outputs: int) -> int:
    if spec.max_seconds or spec.split.folds or spec.refit or spec.hyperparameters.trace_steps:
        return 1  # Each needs a clock, rows or steps of its own.
    numbers = step.members * (_COPIES_OF_PARAMETERS * step.parameters + dataset.rows * (4 + outputs))
    return max(1, min(_LARGEST_TRIAL_BATCH, int(_SHARED_FLOP / step.flop), _SHARED_NUMBERS // numbers))
