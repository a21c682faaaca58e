"""A job's pictures, as SVG text. Matplotlib is loaded when the first is drawn."""

from fitd_app.plots.charts import confusion_matrix, importance, loss, predicted_vs_actual, roc

__all__ = ["confusion_matrix", "importance", "loss", "predicted_vs_actual", "roc"]
