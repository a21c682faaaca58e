/** What turns the draft into a sweep: {rows, max_trials, metric}, with a row {path, kind, typed} for each option. */

import { Icon } from "../components/icon.js";
import { numberOrText } from "../lib/format.js";
import { html } from "../lib/html.js";
import { METRICS } from "../lib/scores.js";
import { isLinear, withValues } from "../lib/specs.js";
import { Choice, Field, Select } from "./fields.js";

const KINDS = Object.entries({ choice: "these values", uniform: "a range", log_uniform: "a range, by ratios" });
const PENALTIES = [
  ["hyperparameters.l2", "L2 penalty", "choice", "0.0001, 0.001, 0.01, 0.1, 1"],
  ["hyperparameters.l1", "L1 penalty", "choice", "0.0001, 0.001, 0.01, 0.1"],
];
const GRADIENT = [
  ["hyperparameters.learning_rate", "Learning rate", "log_uniform", "0.0001 to 0.1"],
  ["hyperparameters.batch_size", "Batch size", "choice", "32, 64, 128"],
  ["hyperparameters.optimizer", "Optimizer", "choice", "adam, adamw, sgd"],
  ["hyperparameters.weight_decay", "Weight decay", "log_uniform", "0.00001 to 0.1"],
];
const TREES = [
  ["model.trees.depth", "Depth", "choice", "3, 4, 6, 8"],
  ["model.trees.learning_rate", "Rate of each round", "log_uniform", "0.01 to 0.3"],
];
const ofLayer = (_, at) => [
  [`model.layers.${at}.units`, `Units of layer ${at + 1}`, "choice", "32, 64, 128"],
  [`model.layers.${at}.dropout`, `Dropout of layer ${at + 1}`, "uniform", "0 to 0.5"],
];

/** [path, label, kind, values to start from] for what this kind of model lets vary. */
function offered({ model: { type, layers = [] } = {}, hyperparameters }) {
  if (type === "text") return [["preprocessing.text", "Reading of the text", "choice", "ngrams, pretrained, both"]];
  if (type === "picture") return [["model.type", "Model", "choice", "picture, cnn"]];
  if (!type) return [["model.type", "Model", "choice", "auto, trees, mlp"]];
  if (type === "trees") return TREES;
  if (isLinear(type)) return [...PENALTIES, ...(hyperparameters?.solver === "gradient" ? GRADIENT : [])];
  return [...GRADIENT, ...layers.flatMap(ofLayer), ...PENALTIES, ...(type === "blend" ? TREES : [])];
}

const rowOf = ([path, , kind, typed]) => ({ path, kind, typed });

/** The rows that apply to the draft's model, which may have changed since they were written. At least one. */
function rowsFor(spec, { rows = [] }) {
  const options = offered(spec);
  const applying = rows.filter((row) => options.some(([path]) => path === row.path));
  return applying.length ? applying : [rowOf(options[0])];
}

export function sweepSpec(base, sweep) {
  const dimension = ({ kind, typed }) => ({
    [kind]: typed
      .split(/\s+to\s+|[\s,;]+/)
      .filter(Boolean)
      .map(numberOrText),
  });
  const space = Object.fromEntries(rowsFor(base, sweep).map((row) => [row.path, dimension(row)]));
  return { base, space, max_trials: sweep.max_trials, metric: sweep.metric };
}

export function SweepFields({ spec, sweep, setSweep }) {
  const [options, rows] = [offered(spec), rowsFor(spec, sweep)];
  const unused = options.filter(([path]) => !rows.some((row) => row.path === path));
  const draft = { spec: sweep, change: (values) => setSweep(withValues({ ...sweep, rows }, values)) };
  const setRows = (changed) => draft.change({ rows: changed });
  const edit = (at, changes) => setRows(rows.with(at, { ...rows[at], ...changes }));
  const addRow = () => setRows([...rows, rowOf(unused[0])]);
  const varied = (row, at) => html`
    <div class="varied" role="group" aria-label=${`Varied option ${at + 1}`}>
      <${Select}
        label="Vary"
        value=${row.path}
        choices=${options.filter((one) => one[0] === row.path || unused.includes(one))}
        onChoose=${(chosen) => edit(at, rowOf(options.find(([path]) => path === chosen)))}
      />
      <${Select} label="Over" value=${row.kind} choices=${KINDS} onChoose=${(kind) => edit(at, { kind })} />
      <label>
        ${row.kind === "choice" ? "Values" : "Low to high"}
        <input
          required
          value=${row.typed}
          autocomplete="off"
          onInput=${({ target }) => edit(at, { typed: target.value })}
        />
      </label>
      ${
        rows.length > 1 &&
        html`
          <button
            type="button"
            class="quiet"
            aria-label=${`Remove varied option ${at + 1}`}
            onClick=${() => setRows(rows.toSpliced(at, 1))}
          >
            <${Icon} name="close" />
          </button>
        `
      }
    </div>
  `;
  return html`
    <fieldset class="stack">
      <legend>Sweep</legend>
      ${rows.map(varied)}
      ${unused.length > 0 && html`<div><button type="button" onClick=${addRow}>Vary another</button></div>`}
      <div class="fields">
        <${Field} draft=${draft} path="max_trials" label="Most trials" hint="all, or 32 of a range" />
        <${Choice} draft=${draft} path="metric" label="Rank by" choices=${Object.entries(METRICS)} />
      </div>
    </fieldset>
  `;
}
