import { DeleteButton } from "../components/buttons.js";
import { FirstRows } from "../components/first-rows.js";
import { Ago } from "../components/labels.js";
import { Notices } from "../components/messages.js";
import { LoadedPage, Page } from "../components/page.js";
import { inScreenWords } from "../components/reading-options.js";
import { Versions } from "../components/versions.js";
import { get, nullIfGone, v1 } from "../lib/api.js";
import { counted, shortId } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useLoaded } from "../lib/loading.js";
import { link, useRemembered } from "../lib/router.js";
import { mayChange } from "../lib/session.js";
import { withValues } from "../lib/specs.js";
import { Columns } from "../training/columns.js";
import { firstDraft } from "../training/draft.js";
import { TrainingForm } from "../training/form.js";

const READ_AGAIN = { message: "Those fields are offered before a file is kept. To use them, drop it again." };

function Notes({ notes }) {
  const shown = notes.map(inScreenWords);
  const namesFields = shown.some(({ message }, at) => message !== notes[at].message);
  return html`<${Notices} kind="note" notices=${namesFields ? [...shown, READ_AGAIN] : shown} />`;
}

function Dataset({ dataset, start, from, sweeps }) {
  const { id, name, rows, columns, notes, created_at } = dataset;
  const [spec, setSpec] = useRemembered("spec", start);
  const [json, setJson] = useRemembered("json", null);
  const actions = html`
    <a class="button" href=${link(["jobs"], { dataset: id })}>Its jobs</a>
    <a class="button" href=${link(["models"], { dataset: id })}>Its models</a>
    <${DeleteButton} section="datasets" thing=${dataset} question="Delete this dataset for good? Its models stay." />
  `;
  const facts = [
    html`<code>${id}</code>`,
    dataset.version > 1 && `version ${dataset.version}`,
    counted(rows, "row"),
    counted(columns.length, "column"),
    html`<${Ago} time=${created_at} />`,
  ];
  return html`
    <${Page} title=${name ?? shortId(id)} facts=${facts} note=${dataset.note} actions=${actions}>
      <${Notes} notes=${notes} />
      <div class="with-side">
        <${TrainingForm} ...${{ dataset, spec, setSpec, json, setJson, from, sweeps }} />
        <div class="stack">
          <${Columns} dataset=${dataset} spec=${spec} setSpec=${setSpec} locked=${json !== null} />
          <${FirstRows} dataset=${dataset} />
          <${Versions} dataset=${dataset} />
        </div>
      </div>
    <//>
  `;
}

/** `?from=JOB` starts the form from that job's spec, and `?sweep=1` as a sweep. */
export function DatasetPage({ id, query }) {
  const from = query.get("from");
  async function load(_, signal) {
    const [dataset, job] = await Promise.all([
      get(v1(["datasets", id]), signal),
      from && get(v1(["jobs", from]), signal),
    ]);
    if (!job) return { dataset, start: firstDraft(dataset) };
    // A job's spec leaves out its alias, so that posting it again moves nothing. In the form the user sees it.
    const named = job.alias && (await get(v1(["aliases", job.alias]), signal).catch(nullIfGone));
    const alias = job.alias && (!named || mayChange(named)) ? job.alias : undefined;
    return { dataset, start: withValues(job.spec, { dataset: dataset.id, alias }) };
  }
  const state = useLoaded(`from ${from}`, { load });
  return html`
    <${LoadedPage} noun="dataset" state=${state}>
      ${(loaded) => html`<${Dataset} ...${loaded} from=${from} sweeps=${query.has("sweep")} />`}
    <//>
  `;
}
