import { useState } from "preact/hooks";
import { formOf, post, v1 } from "../lib/api.js";
import { NONE, number } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useAction, useLoaded } from "../lib/loading.js";
import { go, link } from "../lib/router.js";
import { mayChange } from "../lib/session.js";
import { DownloadButton } from "./buttons.js";
import { Ago, Clipped } from "./labels.js";
import { Busy, Loaded, Problem } from "./messages.js";
import { Card } from "./page.js";
import { byId, Table } from "./table.js";

const PAGE_VERSIONS = 10;

/** A button that runs `action` (see `useAction`) on one chosen file. */
function FileButton({ action, children }) {
  function choose() {
    const input = Object.assign(document.createElement("input"), { type: "file" });
    input.onchange = () => action.run(input.files[0]);
    input.click();
  }
  return html`<button type="button" onClick=${choose}>${children}</button>`;
}

function NextVersion({ newest }) {
  const open = ({ id }) => go(["datasets", id]);
  const append = useAction((file) => post(v1(["datasets", newest.name ?? newest.id, "rows"]), formOf(file)).then(open));
  const fields = { name: newest.name, options: JSON.stringify({ like: newest.id }) }; // so that corrected types stay
  const replace = useAction((file) => post(v1(["datasets"], { replace: true }), formOf(file, fields)).then(open));
  return html`
    <div class="row">
      <${FileButton} action=${append}>Add rows from a file<//>
      ${newest.name !== null && html`<${FileButton} action=${replace}>Upload a whole new version<//>`}
      ${(append.busy || replace.busy) && html`<${Busy}>Sending and reading the file…<//>`}
    </div>
    <${Problem} error=${append.error} />
    <${Problem} error=${replace.error} />
  `;
}

function VersionTable({ versions, shown }) {
  const label = ({ id, version }) =>
    id === shown.id
      ? html`<strong>${version}</strong> <span class="muted">this one</span>`
      : html`<a href=${link(["datasets", id])} aria-label=${`Version ${version}`}>${version}</a>`;
  const columns = [
    ["Version", label],
    ["Rows", ({ rows }) => number(rows), "number"],
    ["Made by", ({ appended_to }) => (appended_to ? "adding rows" : "an upload")],
    ["File", ({ filename }) => (filename ? html`<${Clipped} text=${filename} />` : NONE)],
    ["SHA-256", ({ sha256 }) => (sha256 ? html`<code title=${sha256}>${sha256.slice(0, 8)}</code>` : NONE), "optional"],
    ["Made", ({ created_at }) => html`<${Ago} time=${created_at} />`, "muted"],
  ];
  return html`<${Table} label="Versions" rows=${versions} columns=${columns} keyOf=${byId} step=${1000} />`;
}

/** A dataset's versions, the ways to make the next, and its downloads. */
export function Versions({ dataset }) {
  const { id, name, version } = dataset;
  const [limit, setLimit] = useState(PAGE_VERSIONS);
  const named = useLoaded(name === null ? null : v1(["datasets"], { name, limit }));
  const state = name === null ? { data: { items: [dataset] } } : named;
  const stem = name === null ? id : `${name}-${version}`;
  const actions = Object.entries({ csv: "CSV", parquet: "Parquet" }).map(
    ([format, label]) => html`
      <${DownloadButton} path=${v1(["datasets", id, "rows"], { format })} filename=${`${stem}.${format}`}>${label}<//>
    `,
  );
  const note = name === null ? null : `“${name}” stands for the newest, and “${name}@${version}” for this one.`;
  return html`
    <${Card} title="Versions" note=${note} actions=${actions}>
      <${Loaded} state=${state}>
        ${({ items, next }) => html`
          <${VersionTable} versions=${items} shown=${dataset} />
          <div class="row">
            ${
              next &&
              limit < 1000 &&
              html`<button type="button" onClick=${() => setLimit(limit * 10)}>Show older versions</button>`
            }
            ${items.length > 1 && html`<a href=${link(["models"], { dataset: name })}>Models of all versions</a>`}
          </div>
          ${items.length > 0 && mayChange(items[0]) && html`<${NextVersion} newest=${items[0]} />`}
        `}
      <//>
    <//>
  `;
}
