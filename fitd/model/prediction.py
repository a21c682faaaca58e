"""A model's answer for some rows."""

from dataclasses import dataclass
from typing import Any

from fitd.columns import Array
from fitd.specs.base import Label, Notice

EVERY_ROW = slice(None)


@dataclass(slots=True)
class Prediction:
    """Where absurd inputs overflow, a number is not finite and a label is None; both are null in JSON."""

    predictions: list[Label | None] | Array  # labels; or float64 [rows], and [rows, targets] for a list of targets
    warnings: list[Notice]
    classes: list[Label] | None = None
    probabilities: Array | None = None  # [rows, classes]
    lower: Array | None = None  # shaped as the predictions
    upper: Array | None = None

    def reply(self, model_id: str, rows: slice = EVERY_ROW) -> dict[str, Any]:
        """As `fitd.specs.model.Predictions`, for orjson with OPT_SERIALIZE_NUMPY."""
        reply: dict[str, Any] = {"model": model_id, "predictions": self.predictions[rows]}
        if self.probabilities is not None:
            reply["classes"], reply["probabilities"] = self.classes, self.probabilities[rows]
        if self.lower is not None and self.upper is not None:
            reply["lower"], reply["upper"] = self.lower[rows], self.upper[rows]
        reply["warnings"] = [notice.model_dump() for notice in self.warnings]
        return reply
