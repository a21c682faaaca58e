import { Ago, Clipped, IdLink } from "../components/labels.js";
import { Listing } from "../components/listing.js";
import { Empty } from "../components/messages.js";
import { Card, Page } from "../components/page.js";
import { byId, Table } from "../components/table.js";
import { Upload } from "../components/upload.js";
import { NONE, number } from "../lib/format.js";
import { html } from "../lib/html.js";
import { link } from "../lib/router.js";

const COLUMNS = [
  ["Dataset", ({ id }) => html`<${IdLink} section="datasets" id=${id} />`],
  ["Name", ({ id, name }) => (name ? html`<a href=${link(["datasets", id])}><${Clipped} text=${name} /></a>` : NONE)],
  ["Version", ({ version }) => version, "number optional"],
  ["Rows", ({ rows }) => number(rows), "number"],
  ["Columns", ({ columns }) => number(columns.length), "number"],
  [
    "First columns",
    ({ columns }) => html`
      <${Clipped}
        text=${columns
          .slice(0, 10)
          .map(({ name }) => name)
          .join(", ")}
      />
    `,
    "muted",
  ],
  ["Uploaded", ({ created_at }) => html`<${Ago} time=${created_at} />`, "muted"],
];

/** The list is read once, since it holds every column's statistics and can be large. */
export function DatasetsPage({ query }) {
  const empty = html`<${Empty} title="No datasets yet">A file that you drop above is kept here, ready to train on.<//>`;
  return html`
    <${Page} title="Datasets">
      <${Upload} />
      <${Card}>
        <${Listing} section="datasets" query=${query} every=${() => null} empty=${empty}>
          ${(items) => html`<${Table} label="Datasets" rows=${items} columns=${COLUMNS} keyOf=${byId} />`}
        <//>
      <//>
    <//>
  `;
}
