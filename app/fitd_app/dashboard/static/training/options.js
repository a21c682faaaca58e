/** The commonest options of a job. The rest are reached through its JSON. */

import { html } from "../lib/html.js";
import { CHOICES } from "./choices.js";
import { OF_THE_TASK } from "./draft.js";
import { Choice, Field } from "./fields.js";

export function Hyperparameters({ draft }) {
  const { model, hyperparameters: { solver, optimizer } = {} } = draft.spec;
  const field = (name, label, hint) => html`
    <${Field} key=${name} draft=${draft} path=${`hyperparameters.${name}`} label=${label} hint=${hint} />
  `;
  const choice = (name, label, resets) => html`
    <${Choice}
      key=${name}
      draft=${draft}
      path=${`hyperparameters.${name}`}
      label=${label}
      choices=${CHOICES[`Hyperparameters.${name}`]}
      resets=${resets}
    />
  `;
  const gradient = [
    choice("optimizer", "Optimizer", ["hyperparameters.momentum", "hyperparameters.nesterov"]),
    optimizer === "sgd" && field("momentum", "Momentum", "0"),
    field("learning_rate", "Learning rate", (optimizer ?? "adam").startsWith("adam") ? "0.001" : "0.01"),
    field("epochs", "Epochs", "automatic"),
    field("batch_size", "Batch size", "64, or full"),
    choice("loss", "Loss"),
    field("early_stopping.patience", "Early-stop patience"),
    field("weight_decay", "Weight decay"),
    field("trace_steps", "Steps to trace", "0"),
  ];
  return html`
    <fieldset>
      <legend>Hyperparameters</legend>
      <div class="fields">
        ${model.type !== "mlp" && choice("solver", "Solver", ["hyperparameters", "engine"])}
        ${(model.type === "mlp" || solver === "gradient") && gradient}
        ${field("l1", "L1 penalty", "0")}${field("l2", "L2 penalty", "0")}
      </div>
    </fieldset>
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
        <${Field} draft=${draft} path="split.validation" label="Validation share" />
        <${Field} draft=${draft} path="split.test" label="Test share" />
        <${Field} draft=${draft} path="split.folds" label="Cross-validation folds" hint="none" />
        <${Field} draft=${draft} path="seed" label="Seed" hint="0" />
        <${Field} draft=${draft} path="max_seconds" label="Time limit, seconds" hint="none" />
        <${Field} draft=${draft} path="alias" label="Alias on success" hint="none" read=${String} />
      </div>
    </details>
  `;
}
