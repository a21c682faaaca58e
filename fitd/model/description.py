"""All of a model but its weights. Stored as JSON, so any change to a shape in here needs a new FORMAT."""

from typing import Any

from fitd.encoding.features import Encoding
from fitd.encoding.target import Target
from fitd.specs.base import Shape
from fitd.specs.dataset import ColumnSchema
from fitd.specs.metrics import Metrics
from fitd.specs.network import Activation

FORMAT = 1


class Description(Shape):
    format: int = FORMAT
    spec: dict[str, Any]  # the resolved job spec
    features: list[ColumnSchema]
    encodings: list[Encoding]
    clip: float | None
    targets: list[ColumnSchema]
    target: Target
    activations: list[Activation]  # of each layer, the same in every network
    metrics: Metrics | None = None
    seen_until: float | None = None  # with `split.order_by`: the latest moment that it trained or validated on
