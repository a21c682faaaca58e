"""Gives a model the background that its explanations are measured against."""

from dataclasses import replace
from weakref import WeakKeyDictionary

from fitd.model.background import GROUPED_ROWS, Candidates
from fitd.model.explanation import linear_weights
from fitd.model.trained import TrainedModel
from fitd_workers.training.data import EncodedData
from fitd_workers.training.examples import Examples
from fitd_workers.training.monitor import Monitor

_MOST_CELLS, _FEWEST_ROWS = 2**21, 256
# A sweep's trials share their training rows, and so the candidates for their background.
_SHARED: WeakKeyDictionary[Examples, dict[tuple[int, type], Candidates]] = WeakKeyDictionary()


def with_background(model: TrainedModel, data: EncodedData, monitor: Monitor) -> TrainedModel:
    """From a sample of the training rows. A linear model's closed form needs the mean of them all."""
    train = data.parts["train"]
    affordable = min(GROUPED_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // data.encoder.width))
    most = affordable if linear_weights(model) is None else len(train.labelled)
    known, key = _SHARED.setdefault(train, {}), (most, model.predictor.dtype)
    if key not in known:
        sample = train.sample(most, model.spec.seed, model.predictor.dtype)
        known[key] = Candidates(data.encoder, data.reader.schemas, sample.inputs(monitor), len(sample.labelled))
    return replace(model, background=known[key].nearest(model.explainer.outputs, model.predictor.dtype))
