import { useState } from "preact/hooks";
import { DeleteButton } from "../components/buttons.js";
import { FirstRows } from "../components/first-rows.js";
import { Ago, forgetDatasetNames } from "../components/labels.js";
import { Notices } from "../components/messages.js";
import { LoadedPage, Page } from "../components/page.js";
import { get, v1 } from "../lib/api.js";
import { counted, shortId } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useLoaded } from "../lib/loading.js";
import { link } from "../lib/router.js";
import { Columns } from "../training/columns.js";
import { firstDraft } from "../training/draft.js";
import { TrainingForm } from "../training/form.js";

function Dataset({ dataset, start }) {
  const { id, name, rows, columns, notes, created_at } = dataset;
  const [spec, setSpec] = useState(start);
  const [json, setJson] = useState(null);
  const actions = html`
    <a class="button" href=${link(["jobs"], { dataset: id })}>Its jobs</a>
    <a class="button" href=${link(["models"], { dataset: id })}>Its models</a>
    <${DeleteButton}
      section="datasets"
      id=${id}
      question="Delete this dataset for good? Its models stay."
      onDeleted=${forgetDatasetNames}
    />
  `;
  const facts = [
    html`<code>${id}</code>`,
    counted(rows, "row"),
    counted(columns.length, "column"),
    html`<${Ago} time=${created_at} />`,
  ];
  return html`
    <${Page} title=${name ?? shortId(id)} facts=${facts} actions=${actions}>
      <${Notices} kind="note" notices=${notes} />
      <div class="with-side">
        <${TrainingForm} dataset=${dataset} spec=${spec} setSpec=${setSpec} json=${json} setJson=${setJson} />
        <div class="stack">
          <${Columns} dataset=${dataset} spec=${spec} setSpec=${setSpec} locked=${json !== null} />
          <${FirstRows} dataset=${dataset} />
        </div>
      </div>
    <//>
  `;
}

/** `?from=JOB` starts the form from that job's spec. */
export function DatasetPage({ id, query }) {
  const from = query.get("from");
  async function load(_, signal) {
    const [dataset, job] = await Promise.all([
      get(v1(["datasets", id]), signal),
      from && get(v1(["jobs", from]), signal),
    ]);
    return { dataset, start: job ? { ...job.spec, dataset: dataset.id } : firstDraft(dataset) };
  }
  const state = useLoaded(`from ${from}`, { load });
  return html`
    <${LoadedPage} noun="dataset" state=${state}>
      ${(loaded) => html`<${Dataset} ...${loaded} />`}
    <//>
  `;
}
