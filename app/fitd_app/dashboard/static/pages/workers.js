import { JobTable } from "../components/job-table.js";
import { IdLink, Status } from "../components/labels.js";
import { Empty, Loaded } from "../components/messages.js";
import { Card, Page } from "../components/page.js";
import { QueueTiles } from "../components/queue-tiles.js";
import { byId, Table } from "../components/table.js";
import { get, v1 } from "../lib/api.js";
import { NONE, number, shortId } from "../lib/format.js";
import { html } from "../lib/html.js";
import { BUSY_MS, IDLE_MS, useLoaded } from "../lib/loading.js";
import { link } from "../lib/router.js";

const LISTED = 50;
const COLUMNS = [
  ["Worker", ({ id }) => html`<span class="id" title=${id}>${shortId(id)}</span>`],
  ["Status", ({ job }) => html`<${Status} status=${job ? "running" : "idle"} />`],
  ["Job", ({ job }) => (job ? html`<${IdLink} section="jobs" id=${job} />` : NONE)],
  ["Device", ({ device }) => device],
  ["Host", ({ host }) => host],
  ["Process", ({ pid }) => pid, "number"],
  ["Host memory", ({ memory_bytes }) => `${number(Math.round((memory_bytes / 2 ** 30) * 10) / 10)} GiB`, "number"],
];

function load(_, signal) {
  const jobs = ["running", "queued"].map((status) => v1(["jobs"], { status, limit: LISTED }));
  return Promise.all([v1(["workers"]), ...jobs].map((path) => get(path, signal)));
}

/** The API lists the newest first, so the order of the queue is known only when one page holds all of it. */
function Queue({ page: { items, next } }) {
  if (!items.length) return html`<${Card} title="Queue"><p class="muted">No job is waiting.</p><//>`;
  const jobs = next
    ? items
    : items.toReversed().sort((one, other) => (other.spec.priority ?? 0) - (one.spec.priority ?? 0));
  const note = next ? `The newest ${LISTED}.` : "By priority, then by age.";
  return html`
    <${Card}
      title="Queue"
      note=${note}
      actions=${next && html`<a href=${link(["jobs"], { status: "queued" })}>All queued jobs</a>`}
    >
      <${JobTable} label="Queue" jobs=${jobs} />
    <//>
  `;
}

function Work([workers, running, queued]) {
  return html`
    <${Card} title="Live workers">
      ${
        workers.items.length
          ? html`<${Table} label="Workers" rows=${workers.items} columns=${COLUMNS} keyOf=${byId} />`
          : html`
              <${Empty} title="No workers">
                Run <code>fitd worker</code> with this service's database.
              <//>
            `
      }
    <//>
    ${
      running.items.length > 0 &&
      html`<${Card} title="Running"><${JobTable} label="Running" jobs=${running.items} /><//>`
    }
    <${Queue} page=${queued} />
  `;
}

export function WorkersPage() {
  const every = ([, ...jobs]) => (jobs.some(({ items }) => items.length) ? 2 * BUSY_MS : IDLE_MS);
  const state = useLoaded("work", { load, every });
  return html`
    <${Page} title="Workers">
      <${QueueTiles} />
      <${Loaded} state=${state}>${Work}<//>
    <//>
  `;
}
