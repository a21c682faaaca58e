import { useRef } from "preact/hooks";
import { Ago, Clipped, DatasetLink, IdLink, LeadingScore, Tags } from "../components/labels.js";
import { Filters, Listing } from "../components/listing.js";
import { Empty, Problem } from "../components/messages.js";
import { Card, Page } from "../components/page.js";
import { byId, Table } from "../components/table.js";
import { formOf, post, v1 } from "../lib/api.js";
import { html } from "../lib/html.js";
import { IDLE_MS, useAction } from "../lib/loading.js";
import { go } from "../lib/router.js";
import { mayRead } from "../lib/session.js";
import { modelText, targetText } from "../lib/specs.js";
import { AliasLinks, AliasTable, useAliases } from "../model/aliases.js";

function ModelTable({ models, aliases }) {
  const columns = [
    [
      "Model",
      (model) => html`
        <${IdLink} section="models" id=${model.id} /> <${AliasLinks} aliases=${aliases} model=${model} />
      `,
    ],
    ["Target", (model) => html`<${Clipped} text=${targetText(model)} />`],
    [
      "Dataset",
      ({ dataset }) => (dataset ? html`<${DatasetLink} id=${dataset} />` : html`<span class="muted">imported</span>`),
    ],
    ["Type", modelText],
    ["Result", ({ metrics }) => html`<${LeadingScore} metrics=${metrics} />`],
    ["Created", ({ created_at }) => html`<${Ago} time=${created_at} />`, "muted"],
    models.some(({ tags }) => Object.keys(tags).length) && [
      "Tags",
      ({ tags }) => html`<${Tags} section="models" tags=${tags} />`,
    ],
  ];
  return html`<${Table} label="Models" rows=${models} columns=${columns} keyOf=${byId} />`;
}

function Opener() {
  const open = useAction((form) => go(["models", form.get("ref").trim()]));
  return html`
    <form class="row tight" onSubmit=${open.submit}>
      <input name="ref" required aria-label="A model's id or alias" placeholder="Id or alias" autocomplete="off" />
      <button>Open</button>
    </form>
  `;
}

function Importer() {
  const chooser = useRef();
  const { run, busy, error } = useAction(async (file) => go(["models", (await post(v1(["models"]), formOf(file))).id]));
  function onChange({ target }) {
    if (target.files.length) run(target.files[0]);
    target.value = "";
  }
  return html`
    <button aria-busy=${busy} onClick=${() => chooser.current.click()}>Import a .fitd file</button>
    <input ref=${chooser} type="file" hidden onChange=${onChange} />
    <${Problem} error=${error} />
  `;
}

export function ModelsPage({ query }) {
  const filters = { tag: query.get("tag"), dataset: query.get("dataset") };
  const { data: aliases = [], reload } = useAliases(mayRead());
  if (!mayRead()) {
    return html`
      <${Page} title="Models">
        <${Card} title="Open a model" note="This token may predict, but not list."><${Opener} /><//>
      <//>
    `;
  }
  const empty = html`
    <${Empty} title="No models yet">
      Each job that succeeds makes one. <a href="#/datasets">Open a dataset</a> to train.
    <//>
  `;
  return html`
    <${Page}
      title="Models"
      actions=${html`
        <${Opener} />
        <${Importer} />
      `}
    >
      ${
        aliases.length > 0 && html`<${Card} title="Aliases"><${AliasTable} aliases=${aliases} onChange=${reload} /><//>`
      }
      <${Card}>
        <${Filters} section="models" filters=${filters} />
        <${Listing} section="models" query=${query} filters=${filters} every=${() => 3 * IDLE_MS} empty=${empty}>
          ${(items) => html`<${ModelTable} models=${items} aliases=${aliases} />`}
        <//>
      <//>
    <//>
  `;
}
