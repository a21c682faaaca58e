/** The spec being written. It holds only what the user chose, so fitd's defaults decide the rest. */

import { targetsOf, withValue, withValues } from "../lib/specs.js";

export const canBeTarget = ({ type, role }) => type !== "array" && type !== "datetime" && role !== "split";

export function firstDraft({ id, columns }) {
  const candidates = columns.filter((column) => canBeTarget(column) && !isLeftOut(column));
  const target = candidates.find(({ name }) => /^(target|label|class)$/i.test(name)) ?? candidates.at(-1);
  return { dataset: id, target: target?.name };
}

/** An earlier job's spec has these filled in, and they hold only for its kind of target. */
export const OF_THE_TASK = [
  "positive_class",
  "threshold",
  "model.output_activation",
  "exposure",
  "hyperparameters.loss",
  "hyperparameters.tweedie_power",
  "hyperparameters.quantile",
  "hyperparameters.class_weight",
  "preprocessing.scale_target",
  "preprocessing.target_transform",
  "preprocessing.non_negative",
  "preprocessing.extreme_targets",
];

export function withTarget(spec, target) {
  const others = (names) =>
    names?.some((name) => name !== target) ? names.filter((name) => name !== target) : undefined;
  const cleared = Object.fromEntries(["task", ...OF_THE_TASK].map((path) => [path, undefined]));
  return withValues(spec, { ...cleared, target, features: others(spec.features), exclude: others(spec.exclude) });
}

/** Another kind of model starts afresh, since fitd refuses options that it would ignore. */
export function withModelType(spec, type) {
  const layers = type === "mlp" ? [{ units: 64 }, { units: 64 }] : undefined;
  const model = type && { type, ...(layers && { layers }) };
  return withValues(spec, { model, hyperparameters: undefined, preprocessing: undefined, engine: undefined });
}

/** Such a column is no feature unless `features` names it. */
const isLeftOut = (column) => column.role !== null || column.type === "text";

export function isFeature(spec, column) {
  if (targetsOf(spec).includes(column.name)) return false;
  if (spec.features) return spec.features.includes(column.name);
  return !isLeftOut(column) && !spec.exclude?.includes(column.name);
}

export function withFeature(spec, columns, column, used) {
  const others = (names = []) => names.filter((name) => name !== column.name);
  if (!spec.features && !isLeftOut(column)) {
    const exclude = used ? others(spec.exclude) : [...others(spec.exclude), column.name];
    return withValue(spec, "exclude", exclude.length ? exclude : undefined);
  }
  const listed = others(spec.features ?? columns.filter((one) => isFeature(spec, one)).map((one) => one.name));
  return withValues(spec, { features: used ? [...listed, column.name] : listed, exclude: undefined });
}
