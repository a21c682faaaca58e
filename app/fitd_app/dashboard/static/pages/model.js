import { DeleteButton } from "../components/buttons.js";
import { Ago, DatasetLink, IdLink, Tags } from "../components/labels.js";
import { LoadedPage, Page } from "../components/page.js";
import { get, nullIfGone, v1 } from "../lib/api.js";
import { counted, text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useLoaded } from "../lib/loading.js";
import { link } from "../lib/router.js";
import { modelText, targetText } from "../lib/specs.js";
import { AliasLinks, useAliases } from "../model/aliases.js";
import { Deploy } from "../model/deploy.js";
import { FileForm, takesPictures } from "../model/file-form.js";
import { Results } from "../model/results.js";
import { RowForm } from "../model/row-form.js";
import { isTraced, Trace } from "../model/trace.js";

function Predict(props) {
  const forms = [html`<${RowForm} ...${props} />`, html`<${FileForm} ...${props} />`];
  return html`<div class="halves">${takesPictures(props.model) ? forms.reverse() : forms}</div>`;
}

const TABS = [
  ["results", "Results", Results],
  ["predict", "Predict", Predict],
  ["deploy", "Deploy", Deploy],
  ["trace", "Step trace", Trace],
];

/** A `predict` token may read the model's description and no more, and only a refusal tells so. */
async function load(path, signal) {
  const model = await get(path, signal);
  try {
    const job = await get(v1(["jobs", model.job ?? "none"]), signal).catch(nullIfGone);
    return { model, job, mayRead: true };
  } catch (error) {
    if (error.status !== 403) throw error;
    return { model, job: null, mayRead: false };
  }
}

function Model({ name, tab, model, job, mayRead }) {
  const { data: aliases = [], reload } = useAliases(mayRead);
  const tabs = TABS.filter(([key]) => key !== "trace" || isTraced(job));
  const [current, , Tab] = tabs.find(([key]) => key === tab) ?? tabs[0];
  const facts = [
    html`<code>${model.id}</code>`,
    mayRead && model.dataset && html`<${DatasetLink} id=${model.dataset} />`,
    job && html`<${IdLink} section="jobs" id=${job.id} />`,
    counted(model.features.length, "feature"),
    model.positive_class !== null && `positive class ${text(model.positive_class)}`,
    job?.spec.refit && "refitted on all rows after scoring",
    html`<${Ago} time=${model.created_at} />`,
    Object.keys(model.tags).length > 0 && html`<${Tags} section="models" tags=${model.tags} />`,
  ];
  return html`
    <${Page}
      title=${`${targetText(model)} · ${modelText(job?.spec.model ?? model)}`}
      badge=${html`<${AliasLinks} aliases=${aliases} model=${model} />`}
      facts=${facts}
      actions=${
        mayRead && html`<${DeleteButton} section="models" id=${model.id} question="Delete this model for good?" />`
      }
    >
      <nav class="tabs" aria-label="Parts of the model">
        ${tabs.map(
          ([key, label]) => html`
            <a href=${link(["models", name], { tab: key })} aria-current=${key === current ? "page" : null}>${label}</a>
          `,
        )}
      </nav>
      <${Tab} model=${model} job=${job} name=${name} mayRead=${mayRead} aliases=${aliases} onChange=${reload} />
    <//>
  `;
}

export function ModelPage({ id, query }) {
  const state = useLoaded(v1(["models", id]), { load });
  return html`
    <${LoadedPage} noun="model" state=${state}>
      ${(loaded) => html`<${Model} name=${id} tab=${query.get("tab")} ...${loaded} />`}
    <//>
  `;
}
