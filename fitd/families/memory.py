"""What a job will need of a worker's memory."""

from fitd.families.sizes import batch_rows, labelled_rows, layer_widths, parameter_count
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec

HELD_BYTES = 384 * 2**20  # An exact fit's float64 rows beyond this are encoded anew for each pass.
# Beyond these sizes an exact fit keeps no square matrix, and uses L-BFGS.
MOST_LEAST_SQUARES_INPUTS = 4_000
MOST_NEWTON_COEFFICIENTS = 2_000

_PROCESS_BYTES = 500 * 2**20
# Weights, gradients, two optimizer moments and the best weights so far, and most of them again in a checkpoint.
_COPIES_OF_PARAMETERS = 10
_MOST_ROWS_AT_ONCE = 512  # A larger batch is worked through in pieces.


def needed_bytes(spec: JobSpec, dataset: Dataset) -> int:
    """An estimate of the worker's peak, for a resolved spec."""
    widths, rows = layer_widths(spec, dataset), labelled_rows(spec, dataset)
    always = _PROCESS_BYTES + 8 * rows * (3 * widths[-1] + 6)  # with the labels and the answers that are scored
    if spec.hyperparameters.solver == "exact":
        return always + min(8 * rows * widths[0], HELD_BYTES) + _solver_bytes(spec, widths)
    activations = 3 * min(batch_rows(spec, dataset), _MOST_ROWS_AT_ONCE) * sum(widths[1:])
    network = _COPIES_OF_PARAMETERS * parameter_count(widths) + activations + rows
    return always + 4 * (rows * widths[0] + spec.model.ensemble * network)


def _solver_bytes(spec: JobSpec, widths: list[int]) -> int:
    inputs, coefficients = widths[0], parameter_count(widths)
    if spec.task == "regression" and inputs <= MOST_LEAST_SQUARES_INPUTS:
        return 80 * inputs**2
    if spec.task != "regression" and coefficients <= MOST_NEWTON_COEFFICIENTS:
        return 130 * coefficients**2
    return 800 * coefficients + 360 * 2**20 + 30 * inputs**2 * (inputs <= MOST_LEAST_SQUARES_INPUTS)
