/** Reading and changing job specs. A path is dotted, as in sweeps: `model.layers.0.units`. */

import { words } from "./format.js";

export const isUnfinished = ({ status }) => status === "queued" || status === "running";
/** Unlike `train_seconds`, it counts reading text and pictures, which can be nearly all of a job. */
export const secondsTaken = ({ started_at: start, finished_at: end }) =>
  start && end ? (new Date(end) - new Date(start)) / 1000 : null;
export const targetsOf = ({ target }) => [target ?? []].flat();
export const targetText = (spec) => targetsOf(spec).join(", ");

export const isLinear = (type) => type?.endsWith("_regression");

export function modelText({ type, layers = [], ensemble = 1 }) {
  if (type === "blend") return "Blend";
  const own = { mlp: `MLP ${layers.map((layer) => layer.units).join("-")}`.trim(), cnn: "CNN", trees: "Boosted trees" };
  const name = own[type] ?? words(type);
  return name[0].toUpperCase() + name.slice(1) + (ensemble > 1 ? ` × ${ensemble}` : "");
}

export const valueAt = (spec, path) => path.split(".").reduce((part, key) => part?.[key], spec);

/** A copy with one value changed. `undefined` removes it, and any object that this leaves empty. */
export function withValue(spec, path, value) {
  const [key, ...rest] = path.split(".");
  const copy = Array.isArray(spec) ? [...spec] : { ...spec };
  copy[key] = rest.length ? withValue(copy[key], rest.join("."), value) : value;
  if (copy[key] === undefined && !Array.isArray(copy)) delete copy[key];
  return Object.keys(copy).length || Array.isArray(spec) ? copy : undefined;
}

/** The changes that remove these paths. */
export const cleared = (paths) => Object.fromEntries(paths.map((path) => [path, undefined]));

export const withValues = (spec, changes) =>
  Object.entries(changes).reduce((changed, [path, value]) => withValue(changed, path, value), spec);

/** [path, value] for each option. Lists of plain values, and given weights, stay whole. */
export function flattened(value, path = "") {
  const whole = Array.isArray(value)
    ? !["model.layers", "model.convolutions"].includes(path)
    : typeof value !== "object" || value === null;
  if (whole) return [[path, value]];
  return Object.entries(value).flatMap(([key, part]) => flattened(part, path ? `${path}.${key}` : key));
}

/** [path, each spec's value] for the options on which the specs differ. */
export function differences(specs) {
  const options = specs.map((spec) => new Map(flattened(spec)));
  const paths = [...new Set(options.flatMap((one) => [...one.keys()]))].sort();
  return paths
    .map((path) => [path, options.map((one) => one.get(path))])
    .filter(([, values]) => new Set(values.map((value) => JSON.stringify(value))).size > 1);
}
