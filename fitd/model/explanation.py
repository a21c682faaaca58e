"""Why a model gave a prediction: what each of the user's columns added to it."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fitd.columns import Array, Coded, Columns, Values, numbers, row_count, take
from fitd.data.parsing.values import as_label, as_value
from fitd.encoding.target import ClassTarget, RegressionTarget
from fitd.families.base import Outputs
from fitd.metrics.loss import combine
from fitd.model import background, shapley
from fitd.model.mixing import PredictorMixer
from fitd.specs.base import Label
from fitd.specs.dataset import ColumnSchema

if TYPE_CHECKING:
    from fitd.model.trained import Prediction, TrainedModel

Explained = dict[str, Any]  # as `fitd.specs.model.Explanation`

_LONGEST_VALUE = 200  # characters of a text that are repeated in its contribution


def linear_weights(model: "TrainedModel") -> Array | None:
    """[targets, inputs] in the targets' units, if the predictions are a weighted sum of the inputs."""
    target, networks = model.description.target, model.predictor.as_networks()
    if not isinstance(target, RegressionTarget) or target.non_negative or networks is None:
        return None
    if (target.head, target.transform) != ("values", "none"):
        return None
    if any([layer.activation for layer in network] != ["identity"] for network in networks):
        return None
    weights: Array = np.mean([layer.weight for (layer,) in networks], 0, np.float64) * np.array(target.scale)[:, None]
    return weights


class Explainer:
    def __init__(self, model: "TrainedModel") -> None:
        self._model = model
        spans = model.encoder.spans
        self.schemas = [one for one in model.description.features if spans[one.name].stop > spans[one.name].start]
        self._widths = [spans[one.name].stop - spans[one.name].start for one in self.schemas]
        self._weights = linear_weights(model)
        self.evaluations = 0  # of the predictor, at most, for one row
        if self._weights is None:
            self.evaluations = shapley.evaluations(len(self.schemas), background.row_count_for(model.encoder))

    @cached_property
    def background(self) -> background.Background:
        return self._model.background or background.estimated(self._model)

    @cached_property
    def _shapley(self) -> shapley.Shapley:
        model, target = self._model, self._model.description.target
        link: shapley.Link | None = shapley.LOGIT
        if isinstance(target, RegressionTarget):
            link = shapley.LOG if target.head == "exp" or target.transform == "log" else None
        rows = self.background.rows(model.predictor.dtype)
        mixer = PredictorMixer(model.predictor, self._decoded, rows, self._widths)
        return shapley.Shapley(mixer, model.chunk_rows, link)

    @cached_property
    def base(self) -> Array:
        """[outputs]: the mean over the background."""
        if self._weights is None:
            return self._shapley.base
        base: Array = self.outputs(self.background.mean[None].astype(self._model.predictor.dtype))[0]
        return base

    def outputs(self, x: Array) -> Array:
        """For encoded rows: each class's probability, or the predictions for one unit of exposure."""
        return self._decoded(self._model.predictor.outputs(x))

    def _decoded(self, outputs: Outputs) -> Array:
        target = self._model.description.target
        return target.decode(combine(outputs, target.head))

    @np.errstate(all="ignore")
    def explain(self, columns: Columns, prediction: "Prediction", most: int) -> list[Explained | list[Explained]]:
        """For each row, with its `most` largest contributions. A list of targets gets a list."""
        if not (rows := row_count(columns)):
            return []
        model, target, schema = self._model, self._model.description.target, self._model.description.exposure
        outputs, exposure = prediction.decoded, numbers(columns[schema.name]) if schema else np.ones(rows)
        per_unit = np.where(exposure[:, None] > 0, outputs / exposure[:, None], 0)
        cells = [_cells(one, columns[one.name]) for one in self.schemas]

        def ranked(row: int, output: int, values: Array) -> Explained:
            base, values = float(self.base[output] * exposure[row]), values * exposure[row]
            top = np.argsort(-np.abs(values), kind="stable")[:most].tolist()
            contributions = [
                {"feature": self.schemas[at].name, "value": cells[at][row], "contribution": float(values[at])}
                for at in top
            ]
            rest = float(outputs[row, output] - base - values[top].sum())
            return {"base": base, "contributions": contributions, "rest": rest}

        explained: list[Explained | list[Explained]] = []
        for row, (chosen, values) in enumerate(self.contributions(columns, per_unit)):
            each = [ranked(row, output, own) for output, own in zip(chosen, values.T, strict=True)]
            if isinstance(target, ClassTarget):
                explained.append({"class": target.labels[chosen[0]], **each[0]})
            elif isinstance(model.spec.target, str):
                explained.append(each[0])
            else:
                explained.append([{"target": name, **one} for name, one in zip(target.names, each, strict=True)])
        return explained

    def contributions(self, columns: Columns, outputs: Array) -> Iterator[tuple[list[int], Array]]:
        """For each row: the outputs that are explained, and [features, those outputs].

        A row is encoded once, which for a text or picture is costly, and all the rest is done on its inputs.
        """
        model = self._model
        if len(self.schemas) == 1:
            yield from ((chosen := self._chosen(at_x), (at_x - self.base)[None, chosen]) for at_x in outputs)
            return
        starts = np.cumsum(self._widths) - self._widths
        for first in range(0, len(outputs), model.chunk_rows):
            rows = slice(first, first + model.chunk_rows)
            encoded = model.encoder.encode(take(columns, rows), model.predictor.dtype)
            for x, at_x in zip(encoded, outputs[rows], strict=True):
                chosen = self._chosen(at_x)
                if self._weights is None:
                    yield chosen, self._shapley.values(x, at_x, chosen)
                else:
                    yield chosen, np.add.reduceat(self._weights * (x - self.background.mean), starts, axis=1).T

    def _chosen(self, outputs: Array) -> list[int]:
        if not isinstance(target := self._model.description.target, ClassTarget):
            return list(range(len(outputs)))
        return [int(outputs.argmax()) if target.positive is None else target.positive]


def _cells(schema: ColumnSchema, values: Values) -> list[Label | None]:
    """As the model read them. An array is too long to repeat."""
    if schema.type not in ("number", "boolean", "datetime", "category", "text"):
        return [None] * len(values)
    cells = cells_of(schema, values)
    return [f"{one[:_LONGEST_VALUE]}…" if isinstance(one, str) and len(one) > _LONGEST_VALUE else one for one in cells]


def cells_of(schema: ColumnSchema, values: Values) -> list[Label | None]:
    """A column of single values as JSON."""
    if isinstance(values, Coded):
        return [None if code < 0 else as_label(schema, values.levels[code]) for code in values.codes.tolist()]
    return [as_value(schema, value) if value == value else None for value in values.tolist()]
