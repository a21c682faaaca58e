import { useEffect } from "preact/hooks";
import { DeleteButton } from "../components/buttons.js";
import { Ago, DatasetLink, IdLink, Tags } from "../components/labels.js";
import { LoadedPage, Page } from "../components/page.js";
import { get, nullIfGone, v1 } from "../lib/api.js";
import { counted, text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { IDLE_MS, useLoaded } from "../lib/loading.js";
import { link } from "../lib/router.js";
import { mayRead } from "../lib/session.js";
import { modelText, targetText } from "../lib/specs.js";
import { AliasLinks, useAliases } from "../model/aliases.js";
import { Deploy } from "../model/deploy.js";
import { FileForm, takesPictures } from "../model/file-form.js";
import { Results } from "../model/results.js";
import { Review } from "../model/review.js";
import { RowForm } from "../model/row-form.js";
import { isTraced, Trace } from "../model/trace.js";
import { Watch } from "../model/watch.js";

function Predict(props) {
  const fileForm = html`<${FileForm} ...${props} />`;
  return takesPictures(props.model) ? fileForm : html`<div class="halves"><${RowForm} ...${props} />${fileForm}</div>`;
}

const TABS = [
  ["results", "Results", Results],
  ["review", "Review", Review],
  ["predict", "Predict", Predict],
  ["deploy", "Deploy", Deploy],
  ["watch", "Watch", Watch],
  ["trace", "Step trace", Trace],
];

/** An alias can move, and its page then shows the new model. If it is removed, the page stays with the model. */
async function load(path, signal, previous) {
  const model = await get(path, signal).catch((error) => {
    if (error.status !== 404 || !previous || path === v1(["models", previous.model.id])) throw error;
    location.replace(location.hash.replace(/^[^?]*/, link(["models", previous.model.id])));
    return previous.model;
  });
  if (model.id === previous?.model.id) return { ...previous, model };
  const job = mayRead() && model.job ? await get(v1(["jobs", model.job]), signal).catch(nullIfGone) : null;
  return { model, job, mayRead: mayRead() };
}

function Model({ name, tab, model, job, mayRead, reloadModel }) {
  const { data: aliases = [], reload: reloadAliases } = useAliases(mayRead);
  useEffect(reloadAliases, [model.id]);
  function reload() {
    reloadAliases();
    reloadModel();
  }
  const tabs = TABS.filter(([key]) =>
    key === "trace" ? isTraced(job) : mayRead || !["review", "watch"].includes(key),
  );
  const [current, , Tab] = tabs.find(([key]) => key === tab) ?? tabs[0];
  const facts = [
    html`<code>${model.id}</code>`,
    mayRead && model.dataset && html`<${DatasetLink} id=${model.dataset} />`,
    job && html`<${IdLink} section="jobs" id=${job.id} />`,
    counted(model.features.length, "feature"),
    model.positive_class !== null && `positive class ${text(model.positive_class)}`,
    model.spec?.refit && "refitted on all rows after scoring",
    html`<${Ago} time=${model.created_at} />`,
    Object.keys(model.tags).length > 0 && html`<${Tags} section="models" tags=${model.tags} />`,
  ];
  return html`
    <${Page}
      title=${`${targetText(model)} · ${modelText(model.spec?.model ?? model)}`}
      badge=${html`<${AliasLinks} aliases=${aliases} model=${model} />`}
      facts=${facts}
      note=${model.note}
      actions=${html`<${DeleteButton} section="models" thing=${model} question="Delete this model for good?" />`}
    >
      <nav class="tabs" aria-label="Parts of the model">
        ${tabs.map(
          ([key, label]) => html`
            <a href=${link(["models", name], { tab: key })} aria-current=${key === current ? "page" : null}>${label}</a>
          `,
        )}
      </nav>
      <${Tab} key=${model.id} ...${{ model, job, name, mayRead, aliases }} onChange=${reload} />
    <//>
  `;
}

export function ModelPage({ id, query }) {
  const state = useLoaded(v1(["models", id]), { load, every: ({ model }) => model.id !== id && IDLE_MS });
  return html`
    <${LoadedPage} noun="model" state=${state}>
      ${(loaded) => html`<${Model} name=${id} tab=${query.get("tab")} reloadModel=${state.reload} ...${loaded} />`}
    <//>
  `;
}
