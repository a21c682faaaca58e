/** What can be compared between jobs, and which of them did best. */

import { text } from "./format.js";
import { shortfall } from "./scores.js";
import { targetText, valueAt } from "./specs.js";

export const PARTS = {
  test: "test rows",
  cross_validation: "folds",
  validation: "validation rows",
  train: "training rows",
};
const LOSS = ["loss", "tweedie_power", "quantile"].map((name) => `hyperparameters.${name}`);
const SCALING = ["hyperparameters.class_weight", "preprocessing.scale_target", "preprocessing.target_transform"];

const agree = (items, valueOf) => new Set(items.map((item) => JSON.stringify(valueOf(item)))).size <= 1;
const valuesAt = (spec, paths) => paths.map((path) => valueAt(spec, path));
const question = ({ spec }) => [targetText(spec), spec.task];

/** Jobs with the same one have losses that mean the same. */
export const lossKey = (job) => JSON.stringify([question(job), valuesAt(job.spec, [...LOSS, ...SCALING])]);

export function figure({ metrics }, part, metric) {
  const found = metrics?.[part]?.[metric];
  return part === "cross_validation" ? found?.mean : found;
}

/** What decides which rows are in a part, and how much each counts. */
function rowsKey({ spec, metrics }, part) {
  const { column, key, order_by, group_copies, test, validation, validation_rows, folds } = spec.split;
  const isFixed = part === "test" && (column ?? key ?? order_by);
  const ofPart = part === "test" ? [] : part === "cross_validation" ? [folds] : [validation, validation_rows];
  const way = [column, key, order_by, Boolean(group_copies), test ?? 0, isFixed ? null : spec.seed];
  return [...way, ...ofPart, spec.sample_weight, metrics[part].rows];
}

function isComparable(jobs, metric) {
  if (!agree(jobs, question)) return false;
  if (metric === "loss") return agree(jobs, lossKey);
  if (metric === "deviance" || metric === "pinball") return agree(jobs, ({ spec }) => valuesAt(spec, LOSS));
  return (
    !["precision", "recall", "f1", "average_precision"].includes(metric) ||
    agree(jobs, (job) => job.spec.positive_class)
  );
}

/** The jobs with the best figure. None if all are level, or if the figures mean different things. */
export function bestOf(jobs, part, metric) {
  const scored = jobs.filter((job) => figure(job, part, metric) != null);
  const short = (job) => shortfall(metric, figure(job, part, metric));
  const best = scored.filter((job) => short(job) === Math.min(...scored.map(short)));
  return isComparable(scored, metric) && best.length < scored.length ? best : [];
}

/** [part, metric] that judges these jobs, or null. For the trials of a `sweep`, it is what ranked them. */
export function yardstick(scored, sweep) {
  const parts = Object.keys(PARTS).filter((part) => scored.every(({ metrics }) => metrics[part]));
  if (sweep) return [parts.find((part) => part !== "test"), sweep.metric];
  const metric = ["pinball", "rmse", "log_loss"].find(
    (one) => isComparable(scored, one) && scored.every((job) => figure(job, parts[0], one) != null),
  );
  return metric ? [parts[0], metric] : null;
}

/** Sentences on what makes the figures of `part` an unfair contest. */
export function caveats(scored, part) {
  if (!agree(scored, question))
    return ["They predict different targets, or in different ways, so none is marked as the best."];
  const onOneDataset = agree(scored, ({ spec }) => spec.dataset);
  return [
    !onOneDataset && "They come from different datasets, so a gap between them may lie in the data.",
    part === "train" && "Not all of them held out rows of one kind, and figures on training rows flatter a model.",
    onOneDataset &&
      part &&
      !agree(scored, (job) => rowsKey(job, part)) &&
      `They were scored on different ${PARTS[part]}, so a gap between them may be chance.`,
    !agree(scored, lossKey) &&
      "Their losses measure different things, so losses are not ranked, and each kind has its own chart.",
  ].filter(Boolean);
}

/** How a list of names differs from the `first` job's, in words. */
export function listChange(first, names) {
  const lacking = (these, those) => {
    const known = new Set(those);
    return these.filter((name) => !known.has(name)).map(text);
  };
  const [added, removed] = [lacking(names, first), lacking(first, names)];
  const changes = [added.length && `adds ${added.join(", ")}`, removed.length && `removes ${removed.join(", ")}`];
  return changes.filter(Boolean).join("; ") || (agree([first, names], (one) => one) ? "the same" : "in another order");
}
