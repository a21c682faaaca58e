/** The commonest options of a job. The rest are reached through its JSON. */

import { useGradual } from "../components/table.js";
import { html } from "../lib/html.js";
import { METRICS } from "../lib/scores.js";
import { isLinear } from "../lib/specs.js";
import { CHOICES } from "./choices.js";
import { isFeature, OF_THE_TASK, ofColumn, solverChanges, withOfColumn } from "./draft.js";
import { Choice, Field, Select } from "./fields.js";

const DIRECTIONS = [
  [1, "only raises it"],
  [-1, "only lowers it"],
];

export function Hyperparameters({ draft }) {
  const { model, hyperparameters: { solver, optimizer, loss } = {} } = draft.spec;
  const field = (name, label, hint) => html`
    <${Field} key=${name} draft=${draft} path=${`hyperparameters.${name}`} label=${label} hint=${hint} />
  `;
  const choice = (name, label, { resets = [], changes }) => html`
    <${Choice}
      key=${name}
      draft=${draft}
      path=${`hyperparameters.${name}`}
      label=${label}
      choices=${CHOICES[`Hyperparameters.${name}`]}
      resets=${resets.map((one) => `hyperparameters.${one}`)}
      changes=${changes}
    />
  `;
  const isPlain = model.type === "mlp" || isLinear(model.type); // The others bring a recipe with its own defaults.
  const plain = (hint) => (isPlain ? hint : undefined);
  const gradient = [
    choice("optimizer", "Optimizer", { resets: ["momentum", "nesterov"] }),
    optimizer === "sgd" && field("momentum", "Momentum", "0"),
    field("learning_rate", "Learning rate", plain((optimizer ?? "adam").startsWith("adam") ? "0.001" : "0.01")),
    field("epochs", "Epochs", "automatic"),
    field("batch_size", "Batch size", plain("64, or full")),
    field("early_stopping.patience", "Early-stop patience"),
    field("weight_decay", "Weight decay"),
    isPlain && field("trace_steps", "Steps to trace", "0"),
  ];
  const hasWeights = model.type !== "trees";
  return html`
    <fieldset>
      <legend>Hyperparameters</legend>
      <div class="fields">
        ${isLinear(model.type) && choice("solver", "Solver", { changes: (one) => solverChanges(draft.spec, one) })}
        ${choice("loss", "Loss", { resets: ["quantile", "tweedie_power"] })}
        ${loss === "quantile" && field("quantile", "Quantile", "0.5")}
        ${loss === "tweedie" && field("tweedie_power", "Tweedie power", "1.5")}
        ${hasWeights && (!isLinear(model.type) || solver === "gradient") && gradient}
        ${hasWeights && [field("l1", "L1 penalty", plain("0")), field("l2", "L2 penalty", plain("0"))]}
      </div>
    </fieldset>
  `;
}

export const Trees = ({ draft }) => html`
  <fieldset>
    <legend>Trees</legend>
    <div class="fields">
      <${Field} draft=${draft} path="model.trees.rounds" label="Most rounds" />
      <${Field} draft=${draft} path="model.trees.depth" label="Depth" />
      <${Field} draft=${draft} path="model.trees.learning_rate" label="Rate of each round" />
    </div>
  </fieldset>
`;

export const Augmentation = ({ draft }) => html`
  <div class="fields">
    <${Choice} draft=${draft} path="model.flip" label="Mirror the pictures" choices=${CHOICES["ModelSpec.flip"]} />
    <${Field} draft=${draft} path="model.shift" label="Shift them by, pixels" />
  </div>
`;

export function Monotone({ spec, setSpec, dataset }) {
  const isNumber = (column) => column.type === "number" && !ofColumn(spec, "types", column.name);
  const [columns, more] = useGradual(
    dataset.columns.filter((column) => isNumber(column) && isFeature(spec, column)),
    20,
  );
  const direction = ({ name }) => html`
    <${Select}
      label=${html`<span class="clipped">More ${name}</span>`}
      value=${ofColumn(spec, "model.monotone", name)}
      choices=${DIRECTIONS}
      hint="may do either"
      onChoose=${(value) => setSpec(withOfColumn(spec, "model.monotone", name, value))}
    />
  `;
  return (
    columns.length > 0 &&
    html`
      <details open=${spec.model?.monotone ? true : undefined}>
        <summary>How a column may move the prediction</summary>
        <div class="fields">${columns.map(direction)}</div>
        ${more}
      </details>
    `
  );
}

/** It stands in the open, as the one option that changes what callers get. */
export function Alias({ draft }) {
  const changes = (alias) => ({ alias, ...(!alias && { promote_if: undefined }) });
  const metrics = Object.entries(METRICS).filter(([metric]) => metric !== "loss");
  return html`
    <div class="fields">
      <${Field} draft=${draft} path="alias" label="Alias on success" hint="none" read=${String} changes=${changes} />
      ${
        draft.spec.alias &&
        html`
          <${Choice}
            draft=${draft}
            path="promote_if.metric"
            label="Only if better by"
            hint="always move it"
            choices=${metrics}
            resets=${["promote_if"]}
          />
        `
      }
    </div>
  `;
}

export function MoreOptions({ draft }) {
  return html`
    <details>
      <summary>More options</summary>
      <div class="fields">
        <${Choice}
          draft=${draft}
          path="task"
          label="Task"
          hint="detect"
          choices=${CHOICES["JobSpec.task"]}
          resets=${OF_THE_TASK}
        />
        <${Choice} draft=${draft} path="device" label="Device" choices=${CHOICES["JobSpec.device"]} />
        <${Field} draft=${draft} path="seed" label="Seed" hint="0" />
        <${Field} draft=${draft} path="max_seconds" label="Time limit, seconds" hint="none" />
      </div>
    </details>
  `;
}
