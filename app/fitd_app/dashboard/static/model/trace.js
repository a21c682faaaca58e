import { useState } from "preact/hooks";
import { DownloadButton } from "../components/buttons.js";
import { Clipped } from "../components/labels.js";
import { Empty, Loaded } from "../components/messages.js";
import { Card } from "../components/page.js";
import { Table } from "../components/table.js";
import { v1 } from "../lib/api.js";
import { counted, NONE, number } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useLoaded } from "../lib/loading.js";

const MOST_COLUMNS = 16;

/** Six digits, so that a step can be checked by hand. */
const precise = (value) => (value === null ? NONE : String(Number(value.toPrecision(6))));

function numberColumns(first, heading, valuesOf, names) {
  const shown = first
    .slice(0, MOST_COLUMNS)
    .map((_, at) => [
      html`<${Clipped} text=${(names && names[at]) || `${heading} ${at + 1}`} />`,
      (...row) => precise(valuesOf(...row)[at]),
      "number",
    ]);
  return [...shown, first.length > MOST_COLUMNS && [`${number(first.length - MOST_COLUMNS)} more`, () => "…", "muted"]];
}

function LayerValues({ title, layer: { weight, bias }, inputs }) {
  const columns = [
    ["Unit", (_, unit) => unit + 1, "muted"],
    bias.length > 0 && ["Bias", (_, unit) => precise(bias[unit]), "number"],
    ...numberColumns(weight[0], inputs === null ? "Input" : "From unit", (row) => row, inputs),
  ];
  return html`
    <div class="stack compact">
      <h3>${title}</h3>
      <${Table} label=${title} rows=${weight} columns=${columns} step=${8} />
    </div>
  `;
}

function Steps({ steps, inputs }) {
  const [at, setAt] = useState(0);
  const { rows, outputs, loss, gradients, parameters } = steps[at];
  const batch = [
    ["Dataset row", (_, place) => number(rows[place] + 1), "muted"],
    ...numberColumns(outputs[0], "Output", (row) => row),
  ];
  return html`
    <${Card}
      title=${`Step ${at + 1} of ${number(steps.length)}`}
      note=${`Loss ${precise(loss)} on ${counted(rows.length, "row")}, before the update.`}
    >
      <input
        type="range"
        aria-label="Step"
        min="1"
        max=${steps.length}
        value=${at + 1}
        onInput=${({ target }) => setAt(target.value - 1)}
      />
      <div class="stack compact"><${Table} label="Batch" rows=${outputs} columns=${batch} step=${8} /></div>
    <//>
    ${gradients.map(
      (gradient, layer) => html`
        <${Card} title=${`Layer ${layer + 1}`}>
          <div class="halves">
            <${LayerValues} title="Gradients" layer=${gradient} inputs=${!layer && inputs} />
            <${LayerValues} title="Parameters after the update" layer=${parameters[layer]} inputs=${!layer && inputs} />
          </div>
        <//>
      `,
    )}
  `;
}

export const isTraced = (job) => job?.spec.hyperparameters.trace_steps > 0;

export function Trace({ job }) {
  const path = v1(["jobs", job.id, "trace"]);
  const state = useLoaded(path);
  return html`
    <div class="row">
      <p class="muted grows">
        The first updates, in the scaled units that the network saw. Rows count from 1 here, and from 0 in the JSON.
      </p>
      <${DownloadButton} path=${path} filename="trace.json">JSON<//>
    </div>
    <${Loaded} state=${state}>
      ${({ steps, inputs }) =>
        steps.length
          ? html`<${Steps} steps=${steps} inputs=${inputs} />`
          : html`<${Empty} title="No step was recorded" />`}
    <//>
  `;
}
