import { DownloadButton } from "../components/buttons.js";
import { Clipped } from "../components/labels.js";
import { Loaded } from "../components/messages.js";
import { Card } from "../components/page.js";
import { Table } from "../components/table.js";
import { v1 } from "../lib/api.js";
import { counted, NONE, number, text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useLoaded } from "../lib/loading.js";

function Estimates({ coefficients, rows_used, rows_imputed, references }) {
  const has = (field) => coefficients.some((one) => one[field] !== null);
  const label = (heading, field) => has(field) && [heading, (one) => html`<${Clipped} text=${text(one[field])} />`];
  const figure = (heading, field, kind = "number") => has(field) && [heading, (one) => number(one[field]), kind];
  const interval = ({ ci_low, ci_high }) => (ci_low === null ? NONE : `${number(ci_low)} to ${number(ci_high)}`);
  const columns = [
    label("Target", "target"),
    label("Class", "class"),
    label("Input", "name"),
    figure("Estimate", "estimate", "number strong"),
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

export function Coefficients({ model }) {
  const parts = ["models", model.id, "coefficients"];
  const state = useLoaded(v1(parts));
  const table = html`<${DownloadButton} path=${v1(parts, { format: "csv" })} filename="coefficients.csv">CSV<//>`;
  const note = model.classes ? "Changes in log odds, in the data's own units." : "In the data's own units.";
  return html`
    <${Card} title="Coefficients" note=${note} actions=${table}><${Loaded} state=${state}>${Estimates}<//><//>
  `;
}
