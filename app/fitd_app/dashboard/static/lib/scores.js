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
  total_ratio: "Predicted ÷ actual total",
  deviance: "Deviance",
  pinball: "Pinball loss",
  loss: "Loss (scaled)",
};

const lowerIsBetter = (metric) => ["loss", "rmse", "mae", "log_loss", "deviance", "pinball"].includes(metric);

/** The value on a scale where lower is better. */
export const shortfall = (metric, value) =>
  metric === "total_ratio" ? Math.abs(value - 1) : lowerIsBetter(metric) ? value : -value;

export function score(metric, value) {
  if (metric.endsWith("accuracy")) return percent(value);
  return metric === "rows" || lowerIsBetter(metric) ? number(value) : fraction(value);
}

/** The rows that judge a model best, which are also those of its baseline. */
export const judgedPart = (metrics) => ["test", "validation", "train"].find((part) => metrics[part]);

export function leadingMetrics({ train }) {
  if ("accuracy" in train) return ["accuracy", "f1", "roc_auc", "log_loss"];
  return "pinball" in train ? ["pinball", "mae"] : ["rmse", "mae", "r2"];
}
