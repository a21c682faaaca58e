import { request } from "../lib/api.js";
import { number } from "../lib/format.js";
import { html } from "../lib/html.js";
import { BUSY_MS, IDLE_MS, useLoaded } from "../lib/loading.js";
import { link } from "../lib/router.js";
import { Notices } from "./messages.js";
import { Tiles } from "./page.js";

const NO_WORKER = { message: "No worker is alive, so jobs wait in the queue. Start one with `fitd worker`." };

/** Lists have no totals, but the Prometheus gauges do. */
async function counts(path, signal) {
  const exposition = await (await request(path, { signal })).text();
  const gauges = exposition.matchAll(/^fitd_(?:jobs\{status="(\w+)"\}|workers) (\S+)$/gm);
  return Object.fromEntries([...gauges].map(([, status = "workers", count]) => [status, Number(count)]));
}

export function QueueTiles() {
  const every = ({ running, queued }) => (running || queued ? 2 * BUSY_MS : IDLE_MS);
  const { data = {} } = useLoaded("metrics", { load: counts, every });
  const jobs = (label, status) => [label, html`<a href=${link(["jobs"], { status })}>${number(data[status])}</a>`];
  const tiles = [
    ["Workers", html`<a href="#/workers">${number(data.workers)}</a>`],
    jobs("Running", "running"),
    jobs("Queued", "queued"),
    jobs("Succeeded", "succeeded"),
    jobs("Failed", "failed"),
  ];
  return html`
    <${Tiles} tiles=${tiles} />
    <${Notices} notices=${data.workers === 0 ? [NO_WORKER] : []} />
  `;
}
