"""Partial dependence: a model's mean prediction for some real rows, as one or two features are set to other values."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fitd.columns import Array, Coded, Values, coded, numbers
from fitd.encoding.encoder import Encoder
from fitd.model.evaluation import labelled_for
from fitd.model.explanation import cells_of
from fitd.model.trained import TrainedModel
from fitd.sampling.rows import FeatureReader, usable_rows
from fitd.specs.base import Label
from fitd.specs.dataset import Profile

_SAMPLE_ROWS = 1_000
_MOST_AVERAGED, _FEWEST_AVERAGED = 100, 4
_MOST_WORK, _WORK_BESIDE_WEIGHTS = 3 * 10**9, 50_000  # multiplications: for one effect, and for any row
_MOST_LEVELS = 12


@dataclass(frozen=True)
class Axis:
    """The values that a feature is set to."""

    name: str
    grid: Values
    labels: list[Label | None] | None  # of categories and booleans
    is_date: bool
    observed: Values  # in the sample


class Effects:
    def __init__(self, model: TrainedModel, dataset: Profile, table: Path) -> None:
        """`dataset` is the one that the model was trained on."""
        self._model, self._reader = model, FeatureReader(table, dataset, model.description.features)
        labelled, _ = usable_rows(labelled_for(model, self._reader), self._reader, model.spec)
        self.sample = labelled.sample(_SAMPLE_ROWS, 0)
        self._schemas = {one.name: one for one in model.explainer.schemas}
        self.kinds = {name: model.encoder.features[name].feature_type(one) for name, one in self._schemas.items()}
        chunks = self._reader.chunks(self.sample.sample(_MOST_AVERAGED, 0).positions, model.chunk_rows)
        x = np.concatenate([model.encoder.encode(chunk, model.predictor.dtype) for chunk in chunks])
        self._x = x[np.random.default_rng(0).permutation(len(x))]

    def axis(self, name: str, points: int, trim: float = 0.0) -> Axis:
        """A category's commonest levels, or evenly spaced numbers without the share `trim` at either end."""
        schema = self._schemas[name]
        values = self._reader.table.read([schema])[name][self.sample.positions]
        if self.kinds[name] in ("category", "boolean"):
            _, first, counts = np.unique(coded(values).codes, return_index=True, return_counts=True)
            rows = first[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]]
            grid = values[rows] if isinstance(values, Coded) else np.sort(values[rows])
            return Axis(name, grid, cells_of(schema, grid), False, values)
        known = numbers(values)[~np.isnan(numbers(values))]
        low, high = np.quantile(known, [trim, 1 - trim]) if len(known) else (0, 0)
        if low == high and len(known):
            low, high = known.min(), known.max()
        return Axis(name, np.linspace(low, high, points), None, schema.type == "datetime", values)

    @np.errstate(all="ignore")
    def over(self, *axes: Axis) -> Array:
        """[*the grids' lengths, outputs]: each class's probability, or the predictions for one unit of exposure."""
        model, shape = self._model, [len(one.grid) for one in axes]
        places = np.indices(shape).reshape(len(axes), -1)
        affordable = _MOST_WORK // (places.shape[1] * (model.predictor.work_per_row + _WORK_BESIDE_WEIGHTS))
        rows = self._x[: 1 if len(axes) == len(model.encoder.spans) else max(_FEWEST_AVERAGED, affordable)]
        encoded = [self._encoded(one) for one in axes]
        outputs, count = [], places.shape[1] * len(rows)
        for start in range(0, count, model.chunk_rows):
            point, row = np.divmod(np.arange(start, min(start + model.chunk_rows, count)), len(rows))
            x = rows[row]
            for axis, inputs, place in zip(axes, encoded, places, strict=True):
                x[:, model.encoder.spans[axis.name]] = inputs[place[point]]
            outputs.append(model.explainer.outputs(x))
        means: Array = np.concatenate(outputs).reshape(*shape, len(rows), -1).mean(axis=-2)
        return means

    def _encoded(self, axis: Axis) -> Array:
        encoder = self._model.encoder
        alone = Encoder([one for one in encoder.encodings if one.name == axis.name], encoder.clip)
        return alone.encode({axis.name: axis.grid}, self._model.predictor.dtype)
