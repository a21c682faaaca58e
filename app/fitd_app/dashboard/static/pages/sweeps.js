import { Code } from "../components/code.js";
import { Ago, Clipped, DatasetLink, IdLink, Status } from "../components/labels.js";
import { Listing } from "../components/listing.js";
import { Empty } from "../components/messages.js";
import { Card, Page } from "../components/page.js";
import { byId, Table } from "../components/table.js";
import { NONE, number } from "../lib/format.js";
import { html } from "../lib/html.js";
import { METRICS, score } from "../lib/scores.js";
import { targetText } from "../lib/specs.js";

const EXAMPLE = `from fitd import Client

space = {"hyperparameters.learning_rate": {"log_uniform": [1e-4, 1e-1]}}
Client().sweep("houses.csv", "price", space, model={"type": "mlp"})`;

const COLUMNS = [
  ["Sweep", ({ id }) => html`<${IdLink} section="sweeps" id=${id} />`],
  ["Status", ({ status }) => html`<${Status} status=${status} />`],
  ["Target", ({ spec }) => html`<${Clipped} text=${targetText(spec.base)} />`],
  ["Dataset", ({ spec }) => html`<${DatasetLink} id=${spec.base.dataset} />`, "optional"],
  ["Search", ({ spec }) => spec.search, "optional"],
  ["Trials", (sweep) => `${number(sweep.trials_ended)} of ${number(sweep.trials_planned)}`, "number"],
  [
    "Best",
    ({ best, metric }) =>
      best ? html`${score(metric, best.value)} <span class="muted">${METRICS[metric]}</span>` : NONE,
  ],
  ["Created", ({ created_at }) => html`<${Ago} time=${created_at} />`, "muted"],
];

export function SweepsPage({ query }) {
  const empty = html`
    <${Empty} title="No sweeps yet">
      A sweep trains many jobs and ranks them.
      Start one with <code>fitd sweep</code>, the <a href="docs#/sweeps">API</a> or Python.
    <//>
    <${Code} label="Python" text=${EXAMPLE} />
  `;
  return html`
    <${Page} title="Sweeps">
      <${Card}>
        <${Listing} section="sweeps" query=${query} empty=${empty}>
          ${(items) => html`<${Table} label="Sweeps" rows=${items} columns=${COLUMNS} keyOf=${byId} />`}
        <//>
      <//>
    <//>
  `;
}
