import { DownloadButton } from "../components/buttons.js";
import { Clipped } from "../components/labels.js";
import { Loaded } from "../components/messages.js";
import { Card } from "../components/page.js";
import { Table } from "../components/table.js";
import { v1 } from "../lib/api.js";
import { counted, measured, NONE, number, text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useLoaded } from "../lib/loading.js";

function Estimates({ coefficients, rows_used, rows_imputed, references }) {
  const has = (field) => coefficients.some((one) => one[field] !== null);
  const label = (heading, field) => has(field) && [heading, (one) => html`<${Clipped} text=${text(one[field])} />`];
  const figure = (heading, field) => has(field) && [heading, (one) => number(one[field]), "number"];
  const interval = ({ ci_low, ci_high, std_error }) =>
    ci_low === null ? NONE : `${measured(ci_low, std_error)} to ${measured(ci_high, std_error)}`;
  const columns = [
    label("Target", "target"),
    label("Class", "class"),
    label("Input", "name"),
    ["Estimate", ({ estimate, std_error }) => measured(estimate, std_error ?? estimate), "number strong"],
    figure("Standard error", "std_error"),
    figure("Statistic", "statistic"),
    has("p_value") && ["p", ({ p_value }) => (p_value === 0 ? "<1e-300" : number(p_value)), "number"],
    has("ci_low") && ["95% interval", interval, "number"],
  ];
  const levels = Object.entries(references).map(([name, level]) => `${name} = ${text(level)}`);
  return html`
    <${Table} label="Coefficients" rows=${coefficients} columns=${columns} />
    <p class="muted">
      Fitted on ${counted(rows_used, "row")}${rows_imputed ? `, ${number(rows_imputed)} with a gap filled in` : ""}.
      ${levels.length ? ` Measured against ${levels.join(", ")}.` : ""}
    </p>
  `;
}

/** What an estimate is the change in. */
function meaning({ classes }, spec) {
  const each = "for one unit of the input";
  if (classes) return `Changes in log odds, ${each}.`;
  if (!spec) return `Changes in the target as it was fitted, ${each}.`;
  const transform = spec.preprocessing.target_transform;
  const hasLogLink = ["poisson", "gamma", "tweedie"].includes(spec.hyperparameters.loss);
  const logged = hasLogLink ? "the target's mean" : { log: "the target", log1p: "1 + the target" }[transform];
  if (!logged) return `Changes in the target, in its own units, ${each}.`;
  return `Changes in the logarithm of ${logged}, ${each}: 0.05 multiplies it by about 1.05.`;
}

export function Coefficients({ model, spec }) {
  const parts = ["models", model.id, "coefficients"];
  const state = useLoaded(v1(parts));
  const table = html`<${DownloadButton} path=${v1(parts, { format: "csv" })} filename="coefficients.csv">CSV<//>`;
  const note = meaning(model, spec);
  return html`
    <${Card} title="Coefficients" note=${note} actions=${table}><${Loaded} state=${state}>${Estimates}<//><//>
  `;
}
