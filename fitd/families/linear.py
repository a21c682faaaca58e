"""Linear, logistic and softmax regression: a network without hidden layers, which can also be solved exactly."""

import numpy as np

from fitd.families.base import Cost
from fitd.families.dense.family import Dense, default_loss
from fitd.families.dense.optimizer import GRADIENT_OPTIONS
from fitd.families.sizes import HELD_BYTES, base_bytes, labelled_rows, parameter_count
from fitd.metrics.loss import Head
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.network import ModelSpec
from fitd.specs.refusals import refuse_given

# Beyond these sizes an exact fit keeps no square matrix, and uses L-BFGS.
MOST_LEAST_SQUARES_INPUTS = 4_000
MOST_NEWTON_COEFFICIENTS = 2_000


class Linear(Dense):
    trainer = "fitd_workers.trainers.linear:fit"
    reference_levels = True

    def __init__(self, head: Head) -> None:
        self._head = head
        self.task = "regression" if head == "values" else "classification"

    def head(self, spec: JobSpec) -> Head:
        return super().head(spec) if self.task == "regression" else self._head

    def resolve_layers(self, spec: JobSpec) -> ModelSpec:
        model = spec.model
        if self._head == "sigmoid" and spec.positive_class is None:  # There are more than two classes.
            model = model.changed(type="softmax_regression")
        refuse_given(model, "model.", ["layers"], f'{model.type} has no hidden layers; use model.type "mlp".')
        return model

    def gradient_needs(self, spec: JobSpec) -> list[str]:
        model = spec.model
        needs = {
            "model.init": model.init is not None,
            "model.ensemble": model.ensemble > 1,
            "model.output_activation": model.output_activation != "identity",
            "preprocessing.guided": spec.preprocessing.guided,
            "hyperparameters.loss": spec.hyperparameters.loss != default_loss(spec) and self.head(spec) != "exp",
            "engine": spec.engine != "auto",
            "device": spec.device == "cuda",
            **{f"hyperparameters.{name}": True for name in sorted(spec.hyperparameters.given & GRADIENT_OPTIONS)},
        }
        return [path for path, needed in needs.items() if needed]

    def resolve_training(self, spec: JobSpec, dataset: Dataset) -> JobSpec:
        return spec if is_exact(spec) else super().resolve_training(spec, dataset)

    def dtype(self, spec: JobSpec) -> type[np.floating]:
        return np.float64 if is_exact(spec) else np.float32

    def refits(self, spec: JobSpec) -> bool:
        return is_exact(spec)

    def cost(self, spec: JobSpec, dataset: Dataset) -> Cost:
        if not is_exact(spec):
            return super().cost(spec, dataset)
        (inputs, outputs), rows = self.widths(spec, dataset), labelled_rows(spec, dataset)
        coefficients = parameter_count([inputs, outputs])
        if self.head(spec) == "values" and inputs <= MOST_LEAST_SQUARES_INPUTS:
            solver = 80 * inputs**2
        elif self.head(spec) != "values" and coefficients <= MOST_NEWTON_COEFFICIENTS:
            solver = 130 * coefficients**2
        else:
            solver = 800 * coefficients + 360 * 2**20 + 30 * inputs**2 * (inputs <= MOST_LEAST_SQUARES_INPUTS)
        return Cost(base_bytes(rows, outputs) + min(8 * rows * inputs, HELD_BYTES) + solver)


def is_exact(spec: JobSpec) -> bool:
    return spec.hyperparameters.solver == "exact"
