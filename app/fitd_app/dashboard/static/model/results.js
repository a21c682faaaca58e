import { Notices, Summary } from "../components/messages.js";
import { html } from "../lib/html.js";
import { isLinear } from "../lib/specs.js";
import { Coefficients } from "./coefficients.js";
import { Confusion } from "./confusion.js";
import { Importance } from "./importance.js";
import { BreakdownCard, MembersCard, MetricsCard, ScoreTiles } from "./metrics.js";
import { Plot } from "./plot.js";

/** `job` is null if it was deleted, the model was imported, or the token may only predict. */
export function Results({ model, job, mayRead }) {
  const { metrics, classes, type } = model;
  const [name, label] = classes ? ["roc", "ROC curves"] : ["predicted_vs_actual", "Predicted against actual"];
  const ranksFeatures = mayRead && model.dataset && model.features.length > 1;
  const noJob = model.job
    ? "This model's job was deleted, and its plot and warnings with it."
    : `${model.copied_from ? "A copy" : "An imported model"} has no job here, so no plot or warnings.`;
  return html`
    <${Summary} text=${model.summary} />
    <${Notices} notices=${job?.warnings} />
    <${ScoreTiles} metrics=${metrics} />
    <div class="halves">
      <div class="stack">
        <${MetricsCard} metrics=${metrics} />
        ${ranksFeatures && html`<${Importance} model=${model} />`}
        <${BreakdownCard} metrics=${metrics} />
      </div>
      <div class="stack">
        ${classes && html`<${Confusion} model=${model} job=${job} />`}
        ${job && html`<${Plot} job=${job.id} name=${name} label=${label} />`}
        <${MembersCard} metrics=${metrics} />
        ${mayRead && !job && html`<${Notices} kind="note" notices=${[{ message: noJob }]} />`}
      </div>
    </div>
    ${mayRead && isLinear(type) && html`<${Coefficients} model=${model} spec=${model.spec} />`}
  `;
}
