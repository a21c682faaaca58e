/** Which metrics to show, and how. */

import { fraction, number, percent } from "./format.js";

export const METRICS = {
  accuracy: "Accuracy",
  balanced_accuracy: "Balanced accuracy",
  precision: "Precision",
  recall: "Recall",
  f1: "F1",
  roc_auc: "ROC AUC",
  average_precision: "Average precision",
  log_loss: "Log loss",
  rmse: "RMSE",
  mae: "MAE",
  r2: "R²",
  loss: "Loss (scaled)",
};

export const lowerIsBetter = (metric) => ["loss", "rmse", "mae", "log_loss"].includes(metric);

export function score(metric, value) {
  if (metric.endsWith("accuracy")) return percent(value);
  return metric === "rows" || lowerIsBetter(metric) ? number(value) : fraction(value);
}

/** The rows that judge a model best, which are also those of its baseline. */
export const judgedPart = (metrics) => ["test", "validation", "train"].find((part) => metrics[part]);

export const leadingMetrics = (metrics) =>
  "accuracy" in metrics.train ? ["accuracy", "f1", "roc_auc", "log_loss"] : ["rmse", "mae", "r2"];
