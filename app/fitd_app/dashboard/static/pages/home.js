import { JobTable } from "../components/job-table.js";
import { whileListed } from "../components/listing.js";
import { Empty, Loaded } from "../components/messages.js";
import { Card, Page } from "../components/page.js";
import { QueueTiles } from "../components/queue-tiles.js";
import { Upload } from "../components/upload.js";
import { v1 } from "../lib/api.js";
import { html } from "../lib/html.js";
import { useLoaded } from "../lib/loading.js";

export function HomePage() {
  const jobs = useLoaded(v1(["jobs"], { limit: 8 }), { every: whileListed });
  const none = html`
    <${Empty} title="Nothing has been trained yet">
      Drop a file or take an example above, then pick the column to predict.
    <//>
  `;
  return html`
    <${Page} title="Overview">
      <${QueueTiles} />
      <${Upload} />
      <${Card}
        title="Latest jobs"
        actions=${html`<a href="#/jobs">All jobs</a>`}
      >
        <${Loaded} state=${jobs}>
          ${({ items }) => (items.length ? html`<${JobTable} jobs=${items} />` : none)}
        <//>
      <//>
    <//>
  `;
}
