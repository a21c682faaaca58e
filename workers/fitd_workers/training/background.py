"""Gives a model the background that its explanations are measured against."""

from dataclasses import replace

from fitd.model.background import GROUPED_ROWS, Background
from fitd.model.explanation import linear_weights
from fitd.model.trained import TrainedModel
from fitd_workers.training.data import EncodedData
from fitd_workers.training.monitor import Monitor

_MOST_CELLS, _FEWEST_ROWS = 2**21, 256


def with_background(model: TrainedModel, data: EncodedData, monitor: Monitor) -> TrainedModel:
    """From a sample of the training rows. A linear model's closed form needs the mean of them all."""
    train = data.parts["train"]
    affordable = min(GROUPED_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // data.encoder.width))
    most = affordable if linear_weights(model) is None else len(train.labelled)
    sample = train.sample(most, model.spec.seed, model.predictor.dtype)
    background = Background.of(data.encoder, data.reader.schemas, sample.inputs(monitor), len(sample.labelled))
    return replace(model, background=background)
