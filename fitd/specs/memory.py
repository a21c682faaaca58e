"""What a job will need of a worker's memory."""

from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.sizes import batch_rows, labelled_rows, layer_widths, parameter_count

_PROCESS_BYTES = 500 * 2**20
# Weights, gradients, two optimizer moments and the best weights so far, and most of them again in a checkpoint.
_COPIES_OF_PARAMETERS = 10
_COPIES_OF_SQUARE = 6  # An exact solver's inputs × inputs factors.


def needed_bytes(spec: JobSpec, dataset: Dataset) -> int:
    """An estimate of the worker's peak, for a resolved spec."""
    widths, rows = layer_widths(spec, dataset), labelled_rows(spec, dataset)
    scoring = 8 * rows * (3 * widths[-1] + 6)
    if spec.hyperparameters.solver == "exact":
        return _PROCESS_BYTES + scoring + 8 * _COPIES_OF_SQUARE * widths[0] * min(widths[0], rows)
    network = _COPIES_OF_PARAMETERS * parameter_count(widths) + 3 * batch_rows(spec, dataset) * sum(widths[1:])
    return _PROCESS_BYTES + scoring + 4 * (rows * widths[0] + spec.model.ensemble * network)
