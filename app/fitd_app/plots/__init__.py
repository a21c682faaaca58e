"""A job's pictures, as SVG text. Matplotlib is loaded when the first is drawn."""

from fitd_app.plots.classes import confusion_matrix, roc
from fitd_app.plots.features import importance
from fitd_app.plots.history import loss
from fitd_app.plots.values import predicted_vs_actual

__all__ = ["confusion_matrix", "importance", "loss", "predicted_vs_actual", "roc"]
