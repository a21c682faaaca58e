"""What a job's training is given and gives back, and its data: read, split and encoded."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from fitd.columns import Array, Values
from fitd.data.parsing.values import as_label
from fitd.encoding.base import Encoding, FitOptions, Supervision, TrainingColumn
from fitd.encoding.encoder import Encoder, encoding_of
from fitd.encoding.scaling import centre_and_scale
from fitd.encoding.target import ClassTarget, RegressionTarget, Target, transformed
from fitd.errors import JobFailure, listed, quoted
from fitd.families.registry import family_of
from fitd.families.sizes import columns_of, features_of
from fitd.model import archive
from fitd.model.distribution import RowChoice
from fitd.model.evaluation import labelled_for
from fitd.model.shift import TrainedColumn, describe
from fitd.planning.continuation import SEEN_ROWS
from fitd.sampling.copies import FEW_REPEATS
from fitd.sampling.rows import FeatureReader, Labelled, read_labelled, usable_rows
from fitd.sampling.splits import FOLDS, Holdout, Parts
from fitd.specs.base import Notice
from fitd.specs.dataset import ColumnSchema, Dataset
from fitd.specs.job import Engine, JobSpec, Promotion, StoppedBy
from fitd.specs.metrics import Metrics
from fitd.specs.model import ModelInfo
from fitd.specs.split import Part
from fitd_workers.pretrained.encoders import JobEncoders
from fitd_workers.training import diagnostics
from fitd_workers.training.examples import Examples, HeldOutInputs, balancing_weights, weighted
from fitd_workers.training.guidance import InputScaling, guided
from fitd_workers.training.levels import with_level_effects
from fitd_workers.training.threads import JobCores


@dataclass(frozen=True)
class Assignment:
    spec: JobSpec  # resolved
    dataset: Dataset
    table: Path  # the dataset's stored bytes
    device: str = "cpu"  # or "cuda:0"
    parent: bytes | None = None  # the model that `model.init` continues from
    incumbent: bytes | None = None  # with `promote_if`: the model that the alias points at
    incumbent_scored: bool = False  # `incumbent` is that model as it was scored, before its refit
    checkpoint: bytes | None = None
    warnings: list[Notice] = field(default_factory=list)  # raised at submission; `fail_on` covers them too


@dataclass(frozen=True)
class Outcome:
    model: bytes
    info: ModelInfo
    metrics: Metrics
    warnings: list[Notice]  # in addition to those raised at submission
    engine: Engine
    stopped_by: StoppedBy
    train_seconds: float
    promotion: Promotion | None = None
    scored_model: bytes | None = None  # as it was before a refit, for a later `promote_if` to compare with


@dataclass(frozen=True)
class Bag:
    """The training and validation rows together, as a trainer sees them, and how its members share them out."""

    examples: Examples
    fold: Array  # [rows]: the member that leaves the row out and is scored on it, or -1. The validation rows are 0's.
    teaches: Array  # bool [rows]: false for rows that every member must leave out

    def teaching(self, members: int) -> Array:
        """bool [members, rows]."""
        return np.asarray(self.teaches & (self.fold != np.arange(members)[:, None]))


@dataclass(frozen=True)
class EncodedData:
    """The rows of one fit."""

    reader: FeatureReader
    encoder: Encoder
    target: Target
    parts: dict[Part, Examples]  # those that have rows; the last is the one to report
    scaled_parts: dict[Part, Examples]  # the same rows as a trainer sees them: with held-out inputs, and scaled
    input_scaling: InputScaling | None
    bag: Bag


class TrainingData:
    def __init__(self, assignment: Assignment) -> None:
        spec, dataset = assignment.spec, assignment.dataset
        self._spec, self._family = spec, family_of(spec)
        self.parent = None if assignment.parent is None else archive.load(assignment.parent)
        self.encoders = JobEncoders(assignment.table, assignment.device)
        self.encoders.adopt(self.parent.encoder.networks if self.parent else ())
        self._described: dict[str, TrainedColumn] = {}
        self.targets: list[ColumnSchema]
        if self.parent is None:
            self.reader = FeatureReader(assignment.table, dataset, features_of(spec, dataset))
            self.targets = [*columns_of(dataset, spec.targets)]
            labelled = read_labelled(self.reader, self.targets, spec.task)
        else:
            self.reader = FeatureReader(assignment.table, dataset, self.parent.description.features)
            self.targets = self.parent.description.targets
            labelled = labelled_for(self.parent, self.reader)
        self.exposure = None if spec.exposure is None else columns_of(dataset, [spec.exposure])[0]
        self.labelled, self._about_rows = usable_rows(labelled, self.reader, spec)
        self.holdout = Holdout(spec, self.reader, self.labelled)
        if self._parent_knows_latest_rows() and SEEN_ROWS not in assignment.warnings:
            self._about_rows.append(SEEN_ROWS)

    def encode(self, parts: Parts) -> EncodedData:
        """Every statistic comes from these parts' training rows alone."""
        pooled, fold, teaches = self._folds(parts)
        spec, train, scaling, held_out = self._spec, self.labelled[pooled[teaches]], None, list[HeldOutInputs]()
        if self.parent is None:
            target = self._fit_target(train)
            encodings, given = self._fit_encodings(pooled[teaches], target, self._mixes_groups(parts))
            encoder = Encoder(encodings, spec.preprocessing.clip)
            if spec.preprocessing.guided:
                encoder, scaling = guided(encoder, target, train, self.reader, spec)
            ends = np.cumsum([one.width for one in encoder.encodings]).tolist()
            held_out = [
                HeldOutInputs(slice(end - one.width, end), train.positions, given[id(one)])
                for one, end in zip(encodings, ends, strict=True)
                if id(one) in given
            ]
        else:
            encoder, target = self.parent.encoder, self._inherit_target(self.parent.description.target, train)
        if not encoder.width:
            raise JobFailure(f"{listed(encoder.spans)} never varies in the training rows.", code="no_inputs")
        class_weights = balancing_weights(train) if spec.hyperparameters.class_weight else None
        dtype = self._family.dtype(spec)
        examples = {
            name: Examples(self.reader, weighted(self.labelled[rows], class_weights), encoder, target, dtype)
            for name, rows in parts.filled().items()
        }
        seen = examples
        if scaling or held_out:
            seen = {name: replace(one, input_scaling=scaling, held_out=held_out) for name, one in examples.items()}
        bagged = Examples(
            self.reader, weighted(self.labelled[pooled], class_weights), encoder, target, dtype, scaling, held_out
        )
        return EncodedData(self.reader, encoder, target, examples, seen, scaling, Bag(bagged, fold, teaches))

    def _folds(self, parts: Parts) -> tuple[Array, Array, Array]:
        """The rows of the `Bag`, and its `fold` and `teaches`."""
        spec, rows = self._spec, np.sort(np.concatenate([parts.train, parts.validation]))
        fold, validates = np.full(len(rows), -1), int(len(parts.validation) > 0)
        fold[rows.searchsorted(parts.validation)] = 0
        teaches = fold < 0
        if self._family.bags and (parts is not self.all_rows or self._mixes_groups(parts)):
            count = max(spec.model.ensemble, FOLDS) - validates
            numbers = validates + self.holdout.fold_numbers(parts.train, count, mixes_groups=self._mixes_groups(parts))
            if np.ptp(numbers):  # Else the member that left them out would have nothing to learn from.
                fold[teaches] = np.where(numbers < spec.model.ensemble, numbers, -1)
            if (fold < 0).all():
                raise JobFailure("All the training rows are copies of one, or share one key.", code="empty_part")
            teaches |= spec.split.column is None or spec.split.validation > 0  # unless the dataset itself names them
        return rows, fold, teaches

    def _mixes_groups(self, parts: Parts) -> bool:
        """A key that is a feature, and a list of cases that each come many times, are there to be learned.

        Only a refit may do that, as it is not scored.
        """
        if parts is not self.all_rows:
            return False
        originals = self.holdout.originals
        is_list = originals is not None and FEW_REPEATS * len(np.unique(originals)) < len(originals)
        return is_list or self._spec.split.key in (self._spec.features or [])

    @cached_property
    def all_rows(self) -> Parts:
        """Of a refit."""
        rows = np.arange(len(self.labelled))
        return Parts(rows, rows[:0], rows[:0])

    def warnings(self, encoded: EncodedData) -> list[Notice]:
        """`encoded` holds the job's own parts."""
        parts = {name: examples.labelled for name, examples in encoded.parts.items()}
        about_data = diagnostics.about_data(self._spec, self.reader, encoded.encoder, encoded.target, parts)
        return [*self._about_rows, *self.encoders.warnings, *about_data]

    def describe(self, encoder: Encoder) -> dict[str, TrainedColumn]:
        """Held-out rows count too: this steers warnings alone, and a model should find its own dataset ordinary."""
        if not self._described:
            choice = RowChoice(len(self.labelled), self.holdout.times, self.holdout.hashes)
            self._described = describe(self.reader, self.labelled, encoder.features, choice)
        return self._described

    def _parent_knows_latest_rows(self) -> bool:
        parent, times = self.parent, self.holdout.times
        if parent is None or times is None or parent.spec.split.order_by != self._spec.split.order_by:
            return False
        return bool((times[self.holdout.parts.test] <= parent.description.seen_until).any())

    def _fit_encodings(
        self, train: Array, target: Target, mixes_groups: bool
    ) -> tuple[list[Encoding], dict[int, Array]]:
        """With the held-out inputs of those that learn from the target, by their `id`."""
        spec, reader, references = self._spec, self.reader, self._family.reference_levels
        cores = JobCores(self.encoders.monitor)
        options = FitOptions(spec.preprocessing, spec.model.bias, references and spec.model.bias, self.encoders, cores)
        encodings: list[Encoding] = []
        single_values = reader.features(arrays=False)  # read many columns at a time, in this order

        labelled, given = self.labelled[train], dict[int, Array]()
        rows = labelled.positions

        @cache
        def supervise() -> Supervision:
            y, fold = (
                target.encode(labelled.per_exposure, np.float64),
                self.holdout.fold_numbers(train, FOLDS, mixes_groups=mixes_groups),
            )
            return Supervision(target.head, len(target.outputs()), y, weighted(labelled, None).weight, fold)

        def hold(encoding: Encoding, inputs: Array) -> None:
            given[id(encoding)] = inputs

        def chunks(schema: ColumnSchema, most: int) -> Iterator[Values]:
            reader.poll()
            return (chunk[schema.name] for chunk in reader.chunks(rows, most, schema))

        for schema in reader.schemas:
            values = None if schema.shape else next(single_values)[1]
            read = partial(reader.column, schema.name) if values is None else partial(lambda held: held, values)
            column = TrainingColumn(schema.name, rows, read, partial(chunks, schema), supervise, hold, schema)
            encodings += (fitted := encoding_of(schema, spec).fit(column, options))
            if references and fitted[0].replaces_intercept:  # As in R, later categories then have a reference.
                options = replace(options, reference_level=True)
        if spec.preprocessing.level_effects:
            encodings = with_level_effects(encodings, target, labelled, supervise, reader, spec, hold)
        return encodings, given

    def _fit_target(self, train: Labelled) -> Target:
        spec, transform = self._spec, self._spec.preprocessing.target_transform
        if self._family.head(spec) == "exp":
            means = np.average(train.per_exposure, 0, train.weight)
            if not means.all():
                raise JobFailure(
                    f"{listed(spec.targets)} is 0 in all the training rows; change the split.", code="no_rows"
                )
            # Dividing by the mean shifts the logarithm, which a model without an intercept must not do.
            scale = means if spec.preprocessing.scale_target and spec.model.bias else np.ones_like(means)
            return RegressionTarget(
                head="exp", names=spec.targets, transform=transform, centre=[0] * len(means), scale=scale.tolist()
            )
        if spec.task == "regression":
            method = "standard" if spec.preprocessing.scale_target else "none"
            centre, scale = centre_and_scale(transformed(train.actual, transform), method, spec.model.bias)
            return RegressionTarget(
                names=spec.targets,
                transform=transform,
                centre=centre.tolist(),
                scale=scale.tolist(),
                non_negative=spec.preprocessing.non_negative,
            )
        labels = [as_label(self.targets[0], level) for level in train.levels]
        if np.ptp(train.actual) == 0:
            message = f"All the training rows are of class {quoted(labels[train.actual[0]])}; change the split."
            raise JobFailure(message, code="one_class")
        return ClassTarget(
            head=self._family.head(spec),
            name=self.targets[0].name,
            levels=train.levels,
            labels=labels,
            positive=None if spec.positive_class is None else labels.index(spec.positive_class),
            threshold=self._threshold,
        )

    def _inherit_target(self, target: Target, train: Labelled) -> Target:
        if isinstance(target, RegressionTarget):
            return target
        if new := train.levels[len(target.levels) :]:
            message = (
                f"{quoted(target.name)} has classes that the continued model lacks ({listed(new)}); train a new one."
            )
            raise JobFailure(message, code="new_class")
        return target.model_copy(update={"threshold": self._threshold})

    @property
    def _threshold(self) -> float | None:
        if self._spec.positive_class is None:
            return None
        return 0.5 if self._spec.threshold == "best_f1" else self._spec.threshold
