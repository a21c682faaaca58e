"""Parser, encoder, networks and labels, joined."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fitd.columns import Array, Columns, row_count, take
from fitd.data.parsing.flat_rows import FlatRows
from fitd.data.parsing.requests import RowParser
from fitd.data.parsing.values import as_value
from fitd.encoding.encoder import MOST_UNSEEN, Encoder, Surprises
from fitd.encoding.target import Amounts, Classes
from fitd.errors import InvalidInput, listed, quoted
from fitd.families.dense.network import Network, answer, combine, forward, stacked
from fitd.metrics.intervals import half_width
from fitd.model.description import Description
from fitd.model.example import example_row
from fitd.model.prediction import Prediction
from fitd.specs.base import Label, Notice
from fitd.specs.dataset import ColumnSchema
from fitd.specs.job import JobSpec
from fitd.specs.metrics import Metrics, Scores
from fitd.specs.model import Coefficients, Feature, ModelSummary, TrainedLayer, TrainedNetwork, Weights

_CHUNK_CELLS = 2**19


def chunk_rows(width: int) -> int:
    """How many rows of this width to work on at once: enough to hide Python, few enough for the cache."""
    return max(256, _CHUNK_CELLS // width)


@dataclass(frozen=True)
class TrainedModel:
    description: Description
    networks: list[Network]
    calibration: Array  # see fitd.ml.intervals; in the networks' scaled units
    coefficients_json: bytes | None = None  # parsed on demand, as a model of pixels has thousands

    @property
    def schemas(self) -> list[ColumnSchema]:
        return self.description.features

    @property
    def target_schemas(self) -> list[ColumnSchema]:
        return self.description.targets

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
    def _stacked(self) -> Network:
        return stacked(self.networks)

    @cached_property
    def chunk_rows(self) -> int:
        return chunk_rows(max(max(layer.weight.shape) for layer in self.networks[0]))

    @cached_property
    def _labels(self) -> Array:
        target = self.description.target
        return np.array(target.labels if isinstance(target, Classes) else [], object)

    @property
    def dtype(self) -> type[np.floating]:
        return np.float64 if self.networks[0][0].weight.dtype == np.float64 else np.float32

    @property
    def weight_bytes(self) -> int:
        return sum(layer.weight.nbytes for network in self.networks for layer in network)

    @property
    def nbytes(self) -> int:
        """Roughly, for a cache."""
        copies = min(len(self.networks), 2)  # An ensemble is kept stacked too.
        described = 2_000 * len(self.schemas) + 200 * self.encoder.width + len(self.coefficients_json or b"")
        return copies * self.weight_bytes + described + self.calibration.nbytes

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
        surprises: Surprises | None = None,
        apart: bool = False,
    ) -> Prediction:
        """Given the same `surprises` for each batch of a file, the last batch's warnings cover them all.

        With `apart`, each row gets the very numbers that it would get alone, which is slower for many rows.
        """
        target, surprises = self.description.target, surprises or Surprises()
        if threshold is not None and not (isinstance(target, Classes) and target.positive is not None):
            raise InvalidInput("threshold applies to a model of two classes, which this is not.", loc=["threshold"])
        if interval is not None and isinstance(target, Classes):
            raise InvalidInput("interval applies to a regression, and this model predicts classes.", loc=["interval"])
        rows, step = row_count(columns), self.chunk_rows
        run = self._answer_apart if apart or rows == 1 else self.answer
        if rows <= step:
            answers = run(self.encoder.encode(columns, self.dtype, surprises))
        else:
            chunks = (take(columns, slice(start, start + step)) for start in range(0, rows, step))
            answers = np.concatenate([run(self.encoder.encode(one, self.dtype, surprises)) for one in chunks])
        warnings = self._warnings(surprises) if surprises.unseen or surprises.far_out else []
        if isinstance(target, Amounts):
            return self._amounts(target, answers, interval, warnings)
        probabilities = target.decode(answers)
        labels: list[Label | None] = self._labels.take(target.decide(probabilities, threshold)).tolist()
        for row in np.isnan(answers[:, 0]).nonzero()[0].tolist():
            labels[row] = None
        return Prediction(labels, warnings, target.labels, probabilities)

    def answer(self, x: Array) -> Array:
        """For encoded rows, in the networks' own units."""
        return answer(self.networks, self.description.target.head, x)

    def _answer_apart(self, x: Array) -> Array:
        return combine(forward(self._stacked, x[:, None])[:, :, 0], self.description.target.head)

    def _amounts(self, target: Amounts, answers: Array, interval: float | None, warnings: list[Notice]) -> Prediction:
        shape = (len(answers),) if isinstance(self.spec.target, str) else answers.shape
        prediction = Prediction(target.decode(answers).reshape(shape), warnings)
        if interval is not None:
            margin = half_width(self.calibration, interval)
            prediction.lower = target.decode(answers - margin).reshape(shape)
            prediction.upper = target.decode(answers + margin).reshape(shape)
        return prediction

    def _warnings(self, surprises: Surprises) -> list[Notice]:
        warnings = []
        for schema in self.schemas:
            name = schema.name
            if unseen := surprises.unseen.get(name):
                some = listed(list(unseen)[: MOST_UNSEEN - 1]) + " and more" * (len(unseen) == MOST_UNSEEN)
                message = f"{quoted(name)} has categories that the model does not know: {some}."
                warnings.append(Notice(code="unseen_category", message=message, column=name))
            if name in surprises.far_out:
                value = quoted(as_value(schema, surprises.far_out[name]))
                message = f"{quoted(name)} has {value}, far outside what the model was trained on."
                warnings.append(Notice(code="out_of_range", message=message, column=name))
        return warnings

    def summary(self) -> ModelSummary:
        spec, target = self.spec, self.description.target
        classes = target if isinstance(target, Classes) else None
        categories = {one.name for one in self.description.encodings if one.kind == "category"}
        return ModelSummary(
            type=spec.model.type,
            task="classification" if classes else "regression",
            target=spec.target,
            features=[
                Feature(name=one.name, type="category" if one.name in categories else one.type, shape=one.shape)
                for one in self.schemas
            ],
            classes=classes.labels if classes else None,
            positive_class=classes.labels[classes.positive] if classes and classes.positive is not None else None,
            threshold=classes.threshold if classes else None,
            metrics=self.description.metrics or Metrics(train=Scores(rows=0)),
            example={"rows": [example_row(self.description)]},
        )

    def weights(self) -> Weights:
        return Weights(
            inputs=[one.name for one in self.encoder.inputs()],
            networks=[
                TrainedNetwork(
                    layers=[
                        TrainedLayer(
                            weight=layer.weight.tolist(), bias=layer.bias.tolist(), activation=layer.activation
                        )
                        for layer in network
                    ]
                )
                for network in self.networks
            ],
        )

    def coefficients(self) -> Coefficients:
        if self.coefficients_json is None:
            raise InvalidInput(
                "Only linear, logistic and softmax regressions on unclipped numbers have coefficients; "
                "see this model's /importance or /weights."
            )
        return Coefficients.model_validate_json(self.coefficients_json)
