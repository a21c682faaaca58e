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

/** Its name in the middle of a sentence. */
export const metricText = (metric) => METRICS[metric].replace(/^[A-Z](?=[a-z])/, (first) => first.toLowerCase());

/** For someone who has not met them. */
export const MEANINGS = {
  accuracy: "The share of rows that it gets right. It hides how a rare class fares.",
  balanced_accuracy: "The share that it gets right when each class counts the same.",
  precision: "How often it is right when it names the class.",
  recall: "How many of a class's rows it finds.",
  f1: "Precision and recall in one figure.",
  roc_auc: "How well it ranks the rows: 0.5 is chance and 1 is perfect.",
  average_precision: "Its precision, averaged over all thresholds.",
  log_loss: "How far its probabilities are from what happened.",
  rmse: "An average error in which large misses count more, in the target's units.",
  mae: "How far off it is on average, in the target's units.",
  r2: "The share of the variation that it explains: 0 is none and 1 is all.",
  total_ratio: "Whether its predictions add up to the true total.",
  deviance: "The error as its loss for amounts measures it.",
  pinball: "The error of a quantile, in the target's units.",
  loss: "What training minimised, in scaled units.",
};

const lowerIsBetter = (metric) => ["loss", "rmse", "mae", "log_loss", "deviance", "pinball"].includes(metric);

export const better = (metric) => (metric === "total_ratio" ? "nearer 1" : lowerIsBetter(metric) ? "lower" : "higher");

/** The value on a scale where lower is better. */
export const shortfall = (metric, value) =>
  metric === "total_ratio" ? Math.abs(value - 1) : lowerIsBetter(metric) ? value : -value;

export function score(metric, value) {
  if (/accuracy$|^precision|^recall/.test(metric)) return percent(value);
  return metric === "rows" || lowerIsBetter(metric) ? number(value) : fraction(value);
}

/** The rows that judge a model best, which are also those of its baseline. */
export const judgedPart = (metrics) => ["test", "validation", "train"].find((part) => metrics[part]);

/** Accuracy never leads: a model that misses most of a rare class still gets nearly all rows right. */
export function leadingMetrics({ train }) {
  if (train.positive_class != null) return ["balanced_accuracy", "recall", "precision", "roc_auc"];
  if ("accuracy" in train) return ["balanced_accuracy", "accuracy", "roc_auc", "log_loss"];
  return "pinball" in train ? ["pinball", "mae"] : ["rmse", "mae", "r2"];
}

/** Warnings after which a good score means nothing, and how a list marks them. */
const DOUBTS = { target_leak: "target leak", no_better_than_baseline: "no better than a guess" };

export const doubtsOf = ({ warnings }) => [...new Set(warnings.map(({ code }) => DOUBTS[code]).filter(Boolean))];
