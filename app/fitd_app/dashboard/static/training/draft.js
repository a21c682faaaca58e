/** The spec being written. It holds only what the user chose, so fitd's defaults decide the rest. */

import { cleared, isLinear, targetsOf, valueAt, withValue, withValues } from "../lib/specs.js";

export const namesValidation = ({ value }) => /^(val|valid|validation|dev)$/i.test(value);
export const namesParts = ({ values }) =>
  values?.length > 0 && values.every((one) => namesValidation(one) || /^(train|test)(ing)?$/i.test(one.value));
/** Such a column says which rows are held out, unless the spec names another way. */
export const holdsTheSplit = (column) => column.name.toLowerCase() === "split" && namesParts(column);
export const canBeTarget = (column) => !["array", "datetime"].includes(column.type) && !holdsTheSplit(column);

export function firstDraft({ id, columns }) {
  const candidates = columns.filter(
    (column) => canBeTarget(column) && column.type !== "text" && !isLeftOut({}, column),
  );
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

export const withTarget = (spec, target) => withValues(spec, { ...cleared(["task", ...OF_THE_TASK]), target });

/** The hyperparameters that need no gradient training. */
const OF_THE_LOSS = ["class_weight", "loss", "tweedie_power", "quantile"];
const ANY_SOLVER = ["l1", "l2", ...OF_THE_LOSS];
export const hasHyperparameters = (type) => ![undefined, "text", "picture"].includes(type);
const hasPenalties = (type) => type === "mlp" || isLinear(type);
export const takesMonotone = (type) => [undefined, "auto", "trees", "blend"].includes(type);

function only(options = {}, names) {
  const kept = Object.entries(options).filter(([name]) => names.includes(name));
  return kept.length ? Object.fromEntries(kept) : undefined;
}

/** Another kind of model keeps only what it also takes, since fitd refuses options that it would ignore. */
export function withModelType(spec, type) {
  const penalised = hasPenalties(type) && hasPenalties(spec.model?.type);
  return withValues(spec, {
    ...cleared(["model", "preprocessing", "engine", "effort"]),
    hyperparameters: only(spec.hyperparameters, penalised ? ANY_SOLVER : hasHyperparameters(type) ? OF_THE_LOSS : []),
    "preprocessing.text": hasHyperparameters(type) ? spec.preprocessing?.text : undefined,
    "model.type": type,
    "model.layers": type === "mlp" ? [{ units: 64 }, { units: 64 }] : undefined,
    "model.monotone": takesMonotone(type) ? spec.model?.monotone : undefined,
  });
}

/** The changes that a choice of solver makes. */
export function solverChanges({ hyperparameters }, solver) {
  const exact = { hyperparameters: only(hyperparameters, ANY_SOLVER), engine: undefined };
  return { ...(solver !== "gradient" && exact), "hyperparameters.solver": solver };
}

/** For the options that hold a value for each of some columns. A column's name may have dots, so it is no path. */
export const ofColumn = (spec, path, name) => new Map(Object.entries(valueAt(spec, path) ?? {})).get(name);

export function withOfColumn(spec, path, name, value) {
  const others = Object.entries(valueAt(spec, path) ?? {}).filter(([other]) => other !== name);
  const entries = value === undefined ? others : [...others, [name, value]];
  return withValue(spec, path, entries.length ? Object.fromEntries(entries) : undefined);
}

const readsText = ({ model, preprocessing }) =>
  preprocessing?.text ? preprocessing.text !== "none" : ["auto", "text", undefined].includes(model?.type);

/** Such a column is no feature unless `features` names it. */
function isLeftOut(spec, { name, type, role, distinct, missing }) {
  if (ofColumn(spec, "types", name)) return false;
  const isConstant = distinct !== null && distinct + (type === "category" && missing > 0) < 2;
  const hasOtherUse = [spec.split?.key, spec.split?.column, spec.sample_weight, spec.exposure].includes(name);
  return role !== null || (type === "text" && !readsText(spec)) || isConstant || hasOtherUse;
}

export function isFeature(spec, column) {
  if (targetsOf(spec).includes(column.name) || holdsTheSplit(column)) return false;
  if (spec.features) return spec.features.includes(column.name);
  return !isLeftOut(spec, column) && !spec.exclude?.includes(column.name);
}

export function withFeature(spec, columns, column, used) {
  const others = (names = []) => names.filter((name) => name !== column.name);
  if (!spec.features && !isLeftOut(spec, column)) {
    const exclude = used ? others(spec.exclude) : [...others(spec.exclude), column.name];
    return withValue(spec, "exclude", exclude.length ? exclude : undefined);
  }
  const untargeted = { ...spec, target: undefined };
  const listed = others(spec.features ?? columns.filter((one) => isFeature(untargeted, one)).map((one) => one.name));
  // A recipe of one's own would take each different sentence for a category.
  const asText = used && column.type === "text" && !column.role && !readsText(spec) && { "preprocessing.text": "auto" };
  return withValues(spec, { features: used ? [...listed, column.name] : listed, exclude: undefined, ...asText });
}

/** The spec to post. The draft keeps what was chosen for a column even while that is the target or is unticked. */
export function finished(spec, { columns }) {
  const used = columns.filter((column) => isFeature(spec, column)).map(({ name }) => name);
  const exclude = spec.exclude?.filter((name) => !targetsOf(spec).includes(name));
  return withValues(spec, {
    features: spec.features?.filter((name) => !targetsOf(spec).includes(name)),
    exclude: exclude?.length ? exclude : undefined,
    types: only(spec.types, used),
    "model.monotone": only(spec.model?.monotone, used),
  });
}
