"""A trained model, which joins parser, encoder, predictor and labels, and its predictions."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache, partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fitd.columns import Array, Columns, numbers, row_count, take
from fitd.data.parsing.flat_rows import FlatRows
from fitd.data.parsing.requests import RowParser
from fitd.data.parsing.values import as_value
from fitd.encoding.base import UnusualInputs
from fitd.encoding.encoder import AnyEncoding, Encoder, chunk_rows
from fitd.encoding.target import ClassTarget, RegressionTarget, Target
from fitd.errors import InvalidInput, listed, quoted
from fitd.families.base import Predictor
from fitd.families.blend import Blend
from fitd.families.conv.network import ConvNetworks
from fitd.families.dense.network import Layer
from fitd.families.trees.forest import Trees
from fitd.metrics.intervals import Spread, half_width
from fitd.metrics.loss import combine
from fitd.model.background import Background
from fitd.model.distribution import Binning, Distribution
from fitd.model.explanation import Explained, Explainer
from fitd.model.shift import FEWEST_ROWS, ShiftCheck, TrainedColumn
from fitd.specs.base import Label, Notice, Schema
from fitd.specs.dataset import ColumnSchema
from fitd.specs.job import JobSpec
from fitd.specs.metrics import Metrics, Scores
from fitd.specs.model import Augmentation, Coefficients, Feature, ModelInfo, TrainedNetwork, Weights

FORMAT = 2
EVERY_ROW = slice(None)


class Description(Schema):
    """All of a model but its predictor. It is stored as JSON, so a change to any part of it needs a new FORMAT."""

    format: int = FORMAT
    spec: dict[str, Any]  # the resolved job spec
    features: list[ColumnSchema]
    encodings: Sequence[Annotated[AnyEncoding, Field(discriminator="kind")]]
    clip: float | None
    targets: list[ColumnSchema]
    target: Target
    exposure: ColumnSchema | None = None  # the column that multiplies the predictions
    spreads: list[Spread] | None = None  # for each target, to size intervals
    metrics: Metrics | None = None
    summary: str | None = None
    trained_on: dict[str, TrainedColumn] = Field(default_factory=dict)  # by feature; empty in format 1
    answered: dict[str, Distribution] = Field(default_factory=dict)  # by target, of held-out rows; likewise
    seen_until: float | None = None  # with `split.order_by`: the latest moment that it trained or validated on


@dataclass(slots=True)
class Prediction:
    """Where absurd inputs overflow, a number is not finite and a label is None; both are null in JSON."""

    predictions: list[Label | None] | Array  # labels; or float64 [rows], and [rows, targets] for a list of targets
    warnings: list[Notice]
    classes: list[Label] | None = None
    probabilities: Array | None = None  # [rows, classes]
    lower: Array | None = None  # shaped as the predictions
    upper: Array | None = None
    explanations: list[Explained | list[Explained]] | None = None

    @property
    def decoded(self) -> Array:
        """[rows, classes or targets]: the probabilities, or the predictions."""
        values = np.asarray(self.predictions) if self.probabilities is None else self.probabilities
        return values if values.ndim == 2 else values[:, None]

    def reply(self, model_id: str, rows: slice = EVERY_ROW) -> dict[str, Any]:
        """As `fitd.specs.model.Predictions`, for orjson with OPT_SERIALIZE_NUMPY."""
        reply: dict[str, Any] = {"model": model_id, "predictions": self.predictions[rows]}
        if self.probabilities is not None:
            reply["classes"], reply["probabilities"] = self.classes, self.probabilities[rows]
        if self.lower is not None and self.upper is not None:
            reply["lower"], reply["upper"] = self.lower[rows], self.upper[rows]
        if self.explanations is not None:
            reply["explanations"] = self.explanations[rows]
        reply["warnings"] = [notice.model_dump() for notice in self.warnings]
        return reply


@dataclass(frozen=True)
class TrainedModel:
    description: Description
    predictor: Predictor
    calibration: Array  # [rows, outputs]; see fitd.metrics.intervals
    coefficients_json: bytes | None = None  # parsed on demand, as a model of pixels has thousands
    background: Background | None = None  # for explanations; format 1 has none

    @cached_property
    def schemas(self) -> list[ColumnSchema]:
        """The columns that a prediction needs: the features, then any exposure that is not among them."""
        features, exposure = self.description.features, self.description.exposure
        return (
            features
            if exposure is None or any(one.name == exposure.name for one in features)
            else [*features, exposure]
        )

    @cached_property
    def spec(self) -> JobSpec:
        return JobSpec.model_validate(self.description.spec)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.description.encodings, self.description.clip)

    @cached_property
    def parser(self) -> RowParser:
        return RowParser(self.schemas)

    @cached_property
    def flat_rows(self) -> FlatRows:
        return FlatRows(self.schemas)

    @cached_property
    def chunk_rows(self) -> int:
        return chunk_rows(self.predictor.widest)

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self)

    @cached_property
    def shift_check(self) -> ShiftCheck:
        return ShiftCheck(self.schemas, self.description.trained_on)

    @cached_property
    def binning(self) -> Binning:
        features = {name: one.distributions for name, one in self.description.trained_on.items()}
        return Binning(features, self.description.answered, self.description.target)

    @cached_property
    def _complete(self) -> set[str]:
        """The features that never had a gap, but for one of rare values alone, which the example leaves empty."""
        trained = self.description.trained_on
        gapless = (one for one in self.schemas if one.name in trained and not trained[one.name].has_gaps)
        return {one.name for one in gapless if one.shape or self._example(one) is not None}

    @cached_property
    def _half_widths(self) -> Callable[[float], list[Array]]:
        """For a level: each target's. Callers ask for the same few again and again."""
        pairs = list(zip(self.description.spreads or [], self.calibration.T, strict=True))
        return lru_cache(8)(lambda level: [spread.half_widths(errors, level) for spread, errors in pairs])

    @cached_property
    def _labels(self) -> Array:
        target = self.description.target
        return np.array(target.labels if isinstance(target, ClassTarget) else [], object)

    @property
    def nbytes(self) -> int:
        """Roughly, for a cache."""
        described = 6_000 * len(self.schemas) + 200 * self.encoder.width + len(self.coefficients_json or b"")
        described += self.background.nbytes if self.background else 0
        attached = sum(len(one.content) for one in self.encoder.attachments.values())
        return self.predictor.nbytes + described + attached + self.calibration.nbytes

    def predict_rows(
        self, rows: list[Any], *, threshold: float | None = None, interval: float | None = None
    ) -> Prediction:
        return self.predict(self.parser.parse(rows), threshold=threshold, interval=interval)

    @np.errstate(all="ignore")
    def predict(
        self,
        columns: Columns,
        *,
        threshold: float | None = None,
        interval: float | None = None,
        unusual: UnusualInputs | None = None,
        apart: bool = False,
        threads: int = 1,
    ) -> Prediction:
        """Given the same `unusual` for each batch of a file, the last batch's warnings cover them all.

        With `apart`, each row gets the very numbers that it would get alone, which is slower for many rows.
        The number of `threads` changes no answer.
        """
        target, is_whole, unusual = self.description.target, unusual is None, unusual or UnusualInputs()
        if threshold is not None and not (isinstance(target, ClassTarget) and target.positive is not None):
            raise InvalidInput("threshold applies to a model of two classes, which this is not.", loc=["threshold"])
        if interval is not None and isinstance(target, ClassTarget):
            raise InvalidInput("interval applies to a regression, and this model predicts classes.", loc=["interval"])
        rows, step = row_count(columns), self.chunk_rows
        if rows <= step:
            answers = self.answer(columns, unusual, apart=apart or rows == 1)
        else:
            chunks = (take(columns, slice(start, start + step)) for start in range(0, rows, step))
            inputs = (self.encoder.encode(one, self.predictor.dtype, unusual) for one in chunks)
            answers = np.concatenate(_mapped(partial(self._answer_inputs, apart=apart), inputs, threads))
        if apart or (is_whole and rows < FEWEST_ROWS):
            self.shift_check.in_each_row(columns, unusual)
        else:
            self.shift_check.in_batch(columns, unusual)
        warnings = self.warnings(unusual)
        if isinstance(target, RegressionTarget):
            return self._regression(target, answers, self._exposure(columns), interval, warnings)
        probabilities = target.decode(answers)
        labels: list[Label | None] = self._labels.take(target.decide(probabilities, threshold)).tolist()
        for row in np.isnan(answers[:, 0]).nonzero()[0].tolist():
            labels[row] = None
        return Prediction(labels, warnings, target.labels, probabilities)

    def answer(self, columns: Columns, unusual: UnusualInputs | None = None, *, apart: bool = False) -> Array:
        """[rows, outputs]: probabilities, or predictions in the scaled units that the predictor learned."""
        return self._answer_inputs(self.encoder.encode(columns, self.predictor.dtype, unusual), apart=apart)

    def _answer_inputs(self, x: Array, *, apart: bool) -> Array:
        return combine(self.predictor.outputs(x, apart=apart), self.description.target.head)

    def _exposure(self, columns: Columns) -> Array | None:
        if (schema := self.description.exposure) is None:
            return None
        exposure = numbers(columns[schema.name])
        if not (exposure >= 0).all():
            found = "an empty one" if np.isnan(exposure).any() else f"{exposure.min():g}"
            message = (
                f"{quoted(schema.name)} multiplies the prediction, so each row needs a number from 0 up, not {found}."
            )
            raise InvalidInput(message)
        return exposure[:, None]

    def _regression(
        self,
        target: RegressionTarget,
        answers: Array,
        exposure: Array | None,
        interval: float | None,
        warnings: list[Notice],
    ) -> Prediction:
        shape = (len(answers),) if isinstance(self.spec.target, str) else answers.shape
        values = target.decode(answers, exposure)
        if interval is None:
            return Prediction(values.reshape(shape), warnings)
        if (spreads := self.description.spreads) is None:
            margin = half_width(self.calibration, interval)
            lower, upper = target.decode(answers - margin, exposure), target.decode(answers + margin, exposure)
        else:
            lower, upper = np.empty((2, *values.shape))
            for at, (spread, widths) in enumerate(zip(spreads, self._half_widths(interval), strict=True)):
                lower[:, at], upper[:, at] = spread.bounds(values[:, at], widths, interval)
        return Prediction(values.reshape(shape), warnings, lower=lower.reshape(shape), upper=upper.reshape(shape))

    def warnings(self, unusual: UnusualInputs) -> list[Notice]:
        warnings: list[Notice] = []
        if not (unusual.unseen or unusual.out_of_range or unusual.shifted or unusual.missing & self._complete):
            return warnings
        for schema in self.schemas:
            name = schema.name
            if unseen := unusual.unseen.get(name):
                some = listed(list(unseen)[: UnusualInputs.MOST_UNSEEN - 1]) + " and more" * (
                    len(unseen) == UnusualInputs.MOST_UNSEEN
                )
                message = f"{quoted(name)} has categories that the model does not know: {some}."
                warnings.append(Notice(code="unseen_category", message=message, column=name))
            if name in unusual.out_of_range:
                value = quoted(as_value(schema, unusual.out_of_range[name]))
                message = f"{quoted(name)} has {value}, far outside what the model was trained on."
                warnings.append(Notice(code="out_of_range", message=message, column=name))
            if name in unusual.missing and name in self._complete:
                message = f"{quoted(name)} has a missing value, and never had one in training."
                warnings.append(Notice(code="unexpected_missing", message=message, column=name))
            if name in unusual.shifted:
                here, trained = (f"{float(f'{size:.3g}'):g}" for size in unusual.shifted[name])
                verb = "reaches" if schema.shape else "is"
                message = f"{quoted(name)} {verb} about {here} here and about {trained} in training; check its unit."
                warnings.append(Notice(code="shifted_input", message=message, column=name))
        return warnings

    def _example(self, schema: ColumnSchema) -> Any:
        trained = self.description.trained_on.get(schema.name)
        if trained and trained.is_mostly_empty:
            return None
        if trained and trained.typical is not None:
            return as_value(schema, trained.typical)
        return self.encoder.features[schema.name].example(schema)

    def info(self) -> ModelInfo:
        spec, target = self.spec, self.description.target
        classes = target if isinstance(target, ClassTarget) else None
        features, example = [], {}
        for schema in self.schemas:
            how = self.encoder.features.get(schema.name)  # None for an exposure, whose example is one unit
            features.append(
                Feature(name=schema.name, type=how.feature_type(schema) if how else schema.type, shape=schema.shape)
            )
            example[schema.name] = self._example(schema) if how else as_value(schema, 1.0)
        return ModelInfo(
            type=spec.model.type,
            task="classification" if classes else "regression",
            target=spec.target,
            features=features,
            classes=classes.labels if classes else None,
            positive_class=classes.labels[classes.positive] if classes and classes.positive is not None else None,
            threshold=classes.threshold if classes else None,
            augmentation=Augmentation.model_validate(dict(spec.model)) if spec.model.type == "cnn" else None,
            summary=self.description.summary,
            metrics=self.description.metrics or Metrics(train=Scores(rows=0)),
            example={"rows": [example]},
        )

    def weights(self) -> Weights:
        pieces = self.predictor.pieces()
        trees = next((one.scaled(share).weights() for one, share in pieces if isinstance(one, Trees)), None)
        others = [piece for piece in pieces if not isinstance(piece[0], Trees)]
        rest = self.predictor if trees is None else Blend(*zip(*others, strict=True)) if others else None
        networks = [] if rest is None else rest.layers() if isinstance(rest, ConvNetworks) else rest.as_networks()
        if networks is None:
            raise InvalidInput("This model is not made of dense layers; see its /importance, or export it.")

        def listed_layer(layer: Layer) -> dict[str, Any]:
            return asdict(layer) | {"weight": layer.weight.tolist(), "bias": layer.bias.tolist()}

        return Weights(
            inputs=[one.name for one in self.encoder.inputs()],
            networks=[TrainedNetwork.model_validate({"layers": list(map(listed_layer, one))}) for one in networks],
            trees=trees,
        )

    def coefficients(self) -> Coefficients:
        if self.coefficients_json is None:
            raise InvalidInput(
                "Only linear, logistic and softmax regressions on unclipped numbers have coefficients; "
                "see this model's /importance or /weights."
            )
        return Coefficients.model_validate_json(self.coefficients_json)


def _mapped(work: Callable[[Array], Array], pieces: Iterator[Array], threads: int) -> list[Array]:
    """Only the calling thread makes the pieces, in order, and it stays few ahead, as they are large."""
    if threads == 1:
        return list(map(work, pieces))
    with ThreadPoolExecutor(threads) as pool:
        begun: list[Future[Array]] = []
        for piece in pieces:
            begun.append(pool.submit(copy_context().run, work, piece))  # The context holds `np.errstate`.
            if len(begun) > threads:
                begun[-threads - 1].result()
        return [one.result() for one in begun]
