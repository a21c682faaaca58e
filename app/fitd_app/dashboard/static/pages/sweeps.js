import { Ago, Clipped, DatasetLink, IdLink, Status } from "../components/labels.js";
import { Listing } from "../components/listing.js";
import { Empty, Loaded } from "../components/messages.js";
import { Card, Page } from "../components/page.js";
import { byId, Table } from "../components/table.js";
import { v1 } from "../lib/api.js";
import { datasetText, NONE, number } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useLoaded } from "../lib/loading.js";
import { link } from "../lib/router.js";
import { METRICS, score } from "../lib/scores.js";
import { targetText } from "../lib/specs.js";

const OFFERED_DATASETS = 8;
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

function DatasetChoice() {
  const state = useLoaded(v1(["datasets"], { limit: OFFERED_DATASETS }));
  const start = (one) => html`
    <a class="button" href=${link(["datasets", one.id], { sweep: 1 })}><${Clipped} text=${datasetText(one)} /></a>
  `;
  return html`
    <${Card} title="Start a sweep" note="Choose the dataset. Its form then asks which options to vary.">
      <${Loaded} state=${state}>
        ${({ items }) => html`
          <div class="row">
            ${items.map(start)}
            <a href="#/datasets">${items.length ? "All datasets" : "Upload a file first"}</a>
          </div>
        `}
      <//>
    <//>
  `;
}

export function SweepsPage({ query }) {
  const empty = html`<${Empty} title="No sweeps yet">A sweep trains one job with many values and ranks them.<//>`;
  return html`
    <${Page} title="Sweeps">
      <${DatasetChoice} />
      <${Card}>
        <${Listing} section="sweeps" query=${query} empty=${empty}>
          ${(items) => html`<${Table} label="Sweeps" rows=${items} columns=${COLUMNS} keyOf=${byId} />`}
        <//>
      <//>
    <//>
  `;
}
