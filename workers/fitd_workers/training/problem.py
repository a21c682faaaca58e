"""A job's data: read, split and encoded."""

from dataclasses import dataclass

import numpy as np

from fitd.encoding.encoder import Encoder
from fitd.encoding.target import Amounts, Classes
from fitd.errors import JobFailure, listed
from fitd.families.sizes import columns_of
from fitd.model import archive
from fitd.model.evaluation import labelled_for
from fitd.model.holdout import Holdout
from fitd.model.labelled import read_labelled, usable_rows
from fitd.model.source import Source
from fitd.model.splits import Parts
from fitd.specs.base import Notice
from fitd.specs.dataset import ColumnSchema
from fitd.specs.job import JobSpec
from fitd.specs.split import Part
from fitd_workers.training.assignment import Assignment
from fitd_workers.training.encoding import fit_encodings, fit_target, inherit_target
from fitd_workers.training.examples import Examples, balancing_weights, weighted
from fitd_workers.training.gates import Gates
from fitd_workers.training.guidance import guided


@dataclass(frozen=True)
class Encoded:
    encoder: Encoder
    target: Amounts | Classes
    parts: dict[Part, Examples]  # those that have rows; the last is the one to report
    taught: dict[Part, Examples]  # the same rows as gradient training sees them: through the gates, if there are any
    gates: Gates | None


class Problem:
    def __init__(self, assignment: Assignment) -> None:
        self.spec, dataset = assignment.spec, assignment.dataset
        self.warnings: list[Notice] = []
        self.parent = None if assignment.parent is None else archive.load(assignment.parent)
        self.targets: list[ColumnSchema]
        if self.parent is None:
            self.source = Source(assignment.table, dataset, columns_of(dataset, self.spec.features))
            self.targets = [*columns_of(dataset, self.spec.targets)]
            labelled = read_labelled(self.source, self.targets, self.spec.task)
        else:
            self.source = Source(assignment.table, dataset, self.parent.schemas)
            self.targets = self.parent.target_schemas
            labelled = labelled_for(self.parent, self.source)
        self.labelled = usable_rows(labelled, self.source, self.spec, self.warnings)
        self.holdout = Holdout(self.spec, self.source, self.labelled)

    def encode(self, parts: Parts, spec: JobSpec) -> Encoded:
        """Every statistic comes from these parts' training rows alone."""
        _check_parts(parts, spec)
        train = self.labelled[parts.train]
        gates = None
        if self.parent is None:
            encoder = Encoder(fit_encodings(spec, self.source, train.positions), spec.preprocessing.clip)
            target = fit_target(spec, self.targets, train)
            if spec.preprocessing.guided:
                encoder, gates = guided(encoder, target, train, self.source, spec)
        else:
            encoder, target = self.parent.encoder, inherit_target(spec, self.parent.description, train)
        if not encoder.width:
            raise JobFailure(f"{listed(encoder.spans)} never varies in the training rows.", code="no_inputs")
        class_weights = balancing_weights(train) if spec.hyperparameters.class_weight else None
        dtype = np.float64 if spec.hyperparameters.solver == "exact" else np.float32
        examples = {
            name: Examples(self.source, weighted(self.labelled[rows], class_weights), encoder, target, dtype)
            for name, rows in parts.filled().items()
        }
        taught = examples if gates is None else {name: one.gated(gates) for name, one in examples.items()}
        return Encoded(encoder, target, examples, taught, gates)


def _check_parts(parts: Parts, spec: JobSpec) -> None:
    cause = "there are too few rows, keys or moments for this split"
    if not len(parts.train):
        raise JobFailure(f"No row is left to train on: {cause}.", code="empty_part")
    if spec.validation_needs and not len(parts.validation):
        raise JobFailure(f"{spec.validation_needs[0]} needs validation rows, but {cause}.", code="empty_part")
